"""The events of a real load and a real job, as `headrace watch` shows them."""

import json

import httpx
import jsonschema_rs

from headrace_cli.watch import wording
from tests.support.commands import finish, start_headrace
from tests.support.tables import numbered

COUNTING = """
CREATE TABLE pulses WITH (connector = 'impulse', event_rate = 100);
CREATE TABLE nowhere WITH (connector = 'blackhole');
INSERT INTO nowhere SELECT counter % 7 AS k, count(*) AS n FROM pulses
  GROUP BY k, tumble(INTERVAL '1 second');
"""


def validators(document):
    """For each channel's last word, those of its messages by name."""
    return {
        channel["address"].removeprefix("headrace.stats.{runId}."): {
            name: jsonschema_rs.Draft7Validator(
                {"allOf": [document["components"]["messages"][name]["payload"]], **document},
                validate_formats=True,
            )
            for name in channel["messages"]
        }
        for channel in document["channels"].values()
    }


def test_each_event_fits_one_message_of_the_asyncapi_document_and_reads_well(
    stack, loads, pipelines, new_database
):
    source = new_database("postgres")
    numbered(source, "a", 1200)
    known = validators(httpx.get(f"{stack.api_url}/asyncapi.json", trust_env=False).json())
    watch = start_headrace("watch", "--json", "--dir", stack.dir)
    assert "Following" in watch.stderr.readline()

    job = pipelines.create(COUNTING).running().job
    run = loads.run(source, new_database("postgres")).finished()
    seen, lines = set(), []
    while len(seen) < 5 or f"{run.id}  state     FINISHED" not in "\n".join(lines):
        said = json.loads(watch.stdout.readline())
        event, of_kind = said["event"], known[said["subject"].rpartition(".")[2]]
        [name] = [name for name, validator in of_kind.items() if validator.is_valid(event)]
        assert not of_kind[name].is_valid(event | {"timestamp": "today"})
        assert of_kind[name].is_valid(event | {"addedLater": 1})
        seen.add(name)
        lines.append(wording.line(said["subject"], event))
    watch.terminate()

    assert finish(watch).returncode == 0
    assert seen == {name for of_kind in known.values() for name in of_kind}
    for part in (
        f"{job['pub_id']}  state     Running",
        "rows/s",
        "1,200 rows written",
        "info      a: 1,200 rows",
    ):
        assert any(part in line for line in lines)


def test_an_events_text_cannot_drive_the_terminal():
    event = {"timestamp": "2026-03-01T12:00:00Z", "level": "warn", "message": "a\x1b[2J\nb"}

    assert wording.line("headrace.stats.service.log", event).endswith("service  warn      a\\x1b[2J b")
