"""Which tables a statement concerns, and in which way."""

from dataclasses import dataclass, field

from headrace.connectors.database.catalog import Path
from headrace.connectors.mysql.binlog.ddl.tokens import Token, Tokens

_MODIFIERS = ("LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE")


@dataclass
class Statement:
    created: Path | None = None  # Unless it was there.
    replaced: list[Path] = field(default_factory=list)  # They have other rows now, or are new, or are gone.
    dropped: list[Path] = field(default_factory=list)
    dropped_database: str = ""
    renamed: list[tuple[Path, Path]] = field(default_factory=list)
    emptied: Path | None = None
    altered: Path | None = None  # Before it is renamed.
    clauses: list[Tokens] = field(default_factory=list)
    written: list[Path] | None = None  # Every name that may be of a table whose rows it changes.


def parse(tokens: Tokens) -> Statement:
    if tokens.take("SET STATEMENT"):
        tokens.until("FOR")
        tokens.take("FOR")
    if tokens.take("TRUNCATE TABLE", "TRUNCATE"):
        return Statement(emptied=tokens.path())
    if tokens.take("RENAME TABLE", "RENAME TABLES"):
        tokens.take("IF EXISTS")
        return Statement(renamed=[_renaming(pair) for pair in tokens.listed()])
    if tokens.take("CREATE"):
        return _create(tokens)
    if tokens.take("DROP"):
        return _drop(tokens)
    if tokens.take("ALTER"):
        return _alter(tokens)
    return Statement(written=_written(tokens))


def _pass_waiting(tokens: Tokens) -> None:
    if tokens.take("NOWAIT", "WAIT") == "WAIT":
        tokens.next()


def _renaming(pair: Tokens) -> tuple[Path, Path]:
    old = pair.path()
    _pass_waiting(pair)
    pair.need("TO")
    return old, pair.path()


def _clause(tokens: Tokens, words: str, *more: Token) -> Tokens:
    return tokens.like([*(Token("word", word) for word in words.split()), *more])


def _create(tokens: Tokens) -> Statement:
    replaces = tokens.take("OR REPLACE")
    if tokens.take("TABLE"):
        tokens.take("IF NOT EXISTS")
        return Statement(replaced=[tokens.path()]) if replaces else Statement(created=tokens.path())
    if replaces and tokens.take("DATABASE", "SCHEMA"):
        return Statement(dropped_database=tokens.name())
    kind = tokens.take("UNIQUE", "FULLTEXT", "SPATIAL", "VECTOR")
    if not tokens.take("INDEX"):
        return Statement()
    name = tokens.until("ON")
    tokens.need("ON")
    table = tokens.path()
    definition = tokens.until("ALGORITHM", "LOCK", "WAIT", "NOWAIT")
    clauses = [_clause(tokens, "DROP INDEX IF EXISTS", name.peek())] if replaces else []
    clauses.append(_clause(tokens, f"ADD {kind} INDEX", *name.rest, *definition.rest))
    return Statement(altered=table, clauses=clauses)


def _drop(tokens: Tokens) -> Statement:
    if kind := tokens.take("TABLE", "TABLES", "DATABASE", "SCHEMA"):
        tokens.take("IF EXISTS")
        if kind.startswith("TABLE"):
            return Statement(dropped=[each.path() for each in tokens.listed()])
        return Statement(dropped_database=tokens.name())
    if not tokens.take("INDEX"):
        return Statement()
    name = tokens.until("ON")
    tokens.need("ON")
    return Statement(altered=tokens.path(), clauses=[_clause(tokens, "DROP INDEX", *name.rest)])


def _alter(tokens: Tokens) -> Statement:
    options = {tokens.take("ONLINE", "IGNORE") for _ in range(2)}
    if not tokens.take("TABLE"):
        return Statement()
    tokens.take("IF EXISTS")
    table = tokens.path()
    _pass_waiting(tokens)
    # With IGNORE, rows that do not fit are dropped.
    statement = Statement(altered=table, clauses=[_clause(tokens, "IGNORE")] if "IGNORE" in options else [])
    for clause in tokens.listed():
        if clause.take("TRUNCATE PARTITION ALL"):
            return Statement(emptied=table)
        if clause.has("EXCHANGE PARTITION", "CONVERT PARTITION", "CONVERT TABLE"):
            clause.until("TABLE")
            clause.need("TABLE")
            return Statement(replaced=[table, clause.path()])
        if clause.has("RENAME") and not clause.has("RENAME COLUMN", "RENAME INDEX", "RENAME KEY"):
            clause.take("RENAME TO", "RENAME AS", "RENAME =", "RENAME")
            statement.renamed = [(table, clause.path())]
        if clause:
            statement.clauses.append(clause)
    return statement


def _written(tokens: Tokens) -> list[Path] | None:
    if tokens.take("LOAD"):
        tokens.until("INTO TABLE")
        tokens.need("INTO TABLE")
        return [tokens.path()]
    if tokens.take("INSERT", "REPLACE"):
        while tokens.take(*_MODIFIERS, "INTO"):
            pass
        return [tokens.path()]
    if tokens.take("SELECT", "DO"):  # How the call of a function that writes is logged.
        return []
    if not (kind := tokens.take("UPDATE", "DELETE", "WITH")):
        return None
    tables = tokens if kind == "WITH" else tokens.until("SET" if kind == "UPDATE" else "WHERE")
    paths = []
    while tables:
        if tables.peek().kind in ("word", "name") and tables.peek(2) != ("sign", "*"):
            paths.append(tables.path())
        else:
            tables.next()
    return paths
