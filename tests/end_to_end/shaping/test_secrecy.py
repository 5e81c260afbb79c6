"""What is masked or excluded is looked for wherever something leaves the reader."""

import asyncio

import pytest

from tests.support.file_sources import export, files_in
from tests.support.shaping import HASH, NULL, columns, hashed, shape
from tests.support.stacks import HASH_KEY, everything_in
from tests.support.streams import ROUTES, following, wait_for
from tests.support.subjects import overheard
from tests.support.waiting import wait_until_async

# Every hidden value has this in it. `OPEN` is in a column without a rule, and shows that we look well.
HIDDEN, OPEN = "hush", "heard"


def outlets(stack, messages, runs):
    told = [run.get(what) for run in runs for what in ("stats", "report", "logs")]
    return {
        "lanes": str([each.data for each in messages if each.subject.startswith("headrace.lanes.")]),
        "other subjects": str([each.data for each in messages if ".lanes." not in each.subject]),
        "errors and logs": str(told),
        "rejected rows": str([run.rejects for run in runs]),
        "store": everything_in(stack.store_url),
        "output": stack.output,
    }


def having(word, places):
    return {name for name, text in places.items() if word in text or word.encode().hex() in text}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.routine("mysql-postgres")
async def test_no_masked_or_excluded_value_of_a_database_leaves_the_reader(streams, new_database, route):
    source, target = map(new_database, route.split("-"))
    source.execute("""
        CREATE TABLE t (mail varchar(20) PRIMARY KEY, ssn text, note text, unselected text, ok varchar(9));
        CREATE TABLE unlisted (id varchar(20) PRIMARY KEY);
        INSERT INTO t VALUES ('hush1', 'hush', 'hush', 'hush', '1'),
                             ('hush2', 'hush', 'hush', 'hush', 'heard');
        INSERT INTO unlisted VALUES ('hush')
    """)
    masks = columns(mail=HASH, ssn=NULL, note={"mask": "constant", "value": "-"}, ok={"type": "integer"})
    selection = {"selectedColumns": ["mail", "ssn", "note", "ok"]}
    selection["filters"] = [{"column": "unselected", "operator": "IS NOT NULL"}]
    tables = [{"name": "t", "selection": selection}]
    config = streams.configure(source, target, tables, entry=shape({"t": masks}), onBadValue="skip")

    def work():
        first = following(streams.start(config))
        source.execute("""
            INSERT INTO t VALUES ('hush3', 'hush', 'hush', 'hush', 'heard'),
                                 ('hush4', 'hush', NULL, 'hush', '4');
            UPDATE t SET mail = 'hush5', ssn = 'hush!' WHERE ok = '1'; DELETE FROM t WHERE ok = '4';
            INSERT INTO unlisted VALUES ('hush2')
        """)
        wait_for(first, lambda: target.rows("SELECT * FROM t") == [(hashed("hush5"), None, "-", 1)])
        first.post("stop")
        first.wait()
        path = f"/stream-configs/{config}"
        streams.stack.http.put(path, json=streams.stack.http.get(path).json() | {"onBadValue": "fail"})
        source.execute("INSERT INTO t VALUES ('hush6', 'hush', 'hush', 'hush', 'heard')")
        return first, streams.start(config).wait()

    async with overheard(streams.stack) as messages:
        first, second = await asyncio.to_thread(work)
        # The failure is published a moment after the API shows it.
        await wait_until_async(
            lambda: any(OPEN.encode() in m.data for m in messages if m.subject.startswith("headrace.stats."))
        )

    assert f"key mail = '{hashed('hush6')}', column ok: the value 'heard' cannot become" in second.failure()
    assert {"mail": hashed("hush2"), "ssn": None, "note": "-", "ok": OPEN} in [
        r["row"] for r in first.rejects
    ]
    places = outlets(streams.stack, messages, [first, second])
    assert having(OPEN, places) >= places.keys() - {"output"}
    assert having(HIDDEN, places) == having(HASH_KEY, places) == set()


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.exhaustive
async def test_nor_does_one_of_a_table_that_a_pattern_excludes(streams, new_database, route):
    source, target = map(new_database, route.split("-"))
    source.execute("""
        CREATE TABLE t (id int PRIMARY KEY, v text); CREATE TABLE no_a (id int PRIMARY KEY, v text);
        INSERT INTO no_a VALUES (1, 'hush')
    """)

    def work():
        run = streams.follow(source, target, entry=shape(exclude=["no_*"]))
        source.execute("""
            CREATE TABLE no_b (id int PRIMARY KEY, v text); INSERT INTO no_b VALUES (1, 'hush');
            UPDATE no_a SET v = 'hush!';
            CREATE TABLE u (id int PRIMARY KEY, v text); INSERT INTO u VALUES (1, 'heard')
        """)
        wait_for(run, lambda: [(t["name"], t["rows"]) for t in run.stats["tables"]][1:] == [("u", 1)])
        return run

    async with overheard(streams.stack) as messages:
        run = await asyncio.to_thread(work)

    places = outlets(streams.stack, messages, [run])
    assert "lanes" in having(OPEN, places)
    assert having(HIDDEN, places) == set()


@pytest.mark.parametrize("route", ["mysql-postgres", "postgres-mysql"])
@pytest.mark.exhaustive
async def test_nor_does_one_of_a_table_that_is_checked_added_verified_and_repaired(
    streams, new_database, route
):
    source, target = map(new_database, route.split("-"))
    source.execute("""
        CREATE TABLE t (id int PRIMARY KEY);
        CREATE TABLE u (mail varchar(20) PRIMARY KEY, ssn text, note text);
        INSERT INTO u VALUES ('hush1', 'hush', 'heard'), ('hush2', 'hush', 'heard')
    """)
    config = streams.configure(source, target, ["t"])

    def post(route, **body):
        return streams.stack.http.post(f"/stream-configs/{config}/{route}", json=body or None)

    def work():
        run = following(streams.start(config))
        misspelt = post("tables", add=[{"name": "u", "shape": columns(mial=HASH)}])
        assert (misspelt.status_code, "Is it mail?" in misspelt.text) == (400, True), misspelt.text
        assert post("tables", add=[{"name": "u", "shape": columns(mail=HASH, ssn=NULL)}]).is_success
        source.execute("INSERT INTO u VALUES ('hush3', 'hush', 'heard')")
        wait_for(run, lambda: [each["state"] for each in run.stats["tables"]] == ["following"] * 2)
        wait_for(run, lambda: target.value("SELECT count(*) FROM u") == 3)
        target.execute(f"UPDATE u SET ssn = 'x'; DELETE FROM u WHERE mail = '{hashed('hush1')}'")
        return run, [post("check").text, streams.verify(config, repair=True)]

    async with overheard(streams.stack) as messages:
        run, answers = await asyncio.to_thread(work)

    assert set(target.rows("SELECT * FROM u")) == {(hashed(f"hush{n}"), None, OPEN) for n in (1, 2, 3)}
    places = outlets(streams.stack, messages, [run]) | {"answers": str(answers)}
    assert having(hashed("hush1"), places) >= {"answers", "store"}
    assert having(HIDDEN, places) == having(HASH_KEY, places) == set()


@pytest.mark.exhaustive
async def test_nor_does_a_key_that_would_bound_the_chunks_of_a_large_table(loads, new_database):
    source, target = new_database("postgres"), new_database("postgres")
    source.execute("""
        CREATE TABLE masked (id text PRIMARY KEY); CREATE TABLE plain (id text PRIMARY KEY);
        CREATE TABLE unselected (id text PRIMARY KEY, n int);
        INSERT INTO masked SELECT 'hush' || n FROM generate_series(1, 101000) n;
        INSERT INTO unselected SELECT id FROM masked;
        INSERT INTO plain SELECT 'heard' || n FROM generate_series(1, 101000) n
    """)
    tables = ["masked", "plain", {"name": "unselected", "selection": {"selectedColumns": ["n"]}}]

    run = loads.run(source, target, tables, entry=shape({"masked": columns(id=HASH)})).finished()

    assert run.table("plain")["chunksPlanned"] > 1
    assert target.value("SELECT count(*) FROM masked") == 101_000
    assert having(HIDDEN, outlets(loads.stack, [], [run])) == set()


@pytest.mark.exhaustive
async def test_nor_does_one_of_a_file(loads, new_database, tmp_path):
    for name, text in {
        "csv/t.csv": "pin,born,ok\n1,01/02/1931,1\n2,03/04/1931,heard\nhush,05/06/1931,3\n",
        "hive/t/pin=hush/a.csv": "born,ok\n1,1\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    source = new_database("postgres")
    source.execute("CREATE TABLE t (pin int, born int, ok int); INSERT INTO t VALUES (77777, 1, 1)")
    export(loads, source, tmp_path / "export", "csv").finished()
    [part] = (tmp_path / "export").glob("*/t/*.csv")
    part.write_text(part.read_text().replace("77777", "hush7"))
    rules = shape({"t": columns(pin=HASH, born=NULL, ok={"type": "integer"})})

    def load(folder):
        return loads.run([files_in(loads, folder)[0] | rules], new_database("postgres"), onBadValue="skip")

    async with overheard(loads.stack) as messages:
        folders = (tmp_path / "csv", tmp_path / "hive", part.parent.parent)
        csv, hive, damaged = runs = await asyncio.to_thread(list, map(load, folders))

    assert [each["row"] for each in csv.finished().rejects] == [{"pin": hashed(2), "born": None, "ok": OPEN}]
    assert "t.pin are in the names of its folders" in hive.failure()
    assert "column pin: the value is no integer" in damaged.failure()
    places = outlets(loads.stack, messages, runs)
    assert having(OPEN, places) >= {"lanes", "rejected rows", "store"}
    assert having(HIDDEN, places) == having("/1931", places) == set()
