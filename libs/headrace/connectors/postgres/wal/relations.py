"""The log's description of a relation, and which of the catalog's columns it means."""

import struct
from collections import defaultdict
from typing import NamedTuple, Self

from headrace.connectors.postgres.wal.forms import TEXTS, Attribute, Form, is_sent


class Field(NamedTuple):
    name: str
    type: int
    modifier: int


class Relation(NamedTuple):
    oid: int
    path: tuple[str, str]
    whole_old_rows: bool
    fields: tuple[Field, ...]
    old_key: frozenset[int]  # The places of the fields that an old row has.

    @classmethod
    def of(cls, message: bytes) -> Self:
        try:
            namespace, name, rest = message[4:].split(b"\0", 2)
            identity, count = struct.unpack_from(">cH", rest)
            fields, old_key, at = [], set(), 3
            for place in range(count):
                end = rest.index(b"\0", at + 1)
                fields.append(Field(rest[at + 1 : end].decode(), *struct.unpack_from(">Ii", rest, end + 1)))
                old_key |= {place} if rest[at] & 1 else set()
                at = end + 9
        except (ValueError, struct.error):
            raise ValueError("the description of a relation is cut short") from None
        path = namespace.decode(), name.decode()
        return cls(int.from_bytes(message[:4]), path, identity == b"f", tuple(fields), frozenset(old_key))

    def numbers_in(self, form: Form, stored_too: bool) -> tuple[int, ...] | None:
        """The number of each field, if the relation looks just as `form`."""
        sent = {n: Field(str(a.name), a.type, a.modifier) for n, a in form.live if is_sent(a, stored_too)}
        return tuple(sent) if tuple(sent.values()) == self.fields else None

    def numbers_between(self, earliest: Form | None, now: Form, stored_too: bool) -> tuple[int, ...] | None:
        """The number of each field, or 0 if it is dropped by now. None unless just one answer is possible.

        Names prove nothing, since any may have been changed and reused. But fields come in the order of
        their numbers, and a column is there from the day it is added to the day it is dropped.
        """
        known = len(earliest.attributes) if earliest else 0
        # By how many fields they have placed. Two of a kind are enough to show that there is a doubt.
        readings: dict[int, list[tuple[int, ...]]] = {0: [()]}
        answers: set[tuple[int, ...]] = set()
        for number in range(1, len(now.attributes) + 1):
            if number > known:
                answers.update(readings.get(len(self.fields), ()))
            before, present = earliest.attribute(number) if earliest else None, now.attribute(number)
            versions = [each for each in (before, present) if each]
            unsent = any(not is_sent(each, stored_too) for each in versions)
            if (number <= known and not before) or (versions and unsent):
                continue
            further: dict[int, list[tuple[int, ...]]] = defaultdict(list)
            for placed, found in readings.items():
                if not present:
                    further[placed] += found
                if placed < len(self.fields) and _may_be(self.fields[placed], versions):
                    further[placed + 1] += [(*each, number if present else 0) for each in found]
            readings = {placed: list(dict.fromkeys(found))[:2] for placed, found in further.items()}
        answers.update(readings.get(len(self.fields), ()))
        return answers.pop() if len(answers) == 1 else None


def _may_be(field: Field, versions: list[Attribute]) -> bool:
    types = {each.type for each in versions}
    return not types or field.type in types or (field.type in TEXTS and bool(types & TEXTS))


def truncated(message: bytes) -> frozenset[int]:
    """The oids in a Truncate message."""
    count = int.from_bytes(message[:4])
    if len(message) != 5 + 4 * count:
        raise ValueError("a truncation has the wrong length")
    return frozenset(struct.unpack_from(f">{count}I", message, 5))
