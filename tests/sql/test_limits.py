"""The limits of a script in docs/limits.md, each from both sides."""

import pytest

from headrace.sql.errors import BadQuery
from headrace.sql.planning import plan
from tests.sql.harness import Stub, run

T = "CREATE TABLE t (k TEXT, v INT, ts TIMESTAMP, WATERMARK FOR ts) WITH (connector = 'test');"
ONE = "SELECT v FROM t"


def chain(count, value):
    """So many CTEs, each of which reads the one before."""
    steps = "".join(f", c{n + 1} AS (SELECT {value} AS v FROM c{n})" for n in range(count - 1))
    return f"WITH c0 AS ({ONE}){steps} SELECT v FROM c{count - 1}"


def conditions(count, word, form):
    return f"{ONE} WHERE {f' {word} '.join(form.format(n) for n in range(count))}"


LIMITS = {
    "characters": (lambda n: ONE.ljust(n - len(T)), 262_144, "262,144 characters"),
    "statements": (lambda n: "SET updating_ttl = '1h';" * (n - 2) + ONE, 500, "500 statements"),
    "brackets": (lambda n: f"SELECT {'(' * (n - 2)}v{')' * (n - 2)} FROM t", 32, "nest at most 32"),
    "subqueries": (lambda n: f"{'SELECT v FROM (' * (n - 2)}{ONE}{')' * (n - 2)}", 32, "nest at most 32"),
    "depth": (lambda n: f"SELECT {' + '.join('v' * n)} FROM t", 100, "100 operations deep"),
    "unions": (lambda n: " UNION ALL ".join([ONE] * n), 500, "500 tables and subqueries"),
    "ctes": (lambda n: chain(n - 1, "v"), 500, "500 tables and subqueries"),
    "columns": (
        lambda n: f"SELECT {', '.join(f'v AS c{at}' for at in range(n))} FROM t",
        1000,
        "1,000 columns",
    ),
    "levels": (lambda n: chain(n + 1, "[v]"), 48, "48 levels"),
    "fields": (lambda n: chain(n + 1, "named_struct('a', v, 'b', v)"), 12, "10,000 fields"),
    "operators": (lambda n: f"{ONE} WHERE v > 0;" * n, 249, "500 operators"),
    "operations": (lambda n: conditions(n, "AND", "k LIKE '{}'"), 5000, "5,000 different operations"),
}


@pytest.mark.routine(
    "characters", "statements", "brackets", "subqueries", "depth", "unions", "ctes", "levels"
)
@pytest.mark.parametrize("limit", LIMITS)
def test_a_script_at_a_limit_is_planned_and_one_past_it_is_refused(limit):
    script, most, words = LIMITS[limit]

    assert plan(T + script(most), Stub()).nodes
    with pytest.raises(BadQuery, match=words):
        plan(T + script(most + 1), Stub())


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("script", "rows"),
    [
        pytest.param(conditions(3000, "AND", "v >= -{}"), [(1,)], id="and"),
        pytest.param(" UNION ALL ".join([ONE] * 500), [(1,)] * 500, id="union"),
        pytest.param(chain(499, "v + 1"), [(499,)], id="ctes"),
        pytest.param(f"SELECT v IS NULL FROM ({chain(49, '[v]')})", [(False,)], id="levels"),
    ],
)
def test_the_longest_chains_run(script, rows):
    assert run(T + script, t=[{"v": 1, "ts": 0}]).outputs[0].rows == rows
