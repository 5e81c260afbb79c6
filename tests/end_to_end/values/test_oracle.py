"""The other tests are worth only what the comparison notices."""

import pytest

from tests.support.catalogs import assert_same_structure
from tests.support.oracle import assert_same_values


@pytest.mark.parametrize(
    ("postgres_type", "value", "mysql_type", "same", "nearly"),
    [
        ("real", "1.0000001", "float", "1.0000001", "1"),
        ("numeric", "1e-30", "decimal(65,30)", "1e-30", "0"),
        ("char(2)", "'a'", "varchar(2)", "'a '", "'a'"),
        ("text", "''", "text", "''", "NULL"),
        ("bytea", r"'\xab00'", "blob", "x'ab00'", "x'ab'"),
        ("time", "'00:00:10'", "time(6)", "'00:00:10'", "'00:00:10.000001'"),
        ("jsonb", "'[true, 1.0]'", "json", "'[true, 1]'", "'[1, 1]'"),
        ("jsonb", "'null'", "json", "'null'", "NULL"),
        ("text[]", "'{{NULL},{\"NULL\"}}'", "json", "'[[null], [\"NULL\"]]'", "'[[null], [null]]'"),
    ],
)
def test_the_comparison_notices_the_smallest_change(
    new_database, postgres_type, value, mysql_type, same, nearly
):
    source, target = new_database("postgres"), new_database("mysql")
    source.execute(f"CREATE TABLE t (id int, v {postgres_type}); INSERT INTO t VALUES (1, {value})")
    target.execute(f"CREATE TABLE t (id int, v {mysql_type}); INSERT INTO t VALUES (1, {same})")
    assert_same_values(source, target)

    target.execute(f"UPDATE t SET v = {nearly}")

    with pytest.raises(AssertionError, match="v of row 1"):
        assert_same_values(source, target)


def test_the_comparison_notices_a_repeated_row_and_a_lost_default(new_database):
    source, target = new_database("postgres"), new_database("postgres")
    source.execute("CREATE TABLE t (n int DEFAULT 1); INSERT INTO t VALUES (1)")
    target.execute("CREATE TABLE t (n int); INSERT INTO t VALUES (1), (1)")

    with pytest.raises(AssertionError, match="1 are extra"):
        assert_same_values(source, target)
    with pytest.raises(AssertionError, match="structures differ"):
        assert_same_structure(source, target)
