"""Writes rows through LOAD DATA LOCAL, or through INSERT where that is off or rows may exist already."""

import re
from bisect import bisect_right
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from functools import partial
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc

from headrace.connectors.contract import Notify
from headrace.connectors.database.fitting import MOMENTS, BadValues, between, outside, unknown_labels
from headrace.connectors.database.loader import Destination, Loader
from headrace.connectors.database.session import Fault, ServerRefused
from headrace.connectors.mysql import conversions, json_numbers, wire
from headrace.connectors.mysql.editor import MySQLEditor, collates_otherwise
from headrace.connectors.mysql.session import MySQLSession
from headrace.formats.arrow import Values
from headrace.formats.text import Style, as_text, joined
from headrace.tables import Column, Kind, Note

_LINES = Style(separator=b"\t", end=b"\n", null=b"\\N", escapes={"\\": "\\", "\t": "t", "\n": "n", "\0": "0"})
_TUPLES = Style(
    start=b"(",
    separator=b",",
    end=b"),",
    null=b"NULL",
    quote=b"'",
    binary_start=b"_binary",
    escapes={"\\": "\\", "'": "'", "\0": "0"},
)

_FIRST_DAY, _DAY_AFTER_LAST = -719_162, 2_932_897  # 0001-01-01 and 10000-01-01.
_DAY = 86_400_000_000
_TRUNCATED, _TWO_ROWS = 1265, 1242

LOCAL_INFILE_OFF = Note(
    kind="hint",
    subject="local_infile",
    message="The target has local_infile off. To load faster, run SET GLOBAL local_infile = ON there.",
)


class MySQLLoader(Loader):
    def __init__(
        self, session: MySQLSession, connect: Callable[[], Awaitable[MySQLSession]], notify: Notify
    ) -> None:
        self._session, self._notify = session, notify
        self._hinted = False

    async def bad_values(self, to: Destination, index: int, values: Values) -> AsyncIterator[BadValues]:
        source, target = to.sources[index], to.targets[index]
        ours, theirs, named = source.type.kind, target.type.kind, target.native_type
        if ours in MOMENTS and theirs in MOMENTS and not source.zero_dates:
            unit = 1 if ours is Kind.DATE else _DAY
            beyond = outside(values, _FIRST_DAY * unit, _DAY_AFTER_LAST * unit - 1)
            yield BadValues(beyond, "is outside the years 1 to 9999")
        elif ours is Kind.FLOAT and theirs is Kind.FLOAT:
            yield BadValues(pc.invert(pc.is_finite(values)), "is no finite number")
        elif ours is Kind.DECIMAL and theirs is not Kind.TEXT and source.base_type == "numeric":
            yield BadValues(_not_finite(values), "is no finite number")
        elif theirs is Kind.ENUM:
            # MySQL would take a number for a position, and another letter case for the label.
            labels = (*target.type.labels, *[""] * _keeps_invalid_entries(source, target))
            yield BadValues(unknown_labels(values, labels), f"is no label of {named}")
        elif _is_parsed(source, target):
            yield BadValues(json_numbers.unholdable(values), "has a number that MySQL's JSON would round")
        if target.base_type == "year":
            yield BadValues(
                pc.match_substring_regex(as_text(values), r"^[1-9]\d?$"), "would be given a century"
            )
        if target.base_type == "char" and not source.type.fixed and source.base_type != "char":
            yield BadValues(pc.ends_with(as_text(values), " "), f"ends in a space, which {named} drops")
        if not self._streams(to) and values.nbytes > (most := self._session.most_packet_bytes - 1024) // 2:
            remedy = "is larger than the target's max_allowed_packet; raise that, or set local_infile=ON"
            yield BadValues(pc.greater(pc.binary_length(_TUPLES.rows([values])), most), remedy)

    def editor(self) -> MySQLEditor:
        return MySQLEditor(self._session)

    def _streams(self, to: Destination) -> bool:
        return bool(self._session.has_local_infile) and not to.upsert_key

    async def send(self, to: Destination, rows: pa.RecordBatch) -> None:
        if not self._session.has_local_infile and not self._hinted:
            self._hinted = True
            await self._notify(LOCAL_INFILE_OFF)
        repairs = {
            index: found
            for index, pair in enumerate(zip(to.sources, to.targets, strict=True))
            if _is_parsed(*pair) and (found := await json_numbers.repairs(self._session, rows.column(index)))
        }
        if repairs:
            numbers = sorted(set().union(*repairs.values()))
            repaired = rows.take(numbers)
            await self._insert_tuples(
                to, repaired, _repaired_tuples(_columns(to, repaired), numbers, repairs)
            )
            rows = rows.filter(pc.invert(pc.is_in(pa.arange(0, rows.num_rows), pa.array(numbers))))
            if not rows.num_rows:
                return
        columns = _columns(to, rows)
        if self._streams(to):
            sql, most = self._load_data(to), self._session.most_packet_bytes
            outcome = await self._session.call(
                lambda driver: wire.load_data(driver, sql, joined(_LINES.rows(columns)), most)
            )
            await self._require_clean(to, rows, outcome)
        else:
            await self._insert_tuples(to, rows, _TUPLES.rows(columns))

    async def _insert_tuples(self, to: Destination, rows: pa.RecordBatch, tuples: Values) -> None:
        head, tail = (part.encode() for part in self._insert(to))
        for part in _parts(tuples, self._session.most_packet_bytes - len(head) - len(tail) - 16):
            statement = b"".join((head, joined(tuples[part])[:-1], tail))
            try:
                outcome = await self._session.call(partial(wire.run, sql=statement))
            except ServerRefused as refusal:
                if to.upsert_key and refusal.code == _TWO_ROWS:
                    alike = ", or a key that the target's collation takes for the same" * bool(_collated(to))
                    message = f"another row has the same unique value{alike}"
                    raise ServerRefused(message, Fault.CONFLICT) from refusal
                raise
            await self._require_clean(to, rows[part], outcome)

    def _load_data(self, to: Destination) -> str:
        # Bytes go in as they are, which suits binary and utf8mb4 columns. The others convert them.
        sql, fields, assignments = self._session, [], []
        for number, column in enumerate(to.targets):
            if column.charset in ("", "utf8mb4") and column.base_type not in (
                "json",
                "uuid",
                "inet4",
                "inet6",
            ):
                fields.append(sql.quote(column.name))
            else:
                fields.append(f"@v{number}")
                assignments.append(f"{sql.quote(column.name)} = CONVERT(@v{number} USING utf8mb4)")
        return (
            f"LOAD DATA LOCAL INFILE 'headrace' INTO TABLE {sql.path(*to.path)} CHARACTER SET binary"
            f" ({', '.join(fields)})" + (f" SET {', '.join(assignments)}" if assignments else "")
        )

    def _insert(self, to: Destination) -> tuple[str, str]:
        """What stands before the rows, and after."""
        sql, names = self._session, [column.name for column in to.targets]
        table = sql.path(*to.path)
        head = f"INSERT INTO {table} ({sql.names(names)}) VALUES "
        if not to.upsert_key:
            return head, ""
        old = {name: f"{table}.{sql.quote(name)}" for name in names}
        new = {
            n: f"VALUES({sql.quote(n)})" if sql.is_mariadb else f"headrace_new.{sql.quote(n)}" for n in names
        }
        # The clause also fires for other unique keys. A subquery with two rows then raises an error.
        first, exact = to.upsert_key[0], _collated(to)
        same_row = " AND ".join(
            f"CAST({old[n]} AS BINARY) = CAST({new[n]} AS BINARY)" if n in exact else f"{old[n]} = {new[n]}"
            for n in to.upsert_key
        )
        changes = [
            f"{old[first]} = IF({same_row}, {new[first]}, (SELECT 1 UNION ALL SELECT {old[first]} IS NULL))"
        ]
        changes += [f"{old[name]} = {new[name]}" for name in names if name != first]
        return (
            head,
            f"{'' if sql.is_mariadb else ' AS headrace_new'} ON DUPLICATE KEY UPDATE {', '.join(changes)}",
        )

    async def _require_clean(self, to: Destination, rows: pa.RecordBatch, outcome: wire.Outcome) -> None:
        """The server alters or drops what does not fit, and only warns."""
        pairs = zip(to.sources, to.targets, rows.columns, strict=True)
        blanks = {
            t.name: pc.equal(values, "").true_count for s, t, values in pairs if _keeps_invalid_entries(s, t)
        }
        if outcome.warnings == sum(blanks.values()) < 0xFFFF and (
            to.upsert_key or outcome.rows == rows.num_rows
        ):
            return
        if rows.num_rows > 1:  # The sink will halve the batch, and ask again.
            raise ServerRefused("some rows do not fit", Fault.VALUE)
        for _, code, message in await self._session.fetch("SHOW WARNINGS"):
            if not (code == _TRUNCATED and any(f"'{name}'" in message for name in blanks if blanks[name])):
                raise self._refusal(code, message)
        raise ServerRefused("the row was not stored as it is", Fault.VALUE)

    def _refusal(self, code: int, message: str) -> Exception:
        error = self._session.translate(code, message)
        is_conflict = isinstance(error, ServerRefused) and error.fault is Fault.CONFLICT
        return error if is_conflict else ServerRefused(message, Fault.VALUE, message)

    def blamed_column(self, to: Destination, row: pa.RecordBatch, refusal: ServerRefused) -> int | None:
        if re.search("maximum depth|nested structures depth", refusal.detail):  # These name no column.
            documents = (index for index, column in enumerate(to.targets) if column.type.kind is Kind.JSON)
            return max(documents, key=lambda index: _depth(row[index][0].as_py() or ""), default=None)
        # The last form is that of the check that makes a column JSON in MariaDB.
        lead = r"[cC]olumn '(?:[^']*\.)?|[cC]olumn `.*`\.`|CONSTRAINT `.*\."
        for index, column in enumerate(to.targets):
            if re.search(rf"(?:{lead}){re.escape(column.name)}['`]", refusal.detail):
                return index
        return None


def _collated(to: Destination) -> set[str]:
    """The key's columns in which the target may take two of the source's values for one."""
    return {
        target.name
        for source, target in zip(to.sources, to.targets, strict=True)
        if target.name in to.upsert_key and collates_otherwise(source, target)
    }


def _is_parsed(source: Column, target: Column) -> bool:
    return source.type.kind is target.type.kind is Kind.JSON and not target.type.verbatim


def _keeps_invalid_entries(source: Column, target: Column) -> bool:
    """Whether '' is the invalid entry on both sides. Each one that is written costs a warning."""
    return source.type.kind is target.type.kind is Kind.ENUM and "" not in (
        *source.type.labels,
        *target.type.labels,
    )


def _not_finite(values: Values) -> Values:
    if values.type == pa.string():
        return pc.match_substring_regex(values, "[NI]")
    if values.type.byte_width == 8:
        return between(values, -(2**63), -(2**63))
    return pc.equal(values.view(pa.binary(16)), pa.scalar(bytes(15) + b"\x80", pa.binary(16)))


def _depth(document: str) -> int:
    brackets = re.findall(r"[][{}]", re.sub(json_numbers.STRING, "", document))
    return max(accumulate(1 if bracket in "[{" else -1 for bracket in brackets), default=0)


def _columns(to: Destination, rows: pa.RecordBatch) -> list[Values]:
    return [_converted(*each) for each in zip(rows.columns, to.sources, to.targets, strict=True)]


def _repaired_tuples(
    columns: list[Values], numbers: list[int], repairs: Mapping[int, Mapping[int, str]]
) -> Values:
    """`repairs` has SQL to stand for some values, by column and by the row's number in its batch."""
    cells = []
    for index, values in enumerate(columns):
        plain, sql = _TUPLES.rows([values]).view(pa.binary()).to_pylist(), repairs.get(index, {})
        cells.append(
            [sql[n].encode() if n in sql else one[1:-2] for n, one in zip(numbers, plain, strict=True)]
        )
    return pa.array([b"(%b)," % b",".join(row) for row in zip(*cells, strict=True)], pa.binary())


def _converted(values: Values, source: Column, target: Column) -> Values:
    ours, theirs = source.type, target.type
    if theirs.kind is Kind.BITS:
        return conversions.bits(as_text(values))
    if theirs.kind is Kind.GEOMETRY:
        return conversions.geometries(values)
    if ours.element and theirs.kind is Kind.JSON:
        return conversions.arrays(values, ours.element.kind)
    if ours.kind is Kind.INSTANT and theirs.kind is not Kind.TEXT:  # The session is in UTC.
        return values.view(pa.timestamp("us"))
    if target.base_type == "year":  # As text, 0 would be the year 2000.
        return pc.utf8_lpad(as_text(values), 4, "0")
    return values


def _parts(tuples: Values, most_bytes: int) -> Iterator[slice]:
    """Cut the rows into statements that fit a packet."""
    ends = memoryview(tuples.buffers()[1]).cast("B").cast("i")
    start = 0
    while start < len(tuples):
        stop = bisect_right(ends, ends[start] + most_bytes, start, len(tuples) + 1) - 1
        if stop <= start:
            raise ServerRefused("the row is larger than max_allowed_packet; raise that", Fault.VALUE)
        yield slice(start, stop)
        start = stop
