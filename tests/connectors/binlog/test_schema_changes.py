"""Statements are read with the log, however much later."""

import pytest

from headrace.connectors.database.catalog import Path
from headrace.connectors.mysql.binlog.states import whole_table
from headrace.errors import Refused
from headrace.messages.plan import Filter, SelectedTable, Selection

# Each is followed in place, and must leave the table as the catalog shows it.
FOLLOWED = (
    "ADD a bigint unsigned NOT NULL DEFAULT 5, ADD COLUMN b decimal(6,2) DEFAULT -1.5 FIRST",
    "ADD (c varchar(9) CHARACTER SET latin1 DEFAULT 'é''\\\\', d datetime(3) DEFAULT '2020-01-02')",
    "/* why */ ADD `e e` ENUM('x', 'it''s ') NOT NULL COMMENT 'a, (b' AFTER ID -- and\n, ALGORITHM=COPY",
    "ADD f BOOLEAN DEFAULT TRUE, ADD g bit(9) DEFAULT 5, ADD h binary(3) DEFAULT 0x41, ADD i json",
    "ADD j integer(5) zerofill, ADD k double precision DEFAULT 1.5, ADD l time(2) NOT NULL, ADD m year",
    "ADD n text COLLATE utf8mb3_bin, ADD o set('a','b') DEFAULT 'a,b', ADD p timestamp(1) NULL, ADD q char",
    "CHANGE price cost bigint, MODIFY name varchar(300) NOT NULL DEFAULT 'x' AFTER b",
    "CHANGE a b bigint unsigned NOT NULL, CHANGE b a decimal(9,3) AFTER q",
    "RENAME COLUMN id TO pk, RENAME COLUMN c TO cc",
    "DROP COLUMN f, ADD f int DEFAULT '7' AFTER cc, DROP j",
    "MODIFY `e e` enum('new', 'x', 'it''s') NOT NULL, MODIFY d datetime(6), MODIFY pk bigint",
    "ALTER f SET DEFAULT 8, ALTER COLUMN k DROP DEFAULT",
    "ADD UNIQUE (name(20), cost DESC), ADD CONSTRAINT two UNIQUE KEY (f, k)",
    "RENAME INDEX two TO deux",
    "DROP INDEX name",
    "ADD FOREIGN KEY (f) REFERENCES other (ID) ON UPDATE CASCADE ON DELETE SET NULL",
    "DROP FOREIGN KEY t_ibfk_1",
    "DEFAULT CHARSET = latin1, ADD r tinytext",
    "CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_bin",
    "ADD CONSTRAINT sane CHECK (cost > -5)",
    "DROP CONSTRAINT sane",
)


def form(table):
    columns = [
        (c.name, c.native_type, c.type, c.nullable, c.collation, c.comment, c.default and c.default.portable)
        for c in table.columns
    ]
    unique = sorted((index.name, index.parts) for index in table.indexes if index.unique)
    return columns, table.key, unique, table.foreign_keys, [check.name for check in table.checks]


async def test_alterations_leave_the_table_as_the_catalog_has_it(database, follow):
    database.execute(
        "CREATE TABLE t (id int PRIMARY KEY, price int, name varchar(30), KEY by_price (price));"
        "CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (7), (8);"
        "INSERT INTO t VALUES (1, 1, 'a')"
    )
    follower, forms = await follow(database), []
    for clauses in FOLLOWED:
        database.execute(f"ALTER TABLE t {clauses}; UPDATE t SET name = CONCAT(name, 'a')")
        [table] = (await follower.source._catalog.tables([Path(database.name, "t")])).values()
        forms.append((form(table), database.value("SELECT name FROM t")))

    read, number = await follower.read(), follower.number("t")

    assert [amendment.causes for amendment in read.amendments if amendment.renewed] == []
    for clauses, amendment, change, (expected, name) in zip(
        FOLLOWED, read.amendments, read.changes, forms, strict=True
    ):
        table = amendment.extracts[number].table
        assert form(table) == expected, clauses
        assert change[2 + [column.name for column in table.columns].index("name")] == name
    fills = {n: f.portable.value for each in read.amendments[:6] for n, f in each.reshaped[0].fills.items()}
    assert fills == {
        "a": "5", "b": "-1.50", "c": "é'\\", "d": "2020-01-02 00:00:00", "e e": "x", "f": "1",
        "g": "000000101", "h": "410000", "k": "1.5", "l": "00:00:00.00", "o": "a,b",
    }  # fmt: skip
    assert read.amendments[7].reshaped[0].origins.items() >= {"a": "b", "b": "a"}.items()
    assert "f" not in read.amendments[9].reshaped[0].origins
    assert follower.extract("t").identity == ("pk",)


async def test_events_are_read_with_the_schema_of_their_own_time(database, follow):
    database.execute("CREATE TABLE t (id int PRIMARY KEY, price int)")
    follower = await follow(database, "t")
    database.execute(
        "INSERT INTO t VALUES (1, 10); TRUNCATE t; INSERT INTO t VALUES (2, 20);"
        "ALTER TABLE t ADD tier INT NOT NULL DEFAULT 5; ALTER TABLE t RENAME COLUMN price TO cost;"
        "CREATE INDEX ix ON t (cost); ALTER TABLE t ENGINE = InnoDB, COMMENT 'x'; DROP INDEX ix ON t;"
        "CREATE TABLE unselected (a int); OPTIMIZE TABLE t; INSERT INTO t VALUES (3, 30, 6); DROP TABLE t"
    )

    read = await follower.read()

    assert read.changes == [
        ("t", "insert", 1, 10), ("t", "truncate"), ("t", "insert", 2, 20), ("t", "insert", 3, 30, 6),
    ]  # fmt: skip
    added, renamed, dropped = read.amendments
    assert added.reshaped[0].fills["tier"].portable.value == "5"
    assert renamed.reshaped[0].origins == {"id": "id", "cost": "price", "tier": "tier"}
    assert dropped.gone == (0,)


@pytest.mark.routine("mysql")
async def test_a_table_is_renewed_where_the_log_does_not_tell_its_values(database, follow):
    database.execute(
        "CREATE TABLE t (id int PRIMARY KEY, a decimal(5,2), b varchar(5), c int, d int NOT NULL)"
        " PARTITION BY RANGE (id) (PARTITION p0 VALUES LESS THAN (5), PARTITION p1 VALUES LESS THAN (9))"
    )
    follower = await follow(database, "t")
    for statement in (
        "ALTER TABLE t ADD at datetime DEFAULT CURRENT_TIMESTAMP",
        "ALTER TABLE t ADD twice int AS (id * 2) STORED",
        "ALTER TABLE t ADD rounded int DEFAULT 1.5",
        "ALTER TABLE t ADD since timestamp NULL DEFAULT '2020-01-01'",
        "ALTER TABLE t MODIFY a decimal(5,1)",
        "ALTER TABLE t MODIFY b char(5)",
        "SET sql_mode = ''; ALTER TABLE t MODIFY c int NOT NULL",
        "ALTER TABLE t DROP PRIMARY KEY",
        "CREATE UNIQUE INDEX names_rows ON t (d, id)",
        "ALTER TABLE t TRUNCATE PARTITION p0, p1",
        "ALTER TABLE t DROP PARTITION p0",
    ):
        number = follower.number("t")
        database.execute(statement)
        assert [each.renewed for each in (await follower.read()).amendments] == [(number,)], statement
    assert follower.extract("t").identity == ("d", "id")

    database.execute("ALTER TABLE t TRUNCATE PARTITION ALL")
    assert (await follower.read()).changes == [("t", "truncate")]


async def test_tables_come_go_and_change_names(database, follow):
    database.execute(
        "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE p (id int PRIMARY KEY);"
        "CREATE TABLE c (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE)"
    )
    follower = await follow(database)
    database.execute(
        "CREATE TABLE brief (a int); INSERT INTO brief VALUES (1); DROP TABLE brief;"
        "CREATE TABLE draft LIKE t; INSERT INTO draft VALUES (1); CREATE VIEW v AS SELECT 1;"
        "ALTER TABLE draft ADD b int, RENAME TO final;"
        "CREATE TABLE picked AS SELECT 1 AS a; CREATE TABLE IF NOT EXISTS t (id int);"
        "CREATE TABLE _t_gho (id int PRIMARY KEY, x int); RENAME TABLE t TO _t_del, _t_gho TO t;"
        "DROP TABLE _t_del; ALTER TABLE p RENAME COLUMN id TO pk; RENAME TABLE p TO parent;"
        "INSERT INTO parent VALUES (4)"
    )

    read = await follower.read()

    assert [cause for amendment in read.amendments for cause in amendment.causes] == [
        "Table final is new.",
        "Table picked is new.",
        "Table t is copied anew, as another table has taken its name.",
        "The columns of table p were altered: id, pk.",
        "Table p was renamed to parent.",
    ]
    assert read.changes == [("parent", "insert", 4)]
    [key] = follower.extract("c").table.foreign_keys
    assert (key.parent, key.parent_columns) == ("parent", ("pk",))
    database.execute("INSERT INTO t VALUES (1, 2); INSERT INTO final VALUES (3, 4)")
    assert (await follower.read()).changes == [("t", "insert", 1, 2), ("final", "insert", 3, 4)]


@pytest.mark.routine("mysql")
async def test_columns_that_are_not_selected_are_kept_track_of(database, follow):
    database.execute("CREATE TABLE t (skipped text, id int PRIMARY KEY, a int, b int)")
    selection = Selection(columns=("a", "id"), filters=(Filter(column="b", operator=">", values=("0",)),))
    follower = await follow(database, SelectedTable(name="t", selection=selection))
    database.execute(
        "ALTER TABLE t ADD at datetime DEFAULT NOW() FIRST, MODIFY skipped int;"
        "INSERT INTO t (id, a, b) VALUES (1, 2, 3); ALTER TABLE t CHANGE b bb int FIRST, DROP skipped;"
        "INSERT INTO t (id, a, bb) VALUES (4, 5, 6)"
    )

    read = await follower.read()

    assert read.changes == [("t", "insert", 2, 1, 3), ("t", "insert", 5, 4, 6)]
    assert [bool(amendment.causes) for amendment in read.amendments] == [False, True]
    assert [column.name for column in whole_table(follower.extract("t")).columns] == ["bb", "at", "id", "a"]


async def test_an_alteration_that_the_copy_already_has_is_not_made_again(mysql, follow):
    mysql.execute("CREATE TABLE t (id int PRIMARY KEY, a int)")
    follower = await follow(mysql, snapshot=True)
    mysql.execute("ALTER TABLE t DROP a; ALTER TABLE t ADD a int; INSERT INTO t VALUES (1, 1)")
    await follower.load("t", copies=True)

    assert [each.renewed for each in (await follower.read()).amendments] == [(0,)]


async def test_the_hidden_columns_of_indexes_are_passed_over(database, follow):
    hidden = {"mysql": "INDEX (({} + 1))", "mariadb": "UNIQUE ({})"}[database.engine]
    many = ", INDEX ((CAST(j AS CHAR(9) ARRAY)))" * (database.engine == "mysql")
    database.execute(
        f"CREATE TABLE t (id int PRIMARY KEY, a text, b text, j json, {hidden.format('a')}{many})"
    )
    follower = await follow(database)
    database.execute(
        f"""INSERT INTO t VALUES (1, '1', '1', '["x"]'); ALTER TABLE t ADD {hidden.format("b")};"""
        "ALTER TABLE t ADD c int; INSERT INTO t VALUES (2, '2', '2', '[]', 2)"
    )

    changes = (await follower.read()).changes

    assert changes == [("t", "insert", 1, "1", "1", '["x"]'), ("t", "insert", 2, "2", "2", "[]", 2)]


@pytest.mark.routine("mysql")
async def test_statements_are_read_in_their_own_character_set_and_mode(database, follow):
    database.execute("CREATE TABLE `1é` (id int PRIMARY KEY)")
    follower = await follow(database)
    database.execute(
        "SET NAMES latin1, sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES'; USE information_schema"
    )
    clause = """/*!50000 ADD "ü""x" char(3) */ /*!99999 , */ DEFAULT 'ß\\'"""
    database.connection.query(f"ALTER TABLE {database.name}.1é {clause}".encode("latin-1"))

    [amendment] = (await follower.read()).amendments

    assert {name: fill.portable.value for name, fill in amendment.reshaped[0].fills.items()} == {'ü"x': "ß\\"}


@pytest.mark.parametrize("clause", ["ADD b int", "MODIFY a varchar(9)"])
async def test_an_alteration_outside_the_log_stops_it(database, follow, clause):
    database.execute("CREATE TABLE t (id int PRIMARY KEY, a varchar(5))")
    follower = await follow(database)
    database.admin.execute(f"SET sql_log_bin = 0; ALTER TABLE t {clause}")
    database.execute("INSERT INTO t (id) VALUES (1)")

    with pytest.raises(
        Refused, match=r"rows of t with (3 columns|another type for the column a).*sql_log_bin"
    ):
        await follower.read()


async def test_partitions_come_and_are_exchanged(database, follow):
    database.execute(
        "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id) (PARTITION p0 VALUES LESS THAN (5));"
        "CREATE TABLE other (id int PRIMARY KEY)"
    )
    follower = await follow(database)
    database.execute(
        "ALTER TABLE t ADD PARTITION (PARTITION p1 VALUES LESS THAN (7), PARTITION p2 VALUES LESS THAN (9));"
        "INSERT INTO t VALUES (8); ALTER TABLE t REBUILD PARTITION p0, p1;"
        "ALTER TABLE t REORGANIZE PARTITION p1, p2 INTO (PARTITION p3 VALUES LESS THAN (20));"
        "INSERT INTO t VALUES (15); ALTER TABLE t EXCHANGE PARTITION p3 WITH TABLE other"
    )

    read = await follower.read()

    assert read.changes == [("t", "insert", 8), ("t", "insert", 15)]
    grown, exchanged = read.amendments
    assert (grown.extracts[1].table.partition_by, grown.causes) == (None, ())
    assert exchanged.renewed == (0, 1)


async def test_a_named_table_is_followed_again_once_it_is_back(database, follow):
    database.execute("CREATE TABLE t (id int PRIMARY KEY)")
    follower = await follow(database, "t")
    database.execute(
        f"DROP DATABASE {database.name}; CREATE DATABASE {database.name}; USE {database.name};"
        "CREATE TABLE t (id int PRIMARY KEY, a int)"
    )
    gone, back = (await follower.read()).amendments
    assert (gone.gone, back.added) == ((0,), ((database.name, "t"),))

    if database.engine == "mariadb":
        database.execute(
            "SET STATEMENT lock_wait_timeout = 5 FOR ALTER ONLINE TABLE t ADD IF NOT EXISTS b int"
        )
        database.execute("CREATE OR REPLACE TABLE t AS SELECT 1 AS id")
        altered, replaced = (await follower.read()).amendments
        assert (altered.reshaped[0].table, replaced.renewed) == (1, (1,))
