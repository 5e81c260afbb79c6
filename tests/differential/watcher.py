"""Reads a target all the while, as its users would."""

import psycopg
import pymysql

from tests.differential.application import collided

# One statement sees one snapshot. It names no table that a schema change may have copied anew.
_STATE = """
    SELECT
        (SELECT sum(turns) FROM accounts),
        (SELECT sum(balance) FROM accounts) + (SELECT coalesce(sum(amount), 0) FROM entries)
            + (SELECT coalesce(sum(amount), 0) FROM transfers),
        (SELECT count(*) FROM teams WHERE region NOT IN (SELECT id FROM regions))
            + (SELECT count(*) FROM members WHERE boss NOT IN (SELECT id FROM members))
            + (SELECT count(*) FROM badges WHERE owner NOT IN (SELECT id FROM members))
            + (SELECT count(*) FROM members m LEFT JOIN teams t ON (t.region, t.code) = (m.region, m.team)
                WHERE m.region IS NOT NULL AND t.code IS NULL)
"""


class Watcher:
    def __init__(self, connection):
        self.connection = connection
        self.turns = 0  # Every transaction of the source adds one.
        self.states_seen = 0

    def look(self):
        with self.connection.cursor() as cursor:
            try:
                cursor.execute(_STATE)
            except (psycopg.Error, pymysql.Error) as error:
                if collided(error):
                    return
                raise
            turns, imbalance, orphans = cursor.fetchone()
        assert imbalance == 0, f"The target shows a part of a transaction, at turn {turns}"
        assert orphans == 0, f"The target shows a change without its cascade, at turn {turns}"
        assert turns >= self.turns, f"The target went back from turn {self.turns} to {turns}"
        self.states_seen += turns > self.turns
        self.turns = turns
