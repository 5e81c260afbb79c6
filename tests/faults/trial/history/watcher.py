"""Reads a target all the while, as its users would."""

import copy

import psycopg
import pymysql

from tests.faults.trial.history.application import collided

_MYSQL_OUTAGES = (1053, 1317, 2003, 2006, 2013)
# One statement sees one snapshot. It names no table that a schema change may have copied anew.
_STATE = """
    SELECT
        (SELECT sum(turns) FROM accounts),
        (SELECT sum(balance) FROM accounts) + (SELECT coalesce(sum(amount), 0) FROM entries)
            + (SELECT coalesce(sum(amount), 0) FROM {transfers}),
        (SELECT count(*) FROM teams WHERE region NOT IN (SELECT id FROM regions))
            + (SELECT count(*) FROM members WHERE boss NOT IN (SELECT id FROM members))
            + (SELECT count(*) FROM badges WHERE owner NOT IN (SELECT id FROM members))
            + (SELECT count(*) FROM members m LEFT JOIN teams t ON (t.region, t.code) = (m.region, m.team)
                WHERE m.region IS NOT NULL AND t.code IS NULL)
"""


def turns_of(database):
    """Every transaction of the source adds one."""
    return database.value("SELECT coalesce(sum(turns), 0) FROM accounts")


class Watcher:
    def __init__(self, target, transfers):
        self._target, self._query = copy.copy(target), _STATE.format(transfers=transfers)
        self.turns = self.states_seen = 0

    def close(self):
        self._target.close()

    def look(self):
        try:
            [(turns, imbalance, orphans)] = self._target.rows(self._query)
        except (psycopg.Error, pymysql.Error) as error:
            if collided(error) or _is_outage(error):
                return
            raise
        assert imbalance == 0, f"The target shows a part of a transaction, at turn {turns}"
        assert orphans == 0, f"The target shows a change without its cascade, at turn {turns}"
        assert turns >= self.turns, f"The target went back from turn {self.turns} to {turns}"
        self.states_seen += turns > self.turns
        self.turns = turns


def _is_outage(error):
    return isinstance(error, psycopg.OperationalError) or error.args[0] in _MYSQL_OUTAGES
