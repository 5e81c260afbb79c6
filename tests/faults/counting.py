"""A pipeline that never ends, with every kind of state, and DuckDB's answers for the rows it has taken."""

import json
from collections import Counter

import duckdb

from tests.support.waiting import wait_until

# Event times are out of order by up to 400 ms, so no row is late.
_MILLIS = "counter * {step} + 1000 - counter * 7919 % 400"
_SCRIPT = f"""
CREATE TABLE pulses (
  counter BIGINT NOT NULL,
  at TIMESTAMP GENERATED ALWAYS AS (to_timestamp_millis({_MILLIS})),
  WATERMARK FOR at AS at - INTERVAL '500 milliseconds'
) WITH (connector = 'impulse', event_rate = {{rate}});
CREATE VIEW events AS SELECT counter AS n, counter % 37 AS k FROM pulses;
CREATE VIEW hops AS
  SELECT k, hop(INTERVAL '200 milliseconds', INTERVAL '1 second') AS w, count(*) AS c, sum(n) AS s
  FROM events GROUP BY k, w;

INSERT INTO taken SELECT n FROM events;
INSERT INTO windows SELECT CAST(w.end AS BIGINT) / 1000000 AS until, k, c, s FROM hops;
INSERT INTO leaders SELECT CAST(w.end AS BIGINT) / 1000000 AS until, k
  FROM (SELECT w, k, row_number() OVER (PARTITION BY w ORDER BY s DESC, k) AS place FROM hops)
  WHERE place <= 2;
INSERT INTO pairs SELECT a.n AS a, b.n AS b FROM events a JOIN events b ON a.n = b.n / 2 WHERE b.k < 9;
INSERT INTO totals SELECT c % 5 AS g, count(*) AS keys, max(s) AS most
  FROM (SELECT n % 101 AS k, count(*) AS c, sum(n) AS s FROM events GROUP BY 1) GROUP BY 1;
"""
_HOPS = f"""
SELECT (({_MILLIS}) // 200 + step) * 200 AS until, k, count(*) AS c, sum(n) AS s
FROM (SELECT n, n AS counter, k FROM events), range(1, 6) AS steps(step) GROUP BY ALL
"""
_ANSWERS = {
    "windows": _HOPS,
    "leaders": f"SELECT until, k FROM ({_HOPS})"
    " QUALIFY row_number() OVER (PARTITION BY until ORDER BY s DESC, k) <= 2",
    "pairs": "SELECT a.n, b.n FROM events a JOIN events b ON a.n = b.n // 2 WHERE b.k < 9",
    "totals": "SELECT c % 5, count(*), max(s)"
    " FROM (SELECT count(*) AS c, sum(n) AS s FROM events GROUP BY n % 101) GROUP BY 1",
}


class Counting:
    def __init__(self, pipelines, folder, parallelism, *, rate=500, more=""):
        """`more` is further SQL, which may read the view `events`."""
        self._folder, self._step = folder, 1000 // rate  # Event time keeps pace with the clock.
        sinks = [
            f"CREATE TABLE {name} WITH (connector = 'single_file', type = 'sink', path = '{folder / name}',"
            f" format = '{'debezium_json' if name == 'totals' else 'json'}');"
            for name in ("taken", *_ANSWERS)
        ]
        script = "\n".join([*sinks, _SCRIPT.format(rate=rate, step=self._step), more])
        self.pipeline = pipelines.create(script, parallelism, checkpoint_interval_micros=1_000_000)

    def _records(self, name):
        return [json.loads(line) for line in (self._folder / name).read_text().split("\n")[:-1]]

    def _rows(self, name):
        return [tuple(record.values()) for record in self._records(name)]

    def goes_on(self, after_run=0):
        """Wait until a later run than that has taken a checkpoint, and has written more since."""
        wait_until(lambda: self.pipeline.wait("Running")["run_id"] > after_run, 120)
        self.pipeline.next_checkpoint()
        size = (self._folder / "taken").stat().st_size
        wait_until(lambda: (self._folder / "taken").stat().st_size > size)

    def assert_ends_exact(self):
        """Returns the numbers that it has taken."""
        [highest] = max(self._rows("taken"))
        time = self._step * highest + 1000
        wait_until(lambda: any(until > time for until, _ in self._rows("leaders")), 120)
        self.pipeline.stop("checkpoint")

        taken = [n for [n] in self._rows("taken")]
        assert len(taken) == len(set(taken))
        assert set(range(highest)) <= set(taken)
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as oracle:
            oracle.execute("CREATE TABLE events AS SELECT n, n % 37 AS k FROM unnest(?) AS t(n)", [taken])
            answers = {
                name: oracle.execute(query.format(step=self._step)).fetchall()
                for name, query in _ANSWERS.items()
            }
        for name in ("windows", "leaders"):
            closed = max(row[0] for row in self._rows(name))
            assert closed > time
            assert sorted(self._rows(name)) == sorted(row for row in answers[name] if row[0] <= closed)
        assert sorted(self._rows("pairs")) == sorted(answers["pairs"])
        assert self._replayed("totals") == Counter(answers["totals"])
        assert sum(job["late_rows"] for job in self.pipeline.jobs) == 0
        return taken

    def _replayed(self, name):
        table = Counter()
        for change in self._records(name):
            if change["before"]:
                assert table.pop(tuple(change["before"].values())) == 1
            if change["after"]:
                table[tuple(change["after"].values())] += 1
        return table
