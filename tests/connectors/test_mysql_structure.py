"""What is particular to MySQL and MariaDB: their limits, grants, collations, JSON and sequences."""

import json
import random

import pymysql
import pytest

from tests.support.tables import fill
from tests.support.waiting import wait_until

both_dialects = pytest.mark.parametrize("engine", ["mysql", "mariadb"])


def has_note(run, *words):
    return any(all(word in note for word in words) for note in run.notes("left_out", "changed"))


@both_dialects
@pytest.mark.routine("mariadb")
def test_an_upsert_never_merges_keys_that_the_source_tells_apart(loads, new_database, engine):
    source, target = new_database("postgres"), new_database(engine)
    for database in source, target:
        database.execute("CREATE TABLE t (n int, k varchar(9), v int, PRIMARY KEY (n, k))")
    fill(source, "t", [(1, "a", 1), (1, "A", 2), (1, "á", 3)])
    fill(target, "t", [(1, "a", 0)])
    config = loads.configure(source, target, db={"writeMode": "upsert"})

    error = loads.start(config).failure()

    assert all(word in error for word in ("conflicts", "collation", "'A'")), error
    assert target.rows("SELECT * FROM t") == [(1, "a", 0)]


@both_dialects
@pytest.mark.routine("mariadb")
def test_nothing_is_emptied_or_dropped_unless_every_table_may_be(loads, new_database, engine):
    source, target = new_database("postgres"), new_database(engine)
    for database, value in (source, 1), (target, 9):
        for table in "ab":
            database.execute(
                f"CREATE TABLE {table} (id int PRIMARY KEY); INSERT INTO {table} VALUES ({value})"
            )
    name, user = target.name, target.user
    target.admin.execute(f"REVOKE DROP ON {name}.* FROM {user}; GRANT DROP ON {name}.a TO {user}")
    errors = [loads.run(source, target, db={"writeMode": "truncate_and_load"}).failure()]
    target.admin.execute(f"GRANT DROP ON {name}.* TO {user}; REVOKE INSERT ON {name}.* FROM {user}")
    target.admin.execute(f"GRANT INSERT ON {name}.a TO {user}")
    errors.append(loads.run(source, target, db={"schemaPolicy": "drop_and_recreate"}).failure())

    for error in errors:
        assert all(word in error for word in ("table b", "GRANT", "DROP")), error
    assert target.column("SHOW TABLES") == ["a", "b"]
    assert target.column("SELECT id FROM a UNION ALL SELECT id FROM b") == [9, 9]

    target.admin.execute(f"GRANT INSERT ON {name}.* TO {user}")
    loads.run(source, target, db={"schemaPolicy": "drop_and_recreate"}).finished()
    assert target.column("SELECT id FROM a UNION ALL SELECT id FROM b") == [1, 1]


@both_dialects
@pytest.mark.routine("mysql")
def test_postgres_structure_arrives_or_is_reported(loads, new_database, engine):
    source, target = new_database("postgres"), new_database(engine)
    source.execute(f"""
        CREATE EXTENSION citext;
        CREATE TABLE parent (id int PRIMARY KEY, a int, email citext, UNIQUE (id, a) DEFERRABLE);
        CREATE UNIQUE INDEX pair ON parent (id, a);
        CREATE TABLE named (id int, a int, b int, CONSTRAINT same FOREIGN KEY (a) REFERENCES parent);
        CREATE INDEX same ON named (b);
        CREATE TABLE child (
            id int, a int, b int,
            CONSTRAINT late FOREIGN KEY (id, b) REFERENCES parent (id, a) MATCH FULL INITIALLY DEFERRED
        );
        CREATE TABLE wide (id int PRIMARY KEY, {", ".join(f"c{n} varchar(50)" for n in range(45))});
    """)
    widest = (1, *["😀" * 50] * 45)
    fill(source, "wide", [widest])
    since_15 = source.connection.info.server_version >= 150000
    if since_15:
        source.execute("""
            ALTER TABLE child ADD CONSTRAINT once UNIQUE NULLS NOT DISTINCT (b),
                ADD CONSTRAINT partly FOREIGN KEY (id, a) REFERENCES parent (id, a) ON DELETE SET NULL (a)
        """)

    run = loads.run(source, target).finished()

    assert target.rows("SELECT * FROM wide") == [widest]
    assert has_note(run, "wide", "too wide")
    with pytest.raises(pymysql.IntegrityError):
        target.execute("INSERT INTO named VALUES (1, 404, 1)")
    assert has_note(run, "email", "citext")
    assert has_note(run, "DEFERRABLE of index")
    assert has_note(run, "DEFERRABLE of foreign key late")
    assert has_note(run, "MATCH FULL", "late")
    if since_15:
        assert has_note(run, "NULLS NOT DISTINCT", "once")
        assert has_note(run, "SET NULL", "partly")
        target.execute("INSERT INTO parent VALUES (1, 1, ''); INSERT INTO child VALUES (1, 1, NULL)")
        with pytest.raises(pymysql.IntegrityError):
            target.execute("DELETE FROM parent")


def test_every_double_arrives_in_mysql_json(loads, new_database):
    source, target = new_database("postgres"), new_database("mysql")
    rng = random.Random(7)
    doubles = [rng.uniform(-1, 1) * 10.0 ** rng.randint(-20, 15) for _ in range(400)]
    documents = [
        *doubles[:100],
        {'it\'s "é😀"\\': {"": doubles, "text": [repr(each) for each in doubles]}, "a.b[0]": doubles},
        [5e-324, 2.2250738585072014e-308, 2**64 - 1, -(2**63)],
        None,
    ]
    rows = [(n, json.dumps(each), "it's", json.dumps(doubles[-n])) for n, each in enumerate(documents)]
    source.execute("CREATE TABLE new (id int PRIMARY KEY, a jsonb, other text, b jsonb)")
    fill(source, "new", [*rows, (999, "[1.7976931348623157e308, 9007199254740993.0]", None, None)])
    source.execute("CREATE TABLE old (LIKE new INCLUDING ALL); INSERT INTO old TABLE new")
    target.execute("CREATE TABLE old (id int PRIMARY KEY, a json, other text, b json)")
    fill(target, "old", [(n, "0", "", "0") for n in range(50)])

    loads.run(source, target, db={"writeMode": "upsert"}).finished()

    for table in "new", "old":
        *found, last = target.rows(f"SELECT a, other, b FROM {table} ORDER BY id")
        assert [(json.loads(a), other, json.loads(b)) for a, other, b in found] == [
            (each, "it's", doubles[-n]) for n, each in enumerate(documents)
        ]
        assert last == ("[1.7976931348623157e308, 9007199254740993]", None, None)


@pytest.fixture
def mariadb(new_database):
    source = new_database("mariadb")
    source.execute("""
        CREATE SEQUENCE ids START 100 NOCACHE;
        CREATE SEQUENCE `do``wn` START 50 INCREMENT -5 MINVALUE 0 MAXVALUE 50 NOCACHE;
        CREATE SEQUENCE idle START 7 NOCACHE;
        CREATE TABLE numbered (
            id int PRIMARY KEY DEFAULT nextval(ids), v int, ticket int DEFAULT (1000 + nextval(`do``wn`))
        );
        INSERT INTO numbered (v) VALUES (1), (2);
        DO nextval(ids), nextval(idle);
        CREATE TABLE defaults (
            id int PRIMARY KEY, a tinytext DEFAULT 'x', b text NOT NULL DEFAULT '', c mediumtext DEFAULT 'y',
            d blob DEFAULT 'z', e varchar(9) NOT NULL DEFAULT '?😀', f enum('x', '😀') DEFAULT '😀', j json,
            word varchar(9) COLLATE utf8mb4_uca1400_ai_ci
        );
    """)
    return source


@pytest.mark.parametrize("engine", ["mariadb", "mysql", "postgres"])
@pytest.mark.routine("mariadb", "postgres")
def test_mariadb_defaults_and_sequences_go_on_in_the_copy(loads, new_database, mariadb, engine):
    target = new_database(engine)

    run = loads.run(mariadb, target).finished()

    mariadb.execute("DROP TABLE numbered; DROP SEQUENCE ids, `do``wn`")
    target.execute("INSERT INTO defaults (id) VALUES (1); INSERT INTO numbered (v) VALUES (3)")
    assert target.rows("SELECT a, b, c, d, e, f FROM defaults") == [("x", "", "y", b"z", "?😀", "😀")]
    ticket = 1040 if engine == "mariadb" else None
    assert target.rows("SELECT id, ticket FROM numbered WHERE v = 3") == [(103, ticket)]
    if engine == "mariadb":
        assert target.value("SELECT nextval(idle)") == 8
        assert target.value("SELECT COLLATION(word) FROM defaults") == "utf8mb4_uca1400_ai_ci"
        assert run.notes("left_out", "changed") == []
    else:
        assert has_note(run, "sequence idle")
        assert has_note(run, "default of column ticket")
    assert has_note(run, "column j", "JSON") == (engine == "mysql")


def test_a_second_load_moves_the_copied_sequences_on(loads, new_database, mariadb):
    target = new_database("mariadb")
    config = loads.configure(mariadb, target, db={"writeMode": "truncate_and_load"})
    loads.start(config).finished()
    mariadb.execute("DO nextval(idle); INSERT INTO numbered (id) VALUES (500)")

    loads.start(config).finished()

    assert target.rows("SELECT nextval(idle), nextval(ids), nextval(`do``wn`)") == [(9, 501, 35)]


def test_mysql_expressions_keep_every_character_and_wide_tables_reach_mariadb(loads, new_database):
    source, target = new_database("mysql"), new_database("mariadb")
    source.execute(f"""
        CREATE TABLE t (
            id int PRIMARY KEY, a varchar(9) DEFAULT '😀', b text DEFAULT ('?😀'),
            c varchar(20) AS (concat(a, '🎉')) STORED, CHECK (a <> '💥')
        ) COLLATE utf8mb4_bin;
        INSERT INTO t (id) VALUES (1);
        CREATE TABLE wide ({", ".join(f"c{n} varchar(50)" for n in range(45))});
        INSERT INTO wide (c0) VALUES ('x')
    """)

    loads.run(source, target).finished()

    target.execute("INSERT INTO t (id) VALUES (2)")
    assert target.rows("SELECT a, b, c FROM t") == [("😀", "?😀", "😀🎉")] * 2
    with pytest.raises(pymysql.MySQLError, match="CONSTRAINT"):
        target.execute("INSERT INTO t (id, a) VALUES (3, '💥')")
    assert target.column("SELECT c0 FROM wide") == ["x"]


@both_dialects
@pytest.mark.routine("mysql")
def test_the_snapshot_of_a_query_gives_way_to_ddl(loads, new_database, engine):
    source, target = new_database(engine), new_database("postgres")
    source.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
    query = {"name": "slow", "query": "SELECT id, sleep(60) AS slept FROM t"}
    loads.start(loads.configure(source, target, entry={"queries": [query]}))
    sleepers = "SELECT id FROM information_schema.processlist WHERE user = %s AND state = 'User sleep'"
    wait_until(lambda: source.rows(sleepers, [source.user]), 60)

    source.execute("SET lock_wait_timeout = 20; ALTER TABLE t ADD x int")

    assert source.rows("SELECT * FROM t") == [(1, None), (2, None)]
