"""What the catalog says of the relations that are followed, and what we note of it in a survey.

The log tells no schema change. It only describes a relation anew, by the names and types of its columns.
A column's number stays for life, and the `xmin` of a catalog row changes whenever the row does.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

from headrace.connectors.postgres.session import PostgresSession
from headrace.connectors.postgres.types import PARTS
from headrace.connectors.postgres.wal.places import Visible
from headrace.messages.survey import Extract
from headrace.tables import Column, Model

TEXTS = {25, 1043}  # text and varchar, between which a column moves freely.
_FIRST_USER_OID = 16384


class Attribute(NamedTuple):
    name: str | None  # None once it is dropped.
    type: int
    modifier: int
    collation: int
    not_null: bool
    generated: str  # `s` if stored or `v` if virtual, and a digest of the formula.
    version: int
    missing: str | None  # What the rows hold that are older than the column.


class Form(Model):
    """Of a table or one of its partitions."""

    oid: int
    namespace: str
    name: str
    sort: str
    logged: bool
    attributes: tuple[Attribute, ...]  # By number, from 1.
    replica_identity: str
    old_key: tuple[str, ...]  # The columns of the index that the replica identity names.
    rules: frozenset[int]  # The oids of its unique indexes and constraints.
    link: int | None  # The version of its place under its parent.
    born_there: bool  # Whether it has been a partition from the first, and so brought no rows with it.
    file: int
    writers: frozenset[int]  # The transactions that last changed its and its indexes' rows of `pg_class`.
    published: bool

    @property
    def live(self) -> Iterator[tuple[int, Attribute]]:
        return ((number, each) for number, each in enumerate(self.attributes, 1) if each.name is not None)

    def attribute(self, number: int) -> Attribute | None:
        """None if it is dropped, or not yet there."""
        found = self.attributes[number - 1] if 0 < number <= len(self.attributes) else None
        return found if found and found.name is not None else None

    @property
    def has_first_file(self) -> bool:
        """If not, a rewrite may have given columns values that `missing` does not tell."""
        return self.file == self.oid

    def number_of(self, name: str) -> int:
        return next(number for number, each in self.live if each.name == name)


Family = dict[int, Form]  # A table and then its partitions, by oid.


def leaves(family: Family) -> list[Form]:
    return [form for form in family.values() if form.sort != "p"]


def is_sent(attribute: Attribute, stored_too: bool) -> bool:
    return not attribute.generated or (stored_too and attribute.generated[0] == "s")


class State(Model):
    """An extract's `log_state`."""

    oid: int
    family: Family
    types: dict[int, frozenset[str]]  # See `read_types`.
    since: int  # No commit after this order has seen an older form.
    earlier: Family  # The oldest forms that a commit up to `since` can have seen, where they are known.
    stored_too: bool  # Whether the log has stored generated columns.
    computed: tuple[Column, ...] = ()  # The generated columns that the extract needs and the log lacks.
    inputs: tuple[Column, ...] = ()  # What their formulas need.

    @classmethod
    def of(cls, extract: Extract) -> Self:
        return cls.model_validate_json(extract.log_state)

    @property
    def root(self) -> Form:
        return self.family[self.oid]

    def decoded(self, extract: Extract) -> tuple[Column, ...]:
        names = {column.name for column in extract.logged}
        return (*extract.logged, *(column for column in self.inputs if column.name not in names))


class Look(NamedTuple):
    """The catalog at one moment."""

    visible: Visible
    families: dict[int, Family]
    types: dict[int, frozenset[str]]

    @property
    def forms(self) -> list[Form]:
        return [form for family in self.families.values() for form in family.values()]

    @property
    def paths(self) -> dict[int, tuple[str, str]]:
        return {form.oid: (form.namespace, form.name) for form in self.forms}

    def agrees(self, other: "Look") -> bool:
        """But for files: an application may truncate a table many times a second."""
        ours, theirs = self.forms, other.forms
        return (len(ours), self.types) == (len(theirs), other.types) and all(
            one is another or one.but(file=another.file, writers=another.writers) == another
            for one, another in zip(ours, theirs, strict=True)
        )

    def types_of(self, family: Family) -> dict[int, frozenset[str]]:
        return {oid: self.types[oid] for oid in _type_oids([family]) if oid in self.types}


def _published(version: int) -> str:
    whole, by_schema = "", ""
    if version >= 15:
        whole = "AND prqual IS NULL AND prattrs IS NULL"
        by_schema = """OR EXISTS (
            SELECT FROM pg_publication_namespace JOIN pg_class k ON k.relnamespace = pnnspid
            WHERE pnpubid = p.oid AND k.oid = ANY(line.oids))"""
    return f"""EXISTS (
        SELECT FROM pg_publication p,
            (SELECT ARRAY(SELECT relid::oid FROM pg_partition_ancestors(c.oid)) || c.oid) line(oids)
        WHERE pubname = $2 AND pubinsert AND pubupdate AND pubdelete AND pubtruncate
          AND NOT (pubviaroot AND c.relispartition) AND (puballtables {by_schema} OR EXISTS (
            SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = ANY(line.oids) {whole})))"""


def _forms(version: int) -> str:
    """It locks none of the tables, and so waits for no schema change."""
    return f"""
WITH RECURSIVE family(root, oid, depth) AS (
    SELECT oid, oid, 0 FROM pg_class WHERE oid = ANY($1::oid[])
    UNION ALL
    SELECT root, c.oid, depth + 1
    FROM family f JOIN pg_inherits ON inhparent = f.oid JOIN pg_class c ON c.oid = inhrelid
    WHERE c.relispartition)
SELECT pg_current_snapshot()::text, array_agg(root ORDER BY depth, c.oid), array_agg(json_build_object(
    'oid', c.oid::int8, 'namespace', n.nspname, 'name', c.relname, 'sort', c.relkind,
    'logged', c.relpersistence = 'p', 'replica_identity', c.relreplident, 'file', c.relfilenode::int8,
    'attributes', ARRAY(
        SELECT json_build_array(
            CASE WHEN NOT attisdropped THEN attname END, atttypid::int8, atttypmod, attcollation::int8,
            attnotnull, CASE WHEN attgenerated = '' THEN '' ELSE attgenerated::text || (
                SELECT md5(adbin::text) FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum) END,
            a.xmin::text::int8, CASE WHEN atthasmissing THEN array_to_string(attmissingval, '') END)
        FROM pg_attribute a WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
    'old_key', ARRAY(
        SELECT attname FROM pg_index JOIN pg_attribute ON attrelid = indrelid
        WHERE indrelid = c.oid AND attnum = ANY((indkey::int2[])[0:indnkeyatts - 1]) AND indimmediate
          AND (indisvalid OR c.relkind = 'p')
          AND CASE c.relreplident WHEN 'i' THEN indisreplident WHEN 'n' THEN false ELSE indisprimary END
        ORDER BY array_position(indkey::int2[], attnum)),
    'rules', ARRAY(
        SELECT indexrelid::int8 FROM pg_index WHERE indrelid = c.oid AND indisunique UNION
        SELECT oid::int8 FROM pg_constraint WHERE conrelid = c.oid ORDER BY 1),
    'link', (SELECT i.xmin::text::int8 FROM pg_inherits i WHERE inhrelid = c.oid AND c.relispartition),
    -- Attaching a table rewrites the rows of its columns, but not those of its system columns.
    'born_there', c.relispartition AND EXISTS (
        SELECT FROM pg_attribute a JOIN pg_attribute s ON s.attrelid = a.attrelid AND s.attnum = -1
        WHERE a.attrelid = c.oid AND a.attnum > 0 AND a.xmin = s.xmin AND a.cmin = s.cmin),
    'writers', ARRAY(
        SELECT x.xmin::text::int8 FROM pg_index JOIN pg_class x ON x.oid = indexrelid WHERE indrelid = c.oid
        UNION SELECT c.xmin::text::int8 ORDER BY 1),
    'published', {_published(version)})::text ORDER BY depth, c.oid)
FROM family JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace
"""


_TYPES = f"""
WITH RECURSIVE needed(top, oid) AS (
    SELECT oid, oid FROM unnest($1::oid[]) oid
    UNION SELECT top, unnest({PARTS}) FROM needed JOIN pg_type t USING (oid))
SELECT top, array_agg(mark) FROM needed JOIN pg_type t USING (oid), LATERAL (
    SELECT 'label ' || e.oid || ' ' || enumlabel FROM pg_enum e WHERE enumtypid = t.oid
    UNION ALL
    SELECT concat_ws(' ', 'field', attrelid, attnum, atttypid) FROM pg_attribute
    WHERE attrelid = t.typrelid AND attnum > 0) marks(mark)
GROUP BY top
"""


async def read_types(session: PostgresSession, oids: Iterable[int]) -> dict[int, frozenset[str]]:
    """For each type that has some, a mark for every enum label and composite's field that it is made of."""
    wanted = list(oids)
    rows = await session.fetch(_TYPES, wanted) if wanted else []
    return {oid: frozenset(marks) for oid, marks in rows}


def _type_oids(families: Iterable[Family]) -> set[int]:
    roots = (next(iter(family.values())) for family in families)
    return {each.type for root in roots for _, each in root.live if each.type >= _FIRST_USER_OID}


class Looker:
    def __init__(self, session: PostgresSession, publication: str) -> None:
        self._session, self._publication = session, publication
        self._parsed: dict[str, Form] = {}

    async def look(self, oids: Iterable[int]) -> Look:
        query = _forms(self._session.version)
        [(snapshot, roots, texts)] = await self._session.fetch(query, list(oids), self._publication)
        self._parsed = {
            text: self._parsed.get(text) or Form.model_validate_json(text) for text in texts or ()
        }
        families: dict[int, Family] = {}
        for root, text in zip(roots or (), texts or (), strict=True):
            families.setdefault(root, {})[self._parsed[text].oid] = self._parsed[text]
        types = await read_types(self._session, _type_oids(families.values()))
        return Look(Visible.of(snapshot), families, types)
