"""The delta and iceberg sinks, read back by those formats' own libraries."""

import math
import shutil
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from headrace.errors import Interrupted, LoginFailed, Refused
from headrace.storage import s3_client
from tests.connectors.lakes.sinks import Delta, Iceberg, declared, spelt
from tests.support.lakes import InBucket, OnDisk, delta_table

ID, NOTED = "id BIGINT", "id BIGINT, note TEXT"
EVERY = """id BIGINT NOT NULL, flag BOOLEAN, tiny TINYINT, small SMALLINT, whole INT, huge BIGINT UNSIGNED,
    single FLOAT, wide DOUBLE, price DECIMAL(6, 2), large DECIMAL(38, 10), note TEXT, raw BYTEA, doc JSON,
    day DATE, at TIMESTAMP(6), tags TEXT[], inner STRUCT<n INT NOT NULL, times TIMESTAMP(6)[]>"""
LOW = {
    "id": -(2**63), "flag": False, "tiny": -128, "small": -(2**15), "whole": -(2**31), "huge": 0,
    "single": -1.5, "wide": -math.inf, "price": Decimal("-9999.99"),
    "large": Decimal(f"-{'9' * 28}.{'9' * 10}"), "note": "\0", "raw": b"\0\xff", "doc": "[]",
    "day": date(1, 1, 1), "at": datetime(1, 1, 1, 0, 0, 0, 1), "tags": [], "inner": {"n": 1, "times": None},
}  # fmt: skip
HIGH = {
    "id": 2**63 - 1, "flag": True, "tiny": 127, "small": 2**15 - 1, "whole": 2**31 - 1, "huge": 2**64 - 1,
    "single": 2.0**127, "wide": 5e-324, "price": Decimal("9999.99"),
    "large": Decimal(f"{'9' * 28}.{'9' * 10}"), "note": "🙂" * 50, "raw": b"", "doc": '{"a": 1.0}',
    "day": date(9999, 12, 31), "at": datetime(9999, 12, 31, 23, 59, 59, 999_999), "tags": ["a", None],
    "inner": {"n": 2, "times": [datetime(2026, 3, 1), None]},
}  # fmt: skip
EVE = datetime(1969, 12, 31, 23, 59, 59, 5)
NOTHING = dict.fromkeys(LOW) | {"id": 0}


def ids(*numbers):
    return [{"id": number} for number in numbers]


def naive(value):
    if isinstance(value, dict):
        return {name: naive(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(naive, value))
    return value.astimezone(UTC).replace(tzinfo=None) if getattr(value, "tzinfo", None) else value


async def test_the_extremes_of_every_type_are_read_back(lake):
    await lake.run(EVERY, [LOW, NOTHING, HIGH])
    assert naive(lake.rows()) == [LOW, NOTHING, HIGH]


async def test_nanoseconds_are_rounded_down_with_a_warning(lake):
    columns = "id BIGINT, at TIMESTAMP, whole TIMESTAMP, deep STRUCT<all_of TIMESTAMP[]>"

    await lake.run(columns, [{"id": 1, "at": -1, "whole": -1000, "deep": {"all_of": [0, None, 7]}}])

    [row] = naive(lake.rows())
    assert row["at"] == row["whole"] == datetime(1969, 12, 31, 23, 59, 59, 999_999)
    assert [each.partition(" gets times with nanoseconds")[0] for each in lake.warnings] == [
        "Column at of t",
        "Column deep of t",
    ]


@pytest.mark.exhaustive
async def test_no_reader_passes_over_a_file_that_has_the_row_it_looks_for(lake):
    columns = "id BIGINT, price DECIMAL(6, 2), large DECIMAL(38, 10), note TEXT, day DATE, at TIMESTAMP(6)"
    rows = [
        {
            "id": n,
            "price": Decimal(f"{n}.25"),
            "large": Decimal(f"{n}{'1' * 20}.5"),
            "note": "é" * 40 + str(n),
        }
        | {"day": date(2026, 3, 5 + n), "at": datetime(1969, 12, 31, 0, 0, 0, 1500 + n)}
        for n in (-1, 1, 2)
    ]
    await lake.run(columns, rows, {"rolling_policy.file_size": 1})

    for row in rows:
        for name, value in row.items():
            text = value.isoformat() if isinstance(value, date) else value
            if isinstance(value, Decimal):
                text = f"{value:.{2 if name == 'price' else 10}f}"
            literal = f"arrow_cast('{text}', 'Decimal128(38, 10)')" if name == "large" else f"'{text}'"
            literal = f"'{text}'" if lake.connector == "iceberg" else literal
            assert [each["id"] for each in lake.rows(f'"{name}" = {literal}')] == [row["id"]], name


async def test_icebergs_partitions_and_bounds_are_those_that_pyiceberg_computes(iceberg):
    columns = "id BIGINT, n INT, price DECIMAL(6, 2), note TEXT, raw BYTEA, day DATE, at TIMESTAMP(6)"
    values = [
        (-1, -7, Decimal("-1.28"), "é🙂x/", b"\xff\0a", EVE.date(), EVE),
        (0, None, None, None, None, None, None),
        (2**40, 34, Decimal("14.20"), "", b"", date(2026, 3, 1), datetime(2026, 3, 1, 8)),
    ]  # fmt: skip
    names = [each.split()[0] for each in columns.replace("(6, 2)", "").split(", ")]
    rows = [dict(zip(names, each, strict=True)) for each in values]
    splits = [f"bucket({name}, 1000)" for name in names] + [f"truncate({name}, 2)" for name in names[:5]]
    splits += [*names[1:], "month(day)", "hour(at)"]
    await iceberg.run(columns, rows, {}, f"PARTITIONED BY ({', '.join(splits)})")

    from pyiceberg.partitioning import _to_partition_representation as stored

    table, found = iceberg.table, iceberg.rows()
    assert found == rows
    for row in rows:
        [task] = table.scan(f"id = {row['id']}").plan_files()
        for place, field in enumerate(table.spec().fields):
            column = table.schema().find_field(field.source_id)
            value = stored(column.field_type, row[column.name])
            assert task.file.partition[place] == field.transform.transform(column.field_type)(value), field


async def test_delta_reads_back_the_value_of_every_kind_of_partition_column(delta):
    columns = "id BIGINT, n INT, flag BOOLEAN, price DECIMAL(6, 2), note TEXT, day DATE, at TIMESTAMP(6)"
    names = ["n", "flag", "price", "note", "day", "at"]
    values = [
        (-7, True, Decimal("1.50"), "a b/%2F+é=?#", EVE.date(), EVE),
        (None,) * 6,
        (0, False, Decimal("-0.05"), "NULL", date(2026, 3, 1), datetime(2026, 3, 1)),
    ]  # fmt: skip
    rows = [dict(zip(names, each, strict=True), id=n) for n, each in enumerate(values)]

    await delta.run(
        columns, rows, {"partitioning.fields": ", ".join(names), "partitioning.time_pattern": "%Y"}
    )

    assert naive(delta.rows()) == rows
    assert delta_table(delta.place).metadata().partition_columns == names
    with pytest.raises(Refused, match="empty string in the partition column note"):
        await delta.run(columns, [{"id": 9, "note": ""}])


async def test_a_table_that_is_there_gets_its_columns_by_name_and_in_its_own_types(lake):
    lake.create([("extra", pa.string()), ("Price", pa.decimal128(12, 4)), ("id", pa.int64())])

    await lake.run("id INT, price DECIMAL(6, 2)", [{"id": 1, "price": Decimal("1.25")}])

    assert lake.rows() == [{"extra": None, "Price": Decimal("1.25"), "id": 1}]


@pytest.mark.parametrize(
    ("declaration", "cause"),
    [
        (["id BIGINT, other TEXT"], "has no column other"),
        (["id DOUBLE"], "is int64, which cannot hold every double"),
        (["note TEXT"], "column id, which is NOT NULL, and gets no value"),
        ([NOTED, {"partitioning.fields": "note"}], "is partitioned by nothing"),
    ],
    ids=["column", "type", "required", "partitions"],
)
@pytest.mark.routine(
    "delta-type", "iceberg-column", "delta-required", "iceberg-partitions", "delta-partitions"
)
async def test_a_table_that_does_not_fit_fails_the_test_and_the_job(lake, declaration, cause):
    lake.create([pa.field("id", pa.int64(), nullable=False), ("note", pa.string())])
    with pytest.raises(Refused, match=cause):
        await lake.test(*declaration)
    with pytest.raises(Refused, match=cause):
        await lake.run(declaration[0], [], *declaration[1:])


async def test_a_null_never_enters_a_column_that_is_not_null(lake):
    lake.create([pa.field("id", pa.int64(), nullable=False)])
    with pytest.raises(Refused, match="gives NULL for id"):
        await lake.run(ID, ids(1, None))
    assert lake.rows() == []


async def test_the_connection_test_creates_nothing(lake):
    assert "A job will create it" in await lake.test(NOTED)
    assert lake.place.names() == []


def test_an_updating_query_is_refused(lake):
    with pytest.raises(Refused, match="updat"):
        declared(
            f"""CREATE TABLE n WITH (connector = 'impulse', event_rate = 1);
                CREATE TABLE t WITH (connector = '{lake.connector}', {spelt(lake.options())});
                INSERT INTO t SELECT counter % 2 AS id, count(*) AS n FROM n GROUP BY 1"""
        )


async def test_a_commit_that_another_writer_comes_before_is_made_again(lake, monkeypatch):
    async with lake.attempt(ID) as attempt:
        table = attempt.sink._form.table
        append = table.append

        def overtaken(*arguments):
            monkeypatch.undo()
            lake.append(pa.table({"id": [1]}))
            return append(*arguments)

        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.setattr(table, "append", overtaken)
            await attempt.checkpoint(ids(2))

    assert lake.rows() == ids(1, 2)


async def test_a_table_that_was_dropped_or_replaced_stops_the_pipeline(lake):
    await lake.run(ID, ids(1))
    lake.drop()
    with pytest.raises(Refused, match="dropped or replaced"):
        await lake.run(ID, ids(2))
    lake.create([("id", pa.int64())])
    with pytest.raises(Refused, match="dropped or replaced"):
        await lake.run(ID, ids(2))


async def test_a_delta_table_that_has_lost_commits_stops_the_pipeline(delta):
    await delta.run(ID, ids(1))
    shutil.copytree(delta.place.url, backup := f"{delta.place.url}-backup")
    async with delta.attempt(ID) as attempt:
        await attempt.checkpoint(ids(2))
        await attempt.checkpoint(ids(3))
    shutil.rmtree(delta.place.url)
    shutil.move(backup, delta.place.url)

    with pytest.raises(Refused, match="has lost commits"):
        await delta.run(ID, ids(4))


async def test_a_delta_table_that_is_ahead_of_a_restored_store_stops_the_pipeline(delta):
    await delta.run(ID, ids(1))
    backup = delta.tokens
    await delta.run(ID, ids(2))
    delta.tokens = backup

    with pytest.raises(Refused, match="store may have been restored"):
        await delta.run(ID, ids(3))


async def test_delta_commits_nothing_twice_after_a_compaction_and_a_vacuum(delta):
    await delta.run(ID, ids(1, 2), {"rolling_policy.file_size": 1})
    table = delta_table(delta.place)
    table.optimize.compact()
    assert len(table.vacuum(0, dry_run=False, enforce_retention_duration=False)) == 2
    table.create_checkpoint()

    await delta.run(ID, ids(3))

    assert delta.rows() == ids(1, 2, 3)


async def test_deltas_log_gets_checkpoints_and_takes_times_without_a_zone(delta):
    delta.create(
        [("id", pa.int64()), ("at", pa.timestamp("us"))], configuration={"delta.checkpointInterval": "2"}
    )
    rows = [{"id": n, "at": EVE} for n in range(3)]
    for row in rows:
        await delta.run("id BIGINT, at TIMESTAMP", [row])

    assert delta.rows(f"at = '{EVE}'") == rows
    assert "_delta_log/_last_checkpoint" in delta.place.names()


@pytest.mark.routine("delta")
async def test_a_place_may_have_any_name_that_means_nothing_else_in_a_url(lake, tmp_path):
    place, setting = OnDisk(tmp_path / "é a+b"), "path" if lake.connector == "delta" else "location_path"
    with pytest.raises(Refused, match="cannot have %"):
        lake.declare(ID, {setting: "a/%2E%2E"})
    await lake.run(ID, ids(1), {setting: place.url})

    assert [name for name in place.names() if name.endswith(".parquet")]
    assert {each.name for each in tmp_path.iterdir()} <= {"é a+b", "catalog.db"}
    lake.place.url = Path(place.url).as_uri()
    assert lake.rows() == ids(1)


@pytest.mark.exhaustive
async def test_delta_in_s3_reads_back_odd_names_of_places_and_partitions(bucket):
    delta, rows = Delta(InBucket(bucket)), [{"id": 1, "note": "a b/%2F+é=?#"}]
    delta.place.url += "/é a+b"
    await delta.run(NOTED, rows, {"partitioning.fields": "note"})
    assert delta.rows() == rows


async def test_a_missing_library_gives_the_install_command(lake, monkeypatch):
    module = {"delta": "delta.table", "iceberg": "iceberg.catalogs"}[lake.connector]
    monkeypatch.setitem(sys.modules, f"headrace.connectors.{module}", None)
    with pytest.raises(Refused, match=rf"pip install 'headrace\[{lake.connector}\]'"):
        await lake.test(ID)


async def test_a_damaged_log_is_refused_without_the_librarys_stack(delta):
    delta.place.put("_delta_log/00000000000000000000.json", b"junk")
    with pytest.raises(Refused, match=r"Cannot read the Delta table .*whilst parsing value\. Check"):
        await delta.test(ID)


async def test_a_delta_table_with_a_constraint_is_refused(delta):
    delta.create([("id", pa.int64())]).alter.add_constraint({"positive": "id > 0"})
    with pytest.raises(Refused, match="has the constraint positive"):
        await delta.run(ID, ids(-1))


async def test_an_iceberg_commit_whose_answer_is_lost_is_not_repeated_even_once_it_has_expired(iceberg):
    from pyiceberg.exceptions import CommitStateUnknownException

    def lose():
        raise CommitStateUnknownException("The answer is lost")

    iceberg.server.after_commit = lose
    with pytest.raises(Interrupted, match="The answer is lost"):
        await iceberg.run(ID, ids(1))
    iceberg.server.after_commit, ours = lambda: None, iceberg.table.current_snapshot().snapshot_id
    iceberg.append(pa.table({"id": [2]}))
    iceberg.table.maintenance.expire_snapshots().by_id(ours).commit()

    await iceberg.run(ID, ids(3))

    assert iceberg.rows() == ids(1, 2, 3)


async def test_iceberg_goes_on_while_the_tables_columns_and_partitions_evolve(iceberg):
    from pyiceberg.types import LongType

    async with iceberg.attempt("id INT, note TEXT") as attempt:
        await attempt.checkpoint([{"id": 1, "note": "a"}])
        with iceberg.table.update_schema() as schema:
            schema.rename_column("note", "text").update_column("id", LongType()).add_column("n", LongType())
        with iceberg.table.update_spec() as spec:
            spec.add_identity("text")
        await attempt.checkpoint([{"id": 2, "note": "b"}])
    await iceberg.run("id INT, text TEXT", [{"id": 3, "text": "b"}])

    assert iceberg.rows("text = 'b'") == [{"id": n, "text": "b", "n": None} for n in (2, 3)]
    assert sorted(task.file.spec_id for task in iceberg.table.scan().plan_files()) == [0, 0, 1]


@pytest.mark.exhaustive
async def test_iceberg_writes_to_a_table_of_version_1_and_merges_the_manifests_of_its_own(iceberg):
    iceberg.create([("id", pa.int64())], properties={"format-version": "1"})
    await iceberg.run(ID, ids(1))
    assert iceberg.rows() == ids(1)

    iceberg.drop()
    iceberg.new_pipeline("second")
    async with iceberg.attempt(ID) as attempt:
        iceberg.table.transaction().set_properties(
            {"commit.manifest.min-count-to-merge": "3"}
        ).commit_transaction()
        for number in range(5):
            await attempt.checkpoint(ids(number))
    assert iceberg.rows() == ids(*range(5))
    assert len(iceberg.table.current_snapshot().manifests(iceberg.table.io)) < 3


@pytest.mark.exhaustive
async def test_keys_that_a_catalog_hands_out_are_used_and_asked_for_again(bucket, rest_catalog, monkeypatch):
    monkeypatch.setattr(s3_client, "RENEW_SECONDS", -1)
    iceberg = Iceberg(place := InBucket(bucket), rest_catalog(place))
    iceberg.server.vended = place.iceberg
    async with iceberg.attempt(ID) as attempt:
        await attempt.checkpoint(ids(1))
        iceberg.server.vended = place.iceberg | {"s3.secret-access-key": "the-next-key"}
        await attempt.write(ids(2))
        with pytest.raises(LoginFailed, match="SignatureDoesNotMatch"):
            await attempt.prepare()
    assert iceberg.rows() == ids(1)


@pytest.mark.exhaustive
async def test_glue_is_told_where_a_new_table_goes(iceberg, moto_server):
    glue = {"region": moto_server.region, "endpoint": moto_server.url}
    glue |= {"access_key_id": moto_server.access_key, "secret_access_key": moto_server.secret_key}
    options = {f"catalog.glue.{key}": value for key, value in glue.items()} | {"namespace": "placed"}
    iceberg.options = lambda: options | {"catalog.type": "glue", "table_name": "t"}

    with pytest.raises(Refused, match="Nothing says where a new table in placed goes"):
        await iceberg.test(ID)
    with pytest.raises(Refused, match="has one level"):
        await iceberg.test(ID, {"namespace": "a.b"})
    await iceberg.run(ID, ids(1), {"catalog.warehouse": "lake"})

    table = moto_server.client("glue").get_table(DatabaseName="placed", Name="t")["Table"]
    assert table["StorageDescriptor"]["Location"] == f"file://{iceberg.place.url}/placed.db/t"
