"""Has DataFusion type each operation, by running it on a row of NULLs."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from headrace.errors import Refused
from headrace.formats import schemas
from headrace.sql.engine import Engine
from headrace.sql.errors import QueryFailed
from headrace.sql.expressions import json_calls, types
from headrace.sql.expressions.values import Op, Ref, Role, Value, fill, holes, render, text

MAX_OPERATIONS = 5000
MAX_SIZE = 1 << 20
MAX_FIELDS = 10_000
MAX_LEVELS = 48  # Arrow's C interface takes 64, and state adds some.

# What DataFusion says of types that do not fit, in terms of its own.
_MISFIT = re.compile(
    r"coerc|signature|no function matches|requires|cannot infer|internal error", re.IGNORECASE
)
_NOISE = re.compile(r"~{9,}| because `retract_batch`.*")


class Typist:
    def __init__(self) -> None:
        self.engine = Engine()
        self._known: dict[tuple[str, tuple[pa.DataType, ...]], pa.DataType] = {}
        self._computed: dict[Value, pa.Scalar] = {}

    def apply(self, what: str, template: str, operands: Sequence[Value], *, risky: bool = False) -> Op:
        """`what` names the operation in a refusal."""
        return self.typed(what, Op(fill(template, operands), pa.null(), risky=risky))

    def typed(self, what: str, untyped: Op, *, made_up: bool = False) -> Op:
        """With `made_up`, the row holds values instead."""
        if untyped.size > MAX_SIZE:
            raise Refused("The expression is too large.", remedy="Compute its parts in a subquery.")
        try:
            found = self._probe(untyped, made_up)
        except QueryFailed as error:
            if not _MISFIT.search(error.problem):
                cause = " ".join(_NOISE.sub("", error.problem).split())[:300].rstrip(".")
                raise Refused(f"{what} fails: {cause}.") from error
            given = ", ".join(types.spell(each.type) for each in untyped.operands[:8]) or "no arguments"
            raise Refused(f"{what} cannot take ({given}).") from error
        # Each subquery may wrap or double the value of the one before.
        if schemas.width(found) > MAX_FIELDS or _levels(found) > MAX_LEVELS:
            raise Refused(f"A value may have at most {MAX_FIELDS:,} fields and {MAX_LEVELS} levels.")
        done = replace(untyped, type=types.plain(found))
        if done.type != found and not pa.types.is_nested(found):
            before, after = types.cast_around(done.type, lenient=False)
            return Op((before, done, after), done.type)
        return done

    def _probe(self, op: Op, made_up: bool) -> pa.DataType:
        columns: dict[Value, str] = {}

        def spelt(part: Value) -> str:
            return render(part, str) if part.constant else columns.setdefault(part, f"p{len(columns)}")

        sql = "".join(part if isinstance(part, str) else spelt(part) for part in op.parts)
        key = sql, tuple(each.type for each in columns)
        if key not in self._known:
            if len(self._known) == MAX_OPERATIONS:
                raise Refused(f"A script may have at most {MAX_OPERATIONS:,} different operations.")
            row = pa.record_batch(
                {"p": [0]} | {name: _sample(each.type, made_up) for each, name in columns.items()}
            )
            self._known[key] = self.engine.run(f"SELECT {sql} AS v FROM rows", rows=row).schema.types[0]
        return self._known[key]

    def computed(self, constant: Value) -> pa.Scalar:
        if constant not in self._computed:
            self._computed[constant] = self.engine.run(f"SELECT {render(constant, str)} AS v")["v"][0]
        return self._computed[constant]

    def cast(self, value: Value, to: pa.DataType, role: Role = "", *, lenient: bool = False) -> Value:
        to = types.plain(to)
        if value.role == "member" and role != "json":
            value = json_calls.as_text(value)
        if role == "json" and not (
            value.type in (pa.string(), pa.null(), pa.bool_()) or types.is_number(value.type)
        ):
            raise Refused(f"{types.spell(value.type)} cannot be cast to JSON.")
        if value.type == to:
            return value if value.role in (role, "window") else Op((value,), to, role)
        if pa.types.is_struct(to) and pa.types.is_struct(value.type):
            return self._cast_fields(value, to, lenient)
        if to == pa.timestamp("ns") and types.is_number(value.type):
            value = self._from_seconds(value, lenient)
        if pa.types.is_decimal(to) and isinstance(value, Op) and isinstance(value.literal, float):
            value = text(render(value, str).strip("()"))  # A double would lose digits.
        before, after = types.cast_around(to, lenient)
        if not value.constant and (pa.types.is_decimal(value.type) or pa.types.is_timestamp(value.type)):
            # In a comparison DataFusion would drop the cast, and cast a constant on the other side instead.
            before, after = f"greatest({before}", f"{after})"
        what = f"The cast from {types.spell(value.type)} to {types.spell(to)}"
        safe = lenient or to == pa.string() != value.type != pa.binary() or _widens(value.type, to)
        return replace(self.typed(what, Op((before, value, after), to, risky=not safe)), type=to, role=role)

    def _from_seconds(self, value: Value, lenient: bool) -> Value:
        """DataFusion counts seconds only in a CAST of a BIGINT, and otherwise nanoseconds."""
        if pa.types.is_integer(value.type):
            return self.cast(self.cast(value, pa.int64(), lenient=lenient), pa.timestamp("s"))
        # Below a microsecond, a DOUBLE of today's times has only noise.
        ticks = self.apply("The cast", "round({} * 1e6)", [self.cast(value, pa.float64())])
        return self.cast(self.cast(ticks, pa.int64(), lenient=lenient), pa.timestamp("us"))

    def _cast_fields(self, value: Value, to: pa.DataType, lenient: bool) -> Value:
        """By name if both have the same names, else by position. DataFusion would drop or invent fields."""
        have, want = ([each.name for each in struct] for struct in (value.type, to))
        if len(have) != len(want):
            raise Refused(
                f"{types.spell(value.type)} and {types.spell(to)} differ in their number of fields."
            )
        by_name = {name.lower(): name for name in have}
        if sorted(by_name) == sorted(name.lower() for name in want):
            have = [by_name[name.lower()] for name in want]
        members: list[Value] = []
        for name, target in zip(have, to, strict=True):
            member = Op(fill("get_field({}, {})", [value, text(name)]), value.type.field(name).type)
            members += [text(target.name), self.cast(member, target.type, lenient=lenient)]
        template = f"CASE WHEN {{}} IS NOT NULL THEN named_struct({holes(members)}) END"
        return replace(self.apply("The cast", template, [value, *members]), type=to)

    def common(self, what: str, values: Sequence[Value]) -> pa.DataType:
        """The type that holds them all."""
        kinds = list(dict.fromkeys(each.type for each in values if not pa.types.is_null(each.type)))
        if len(kinds) <= 1:
            return kinds[0] if kinds else pa.null()
        stand_ins = [Ref(number, kind) for number, kind in enumerate(kinds)]
        if pa.string() in kinds:  # DataFusion would turn either into the other, depending on where.
            raise Refused(
                f"{what} cannot mix {' and '.join(map(types.spell, kinds))}.", remedy="Cast one of them."
            )
        return self.apply(what, f"coalesce({holes(kinds)})", stand_ins).type

    def condition(self, what: str, value: Value) -> Value:
        if value.type not in (pa.bool_(), pa.null()) and value.role != "member":
            raise Refused(f"{what} needs a BOOLEAN, not {types.spell(value.type)}.")
        return self.cast(value, pa.bool_())


def _levels(of: pa.DataType) -> int:
    return max((1 + _levels(of.field(place).type) for place in range(of.num_fields)), default=0)


def _sample(of: pa.DataType, made_up: bool) -> pa.Array:
    if made_up and (of == pa.string() or pa.types.is_integer(of) or pa.types.is_timestamp(of)):
        return pa.array([1]).cast(of)
    return pa.nulls(1, of)


def _widens(of: pa.DataType, to: pa.DataType) -> bool:
    if pa.types.is_integer(of) and pa.types.is_signed_integer(to):
        return bool(to.bit_width > of.bit_width)
    return types.is_number(of) and bool(pa.types.is_floating(to))
