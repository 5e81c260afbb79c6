"""Adds a checkpoint's files to a Delta or Iceberg table, once.

The table stores the epoch with them, under the sink's name. A commit goes in only if the table is still as it
was when that mark was read, so neither a repeat nor an attempt that was frozen can add a row.
"""

import random
import time
from collections.abc import Sequence

from headrace.connectors.lake.parts import LakeTable
from headrace.connectors.lake.receipts import Receipt
from headrace.connectors.lake.rolling import on_threads
from headrace.errors import Interrupted, Refused
from headrace.storage import Storage

_TRIES = 12
_REMEDY = "Put it back as it was, or create a new pipeline."


def replaced(label: str) -> Refused:
    return Refused(f"{label} has been dropped or replaced since the last checkpoint.", remedy=_REMEDY)


class Ledger:
    def __init__(self, table: LakeTable, storage: Storage, writer: str) -> None:
        self._table, self._storage, self._writer = table, storage, f"headrace.{writer}"
        self._identity, self._mark = table.identity, 0

    def stamped(self, receipt: Receipt) -> Receipt:
        return receipt.but(table=self._identity, spec=self._table.spec, mark=self._mark)

    def resume(self, receipts: Sequence[Receipt]) -> None:
        if receipts:
            if self._read(receipts) > receipts[0].epoch:  # The next checkpoints would pass for repeats.
                raise Refused(
                    f"{self._table.label} has checkpoint {self._mark}, which the pipeline does not know."
                    " Headrace's store may have been restored from a backup.",
                    remedy="Create a new pipeline.",
                )
            self.commit(receipts)

    def commit(self, receipts: Sequence[Receipt]) -> None:
        """They are those of all tasks at one checkpoint."""
        parts, epoch = [part for each in receipts for part in each.parts()], receipts[0].epoch
        if not parts or self._read(receipts) >= epoch:
            return
        if len(specs := {each.spec for each in receipts if each.packed}) > 1:
            raise Refused(
                f"{self._table.label} changed its partitioning while the job's tasks were starting.",
                remedy="Create a new pipeline.",
            )
        on_threads(lambda part: part.publish(self._storage), parts)
        for tried in range(_TRIES):
            if self._table.append(self._writer, epoch, parts, *specs):
                self._mark = epoch
                return
            time.sleep(random.uniform(0, min(0.05 * 2**tried, 2)))
            if self._read(receipts) >= epoch:
                return
        raise Interrupted(f"{self._table.label} was changed by others before each of {_TRIES} commits.")

    def _read(self, receipts: Sequence[Receipt]) -> int:
        table, self._mark = self._table, self._table.mark(self._writer)
        if any(each.table != table.identity for each in receipts):
            raise replaced(table.label)
        if self._mark < max(each.mark for each in receipts):
            raise Refused(
                f"{table.label} has lost commits of this pipeline, as if it was restored from a backup.",
                remedy=_REMEDY,
            )
        return self._mark
