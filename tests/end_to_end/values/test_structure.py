"""Keys, defaults, formulas, sequences and partitions work in the copy, or are in the report."""

from datetime import date, datetime
from decimal import Decimal

import psycopg
import pymysql
import pytest

from tests.end_to_end.values.routes import MYSQLS, POSTGRES, routes
from tests.support.catalogs import assert_same_structure, foreign_keys, indexes
from tests.support.oracle import assert_same_values, table_names


def assert_refuses(database, statement):
    with pytest.raises((psycopg.IntegrityError, pymysql.IntegrityError, pymysql.OperationalError)):
        database.execute(statement)


@routes()
@pytest.mark.routine("postgres-mysql", "mariadb-postgres")
def test_defaults_checks_and_formulas_work_in_the_copy(loads, source, target):
    at = (
        "timestamp(3) DEFAULT now()"
        if source.engine == "postgres"
        else "DATETIME(3) DEFAULT NOW(3) ON UPDATE NOW(3)"
    )
    source.execute(f"""
        CREATE TABLE t (
            id int PRIMARY KEY, n int DEFAULT -3 CHECK (n < 100),
            twice int GENERATED ALWAYS AS (n * 2) STORED,
            at {at}, word varchar(20) DEFAULT 'it''s NULL', call_me varchar(20) DEFAULT 'now()',
            blank varchar(5) NOT NULL DEFAULT '', price decimal(5,2) DEFAULT 1.50,
            day date DEFAULT '2024-02-29',
            state varchar(9) DEFAULT 'new', CONSTRAINT known CHECK (state IN ('new', 'old')), UNIQUE (word, n)
        );
        INSERT INTO t (id, n, at) VALUES (1, 4, '2001-02-03 04:05:06.789')
    """)

    run = loads.run(source, target).finished()

    assert target.rows("SELECT twice, at FROM t") == [(8, datetime(2001, 2, 3, 4, 5, 6, 789_000))]
    target.execute("INSERT INTO t (id) VALUES (2)")
    assert target.rows(
        "SELECT n, twice, at > '2024-01-01', word, call_me, blank, price, day FROM t WHERE id = 2"
    ) == [(-3, -6, True, "it's NULL", "now()", "", Decimal("1.50"), date(2024, 2, 29))]
    for change in ("n = 100", "state = 'odd'", "n = 4", "blank = NULL"):
        assert_refuses(target, f"UPDATE t SET {change} WHERE id = 2")
    assert [note for note in run.notes("left_out") if "ON UPDATE" not in note] == []


@routes()
@pytest.mark.routine("mysql-postgres")
def test_a_formula_that_means_something_else_in_the_target_does_not_change_values(loads, source, target):
    source.execute("""
        CREATE TABLE t (
            id int PRIMARY KEY, n int, word varchar(9),
            half decimal(9,2) GENERATED ALWAYS AS (n / 2) STORED,
            size int GENERATED ALWAYS AS (length(word)) STORED,
            loud varchar(20) GENERATED ALWAYS AS (upper(word)) STORED,
            is_a boolean GENERATED ALWAYS AS (word = 'a') STORED,
            most int GENERATED ALWAYS AS (greatest(n, 0)) STORED
        );
        INSERT INTO t (id, n, word) VALUES (1, 7, 'größe'), (2, -7, 'A'), (3, NULL, 'a ')
    """)

    loads.run(source, target).finished()

    assert_same_values(source, target)


@routes()
@pytest.mark.routine("postgres-mariadb")
def test_tables_that_refer_to_each_other_load_and_go_on_counting(loads, source, target):
    in_postgres = source.engine == "postgres"
    numbered = "int GENERATED ALWAYS AS IDENTITY" if in_postgres else "int AUTO_INCREMENT"
    source.execute(f"""
        CREATE TABLE team (id {numbered} PRIMARY KEY, lead_id int);
        CREATE TABLE member (id {numbered} PRIMARY KEY, team_id int NOT NULL, boss_id int);
        INSERT INTO team (lead_id) VALUES (1), (2), (NULL);
        INSERT INTO member (team_id, boss_id) VALUES (1, 2), (3, NULL);
        ALTER TABLE team ADD FOREIGN KEY (lead_id) REFERENCES member (id) ON DELETE SET NULL;
        ALTER TABLE member ADD FOREIGN KEY (team_id) REFERENCES team (id) ON DELETE CASCADE;
        ALTER TABLE member ADD FOREIGN KEY (boss_id) REFERENCES member (id);
        ALTER TABLE team {"ALTER id RESTART" if in_postgres else "AUTO_INCREMENT ="} 500
    """)

    loads.run(source, target).finished()

    assert_same_values(source, target)
    assert foreign_keys(target) == foreign_keys(source)
    target.execute("INSERT INTO team (lead_id) VALUES (1); INSERT INTO member (team_id) VALUES (500)")
    assert target.value("SELECT id FROM member WHERE team_id = 500") == 3


@routes(POSTGRES)
@pytest.mark.routine("postgres-postgres")
def test_each_row_of_a_partitioned_table_arrives_once(loads, source, target):
    source.execute("""
        CREATE TABLE ev (id int, day date, note text, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
        CREATE TABLE ev_old PARTITION OF ev FOR VALUES FROM (MINVALUE) TO ('2024-01-01')
            PARTITION BY HASH (id);
        CREATE TABLE ev_old_0 PARTITION OF ev_old FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE ev_old_1 PARTITION OF ev_old FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        CREATE TABLE ev_rest PARTITION OF ev DEFAULT;
        CREATE INDEX ON ev (day);
        INSERT INTO ev SELECT n, date '2023-12-01' + n, n FROM generate_series(1, 60) n;
        CREATE TABLE mention (id int, day date, FOREIGN KEY (id, day) REFERENCES ev);
        INSERT INTO mention VALUES (1, '2023-12-02')
    """)

    run = loads.run(source, target).finished()

    assert_same_values(source, target)
    assert_refuses(target, "INSERT INTO mention VALUES (2, '2023-12-02')")
    if target.engine == "postgres":
        assert_same_structure(source, target)
    else:
        assert any("partition" in note for note in run.notes())


@routes(POSTGRES, ("postgres", "mysql"))
@pytest.mark.routine("postgres-mysql")
def test_the_rows_of_an_inheriting_table_are_not_copied_into_its_parent_too(loads, source, target):
    source.execute("""
        CREATE TABLE city (id int PRIMARY KEY); CREATE TABLE capital (country text) INHERITS (city);
        INSERT INTO city VALUES (1); INSERT INTO capital VALUES (2, 'Peru')
    """)

    loads.run(source, target).finished()

    assert target.column(f"SELECT id FROM {'ONLY ' * (target.engine == 'postgres')}city") == [1]
    assert target.rows("SELECT * FROM capital") == [(2, "Peru")]


@routes(POSTGRES, POSTGRES)
def test_a_copy_within_postgres_has_the_same_definition(loads, source, target):
    source.execute("""
        CREATE TYPE mood AS ENUM ('sad', 'ok');
        ALTER TYPE mood ADD VALUE 'meh' BEFORE 'ok';
        CREATE DOMAIN code AS varchar(9) COLLATE "C" NOT NULL DEFAULT 'x' CHECK (VALUE ~ '^[a-z]+$');
        CREATE SEQUENCE tickets AS int START 100 INCREMENT -5 MINVALUE -50 MAXVALUE 100 CYCLE;
        CREATE TABLE room (
            id bigint GENERATED ALWAYS AS IDENTITY (START 10 INCREMENT 10), gone int, code code,
            n smallserial,
            ticket int DEFAULT nextval('tickets'), moods mood[] DEFAULT '{ok}', name text COLLATE "C",
            token uuid DEFAULT gen_random_uuid(), stay tsrange, doc jsonb,
            CONSTRAINT room_key PRIMARY KEY (id) INCLUDE (n),
            CONSTRAINT one_ticket UNIQUE (ticket) DEFERRABLE INITIALLY DEFERRED,
            CONSTRAINT no_overlap EXCLUDE USING gist (stay WITH &&)
        ) WITH (fillfactor = 70);
        ALTER TABLE room DROP gone;
        CREATE UNIQUE INDEX by_name ON room (lower(name) text_pattern_ops DESC NULLS LAST) WHERE n > 0;
        CREATE INDEX by_doc ON room USING gin (doc jsonb_path_ops);
        CREATE INDEX by_hash ON room USING hash (token);
        CREATE TABLE scratch (n serial);
        CREATE TABLE guest (id int PRIMARY KEY, room bigint, age int);
        INSERT INTO room (name) VALUES ('a'), ('b'); INSERT INTO guest VALUES (1, 10, 5), (2, 999, -1);
        ALTER TABLE guest ADD CONSTRAINT adult CHECK (age > 0) NOT VALID;
        ALTER TABLE guest ADD FOREIGN KEY (room) REFERENCES room MATCH FULL DEFERRABLE NOT VALID;
        COMMENT ON TABLE room IS 'It''s 100% a \\ room'; COMMENT ON COLUMN room.name IS '名前';
        COMMENT ON INDEX by_name IS 'For the search'
    """)

    run = loads.run(source, target).finished()

    assert_same_values(source, target)
    assert_same_structure(source, target)
    assert run.notes("left_out", "changed") == []


@routes(POSTGRES, POSTGRES)
def test_an_unlogged_table_becomes_one_that_survives_a_crash_and_is_reported(loads, source, target):
    source.execute("CREATE UNLOGGED TABLE t (n int)")

    [note] = loads.run(source, target).finished().notes("left_out")

    assert "UNLOGGED" in note
    assert target.value("SELECT relpersistence::text FROM pg_class WHERE oid = 't'::regclass") == "p"


@pytest.mark.parametrize(("source", "target"), [(engine, engine) for engine in MYSQLS], indirect=True)
def test_a_copy_within_mysql_or_mariadb_has_the_same_definition(loads, source, target):
    own = {
        "mysql": "KEY computed ((n + 1)), KEY hidden (n) INVISIBLE, CHECK (n > 9) NOT ENFORCED",
        "mariadb": "KEY hidden (n) IGNORED, UNIQUE KEY whole (body)",
    }[source.engine]
    source.execute(rf"""
        CREATE TABLE room (
            id INT UNSIGNED AUTO_INCREMENT, n INT(4) ZEROFILL DEFAULT 7 COMMENT 'It''s 100% a \\ 名前',
            name VARCHAR(20) COLLATE utf8mb4_bin DEFAULT 'a\\b''c 中',
            old CHAR(3) CHARACTER SET latin1 DEFAULT 'é',
            raw VARBINARY(4) DEFAULT x'00FF27', flags BIT(3) DEFAULT b'101', body TEXT, secret INT INVISIBLE,
            token CHAR(36) DEFAULT (uuid()), note TEXT DEFAULT (concat('it''s', ' é')),
            at TIMESTAMP(2) NULL DEFAULT NULL ON UPDATE CURRENT_TIMESTAMP(2),
            next INT AS (n + 1) VIRTUAL, loud VARCHAR(30) AS (concat(name, '''é')) STORED,
            PRIMARY KEY (id), UNIQUE KEY by_name (name(5), n DESC) COMMENT 'For the search',
            FULLTEXT KEY words (body), CONSTRAINT plain CHECK (name <> 'it''s é'), {own}
        ) AUTO_INCREMENT = 40 ROW_FORMAT = COMPACT COMMENT 'Rooms ''n'' more';
        CREATE TABLE ev (id INT, day DATE, PRIMARY KEY (id, day)) CHARACTER SET latin1
        PARTITION BY RANGE COLUMNS (day) (
            PARTITION early VALUES LESS THAN ('2024-01-01'), PARTITION late VALUES LESS THAN (MAXVALUE)
        );
        CREATE TABLE spread (id INT, n INT AUTO_INCREMENT, PRIMARY KEY (id), KEY (n))
        PARTITION BY KEY () PARTITIONS 3;
        INSERT INTO room (body, secret) VALUES ('text', 5); INSERT INTO spread (id) VALUES (1), (2);
        INSERT INTO ev VALUES (1, '2023-01-01'), (2, '2025-01-01')
    """)

    run = loads.run(source, target).finished()

    assert_same_values(source, target)
    assert_same_structure(source, target)
    assert run.notes("left_out", "changed") == []


@routes(("postgres", "mysql"), ("postgres", "mysql"))
@pytest.mark.routine("mysql-postgres")
def test_comments_arrive(loads, source, target):
    source.execute(
        "CREATE TABLE t (n int); COMMENT ON TABLE t IS %s; COMMENT ON COLUMN t.n IS %s"
        if source.engine == "postgres"
        else "CREATE TABLE t (n int); ALTER TABLE t COMMENT %s, MODIFY n int COMMENT %s",
        ["It's 100% \\", "名前"],
    )

    loads.run(source, target).finished()

    assert target.rows(
        "SELECT obj_description('t'::regclass), col_description('t'::regclass, 1)"
        if target.engine == "postgres"
        else "SELECT table_comment, column_comment FROM information_schema.tables"
        " JOIN information_schema.columns USING (table_schema, table_name)"
        " WHERE table_schema = DATABASE() AND table_name = 't'"
    ) == [("It's 100% \\", "名前")]


@routes(targets=("postgres", "mysql"))
@pytest.mark.routine("mariadb-mysql")
def test_views_triggers_and_links_to_tables_that_stay_behind_are_reported(loads, source, target):
    source.execute("""
        CREATE TABLE parent (id int PRIMARY KEY);
        CREATE TABLE child (up int, CONSTRAINT to_parent FOREIGN KEY (up) REFERENCES parent (id));
        CREATE VIEW overview AS SELECT up FROM child
    """)
    action = (
        "EXECUTE FUNCTION suppress_redundant_updates_trigger()"
        if source.engine == "postgres"
        else "SET NEW.up = 1"
    )
    source.admin.execute(f"CREATE TRIGGER on_change BEFORE UPDATE ON child FOR EACH ROW {action}")

    some = " ".join(loads.run(source, target, ["child"]).finished().notes("left_out"))
    assert table_names(target) == ["child"]
    assert "to_parent" in some
    assert "on_change" in some

    everything = loads.run(source, target, db={"schemaPolicy": "drop_and_recreate"}).finished()
    assert any("overview" in note for note in everything.notes("left_out"))


@routes(POSTGRES, MYSQLS)
@pytest.mark.routine("postgres-mariadb")
def test_a_partial_unique_index_does_not_become_a_full_one(loads, source, target):
    source.execute("""
        CREATE TABLE t (id int PRIMARY KEY, n int, live boolean);
        CREATE UNIQUE INDEX one_live ON t (n) WHERE live;
        INSERT INTO t VALUES (1, 1, true), (2, 2, false)
    """)

    run = loads.run(source, target).finished()

    assert ("t", ("n",), "unique") not in indexes(target)
    assert any("one_live" in note for note in run.notes())


@routes(("mysql",), ("postgres", "mysql"))
@pytest.mark.routine("mysql-postgres")
def test_rows_that_break_a_foreign_key_in_the_source_still_arrive(loads, source, target):
    source.execute("""
        SET foreign_key_checks = 0;
        CREATE TABLE parent (id int PRIMARY KEY);
        CREATE TABLE child (up int, CONSTRAINT to_parent FOREIGN KEY (up) REFERENCES parent (id));
        INSERT INTO child VALUES (1)
    """)

    run = loads.run(source, target).finished()

    assert_same_values(source, target)
    assert_refuses(target, "INSERT INTO child VALUES (2)")
    if target.engine == "postgres":
        assert any("to_parent" in note for note in run.notes())
