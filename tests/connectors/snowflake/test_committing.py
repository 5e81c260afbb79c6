"""Whatever happens between a token and its commit, each row arrives once."""

import json
import secrets

import pytest
from starlette.responses import JSONResponse

from headrace.connectors.snowflake import change_sink, channels, parts, snowpipe, tasks
from headrace.errors import ConnectionFailed, Interrupted, LoginFailed, Refused
from headrace.messages.progress import Mark, Piece
from tests.support.snowflake.targets import Lineage, prepared, rows_of, survey_of, transaction


def stored(token):
    return json.loads(json.dumps(token))


def ids(snowflake, table="t__changes"):
    return snowflake.column(f"SELECT id FROM {table} ORDER BY id")


@pytest.fixture
def stream(snowflake, monkeypatch):
    for module in (snowpipe, channels):
        monkeypatch.setattr(module, "PAUSES", (0,) * 3)
    monkeypatch.setattr(channels, "_GAP_SECONDS", 0)
    return Lineage(
        snowflake, survey_of(followed=True), write_mode="upsert", schema_policy="create_missing_only"
    )


async def test_a_table_that_appears_after_the_layout_is_not_taken_for_ours(snowflake):
    load = Lineage(snowflake, survey_of(), schema_policy="create_missing_only")
    async with load.target() as target:
        load.layout = await target.lay_out(load.survey, structure_only=False)
    snowflake.rows("CREATE TABLE t AS SELECT 7 AS id")

    with pytest.raises(Refused, match="T already exists"):
        await load.prepare()

    assert ids(snowflake, "t") == [7]
    assert not snowflake.show("STAGES")


async def test_staged_rows_arrive_only_by_their_token_and_only_once(snowflake, monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 0)
    load = Lineage(snowflake, survey_of(), schema_policy="drop_and_recreate")
    async with load.attempt() as frozen, load.sink(frozen) as sink:
        await sink.write(0, rows_of((1, "a")))
        await sink.write(0, rows_of((2, "b")))
        token = stored(await sink.prepare([]))
        await sink.write(0, rows_of((3, "never in the store")))
        assert ids(snowflake, "t") == []

        await load.prepare(token)
        await load.prepare(token)
        await sink.commit(token)
        assert ids(snowflake, "t") == [1, 2]
        [stage] = snowflake.show("STAGES")
        assert len(snowflake.rows(f"LIST @{stage}")) == 2

        with pytest.raises(Interrupted, match="later attempt"):
            await frozen.create(load.layout, load.notify)
    await load.prepare()
    assert (ids(snowflake, "t"), snowflake.rows(f"LIST @{stage}")) == ([1, 2], [])


async def test_a_load_whose_stage_or_files_are_gone_stops_and_keeps_its_rows(snowflake):
    load = Lineage(snowflake, survey_of(), schema_policy="drop_and_recreate")
    await load.load(rows_of((1, "a")))
    async with load.attempt() as target, load.sink(target) as sink:
        await sink.write(0, rows_of((2, "b")))
        token = await sink.prepare([])
    [stage] = snowflake.show("STAGES")

    with pytest.raises(Refused, match="If the staged files are gone: Reset"):
        await load.prepare(token)
    snowflake.execute(f"DROP STAGE IF EXISTS {stage}")
    with pytest.raises(Refused, match=f"The stage {stage}, which this stream needs, is gone"):
        await load.prepare()
    assert ids(snowflake, "t") == [1]


async def test_a_resumed_load_notices_rows_that_have_gone_or_come(snowflake):
    load = Lineage(snowflake, survey_of())
    await load.load(rows_of((1, "a"), (2, "b")))
    pieces = [Piece(run_id="run", attempt=1, mark=Mark(table=0, chunk=0), rows=2)]
    async with load.attempt() as target:
        await target.recount(load.layout, pieces, load.notify)
        snowflake.execute("INSERT INTO t VALUES (3, 'c')")
        await target.recount(load.layout, pieces, load.notify)
        snowflake.execute("DELETE FROM t WHERE id > 1")
        with pytest.raises(Refused, match="T has 1 rows, where this load left 2"):
            await target.recount(load.layout, pieces, load.notify)
    [note] = load.notes
    assert "T has 3 rows, where this load left 2" in note


async def test_streamed_rows_arrive_only_by_their_token_and_only_once(snowflake, stream):
    async with stream.attempt() as frozen, stream.change_sink(frozen) as sink:
        await sink.commit(await prepared(sink, 9, transaction(1, (1, "a"))))
        token = stored(await prepared(sink, 10, transaction(2, (2, "b"))))
        assert ids(snowflake) == [1]

        await stream.prepare(token)
        await stream.prepare(token)
        await stream.follow(11, transaction(3, (3, "c")))
        await sink.commit(token)
    assert ids(snowflake) == [1, 2, 3]


async def test_each_documented_failure_of_streaming_is_overcome(
    snowflake, fake_snowflake, stream, monkeypatch
):
    monkeypatch.setattr(change_sink, "APPEND_BYTES", 200)  # One row each.
    service = fake_snowflake.streaming

    def answer(status):
        return lambda: JSONResponse({"message": "injected"}, status)

    def stored_and_unanswered():
        service.store_all()
        return answer(504)()

    def another_writer():
        for channel in service.channels.values():
            channel.next_token()

    failures = [
        *(("/rows", answer(status), False) for status in (408, 429, 500, 503)),
        ("/rows", answer(500), True),
        ("/rows", stored_and_unanswered, True),
        ("/rows", another_writer, False),
        ("/rows", service.invalidate, False),
        ("/rows", service.tokens.clear, False),
        ("/rows", service.channels.clear, False),
        ("-status", service.invalidate, False),
        ("-status", answer(503), True),
    ]
    service.answers_in_json = True
    async with stream.attempt() as target, stream.change_sink(target) as sink:
        for serial, (call, action, after) in enumerate(failures, 1):
            fault = fake_snowflake.on(call, action, after=after, skip=int(call == "/rows"))
            rows = ((3 * serial + n, "x") for n in range(3))
            for channel in service.channels.values():
                channel.appended_at.clear()
            await sink.commit(await prepared(sink, serial, transaction(serial, *rows)))

            assert fault.met.is_set()
            assert ids(snowflake) == list(range(3, 3 * serial + 3)), (call, action)

        fake_snowflake.on("^PUT /", answer(503), times=99)
        service.invalidate()
        with pytest.raises(ConnectionFailed, match="HTTP 503"):
            await sink.commit(await prepared(sink, 99, transaction(99, (99, "x"))))


async def test_a_rejected_row_fails_this_run_and_every_later_one(fake_snowflake, stream):
    fake_snowflake.streaming.rejects = lambda row: row["ID"] == 2 and "Failed to cast a value"
    message = "rejected 1 of the rows for T__CHANGES: Failed to cast a value.*Reset the configuration"

    with pytest.raises(Refused, match=message):
        await stream.follow(1, transaction(1, (1, "a"), (2, "b")))
    with pytest.raises(Refused, match=message):
        await stream.follow(2, transaction(2, (3, "c")))


async def test_streaming_refuses_a_login_in_words(fake_snowflake, stream):
    fake_snowflake.on("/hostname", lambda: JSONResponse({"message": "JWT token is invalid"}, 401))
    with pytest.raises(LoginFailed, match=r"does not let mover in: HTTP 401.*JWT token is invalid"):
        await stream.follow(1, transaction(1, (1, "a")))

    fake_snowflake.on("^PUT /", lambda: JSONResponse({"message": "no privilege"}, 403), times=2)
    with pytest.raises(Refused, match="default role of mover may insert"):
        await stream.follow(1, transaction(1, (1, "a")))


async def test_what_no_request_or_token_holds_is_cut_or_staged(
    snowflake, fake_snowflake, stream, monkeypatch
):
    def calls(word):
        return sum(word in call for call in fake_snowflake.calls)

    async with stream.attempt() as target, stream.change_sink(target) as sink:
        rows = [(n, secrets.token_urlsafe(1_500_000)) for n in range(3)]
        await sink.commit(await prepared(sink, 1, transaction(1, *rows)))
        assert (calls("/rows"), calls("COPY INTO")) == (3, 0)

        await sink.commit(await prepared(sink, 2, transaction(2, (3, "x" * 4_000_000), (4, "x"))))
        assert (calls("/rows"), calls("COPY INTO")) == (3, 1)

        monkeypatch.setattr(change_sink, "HELD_BYTES", 5000)
        await sink.apply([transaction(3, (5, "x" * 5000))])
        token = await prepared(sink, 3, transaction(4, (6, "x")))
        assert "appends" not in token
        assert ids(snowflake) == [0, 1, 2, 3, 4]
        await sink.commit(token)
    snowflake.merge("T")
    assert snowflake.column("SELECT LENGTH(v) FROM t ORDER BY id") == [
        *[2_000_000] * 3,
        4_000_000,
        1,
        5000,
        1,
    ]


async def test_a_task_follows_its_schedule_and_is_missed_when_it_stops(
    snowflake, fake_snowflake, stream, monkeypatch
):
    await stream.follow(1, transaction(1, (1, "a")))
    assert snowflake.show("TASKS")["T__MERGE"]["schedule"] == "300 s"

    stream.plan = stream.plan.but(merge_seconds=90)
    monkeypatch.setattr(tasks, "WATCH_SECONDS", 0)
    async with stream.attempt() as target, stream.change_sink(target) as sink:
        await sink.commit(await prepared(sink, 2, transaction(2, (2, "a"))))
        assert stream.notes == []
        snowflake.execute("ALTER TASK t__merge SUSPEND")
        for serial in (3, 4):
            await sink.commit(await prepared(sink, serial, transaction(serial, (serial, "a"))))
    [note] = stream.notes
    assert "The task T__MERGE is suspended" in note

    await stream.follow(5, transaction(5, (5, "a")))
    task = snowflake.show("TASKS")["T__MERGE"]
    assert (task["schedule"], task["state"]) == ("90 s", "started")

    snowflake.execute("DROP STREAM t__pending")
    with pytest.raises(Refused, match="The stream T__PENDING is gone or stale"):
        await stream.prepare()
