"""TPC-H's `lineitem`, with a `bigint` key added."""

import math
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path

from benchmarks import cache
from benchmarks.databases import Database
from headrace_cli.errors import CommandError

TABLE = "lineitem"
COLUMNS = {
    "id": "bigint",
    "l_orderkey": "bigint",
    "l_partkey": "bigint",
    "l_suppkey": "bigint",
    "l_linenumber": "int",
    "l_quantity": "decimal(15, 2)",
    "l_extendedprice": "decimal(15, 2)",
    "l_discount": "decimal(15, 2)",
    "l_tax": "decimal(15, 2)",
    "l_returnflag": "char(1)",
    "l_linestatus": "char(1)",
    "l_shipdate": "date",
    "l_commitdate": "date",
    "l_receiptdate": "date",
    "l_shipinstruct": "varchar(25)",
    "l_shipmode": "varchar(10)",
    "l_comment": "varchar(44)",
}
DEFINITION = ", ".join(f"{name} {kind} NOT NULL" for name, kind in COLUMNS.items())


def source(home: Database, scale: float) -> Database:
    """Return the database on `home`'s server that holds the table, filling it on first use."""
    database = home.sibling(f"tpch_{scale:f}".rstrip("0").replace(".", "_"))
    # A mark of its own, so that a filling that was cut off does not count.
    filled = cache.FOLDER / f"{home.server.name}.{database.name}.filled"
    if not filled.exists():
        print(f"Filling {home.server.name} with {TABLE} at scale {scale}", file=sys.stderr)
        home.drop(database.name)
        home.run(f"CREATE DATABASE {database.name}")
        load_all(database, scale)
        filled.touch()
    return database


def load_all(database: Database, scale: float) -> None:
    """Make the table."""
    database.load_csv(TABLE, DEFINITION, _csv(scale))


def load_first(database: Database, table: str, rows: int) -> None:
    """Make a table of the same definition with the first rows."""
    scale = math.ceil(rows / 50_000) / 100  # A hundredth has about 60,000.
    with _csv(scale).open("rb") as lines, tempfile.NamedTemporaryFile() as first:
        first.writelines(islice(lines, rows))
        first.flush()
        database.load_csv(table, DEFINITION, Path(first.name))


def fingerprint(database: Database) -> tuple[int, int]:
    """Return the number of rows, and a hash of every value."""
    return database.fingerprint(TABLE, list(COLUMNS))


def _csv(scale: float) -> Path:
    path = cache.FOLDER / f"{TABLE}-{scale}.csv"
    if not path.exists():
        partial = path.with_suffix(".partial")
        options = ["csv", f"--scale-factor={scale}", f"--tables={TABLE}", "--stdout"]
        with (
            subprocess.Popen([cache.peer_program("tpchgen-cli"), *options], stdout=subprocess.PIPE) as tool,
            partial.open("wb") as file,
        ):
            assert tool.stdout
            tool.stdout.readline()  # The header.
            file.writelines(b"%d,%b" % numbered for numbered in enumerate(tool.stdout, 1))
        if tool.returncode:
            raise CommandError("tpchgen-cli failed.", remedy="Its output above says why.")
        partial.rename(path)
    return path
