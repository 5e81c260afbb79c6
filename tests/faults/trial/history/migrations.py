"""Random schema changes. They drop, rename and widen only columns that other connections never name."""

import itertools

import psycopg
import pymysql

from tests.faults.trial.history.application import collided

_ALTERED = ("notes", "folders", "tasks", "tags")
_ADDITIONS = (
    ("int", "NOT NULL DEFAULT 5"),
    ("int", ""),
    ("varchar(9)", "DEFAULT 'it''s'"),
    ("varchar(9)", "NOT NULL DEFAULT ''"),
)
_WIDER = {"int": "bigint", "varchar(9)": "varchar(40)"}
_VALUES = {
    "int": "7",
    "bigint": str(2**40),
    "varchar(9)": "'seven'",
    "varchar(40)": "'more than nine letters'",
}


class Migrations:
    def __init__(self, application):
        self.application, self.random = application, application.random
        self._tables = list(_ALTERED)
        self._columns = {}  # The type and the options of each (table, name) that was added.
        self._numbers = itertools.count(1)
        self.statements = []

    def deck(self):
        """Each kind once, in an order in which each finds something to change."""
        later = [self._rename, self._widen, self._truncate, self._create, self._add]
        self.random.shuffle(later)
        later.insert(self.random.randint(later.index(self._add) + 1, len(later)), self._drop)
        return [self._add, *later]

    def _run(self, statement):
        while True:
            try:
                self.application.run(statement)
            except (psycopg.Error, pymysql.Error) as error:
                if not collided(error):
                    raise
            else:
                self.statements.append(statement)
                return

    def _write(self, table, name):
        value = _VALUES[self._columns[table, name][0]]
        self._run(f"UPDATE {table} SET {name} = {value} WHERE MOD(n, 2) = 1")

    def _add(self):
        column = self.random.choice(self._tables), f"c{next(self._numbers)}"
        self._columns[column] = self.random.choice(_ADDITIONS)
        self._run("ALTER TABLE {} ADD {} {} {}".format(*column, *self._columns[column]))
        self._write(*column)

    def _drop(self):
        table, name = self.random.choice(list(self._columns))
        del self._columns[table, name]
        self._run(f"ALTER TABLE {table} DROP COLUMN {name}")
        self._run(f"UPDATE {table} SET n = n + 1 WHERE MOD(n, 3) = 0")

    def _rename(self):
        (table, old), new = self.random.choice(list(self._columns)), f"c{next(self._numbers)}"
        self._columns[table, new] = self._columns.pop((table, old))
        self._run(f"ALTER TABLE {table} RENAME COLUMN {old} TO {new}")
        self._write(table, new)

    def _widen(self):
        while not (narrow := [column for column, (kind, _) in self._columns.items() if kind in _WIDER]):
            self._add()
        table, name = self.random.choice(narrow)
        kind, options = self._columns[table, name]
        self._columns[table, name] = _WIDER[kind], options
        if self.application.engine == "postgres":
            self._run(f"ALTER TABLE {table} ALTER {name} TYPE {_WIDER[kind]}")
        else:
            self._run(f"ALTER TABLE {table} MODIFY {name} {_WIDER[kind]} {options}")
        self._write(table, name)

    def _truncate(self):
        self._run(f"TRUNCATE {self.random.choice([table for table in self._tables if table != 'folders'])}")

    def _create(self):
        table = f"extra{next(self._numbers)}"
        self._run(f"CREATE TABLE {table} (id int PRIMARY KEY, n int)")
        self._run(f"INSERT INTO {table} VALUES (1, 1), (2, 2), (3, 3)")
        self._run(f"UPDATE {table} SET id = 4 WHERE id = 1")
        self._tables.append(table)
