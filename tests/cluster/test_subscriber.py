"""What the subscriber of deploy/nats may do, on one node and on three."""

import asyncio
import json
import signal
import subprocess
import sys
from contextlib import aclosing, asynccontextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import pytest

from headrace.bus import Bus
from headrace.dialing import dial
from headrace.errors import Interrupted
from headrace.lanes import sweeping
from headrace.lanes.frames import End
from headrace.lanes.names import Lane
from headrace.lanes.transport import open_lanes
from headrace.messages.events import StateEvent, event_subject
from headrace.settings import Settings
from headrace_cli.watch.following import Follower
from headrace_stats.jetstream import CONSUMER, REPORTS, JetStream
from tests.support.clusters import running_cluster
from tests.support.commands import finish, headrace, read_until, start_headrace
from tests.support.waiting import wait_until_async

EXAMPLE = Path(__file__).parents[2] / "examples" / "subscriber.py"
ON_BOTH = pytest.mark.parametrize("cluster", [3, 1], ids=["three", "one"], indirect=True)


@pytest.fixture
def cluster(request):
    with running_cluster(getattr(request, "param", 3)) as made:
        yield made


def settings_of(env, **more):
    given = {name.removeprefix("HEADRACE_").lower(): value for name, value in env.items()}
    return Settings(database_url="unused", **given | more)


@asynccontextmanager
async def publishing(settings):
    """The stats service's own way to JetStream."""
    broker = Bus(settings).broker
    jetstream = JetStream(broker, settings)
    await jetstream.connect()

    async def publish(run_id, status):
        event = StateEvent(stream_id=run_id, config_id="c", timestamp=datetime.now(UTC), status=status)

        async def stored():
            await jetstream.connect()
            with suppress(Interrupted):
                await jetstream.publish(event_subject(run_id, "state"), event, status)
                return True

        await wait_until_async(stored)

    yield await broker.connect(), publish
    await broker.stop()


@pytest.mark.routine("three")
@ON_BOTH
async def test_a_subscriber_reads_the_events_and_reaches_nothing_else(cluster):
    denied, heard, lane = [], [], Lane("stream_a", 1, 0)

    async def note(error):
        denied.append(str(error))

    async def hear(message):
        heard.append(message.subject)

    theirs = await dial(settings_of(cluster.subscriber_env), "test", reconnect=False, on_error=note)
    async with publishing(settings_of(cluster.env)) as (ours, publish):
        live, answers = await theirs.subscribe("headrace.stats.>"), await theirs.subscribe("_INBOX.>")
        watcher = await ours.subscribe("headrace.>", cb=hear)
        private = [
            "headrace.lanes.>",
            "headrace.reports.*",
            "headrace.control.*",
            "headrace.*.>",
            "$JS.>",
            ">",
        ]
        for subject in private:
            await theirs.subscribe(subject)
        async with open_lanes(settings_of(cluster.env)) as lanes:
            receiver = await lanes.receiver(lane)
            await (await lanes.sender(lane)).send(End())
            assert await receiver.receive() == End()
        await publish("stream_a", "READY")
        assert json.loads((await live.next_msg(30)).data)["status"] == "READY"
        assert answers.pending_msgs == 0  # The lane was delivered to an inbox.

        streams = ("headrace-stats", "headrace-reports", lane.stream)
        changes = ("CONSUMER.CREATE", "STREAM.DELETE", "STREAM.PURGE", "STREAM.UPDATE", "STREAM.MSG.DELETE")
        calls = [
            f"{verb}.{stream}" for verb in (*changes, "DIRECT.GET", "STREAM.SNAPSHOT") for stream in streams
        ]
        calls += [f"{verb}.{stream}" for verb in ("STREAM.INFO", "STREAM.MSG.GET") for stream in streams[1:]]
        calls += ["STREAM.NAMES", "STREAM.CREATE.mine", "CONSUMER.MSG.NEXT.headrace-reports.stats"]
        closed = [f"{prefix}.{call}" for prefix in ("$JS.API", "headrace.replay") for call in calls]
        closed += [lane.subject, "headrace.stats.stream_a.state", "headrace.reports.log", "_INBOX.x"]
        for subject in closed:
            await theirs.publish(subject, reply="_INBOX.answer")
        await wait_until_async(lambda: len(denied) == len(private) + len(closed))
        assert all("permissions violation" in each for each in denied)

        # An answer goes wherever the request says, and that must stay within the subscribers' account.
        await ours.flush()
        heard.clear()
        for reply in ("headrace.reports.log", "$JS.API.STREAM.PURGE.headrace-stats", "headrace.stats.a.log"):
            await theirs.publish("headrace.replay.STREAM.MSG.GET.headrace-stats", b'{"seq":1}', reply=reply)
        assert (await live.next_msg(30)).subject == "headrace.stats.a.log"
        await publish("stream_a", "RUNNING")
        await wait_until_async(lambda: heard)
        assert heard == ["headrace.stats.stream_a.state"]
        kept = [(await ours.jsm().stream_info(name)).state for name in streams[:2]]
        assert [(state.messages, state.consumer_count) for state in kept] == [(2, 0), (0, 1)]
        await watcher.unsubscribe()
    await theirs.close()


@pytest.mark.routine("three")
@ON_BOTH
async def test_watch_and_the_example_replay_and_follow_with_only_the_subscribers_login(cluster):
    async with publishing(settings_of(cluster.env)) as (_, publish):
        await publish("stream_a", "READY")
        await publish("stream_b", "READY")
        watch = start_headrace("watch", "stream_a", "--replay", env=cluster.subscriber_env)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        example = await asyncio.to_thread(
            subprocess.Popen, [sys.executable, EXAMPLE], env=cluster.subscriber_env, **pipes
        )

        async def next_of(process):
            return (await asyncio.to_thread(process.stdout.readline)).split()

        assert (await next_of(watch))[2:] == ["stream_a", "state", "READY"]
        assert [(await next_of(example))[1] for _ in range(2)] == ["stream_a", "stream_b"]
        await publish("stream_b", "PAUSED")
        await publish("stream_a", "RUNNING")
        assert (await next_of(watch))[2:] == ["stream_a", "state", "RUNNING"]
        assert [(await next_of(example))[2] for _ in range(2)] == ["PAUSED", "RUNNING"]

    watch.terminate()
    example.terminate()
    assert [finish(each).returncode for each in (watch, example)] == [0, -signal.SIGTERM]


@pytest.mark.exhaustive
async def test_a_follower_misses_and_repeats_nothing_when_a_node_or_all_data_is_lost(cluster):
    said, follower = [], Follower("headrace.stats.*.*", replay=False)
    async with (
        publishing(settings_of(cluster.env)) as (client, publish),
        aclosing(follower.events(settings_of(cluster.subscriber_env), said.append, follow=True)) as events,
    ):

        async def passes(run_id):
            await publish(run_id, "READY")
            return (await anext(events)).subject == event_subject(run_id, "state")

        await publish("stream_early", "READY")
        first = asyncio.ensure_future(anext(events))
        await wait_until_async(lambda: said)
        await publish("stream_first", "READY")
        assert (await first).seq == 2
        # In NATS 2.9.10, a consumer that has never delivered may not catch up on a node that was killed.
        reports = await client.jetstream().subscribe(REPORTS, queue=CONSUMER)
        await client.jetstream().publish(REPORTS.replace("*", "stream_first"), b"{}")
        await (await reports.next_msg(30)).ack_sync(30)
        for number in range(3):
            leader = await wait_until_async(lambda: cluster.leaders().get("headrace-stats"))
            leader.kill()
            assert await passes(f"stream_{number}")
            leader.start()
            cluster.wait_until_ready()
        for act in ("kill", "wipe", "start"):
            for node in cluster.nodes:
                getattr(node, act)()
        assert await passes("stream_anew")


@pytest.mark.exhaustive
async def test_watch_says_what_is_missing(cluster, tmp_path):
    def said(*arguments, **env):
        done = headrace("watch", "--no-follow", *arguments, env=cluster.subscriber_env | env)
        assert cluster.passwords["subscriber"] not in done.stderr
        return done.returncode, " ".join(done.stderr.split())

    assert said() == (1, "Error: NATS has no stream headrace-stats yet. Start a stats service.")
    async with publishing(settings_of(cluster.env)) as (_, publish):
        await publish("stream_a", "READY")
    assert said("stream_b") == (0, "No events of stream_b are kept.")
    assert said("stream_a.>")[0] == 2
    assert "No stack is running" in said("--dir", tmp_path)[1]
    assert "HEADRACE_NATS_CA" in said(HEADRACE_NATS_CA="")[1]
    assert "refused the login" in said(HEADRACE_NATS_URL=cluster.url("subscriber").replace("@", "x@"))[1]

    watch = start_headrace("watch", env=cluster.subscriber_env)
    read_until(watch, "Following")
    watch.send_signal(signal.SIGINT)
    assert finish(watch).returncode == 0


async def test_streams_that_exist_follow_the_settings_and_keep_their_events(cluster):
    async with publishing(settings_of(cluster.env, nats_replicas=1)) as (ours, publish):
        await publish("stream_a", "READY")
        found = (await ours.jsm().stream_info("headrace-stats")).config
        await ours.jsm().update_stream(found.evolve(max_bytes=1 << 20))

    for days, seconds in ((0.001, 87), (0, 0)):
        async with publishing(settings_of(cluster.env, stats_retention_days=days)) as (ours, _):
            info = await ours.jsm().stream_info("headrace-stats")
            config = info.config
            assert (config.max_age or 0, config.num_replicas, config.max_bytes) == (seconds, 3, 1 << 20)
            assert info.state.messages == 1


@pytest.mark.exhaustive
async def test_lanes_open_and_are_swept_while_a_node_is_down(cluster):
    def through(*nodes):
        return settings_of(cluster.env, nats_url=cluster.url("headrace", nodes))

    async def opens(settings, number):
        with suppress(Interrupted, ExceptionGroup):
            async with open_lanes(settings) as lanes:
                return await lanes.receiver(Lane("stream_a", 1, number))

    for number, node in enumerate(cluster.nodes):
        assert await opens(through(node), number)
        assert cluster.leaders()[Lane("stream_a", 1, number).stream] is node
    cluster.nodes[0].kill()
    await wait_until_async(partial(opens, through(*cluster.nodes), 3))
    assert all([await opens(through(*cluster.nodes), number) for number in range(4, 12)])

    ours = await (broker := Bus(settings_of(cluster.env)).broker).connect()
    lanes = await sweeping.listed(ours)
    assert len(lanes) == 12
    await sweeping.delete(ours, lanes)
    assert await sweeping.listed(ours) == []
    await broker.stop()


@pytest.mark.exhaustive
async def test_a_frozen_node_is_given_up(cluster):
    broker = Bus(settings_of(cluster.env)).broker
    client = await broker.connect()
    [node] = [each for each in cluster.nodes if each.port == client.connected_url.port]

    async def freeze_under_a_lane():
        async with open_lanes(settings_of(cluster.env, nats_url=cluster.url("headrace", [node]))) as lanes:
            receiver = await lanes.receiver(Lane("stream_a", 1, 0))
            node.signal(signal.SIGSTOP)
            await receiver.receive()

    with pytest.RaisesGroup(pytest.RaisesExc(Interrupted, match="connection to NATS was lost")):
        await freeze_under_a_lane()
    await wait_until_async(lambda: client.is_connected and client.connected_url.port != node.port, 20)
    await broker.stop()
