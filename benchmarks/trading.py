"""A `lineitem` that changes. The server makes the changes itself, so that a long backlog is soon there."""

from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks import lineitem
from benchmarks.databases import Database
from benchmarks.lineitem import COLUMNS, DEFINITION, TABLE

INSERTS, UPDATES, DELETES = 5, 4, 1
CHANGES = INSERTS + UPDATES + DELETES

_ROWS_PER_TRANSACTION = 4
_STRIDE = 7919  # A prime, which scatters the keys.
_VALUES = ", ".join(list(COLUMNS)[1:])


@contextmanager
def source(home: Database, transactions: int, *, filled: bool = True) -> Iterator[Database]:
    """Yield a new database that is `set_up`."""
    with home.scratch("trading") as database:
        set_up(database, transactions, filled=filled)
        yield database


def set_up(database: Database, transactions: int, *, filled: bool = True) -> None:
    """Make the table, and `CALL trade(n)` to make the nth transaction."""
    first_rows(database, transactions, "samples")
    if filled:
        first_rows(database, transactions)
    else:
        database.run(f"CREATE TABLE {TABLE} ({DEFINITION}, PRIMARY KEY (id))")
    database.create_procedure("trade", _statements(transactions))


def first_rows(database: Database, transactions: int, table: str = TABLE) -> None:
    """Make a table with four rows for each transaction to come."""
    lineitem.load_first(database, table, transactions * _ROWS_PER_TRANSACTION)


def last_key(transactions: int, number: int) -> int:
    """Return the greatest key once that many of the transactions have been made."""
    return transactions * _ROWS_PER_TRANSACTION + number * INSERTS


def insert_at_once(database: Database, rows: int) -> None:
    """Fill the empty table in one transaction, with the samples again and again."""
    [(samples,)] = database.run("SELECT count(*) FROM samples")
    with database.connect() as cursor:
        cursor.execute("BEGIN")
        for done in range(0, rows, samples):
            cursor.execute(
                f"INSERT INTO {TABLE} SELECT id + {done}, {_VALUES} FROM samples WHERE id <= {rows - done}"
            )
        cursor.execute("COMMIT")


def _statements(transactions: int) -> list[str]:
    # A statement for each row, as an application sends them. Every fourth of the first rows is deleted in
    # the end and the others are updated, so that each statement finds its row and none undoes another.
    rows, before = transactions * _ROWS_PER_TRANSACTION, f"(n - 1) * {INSERTS}"
    inserts = (
        f"INSERT INTO {TABLE} SELECT {rows} + {before} + {k}, {_VALUES}"
        f" FROM samples WHERE id = mod({before} + {k}, {rows}) + 1"
        for k in range(1, INSERTS + 1)
    )
    updates = (
        f"UPDATE {TABLE} SET l_quantity = l_quantity + 1, l_comment = concat('changed by ', n)"
        f" WHERE id = 4 * mod((n * {UPDATES} + {k}) * {_STRIDE}, {transactions}) + 1 + mod(n + {k}, 3)"
        for k in range(UPDATES)
    )
    return [*inserts, *updates, f"DELETE FROM {TABLE} WHERE id = 4 * n"]
