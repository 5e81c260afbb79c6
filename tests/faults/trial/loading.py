"""Loads under trial, one after another: into a database on each route, and into files."""

import itertools
import shutil

from tests.faults.trial.site import CHUNK_ROWS
from tests.faults.trial.work import PACE_SECONDS, StreamsWork
from tests.support.catalogs import indexes
from tests.support.exports import Place
from tests.support.loads import Loads
from tests.support.oracle import assert_same_values
from tests.support.proxy import PAYLOAD
from tests.support.tables import numbered

_ROWS = {"keyless": 2 * CHUNK_ROWS} | {f"t{number}": 3 * CHUNK_ROWS for number in range(14)}


class Loading(StreamsWork):
    name = "load"

    def __init__(self, site, routes):
        self._loads, self._ends = Loads(site.stack), {}
        self._place = Place(self._loads, site.files.path / "exports")
        for route in routes:
            source, target = map(site.database, route.split("-"))
            for table, rows in _ROWS.items():
                numbered(source, table, rows, key=table != "keyless")
            source.execute("CREATE UNIQUE INDEX by_body ON t0 (body)")
            links = site.link("source", source), site.link("target", target, PACE_SECONDS)
            self._ends[route] = source, target, links
        self._exported = site.link("source", source, PACE_SECONDS)
        self._routes = itertools.cycle([*routes, f"{source.engine}-files"])
        self.route, self.finished = routes[0], 0

    def start(self):
        self.route = next(self._routes)
        if self.route in self._ends:
            *_, links = self._ends[self.route]
            config = self._loads.configure(*links, db={"schemaPolicy": "drop_and_recreate"})
        else:
            config = self._place.configure(self._exported, "csv")
        self.run = self._loads.start(config)

    def is_under_way(self, standing):
        """Starts the next, if this one has ended."""
        if standing.status == "FINISHED":
            self.assert_ends_exact()
            self.delete()
            self.start()
            return False
        return standing.status == "RUNNING"  # Before that, a server that is away is a wrong address.

    def mark(self, standing):
        return standing.chunks

    def has_moved(self, standing, mark):
        return standing.chunks > mark or standing.status == "FINISHED"

    def assert_ends_exact(self):
        assert {table["name"]: table["rows"] for table in self.run.finished().stats["tables"]} == _ROWS
        if self.route in self._ends:
            source, target, _ = self._ends[self.route]
            source.close()  # Their servers may have been restarted.
            target.close()
            assert_same_values(source, target)
            assert indexes(target) == indexes(source)
            for table in _ROWS:  # Or they would stand in for the next load's.
                target.execute(f"DELETE FROM {table}")
        else:
            self._assert_files_exact()
        self.assert_no_fault_of_ours()
        self.finished += 1

    def _assert_files_exact(self):
        files = f"read_csv('{{}}/{self.run.id}/*/*.csv', filename = true)"
        found = self._place.query(f"SELECT parse_path(filename)[-2], id, body FROM {files}")
        wanted = [(table, n, f"{PAYLOAD}{n}") for table, rows in _ROWS.items() for n in range(1, rows + 1)]
        assert sorted(found) == sorted(wanted)
        self._place.assert_tidy()
        shutil.rmtree(self._place.folder)
