import asyncio
import random
import secrets

import nats
import pyarrow as pa
import pytest

from headrace.errors import Interrupted
from headrace.lanes.frames import Barrier, EdgeRows, End, Rows, Watermark
from headrace.lanes.names import STREAM_BYTES, WINDOW_BYTES, Lane
from headrace.lanes.transport import open_lanes
from headrace.messages.progress import Mark
from headrace.settings import Settings
from tests.support.waiting import wait_until_async


@pytest.fixture
def settings(nats_server):
    return Settings(nats_url=nats_server.url, database_url="unused")


@pytest.fixture
async def jetstream(nats_server):
    client = await nats.connect(nats_server.url)
    yield client.jetstream()
    await client.close()


@pytest.fixture
def lane():
    return Lane(f"stream_{secrets.token_hex(8)}", 1, 0)


def rows(size):
    return Rows(3, 7, pa.record_batch({"value": [secrets.token_bytes(size), None]}))


async def test_frames_arrive_whole_and_in_order_even_when_larger_than_the_lane(settings, lane):
    frames = [rows(10), rows(3 * STREAM_BYTES), Mark(table=3, chunk=7, complete=False, rest=("é",)), End()]
    async with open_lanes(settings) as ours, open_lanes(settings) as theirs, asyncio.TaskGroup() as group:
        sender = await ours.sender(lane)

        async def send():
            for frame in frames:
                await sender.send(frame)

        group.create_task(send())
        receiver = await theirs.receiver(lane)
        assert [await receiver.receive() for _ in frames] == frames


@pytest.mark.parametrize("strands", [1, 8])
async def test_frames_of_any_size_flow_and_settle_without_the_repeats(settings, lane, monkeypatch, strands):
    monkeypatch.setattr("headrace.lanes.transport._REPEAT_SECONDS", 3600)
    chance, mark = random.Random(strands), Mark(table=3, chunk=7)
    sizes = [chance.randrange(2 ** chance.randrange(1, 23)) for _ in range(200)]
    async with open_lanes(settings) as ours, open_lanes(settings) as theirs, asyncio.TaskGroup() as group:
        receiver, sender = (await theirs.receivers(lane, strands))[0], await ours.sender(lane, 0, strands)

        async def send():
            for number, size in enumerate(sizes):
                await sender.send(rows(size))
                await sender.send(mark)
                if number % 7 == 0:
                    await sender.returned()
            await sender.returned()
            await sender.send(End())

        group.create_task(send())
        while (frame := await receiver.receive()) != End():
            if frame == mark:
                await receiver.settle()

    assert sender.settled == len(sizes)


async def test_a_receiver_that_does_not_consume_holds_the_sender_back(settings, lane, jetstream):
    frame, fitting, sent = rows(500_000), WINDOW_BYTES // 500_000, 0
    async with open_lanes(settings) as lanes:
        receiver, sender = await lanes.receiver(lane), await lanes.sender(lane)

        async def send():
            nonlocal sent
            while True:
                await sender.send(frame)
                sent += 1

        async def has_sent_a_heartbeat_since():
            return (
                sent >= fitting and len((await jetstream.get_last_msg(lane.stream, lane.subject)).data) < 20
            )

        sending = asyncio.create_task(send())
        await wait_until_async(has_sent_a_heartbeat_since)
        assert sent == fitting

        await receiver.receive()
        await wait_until_async(lambda: sent == fitting + 1)
        sending.cancel()


async def test_a_lost_message_ends_the_attempt_even_if_it_was_the_last(settings, lane, jetstream):
    async with open_lanes(settings) as lanes:
        receiver, sender = await lanes.receiver(lane), await lanes.sender(lane)
        await sender.send(rows(10))
        await receiver.receive()

        config = (await jetstream.stream_info(lane.stream)).config
        await jetstream.update_stream(config.evolve(max_msg_size=200))
        await sender.send(rows(1000))

        with pytest.raises(Interrupted, match="lost rows"):
            await receiver.receive()


async def test_a_strand_that_is_not_read_stops_its_own_sender_and_loses_nothing(settings, lane):
    frames = [EdgeRows(1, 0, rows(WINDOW_BYTES // 8).batch) for _ in range(20)]
    frames += [Watermark(1, 0, -5, idle=True), Barrier(4, last=False)]
    async with open_lanes(settings) as lanes, asyncio.TaskGroup() as group:
        held, free = await lanes.receivers(lane, 2)
        senders = [await lanes.sender(lane, strand, 2) for strand in range(2)]

        async def send(sender):
            for frame in frames:
                await sender.send(frame)

        stopped, _ = (group.create_task(send(sender)) for sender in senders)
        assert [await free.receive() for _ in frames] == frames
        assert not stopped.done()
        assert senders[0].waited > 0
        assert [await held.receive() for _ in frames] == frames
