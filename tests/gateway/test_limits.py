"""The limits of docs/limits.md that the gateway keeps, each from both sides."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from headrace_cli.client import Api, Refused
from tests.gateway.bodies import NO_NATS, connection_body, ok, refusal
from tests.support.waiting import wait_until

QUERY = "CREATE TABLE n WITH (connector = 'impulse', event_rate = '1'); SELECT counter FROM n"
MIB = 1 << 20


def validated(http, extra, size=0, chunked=False):
    """With a field that the route ignores."""
    body = f'{{"query": "", "extra": {extra}}}'.encode().ljust(size)
    pieces = (body[at : at + MIB] for at in range(0, len(body), MIB))
    return http.post("/pipelines/validate_query", content=pieces if chunked else body)


def error(response, status=400):
    assert response.status_code == status, response.text
    return response.json()["error"]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_may_have_4_mib(http, chunked):
    ok(validated(http, 0, 4 * MIB, chunked))
    assert "larger than 4 MiB" in error(validated(http, 0, 4 * MIB + 1, chunked))


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        pytest.param(b"Content-Length: 99999999999\r\n\r\n", b"larger than 4 MiB", id="announced"),
        pytest.param(
            b"Transfer-Encoding: chunked\r\n\r\nffffff\r\n" + bytes(4 * MIB + 1),
            b"larger than 4 MiB",
            id="chunked",
        ),
        pytest.param(b"X-Long: " + b"x" * 20_000, b"Invalid HTTP request", id="header"),
    ],
)
def test_the_refusal_does_not_wait_for_the_end_of_the_request(stack, rest, words):
    url = stack.http.base_url
    with socket.create_connection((url.host, url.port), 60) as client:
        client.sendall(
            f"POST {url.path}apply HTTP/1.1\r\nHost: x\r\nX-API-Key: {stack.api_key}\r\n".encode() + rest
        )
        answer = b""
        while words not in answer and (piece := client.recv(4096)):
            answer += piece

    assert answer.startswith(b"HTTP/1.1 400")
    assert words in answer


@pytest.mark.parametrize(
    ("extra", "most", "words"),
    [
        (lambda levels: "[" * (levels - 1) + "]" * (levels - 1), 32, "more than 32 levels"),
        (lambda values: json.dumps([None] * (values - 3)), 200_000, "more than 200,000 values"),
        (lambda digits: "9" * digits, 100, "too large"),
    ],
    ids=["levels", "values", "digits"],
)
def test_json_has_its_limits(http, extra, most, words):
    ok(validated(http, extra(most)))
    assert words in error(validated(http, extra(most + 1)))


def filtering(value):
    """Eleven levels, and 18 keys and values, around a place that takes anything."""
    table = f"{{selection: {{filters: [{{value: {value}}}]}}}}"
    return f"streams: [{{source: {{connections: [{{tables: [{table}]}}]}}}}]"


def merging(levels):
    chain = "".join(f"&m{n} {{<<: [*m{n - 1}, *m{n - 1}]}}, " for n in range(1, levels))
    return filtering(f"[&m0 {{}}, {chain}]")


@pytest.mark.routine("levels", "repeated text", "keys")
@pytest.mark.parametrize(
    ("document", "most", "words"),
    [
        pytest.param(lambda n: filtering("[" * (n - 11) + "]" * (n - 11)), 32, "over 32 levels", id="levels"),
        pytest.param(lambda n: filtering([0] * (n - 19)), 200_000, "over 200,000 values", id="values"),
        pytest.param(
            lambda n: filtering(f"[&a {[0] * 999}{', *a' * (n - 1)}]"),
            199,
            "over 200,000 values",
            id="repeated values",
        ),
        pytest.param(
            lambda n: filtering(f"[&a {'x' * 999_000}{', *a' * (n - 1)}]"),
            16,
            "over 16,000,000 characters",
            id="repeated text",
        ),
        pytest.param(merging, 16, "over 200,000 values", id="merges"),
        pytest.param(
            lambda n: filtering(f"{{{'k' * (n - 70)}: 1}}"), 1000, "over 1,000 characters", id="keys"
        ),
    ],
)
def test_a_document_has_its_limits(http, document, most, words):
    def complaint(size):
        return refusal(http.post("/apply", json={"document": document(size)}))[1]

    assert "This is required" in complaint(most)  # It has been read to its end.
    assert words in complaint(most + 1)


def test_parallelism_previews_and_event_streams_have_their_limits(new_gateway, store_url):
    http = new_gateway(store_url, NO_NATS).once("/health").http  # Nothing runs here, so nothing ends.
    widest = {"name": "p", "query": QUERY, "parallelism": 64}
    pipeline = f"/pipelines/{ok(http.post('/pipelines', json=widest))['id']}"
    assert "64" in error(http.post("/pipelines", json=widest | {"parallelism": 65}))
    assert "64" in error(http.patch(pipeline, json={"parallelism": 65}))

    def preview(_=None):
        return http.post("/pipelines/preview", json={"query": QUERY})

    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(preview, range(23)))
    assert sorted(each.status_code for each in answers) == [200] * 20 + [429] * 3
    first, second, *_ = (f"/pipelines/{each.json()['id']}" for each in answers if each.is_success)
    ok(http.patch(first, json={"stop": "immediate"}))
    ok(preview())
    for refused in (preview(), http.post(f"{first}/restart"), http.patch(first, json={"stop": "none"})):
        assert "20 previews are running" in error(refused, 429)
        assert refused.headers["Retry-After"] == "5"
    assert len(ok(http.get(f"{first}/jobs"))["data"]) == 1
    ok(http.post(f"{second}/restart"))
    ok(http.post("/pipelines", json=widest))

    check_event_streams(http, f"{second}/jobs/{ok(http.get(f'{second}/jobs'))['data'][0]['id']}/output")


def check_event_streams(http, output):
    trial = {"name": "t", "connector": "blackhole", "config": {}}
    listeners = httpx.Client(
        base_url=http.base_url, headers=http.headers, limits=httpx.Limits(), timeout=60, trust_env=False
    )
    with listeners, ExitStack() as held:
        # Those that are refused, or that end by themselves, keep no place.
        error(http.get(f"{output.replace('/jobs/', '/jobs/x')}"), 404)
        assert http.post("/connection_tables/test", json=trial).is_success
        opened = [
            held.enter_context(listeners.stream("GET", each)) for each in [output, *["/logs/stream"] * 199]
        ]
        assert {each.status_code for each in opened} == {200}

        for refused in (
            http.get(output),
            http.get("/logs/stream"),
            http.post("/connection_tables/test", json=trial),
        ):
            assert "200 event streams open" in error(refused, 429)
        with pytest.raises(Refused, match="200 event streams open"):
            next(Api(str(http.base_url), "key").lines("/logs/stream"))
        ok(http.post("/connections", json=connection_body()))

        for each in opened[:2]:
            each.close()
            wait_until(lambda: held.enter_context(listeners.stream("GET", "/logs/stream")).is_success)
