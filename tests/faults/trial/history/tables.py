"""The tables that random histories change, and their first rows.

    regions ◄─ teams ◄─ members ◄─ tasks, badges      folders ◄─ notes      tags
                        (boss)                        (parent)

`accounts`, `entries` and `transfers` are a ledger: every transaction leaves their sum at zero.
`badges`, `tags` and `entries` have no key.
"""

from tests.support.tables import fill

ACCOUNTS = 60
_CASCADE = "ON DELETE CASCADE ON UPDATE CASCADE"
_SET_NULL = "ON DELETE SET NULL ON UPDATE SET NULL"
_TABLES = {
    "accounts": "id int PRIMARY KEY, balance bigint NOT NULL, turns int NOT NULL",
    "entries": "amount int NOT NULL, memo varchar(9)",
    "transfers": "id int PRIMARY KEY, amount int NOT NULL",
    "regions": "id int PRIMARY KEY, n int",
    "teams": f"""
        region int, code varchar(9), n int, PRIMARY KEY (region, code),
        FOREIGN KEY (region) REFERENCES regions (id) {_CASCADE}""",
    "members": f"""
        id int PRIMARY KEY, region int, team varchar(9), boss int, email varchar(30) UNIQUE, n int,
        FOREIGN KEY (region, team) REFERENCES teams (region, code) {_CASCADE},
        FOREIGN KEY (boss) REFERENCES members (id) ON DELETE SET NULL""",
    "tasks": f"""
        owner int, id int, helper int, n int, PRIMARY KEY (owner, id),
        FOREIGN KEY (owner) REFERENCES members (id) {_CASCADE},
        FOREIGN KEY (helper) REFERENCES regions (id) {_SET_NULL}""",
    "badges": f"owner int, label varchar(9), FOREIGN KEY (owner) REFERENCES members (id) {_SET_NULL}",
    "folders": """
        id int PRIMARY KEY, parent int, n int,
        FOREIGN KEY (parent) REFERENCES folders (id) ON DELETE CASCADE""",
    "notes": f"""
        id int PRIMARY KEY, folder int, title varchar(30) UNIQUE, body text, n int,
        FOREIGN KEY (folder) REFERENCES folders (id) {_CASCADE}""",
    "tags": "n int, label varchar(9)",
}
KEYLESS = ("entries", "badges", "tags")
# Some are equal under MySQL's default collation, and must not be taken for one another.
LABELS = (None, "", "a", "A", "a ", "ä", "b\t\\", "注")


def long_text(random):
    """Too long and too random for PostgreSQL to keep in the row."""
    return random.randbytes(random.randrange(3000, 9000)).hex()


def create_tables(source, random):
    for name, columns in _TABLES.items():
        source.execute(f"CREATE TABLE {name} ({columns})")
        if name in KEYLESS and source.engine == "postgres":
            source.execute(f"ALTER TABLE {name} REPLICA IDENTITY FULL")
    for name, rows in _first_rows(random).items():
        fill(source, name, rows)
    if source.engine == "postgres":
        source.execute(f"ANALYZE {', '.join(_TABLES)}")
    else:
        source.execute(f"ANALYZE TABLE {', '.join(_TABLES)}")


def _first_rows(random):
    pick, regions, members, folders = random.choice, range(1, 41), range(1, 401), range(1, 61)
    teams = [(region, f"t{number}") for region in regions for number in range(3)]
    return {
        "accounts": [(n, 0, 0) for n in range(ACCOUNTS + 1)],
        "entries": [(amount, label) for amount in (-2, -1, 1, 2) for label in LABELS * 3],
        "transfers": [(n, 5 if n % 2 else -5) for n in range(200)],
        "regions": [(n, 0) for n in regions],
        "teams": [(*team, 0) for team in teams],
        "members": [(n, *pick(teams), pick([None, n // 8 or None]), f"first{n}", 0) for n in members],
        "tasks": [(pick(members), n, pick([None, pick(regions)]), 0) for n in range(400)],
        "badges": [(pick([None, pick(members[:40])]), pick(LABELS)) for _ in range(100)],
        "folders": [(n, n // 3 if n > 20 else None, 0) for n in folders],
        "notes": [(n, pick(folders), f"first{n}", "" if n % 3 else long_text(random), 0) for n in range(120)],
        "tags": [(pick([None, 1, 2]), pick(LABELS)) for _ in range(100)],
    }
