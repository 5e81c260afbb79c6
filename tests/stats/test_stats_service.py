"""Stats services as real processes, beside a store whose rows the test writes."""

import json
import shutil
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import httpx
import nats
import pytest

from headrace.messages.reports import LOG_SUBJECT, READING_SUBJECT, REPORTS_STREAM, LogReport, ReadingReport
from headrace.settings import Settings
from headrace.store import Store, logs, outbox, services
from headrace.store.migrations import migrate
from headrace_cli.child import Child
from headrace_cli.ports import free_port
from headrace_cli.servers import NatsServer
from headrace_cli.services import HEADRACE_COMMAND
from headrace_cli.stack.background import isolated_environment
from tests.store.rows import StoredRun
from tests.support import Database, wait_until_async
from tests.support.servers import running


@dataclass
class Scene:
    run: StoredRun
    database: Database
    server: NatsServer
    client: nats.NATS
    monitor_port: int  # Of the last service.

    async def send(self, subject, report):
        await self.client.publish(subject, report.model_dump_json().encode())

    async def say(self, message, **fields):
        fields = {"run_id": self.run.id, "level": "info", "type": "source"} | fields
        report = LogReport(message=message, **fields)
        await self.send(LOG_SUBJECT, report)
        return report

    async def events(self, kind=None, run_id=None):
        """What a subscriber who comes now can replay."""
        found, manager = [], self.client.jsm()
        with suppress(nats.errors.Error):
            state = (await manager.stream_info("headrace-stats")).state
            for number in range(1, state.last_seq + 1):
                message = await manager.get_msg("headrace-stats", number)
                _, _, run, its_kind = message.subject.split(".")
                if run == (run_id or self.run.id) and kind in (None, its_kind):
                    found.append({"kind": its_kind} | json.loads(message.data))
        return found

    async def until(self, kind, count, run_id=None):
        async def enough():
            return found if len(found := await self.events(kind, run_id)) >= count else None

        return await wait_until_async(enough)

    async def stored(self):
        async with self.run.store.transaction() as tx:
            return [entry.message for entry in await logs.last(tx, self.run.id, "debug", 1000)]

    async def reports_taken(self):
        await self.client.flush()
        return (await self.client.jsm().stream_info(REPORTS_STREAM)).state.messages == 0


@pytest.fixture
async def scene(new_database, tmp_path, request):
    """A READY run, and one stats service (or as many as the parameter says) with a NATS of its own."""
    count = getattr(request, "param", 1)
    database = new_database("postgres")
    with running(NatsServer) as server, ExitStack() as cleanup:
        settings = Settings(database_url=database.url, nats_url=server.url, encryption_key="key")
        store = Store(settings, ping=True)
        await migrate(store)
        env = isolated_environment() | {
            "HEADRACE_DATABASE_URL": database.url,
            "HEADRACE_NATS_URL": server.url,
        }
        for _ in range(count):
            env = env | {"HEADRACE_MONITOR_PORT": str(port := free_port())}
            child = Child("stats", [*HEADRACE_COMMAND, "serve", "stats"], env, log=tmp_path / "stats.log")
            child.start()
            cleanup.callback(child.stop)

        async def all_alive():
            async with store.transaction() as tx:
                return (await services.alive(tx)).get("stats") == count

        await wait_until_async(all_alive)
        client = await nats.connect(server.url, reconnect_time_wait=0.05, max_reconnect_attempts=-1)
        run = await StoredRun.create(store, settings, reporting_interval=1)
        yield Scene(run, database, server, client, port)
        await client.close()
        await store.close()
    assert "Traceback" not in (tmp_path / "stats.log").read_text()


@pytest.mark.parametrize("scene", [2], indirect=True)
async def test_two_services_publish_each_event_once_and_in_order(scene):
    run = scene.run
    await run.survey(orders=2, items=1)
    await run.commit(0, 0, rows=10, bytes=1000)
    await run.become("RUNNING", step="copy")
    await scene.until("progress", 1)
    await run.commit(1, 0, rows=5, bytes=1048)
    await scene.send(READING_SUBJECT, ReadingReport(run_id=run.id, attempt=0, rows={0: 14, 1: 5}, bytes=2500))

    async def read_rows_shown():
        return [e for e in await scene.events("progress") if e["nodes"][0]["stat"]["counter"] == 19]

    await wait_until_async(read_rows_shown)
    await run.become("FAILED", "The disk is full. " + "x" * 2_000_000 + " Free some.", step=None)
    states = await scene.until("state", 3)

    events, progress = await scene.events(), await scene.events("progress")
    assert [state["status"] for state in states] == ["READY", "RUNNING", "FAILED"]
    assert states[-1]["error"].startswith("The disk is full.")
    assert states[-1]["error"].endswith("Free some.")
    assert [(e["kind"], e["status"]) for e in events[-2:]] == [("progress", "FAILED"), ("state", "FAILED")]
    assert {(event["version"], event["streamId"]) for event in events} == {(1, run.id)}
    targets = [event["nodes"][1]["stat"] for event in progress]
    assert [stat["prevDataSize"] for stat in targets] == [0, *(stat["sumDataSize"] for stat in targets[:-1])]
    entries = await scene.events("log")
    counted = [(e["table"], e["events"], e["size"], e["status"]) for e in entries if e["category"] == "stat"]
    assert counted == [("items", 5, "1.02 KB", "FINISHED"), ("", 15, "2.00 KB", "FAILED")]
    assert [entry["message"] for entry in entries] == await scene.stored()
    assert entries[-1]["level"] == "error"


async def test_reports_are_kept_once_and_unusable_ones_hold_up_nothing(scene):
    await scene.client.publish(LOG_SUBJECT, b"{not json")
    await scene.client.publish(LOG_SUBJECT, b'{"version": 2}')
    await scene.say("Of a forgotten run", run_id="stream_gone")
    await scene.send(READING_SUBJECT, ReadingReport(run_id="stream_gone", attempt=1, rows={}, bytes=0))
    await scene.say("Of no run", run_id=None)
    report = await scene.say(
        "Odd \0 text", category="table_metadata", extra={"table": "t", "estimatedRows": 7}
    )
    await scene.send(LOG_SUBJECT, report)

    await wait_until_async(scene.reports_taken)

    [entry] = [e for e in await scene.until("log", 2) if e["category"] == "table_metadata"]
    assert (entry["message"], entry["estimatedRows"], entry["nodeId"]) == ("Odd \0 text", 7, "reader-1")
    assert (await scene.stored()).count("Odd \0 text") == 1
    assert [event["message"] for event in await scene.events("log", "service")] == ["Of no run"]
    assert await scene.events(run_id="stream_gone") == []


async def test_reports_wait_out_an_outage_of_the_store(scene):
    admin, user = scene.database.admin, scene.database.user
    admin.execute(f"ALTER ROLE {user} NOLOGIN")
    admin.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = %s", [user])
    await scene.say("Sent in the dark")

    async def tried_again():
        return (await scene.client.jsm().consumer_info(REPORTS_STREAM, "stats")).delivered.consumer_seq > 1

    await wait_until_async(tried_again)
    admin.execute(f"ALTER ROLE {user} LOGIN")

    await wait_until_async(scene.reports_taken)
    assert "Sent in the dark" in await scene.stored()


async def test_a_nats_that_comes_back_empty_gets_its_streams_and_the_states_that_it_missed(scene):
    async def outbox_empty():
        async with scene.run.store.transaction() as tx:
            return not await outbox.waiting_runs(tx)

    async def pause_logged():
        return "The stream is paused." in await scene.stored()

    async def report_logged():
        return "After the outage" in await scene.stored()

    await wait_until_async(outbox_empty)
    scene.server.stop()
    await scene.run.become("PAUSED")
    await wait_until_async(pause_logged)
    shutil.rmtree(scene.server.folder / "data")
    scene.server.start()

    assert [state["status"] for state in await scene.until("state", 1)] == ["PAUSED"]
    await scene.say("After the outage")
    await wait_until_async(report_logged)
    config = (await scene.client.jsm().stream_info("headrace-stats")).config
    assert (config.storage, config.max_age) == ("file", 24 * 3600)
    assert config.max_bytes > 0


@pytest.mark.exhaustive
async def test_a_service_is_unhealthy_for_as_long_as_jetstream_refuses_its_events(scene):
    def cause():
        return httpx.get(f"http://127.0.0.1:{scene.monitor_port}/health", trust_env=False).json().get("cause")

    manager = scene.client.jsm()
    await scene.until("state", 1)
    config = (await manager.stream_info("headrace-stats")).config
    await manager.update_stream(config.evolve(max_msg_size=1))
    await scene.run.become("PAUSED")
    assert "JetStream does not take our events" in await wait_until_async(cause)

    await manager.update_stream(config)
    await wait_until_async(lambda: not cause())
    assert (await scene.until("state", 2))[-1]["status"] == "PAUSED"
