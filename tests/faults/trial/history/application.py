"""One connection's random transactions on the source."""

import time
from contextlib import contextmanager, suppress
from uuid import uuid4

import psycopg
import pymysql

from tests.faults.trial.history.tables import ACCOUNTS, LABELS, long_text

_KEYS = {
    "regions": ("id",),
    "teams": ("region", "code"),
    "members": ("id",),
    "tasks": ("owner", "id"),
    "folders": ("id",),
    "notes": ("id",),
}
_UNIQUE = {"members": "email", "notes": "title"}
_IDS = 700  # Few enough that keys come again.
_MYSQL_TOO_DEEP = (1296, 3008)
_MYSQL_COLLISIONS = (1205, 1213, 1412)  # A lock timeout, a deadlock, DDL since the snapshot.
_MYSQL_CASCADE_REPEATS_A_KEY = (1761, 1762)


def _breaks_a_rule(error):
    if isinstance(error, psycopg.IntegrityError | pymysql.IntegrityError):
        return True
    return error.args[0] in (*_MYSQL_TOO_DEEP, *_MYSQL_CASCADE_REPEATS_A_KEY)


def collided(error):
    return isinstance(error, psycopg.errors.DeadlockDetected) or error.args[0] in _MYSQL_COLLISIONS


class Application:
    def __init__(self, database, random, gate):
        self._database, self.engine, self.random, self._gate = database, database.engine, random, gate
        self._connect()
        weights = {
            self._insert: 12,
            self._update: 6,
            self._update_many: 1,
            self._delete: 2,
            self._move_key: 3,
            self._reuse_key: 1,
            self._swap: 2,
            self._adopt: 2,
            self._rewrite_body: 1,
            self._change_keyless: 4,
        }
        self._changes = [change for change, weight in weights.items() for _ in range(weight)]

    def _connect(self):
        self._connection, self._shuttings = self._database.connect(), self._gate.shuttings
        self._cursor = self._connection.cursor()
        if self.engine != "postgres":
            # MariaDB does not notice a deadlock between row locks and DDL.
            self.run("SET innodb_lock_wait_timeout = 2")
            if self._database.user == self._database.server.user:
                self._log_otherwise()

    def close(self):
        self._connection.close()

    @contextmanager
    def admitted(self):
        """Within this, the server is left alone."""
        with self._gate.passing():
            if self._shuttings != self._gate.shuttings:
                self.close()
                self._connect()
            yield

    def run(self, sql, *params):
        """Return the number of rows that it changed."""
        self._cursor.execute(sql, params or None)
        return self._cursor.rowcount

    def _log_otherwise(self):
        """Take on settings that any MySQL session of the superuser may choose for itself."""
        choices = ["binlog_row_image = MINIMAL", "binlog_row_image = NOBLOB", "binlog_row_image = FULL"]
        self.run(f"SET {self.random.choice(choices)}")
        if self.engine == "mysql":
            self.run(f"SET binlog_transaction_compression = {self.random.choice(['ON', 'OFF'])}")

    @contextmanager
    def _transaction(self):
        """Rolls back what the source refuses for a constraint or for a lock."""
        random = self.random
        xid = f"'{uuid4().hex}'" if self.engine != "postgres" and random.random() < 0.05 else None
        self.run(f"XA START {xid}" if xid else "BEGIN")
        end = "COMMIT" if random.random() < 0.92 else "ROLLBACK"
        try:
            yield
            if xid:
                self.run(f"XA END {xid}")
                self.run(f"XA PREPARE {xid}")
                time.sleep(random.choice([0, 0.05]))
        except (psycopg.Error, pymysql.Error) as error:
            if not _breaks_a_rule(error) and not collided(error):
                raise
            end = "ROLLBACK"
            if xid:
                with suppress(pymysql.Error):  # A deadlock has ended it already.
                    self.run(f"XA END {xid}")
        self.run(f"XA {end} {xid}" if xid else end)

    def transact(self, linger):
        """Random changes between the two halves of a booking. `linger` is called before the second."""
        random = self.random
        with self.admitted(), self._transaction():
            amount = self._book()
            is_careful = random.random() < 0.6
            for _ in range(random.choice([0, 1, 2, 3, 5, 12])):
                if is_careful:
                    self._under_savepoint(random.choice(self._changes))
                else:
                    random.choice(self._changes)()
            linger()
            self.credit(random.randint(1, ACCOUNTS), -amount)

    def turns(self):
        """How many transactions all connections have committed."""
        with self.admitted():
            self.run("SELECT sum(turns) FROM accounts")
            return self._cursor.fetchone()[0]

    def credit(self, account, amount):
        self.run(
            "UPDATE accounts SET balance = balance + %s, turns = turns + 1 WHERE id = %s", amount, account
        )

    def _book(self):
        """Change `entries` or `transfers`, and return by how much their sum has grown."""
        random = self.random
        amount, number = random.choice([-2, -1, 1, 2]), random.randrange(250)
        match random.randrange(5):
            case 0:
                rows = [amount, random.choice(LABELS)] * 2
                return amount * self.run("INSERT INTO entries VALUES (%s, %s), (%s, %s)", *rows)
            case 1:
                return -amount * self._on_some("DELETE FROM entries", "entries", f"amount = {amount}")
            case 2:
                change = "UPDATE entries SET amount = -amount"
                return -2 * amount * self._on_some(change, "entries", f"amount = {amount}")
            case 3:
                return amount * self.run(
                    "UPDATE transfers SET amount = amount + %s WHERE id BETWEEN %s AND %s",
                    *(amount, number, number + random.choice([0, 0, 40])),
                )
        self.run("SELECT amount FROM transfers WHERE id = %s FOR UPDATE", number)
        if row := self._cursor.fetchone():
            return -row[0] * self.run("DELETE FROM transfers WHERE id = %s", number)
        return amount * self.run("INSERT INTO transfers VALUES (%s, %s)", number, amount)

    def _under_savepoint(self, change):
        self.run("SAVEPOINT s")
        try:
            change()
            if self.random.random() < 0.9:
                return
        except (psycopg.Error, pymysql.Error) as error:
            if not _breaks_a_rule(error):
                raise
        self.run("ROLLBACK TO SAVEPOINT s")

    def _on_some(self, change, table, condition):
        """Change one or two of the rows that meet the condition, though they may be alike."""
        rows = f"{condition} LIMIT {self.random.choice([1, 1, 2])}"
        if self.engine == "postgres":
            return self.run(f"{change} WHERE {condition} AND ctid IN (SELECT ctid FROM {table} WHERE {rows})")
        return self.run(f"{change} WHERE {rows}")

    def _pick(self, table, *more):
        """The key of a row, and `more` columns. Often it is one of the first, so that changes pile up."""
        key = ", ".join(_KEYS[table])
        start = self.random.choice([0, self.random.randrange(50), self.random.randrange(_IDS)])
        for lowest in (start, 0):
            self.run(
                f"SELECT {', '.join([key, *more])} FROM {table}"
                f" WHERE {_KEYS[table][0]} >= {lowest} ORDER BY {key} LIMIT 4"
            )
            if rows := self._cursor.fetchall():
                return self.random.choice(rows)
        return (None,) * (len(_KEYS[table]) + len(more))

    def _change(self, table, key, settings, *values):
        self.run(f"UPDATE {table} SET {settings} WHERE {_by_key(table)}", *values, *key)

    def _table(self):
        return self.random.choice([*_KEYS, "members", "members", "tasks", "tasks", "notes"])

    def _new_key(self, table):
        """The last column of one."""
        number = self.random.randrange(_IDS)
        return f"t{number}" if table == "teams" else number

    def _word(self):
        return f"w{self.random.randrange(5000)}"

    def _links(self, table):
        """The columns by which a row of the table refers to others, with values for them."""
        maybe = self.random.random() < 0.5
        match table:
            case "teams":
                return {"region": self._pick("regions")[0]}
            case "members":
                team = dict(zip(("region", "team"), self._pick("teams"), strict=True))
                return team | {"boss": self._pick("members")[0] if maybe else None}
            case "tasks":
                return {
                    "owner": self._pick("members")[0],
                    "helper": self._pick("regions")[0] if maybe else None,
                }
            case "folders":
                return {"parent": self._pick("folders")[0] if maybe else None}
            case "notes":
                return {"folder": self._pick("folders")[0]}
        return {}

    def _insert(self, table=None, key=None):
        table = table or self._table()
        row = self._links(table) | {_KEYS[table][-1]: self._new_key(table), "n": 0}
        row |= zip(_KEYS[table], key or (), strict=False)
        if table in _UNIQUE:
            row[_UNIQUE[table]] = self.random.choice([None, self._word(), self._word()])
        if table == "notes":
            row["body"] = self.random.choice([None, "short", long_text(self.random)])
        self.run(
            f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join(['%s'] * len(row))})", *row.values()
        )

    def _update(self):
        table = self._table()
        self._change(table, self._pick(table), "n = n + 1")

    def _update_many(self):
        table = self._table()
        self.run(f"UPDATE {table} SET n = n + 1 WHERE MOD({_KEYS[table][0]}, 5) = {self.random.randrange(5)}")

    def _delete(self):
        table = self._table()
        key = self._pick(table)
        self.run(f"DELETE FROM {table} WHERE {_by_key(table)}", *key)
        return table, key

    def _reuse_key(self):
        self._insert(*self._delete())

    def _move_key(self):
        table = self._table()
        key = self._pick(table)
        self._change(table, key, f"{_KEYS[table][-1]} = %s", self._new_key(table))
        if self.random.random() < 0.3:
            self._insert(table, key)

    def _swap(self):
        """Two rows exchange their keys or their unique values, by way of a third value."""
        table, column = self.random.choice(
            [*_UNIQUE.items(), *((name, "id") for name in ("regions", *_UNIQUE))]
        )
        (_, one), (_, other) = self._pick(table, column), self._pick(table, column)
        spare = self.random.randrange(_IDS, 2 * _IDS) if column == "id" else f"spare {self._word()}"
        for old, new in ((one, spare), (other, one), (spare, other)):
            self.run(f"UPDATE {table} SET {column} = %s WHERE {column} = %s", new, old)

    def _adopt(self):
        table = self._table()
        if links := self._links(table):
            settings = ", ".join(f"{column} = %s" for column in links)
            self._change(table, self._pick(table), settings, *links.values())

    def _rewrite_body(self):
        self._change(
            "notes", self._pick("notes"), "body = %s", self.random.choice([None, long_text(self.random)])
        )

    def _change_keyless(self):
        random = self.random
        table, column = random.choice([("badges", "owner"), ("tags", "n")])
        value = random.choice([None, self._pick("members")[0] if table == "badges" else random.randint(1, 2)])
        condition = f"{column} IS NULL" if value is None else f"{column} = {value}"
        match random.randrange(4):
            case 0:
                self._on_some(f"DELETE FROM {table}", table, condition)
            case 1:
                label = random.choice(["NULL", "'a'", "'A'", "'a '"])
                self._on_some(f"UPDATE {table} SET label = {label}", table, condition)
            case _:
                rows = [value, random.choice(LABELS)] * 2
                self.run(f"INSERT INTO {table} ({column}, label) VALUES (%s, %s), (%s, %s)", *rows)


def _by_key(table):
    return " AND ".join(f"{column} = %s" for column in _KEYS[table])
