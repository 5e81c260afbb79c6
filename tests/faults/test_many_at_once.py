"""A stack that carries many runs and answers many clients at once."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random

import httpx
import pytest

from tests.faults.followed import make_tables, take_turn
from tests.support.oracle import assert_same_values
from tests.support.pipelines import Pipelines
from tests.support.streams import ROUTES, Streams, following, wait_for
from tests.support.waiting import wait_until

STREAMS, PIPELINES, CLIENTS, ROUNDS = 20, 10, 50, 3
SCRIPT = """
CREATE TABLE pulses WITH (connector = 'impulse', event_rate = 10);
CREATE TABLE totals (k BIGINT PRIMARY KEY, n BIGINT, total BIGINT) WITH ({});
INSERT INTO totals SELECT counter % 3, count(*), sum(counter) FROM pulses GROUP BY 1"""


def ask(stack, paths, random, done):
    """One client, with a connection of its own. Returns how often it got each status."""
    answers, query = Counter(), "CREATE TABLE t WITH (connector = 'impulse'); SELECT counter FROM t"
    with httpx.Client(
        base_url=stack.api_url, headers=stack.http.headers, timeout=120, trust_env=False, verify=False
    ) as http:
        while not done.is_set():
            if random.random() < 0.05:
                answer = http.post("/pipelines/validate_query", json={"query": query})
            else:
                answer = http.get(random.choice(paths))
            answers[answer.is_success or f"{answer.status_code} from {answer.url.path}: {answer.text}"] += 1
    return answers


def counted(target, table):
    """How many events the table has counted. Their sum shows that it has each once."""
    [(count, total)] = target.rows(f"SELECT coalesce(sum(n), 0), coalesce(sum(total), 0) FROM {table}")
    assert total == count * (count - 1) // 2
    return count


@pytest.mark.exhaustive
@pytest.mark.timeout(1800)
def test_twenty_streams_and_ten_pipelines_all_progress_while_fifty_clients_get_no_error(
    new_database, new_stack
):
    ends = [tuple(map(new_database, ROUTES[number % len(ROUTES)].split("-"))) for number in range(STREAMS)]
    stack, views = new_stack(), new_database("postgres")
    streams, runs, jobs = Streams(stack), [], {}
    for source, target in ends:
        make_tables(source, 100)
        runs.append(streams.start(streams.configure(source, target)))
    for table in (f"totals{number}" for number in range(PIPELINES)):
        sink = ", ".join(f"{key} = '{value}'" for key, value in views.login.items())
        script = SCRIPT.format(f"connector = 'postgres', table = '{table}', {sink}")
        jobs[table] = Pipelines(stack).create(script, checkpoint_interval_micros=2_000_000)
    paths = [
        "/streams",
        "/stream-configs",
        "/connections",
        "/pipelines",
        "/jobs",
        "/services/status",
        "/ready",
    ]
    paths += [f"/streams/{run.id}/{what}" for run in runs for what in ("stats", "logs")]
    paths += [f"{job.job_path}/{what}" for job in jobs.values() for what in ("checkpoints", "errors")]

    done = threading.Event()
    with ThreadPoolExecutor(CLIENTS) as threads:
        clients = [threads.submit(ask, stack, paths, Random(number), done) for number in range(CLIENTS)]
        try:
            for run in runs:
                following(run)
            for job in jobs.values():
                job.running().next_checkpoint()
            for _ in range(ROUNDS):
                counts = {table: counted(views, table) for table in jobs}
                turns = [take_turn(source) for source, _ in ends]
                for run, (_, target), turn in zip(runs, ends, turns, strict=True):
                    wait_for(run, lambda: target.value("SELECT n FROM a WHERE id = 1") == turn)  # noqa: B023
                for table, count in counts.items():
                    wait_until(lambda: counted(views, table) > count, 120)  # noqa: B023
        finally:
            done.set()

    answers = [client.result() for client in clients]
    restarts = sum(len(run.retries) for run in runs) + sum(len(job.errors) for job in jobs.values())
    print(f"\n{sum(answers, Counter()).total()} answers, {restarts} restarts of runs")
    assert sum(answers, Counter()).keys() == {True}
    assert all(answers)
    for source, target in ends:
        assert_same_values(source, target)
