"""Ties the log's relations to the survey's tables."""

from collections.abc import Mapping

from headrace.connectors.database import portable
from headrace.connectors.postgres.session import PostgresSession
from headrace.connectors.postgres.wal.forms import Form, Look, State, is_sent, leaves
from headrace.connectors.postgres.wal.pgoutput import Binding, Decoder, Rows
from headrace.connectors.postgres.wal.places import Visible
from headrace.connectors.postgres.wal.relations import Relation, truncated
from headrace.connectors.postgres.wal.rows import with_generated
from headrace.connectors.postgres.wal.watch import Trouble, Watch
from headrace.formats.changes import Images, Truncation, images_schema
from headrace.messages.log import Moment
from headrace.messages.survey import Extract, SourceSurvey
from headrace.tables import Expression

_SMALL_BYTES = 16 << 10
_UNCLEAR = "was altered in a way that leaves open which columns the log means"

_BOUND = """
SELECT pg_get_partition_constraintdef($1), ARRAY(
    SELECT DISTINCT attname::text
    FROM pg_partition_ancestors($1) JOIN pg_partitioned_table ON partrelid = relid AND relid <> $1
    JOIN pg_attribute ON attrelid = relid AND attnum = ANY(partattrs::int2[])),
    -- What a default partition takes changes with its siblings. A hash is of no use to a target.
    EXISTS (SELECT FROM pg_partition_ancestors($1) a JOIN pg_partitioned_table ON partrelid = a.relid
            WHERE partstrat = 'h' OR 0 = ANY(partattrs::int2[])
               OR partdefid IN (SELECT relid FROM pg_partition_ancestors($1)))
"""


class Tables:
    def __init__(
        self,
        session: PostgresSession,
        decoder: Decoder,
        watch: Watch,
        survey: SourceSurvey,
        copied: Mapping[int, Moment],
    ) -> None:
        self._session, self._decoder, self._watch, self._extracts = session, decoder, watch, survey.extracts
        self._owners = {oid: number for number, state in watch.states.items() for oid in state.family}
        self._relations: dict[int, Relation] = {}
        self._rows: dict[int, Rows] = {}
        self._busy: set[int] = set()
        self._copied = copied

    def _rows_of(self, number: int) -> Rows:
        if number not in self._rows:
            rows = Rows(images_schema(self._watch.states[number].decoded(self._extracts[number])))
            if (moment := self._copied.get(number)) and moment.visible:
                rows.leave_out(moment.low, moment.high, *Visible.of(moment.visible))
            elif moment:
                rows.leave_out(moment.low, moment.low, 0, ())
            self._rows[number] = rows
        return self._rows[number]

    async def describe(self, message: bytes) -> Trouble | None:
        """Take in a Relation message. It is tied to columns only once it has a change that counts."""
        relation = Relation.of(message)
        self._relations[relation.oid] = relation
        number = self._owners.get(relation.oid)
        self._decoder.bind(relation.oid, None if number is None else self._rows_of(number), None)
        if number is None and any(state.root.sort == "p" for state in self._watch.states.values()):
            look = await self._watch.after(self._decoder.xid)
            for number, state in self._watch.states.items():
                if relation.oid in look.families.get(state.oid, ()):
                    return Trouble(number)
        return None

    async def bind(self, oid: int) -> Trouble | None:
        number, relation, watch = self._owners[oid], self._relations[oid], self._watch
        extract, state, look = (
            self._extracts[number],
            watch.states[number],
            await watch.after(self._decoder.xid),
        )
        known, now = state.family[oid], look.families.get(state.oid, {}).get(oid)
        earliest = state.earlier.get(oid) if self._decoder.order <= state.since else known
        if watch.is_loosened(look) and not watch.is_gone(state, look):
            return Trouble(number)
        numbers = relation.numbers_in(known, state.stored_too)
        if now is None:  # The catalog can no longer tell.
            numbers = numbers or relation.numbers_in(earliest or known, state.stored_too)
            if not numbers:
                return Trouble(number)
        else:
            possible = relation.numbers_between(earliest, now, state.stored_too)
            as_known = numbers and possible == tuple(n if now.attribute(n) else 0 for n in numbers)
            renamed = relation.path != (known.namespace, known.name)
            if (renamed or not as_known) and watch.is_changed(number, look):
                return Trouble(number)
            if possible is None or (not as_known and now.attributes != known.attributes):
                return Trouble(number, _UNCLEAR)
            if not as_known and not state.earlier and not known.has_first_file:
                return Trouble(number, _UNCLEAR)
            numbers = numbers if as_known else possible
        assert numbers is not None
        binding = _binding(extract, state, known, relation, numbers)
        if binding is None:
            return Trouble(number, "had another replica identity for a while")
        self._decoder.bind(oid, self._rows_of(number), binding)
        return None

    async def truncations(self, message: bytes) -> tuple[Truncation, ...] | Trouble:
        order, xid = self._decoder.order, self._decoder.xid
        oids, look = truncated(message), await self._watch.after(xid)
        self._watch.note_truncation(look, xid, oids)
        found: list[Truncation] = []
        for number in sorted({self._owners[oid] for oid in oids if oid in self._owners}):
            parts = {leaf.oid for leaf in leaves(self._watch.states[number].family)}
            if self._rows_of(number).has_already(order, xid):
                continue
            if parts <= oids:
                found.append(Truncation(table=number))
                continue
            for oid in sorted(parts & oids):
                bound = await self._bound(number, oid, look)
                if isinstance(bound, Trouble):
                    return bound
                found.append(Truncation(table=number, where=bound))
        return tuple(found)

    async def _bound(self, number: int, oid: int, look: Look) -> Expression | Trouble:
        watch = self._watch
        if watch.is_gone(watch.states[number], look) or watch.is_changed(number, look):
            return Trouble(number)
        [(text, names, elusive)] = await self._session.fetch(_BOUND, oid)
        columns = {column.name: column for column in self._extracts[number].table.columns}
        if text and not elusive:
            term = portable.parse(text, "postgres", {name: column.type for name, column in columns.items()})
            if term and portable.as_filter(term, columns):
                return Expression(text=text, portable=term, columns=tuple(names))
        name = watch.states[number].family[oid].name
        return Trouble(number, f"had its partition {name} emptied, and no condition tells those rows", False)

    def take(self) -> dict[int, Images]:
        self._decoder.restart()
        images = {number: Images(rows.take()) for number, rows in self._rows.items() if rows.rows}
        for number in self._busy - images.keys():
            self._rows[number].take()  # It has kept room for as much again.
        self._busy = {number for number, each in images.items() if each.batch.nbytes > _SMALL_BYTES}
        return images

    async def completed(self, images: Mapping[int, Images]) -> dict[int, Images]:
        states = self._watch.states
        return {
            n: await with_generated(self._session, self._extracts[n], states[n], each)
            if states[n].computed
            else each
            for n, each in images.items()
        }


def _binding(
    extract: Extract, state: State, form: Form, relation: Relation, numbers: tuple[int, ...]
) -> Binding | None:
    """None if the relation's old rows do not have the extract's identity."""
    places = {number: place for place, number in enumerate(numbers)}
    attributes = {each.name: (number, each) for number, each in form.live}
    names = [column.name for column in state.decoded(extract)]
    sources: list[int | bytes | None] = []
    for number, attribute in (attributes[name] for name in names):
        fill = attribute.missing if is_sent(attribute, state.stored_too) else None
        sources.append(places.get(number, None if fill is None else fill.encode()))
    identity = [names.index(name) for name in extract.identity]
    if not relation.whole_old_rows and not (
        identity and all(sources[n] in relation.old_key for n in identity)
    ):
        return None
    return Binding(len(numbers), sources, identity, relation.old_key)
