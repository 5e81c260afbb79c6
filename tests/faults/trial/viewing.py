"""The pipeline under trial. It counts into files and a table, and keeps a live view of a stream's source."""

from tests.connectors.cdc.views import cdc, options
from tests.faults.counting import Counting
from tests.faults.trial.history.watcher import turns_of
from tests.faults.trial.work import Work
from tests.support.pipelines import Pipelines
from tests.support.waiting import wait_until

_VIEW = "SELECT id % 7, sum(balance), sum(turns) FROM accounts GROUP BY 1"


class Viewing(Work):
    name = "pipeline"

    def __init__(self, site, stream, parallelism):
        self._site, self._stream, self._parallelism = site, stream, parallelism
        self._source, self._target = stream.source, site.database(stream.target.engine)
        self.route, self._pipeline = f"{stream.route} at parallelism {parallelism}", None

    def start(self):
        site = self._site
        self._source.let_replicate()
        sink = {"connector": self._target.engine} | site.link("target", self._target).login
        script = f"""{cdc(site.link("source", self._source), "accounts")}
            CREATE TABLE books (g INT PRIMARY KEY, balance BIGINT, turns BIGINT)
                WITH ({options(sink | {"table": "accounts"})});
            CREATE TABLE numbers (n BIGINT) WITH ({options(sink | {"table": "numbers"})});
            INSERT INTO books {_VIEW};
            INSERT INTO numbers SELECT n FROM events"""
        folder = site.files.path / "counts"
        self._counting = Counting(Pipelines(site.stack), folder, self._parallelism, rate=4, more=script)
        self._pipeline = self._counting.pipeline
        self.run_id = site.store.value("SELECT id FROM headrace.runs WHERE config_id IS NULL")
        self._pipeline.running()

    def is_under_way(self, standing):
        return self._pipeline.checkpoints

    def mark(self, standing):
        return turns_of(self._source)

    def has_moved(self, standing, mark):
        return turns_of(self._target) > mark

    def assert_ends_exact(self):
        self._stream.stop_writing()
        source, target = self._source, self._target
        wait_until(lambda: sorted(target.rows("SELECT * FROM accounts")) == sorted(source.rows(_VIEW)))
        taken = self._counting.assert_ends_exact()
        assert sorted(target.column("SELECT n FROM numbers")) == sorted(taken)
        self.assert_no_fault_of_ours()

    def delete(self):
        self._pipeline.http.delete(self._pipeline.path).raise_for_status()

    def log(self):
        errors = self._pipeline.errors if self._pipeline else []
        return [f"{error['message']} {error['details']}" for error in reversed(errors)]
