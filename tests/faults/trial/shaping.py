"""A stream under trial that renames a table, masks and retypes columns, and keeps deleted rows."""

from collections import Counter

from tests.faults.trial.following import Stream
from tests.support.oracle import assert_same_values, table_names
from tests.support.shaping import HASH, columns, hashed, shape

_MEMBERS = "SELECT id, region, team, boss, n, email FROM members"


class ShapedStream(Stream):
    name = "shaped stream"
    entry = shape(
        {
            "notes": {"name": "memos"},
            "members": columns(email=HASH),
            "regions": columns(n={"type": "text"}),
            "transfers": {"softDelete": "deleted_at"},
        }
    )
    transfers = "transfers WHERE deleted_at IS NULL"
    _first_transfers = None

    def check(self):
        super().check()
        if self.was_completed and self._first_transfers is None:
            self._first_transfers = set(self.target.column("SELECT id FROM transfers"))

    def assert_same_values(self):
        source, target = self.source, self.target
        names = {name: _renamed(name) for name in table_names(source)}
        assert table_names(target) == sorted(names.values())
        assert_same_values(
            source, target, {k: v for k, v in names.items() if k not in ("members", "transfers")}
        )
        masked = Counter((*rest, hashed(email)) for *rest, email in source.rows(_MEMBERS))
        assert Counter(target.rows(_MEMBERS)) == masked
        live = target.rows(f"SELECT id, amount FROM {self.transfers}")
        assert sorted(live) == sorted(source.rows("SELECT id, amount FROM transfers"))
        assert self._first_transfers <= set(target.column("SELECT id FROM transfers"))  # Deleted or not.
        assert isinstance(target.value("SELECT min(n) FROM regions"), str)

    def _expected_keys(self):
        return {(_renamed(table), *rest) for table, *rest in super()._expected_keys()}


def _renamed(table):
    return "memos" if table == "notes" else table
