import asyncio
import json
from contextlib import asynccontextmanager

import httpx
import pyarrow as pa
import pytest

from headrace.connectors.contract import Tag
from headrace.connectors.http_source import connector
from headrace.connectors.table_contract import Share
from headrace.errors import Interrupted
from headrace.store import spool
from headrace_cli.ports import free_port
from tests.support.waiting import wait_until


@pytest.fixture
def listening(table, monkeypatch):
    """A source whose log is a list, for what does not depend on the store."""
    monkeypatch.setenv("HEADRACE_API_KEY", "key")
    pieces, outage = [], []

    async def add(tx, owner, data):
        await asyncio.sleep(0)
        if outage:
            raise Interrupted("The store is away.")
        pieces.append(data)
        return len(pieces)

    async def first(tx, owner, after, last):
        return (after + 1, pieces[after]) if after < len(pieces) else None

    monkeypatch.setattr(spool, "add", add)
    monkeypatch.setattr(spool, "first", first)

    @asynccontextmanager
    async def transaction():
        yield

    @asynccontextmanager
    async def listen(**options):
        port = free_port()
        endpoint = table("http_source", "source", [pa.field("id", pa.int64(), False)], port=port, **options)
        client = httpx.AsyncClient(
            base_url=f"http://127.0.0.1:{port}", headers={"Authorization": "Bearer key"}, trust_env=False
        )
        async with (
            connector.feed(endpoint, None, Share(Tag("l", 1), 0, 0, 1, transaction), {}) as feed,
            client,
        ):
            yield client, feed

    listen.outage = outage
    return listen


async def ids(feed):
    found = []
    while records := await feed.read(0):
        found += records.rows["id"].to_pylist()
    return found


async def test_a_body_is_an_object_an_array_or_lines_and_every_refusal_keeps_nothing(listening):
    async def in_pieces():
        for _ in range(20):
            yield b'{"id": 0}\n'

    async with listening(path="/in", max_body_size=100) as (http, feed):
        for body, count in {
            '{\n "id": 1\n}': 1,
            '[{"id": 2}, {"id": 3}]': 2,
            '{"id": 4}\r\n\r\n{"id": 5}': 2,
        }.items():
            assert (await http.post("/in", content=body)).json() == {"accepted": count, "dropped": 0}
        refused = [
            await http.post("/in", content='[{"id": 6}, {"id": "seven"}]'),
            await http.post("/in", content='{"id": 6'),
            await http.post("/in", content="{}"),
            await http.post("/in", content='{"id": 6}', headers={"Authorization": "Bearer other"}),
            await http.post("/", content='{"id": 6}'),
            await http.get("/in"),
            await http.post("/in", content='{"id": 6}'.ljust(101)),
            await http.post("/in", content=in_pieces()),
            await http.post("/in", content='{"id": 6}', headers={"Content-Encoding": "gzip"}),
        ]
        assert [each.status_code for each in refused] == [400, 400, 400, 401, 404, 405, 413, 413, 415]
        assert "id" in refused[0].json()["error"]
        assert await ids(feed) == [1, 2, 3, 4, 5]


async def test_requests_past_the_buffer_get_429_until_the_pipeline_reads(listening):
    async with listening(buffer_size=5, auth="none") as (http, feed):
        http.headers.clear()
        answers = await asyncio.gather(*(http.post("/", json={"id": n}) for n in range(20)))
        taken = [n for n, answer in enumerate(answers) if answer.status_code == 200]
        assert (len(taken), {answer.status_code for answer in answers}) == (5, {200, 429})
        assert sorted(await ids(feed)) == taken
        assert (await http.post("/", json={"id": 20})).status_code == 200


async def test_bad_records_are_dropped_if_asked_and_an_outage_of_the_store_is_no_200(listening):
    async with listening(bad_data="drop") as (http, feed):
        assert (await http.post("/", json=[{"id": 1}, {}])).json() == {"accepted": 1, "dropped": 1}
        assert (await http.post("/", json=[{}])).status_code == 400
        assert (await feed.read(0)).dropped == 1

        listening.outage.append(True)
        assert (await http.post("/", json={"id": 2})).status_code == 503
        with pytest.raises(Interrupted):
            await feed.read(0)


def test_a_pipeline_takes_requests_with_the_apis_key(pipelines, stack, tmp_path):
    port, out = free_port(), tmp_path / "out.jsonl"
    pipeline = pipelines.create(
        f"""CREATE TABLE clicks (id BIGINT) WITH (connector = 'http_source', port = {port});
        CREATE TABLE kept WITH (connector = 'single_file', path = '{out}');
        INSERT INTO kept SELECT id * 2 AS twice FROM clicks"""
    ).running()

    assert stack.http.post(f"http://127.0.0.1:{port}/", json={"id": 21}).status_code == 200
    wait_until(lambda: out.exists() and out.read_text())
    pipeline.stop()

    assert json.loads(out.read_text()) == {"twice": 42}


async def test_the_secondary_api_key_is_taken_too(listening, monkeypatch):
    monkeypatch.setenv("HEADRACE_SECONDARY_API_KEY", "next")

    async with listening() as (http, _):
        for key, status in {"key": 200, "next": 200, "other": 401}.items():
            answer = await http.post("/", json={"id": 1}, headers={"Authorization": f"Bearer {key}"})
            assert answer.status_code == status
