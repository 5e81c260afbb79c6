"""Applies the changes of tables that belong together: in sets where that works, else in smaller ones."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from headrace.connectors.contract import Written
from headrace.connectors.database.applying.cascades import Cascades
from headrace.connectors.database.applying.editor import Edit, Editor
from headrace.connectors.database.applying.edits import Edits, Manner, Staged
from headrace.connectors.database.applying.screening import without
from headrace.connectors.database.applying.staging import Folded, Part, Staging, fold
from headrace.connectors.database.applying.ties import Ties
from headrace.connectors.database.applying.window import Window
from headrace.connectors.database.rules import Rules, row_named
from headrace.connectors.database.session import Fault, ServerRefused, Session
from headrace.errors import Refused
from headrace.formats.changes import Images, Op


class _Unplaced(ServerRefused):
    def __init__(self) -> None:
        why = (
            "it lacks the row and the log omits the unchanged values,"
            " or a trigger or an identity column forbids the change"
        )
        super().__init__(why, Fault.CONFLICT)


class _Cascaded(ServerRefused):
    def __init__(self) -> None:
        super().__init__("a foreign key would change rows that the source left alone", Fault.CONFLICT)


@dataclass
class Tools:
    """What all groups work with, inside one transaction."""

    session: Session
    editor: Editor
    staging: Staging
    rules: Rules
    has_savepoint: bool = False


class Group:
    def __init__(self, tools: Tools, ties: Ties) -> None:
        self._tools, self._sql, self._editor = tools, tools.session, tools.editor
        self.ties = self._usual = ties
        self._cascades = Cascades(self._sql, self._editor, tools.staging, ties.replicas, ties.cascades)

    async def suspend(self) -> bool:
        """Put the target's foreign keys among the tables out of force, for the rest of the transaction."""
        if not (self.ties.inner and await self._editor.suspend(self.ties.inner)):
            return False
        self.ties = self.ties.suspended()
        return True

    def committed(self) -> None:
        self.ties = self._usual

    async def empty(self, deletes: Sequence[tuple[int, str]]) -> None:
        """Run the statement for each table of one TRUNCATE."""
        # With the keys in force, each deleted row would have the children searched, and would cascade.
        if any(table in self.ties.parents for table, _ in deletes):
            await self.suspend()
        if not any(table in self.ties.parents for table, _ in deletes):
            for _, sql in deletes:
                await self._sql.execute(sql)
        elif (await self._editor.together([sql for _, sql in deletes], self.ties.reached))[1]:
            raise self._in_the_way(_Cascaded().message)

    async def apply(self, window: Window, written: Mapping[int, Written]) -> None:
        for part in window.cut(self.ties.barriers(window)) if self.ties.cascades else [window]:
            await self._apply(part, written)

    async def _apply(self, window: Window, written: Mapping[int, Written]) -> None:
        ties, refusals = self.ties, []
        doomed = {table: ties.doomed(table, images) for table, images in window.images.items()}
        cascading = any(each is not None for each in doomed.values())
        if ties.hides_cascades(window) and (cascading or ties.updating(window) is not None):
            await self._require_suspended("only some of the source's cascades are among them")
            return await self._apply(window, written)

        cuts: list[int] = []
        manners = [
            each for each in Manner if each is not Manner.REBUILD or window.images.keys() - ties.parents
        ]
        # The other manners would take a row that a cascade has yet to remove for one that is to stay.
        for manner in [Manner.EXPECT] if cascading else manners:
            folds = [
                fold(
                    ties.replicas[table],
                    images,
                    doomed[table],
                    apart=manner is Manner.UPSERT or table in ties.parents or table in ties.cascaded,
                    cascaded=table in ties.cascaded,
                )
                for table, images in window.images.items()
            ]
            if found := [seq for each in folds if isinstance(each, list) for seq in each]:
                cuts = found
                if manner is Manner.EXPECT:
                    break
            elif refusal := await self._try(window, [f for f in folds if isinstance(f, Folded)], manner):
                refusals.append(refusal)
                if refusal.fault is Fault.VALUE:
                    break
            else:
                return None
        return await self._recover(window, written, cuts, refusals)

    async def _recover(
        self, window: Window, written: Mapping[int, Written], cuts: list[int], refusals: list[ServerRefused]
    ) -> None:
        blocked = [each for each in refusals if isinstance(each, _Cascaded) or self._editor.breaks_key(each)]
        parts: Iterable[Window] = list(window.cut(cuts))
        if len(list(parts)) == 1:
            # With every change in the log, smaller sets break the keys no less.
            if blocked and (window.is_single or not self.ties.cascades) and await self.suspend():
                parts = [window]
            elif not window.is_single:
                parts = window.halves()
            else:
                parts = await self._settle(window, written, (blocked or refusals[1:] or refusals)[0])
        for part in parts:
            await self._apply(part, written)

    async def _require_suspended(self, why: str) -> None:
        if not await self.suspend():
            raise self._in_the_way(why)

    def _in_the_way(self, why: str) -> Refused:
        names = ", ".join(each.key.name for each in self.ties.inner)
        return Refused(
            f"The target's foreign keys {names} are in the way: {why}.",
            remedy=f"Drop them, or make {self._sql.user} the owner of their tables. Then start again.",
        )

    async def _settle(
        self, window: Window, written: Mapping[int, Written], refusal: ServerRefused
    ) -> list[Window]:
        """Deal with one change that the target will not take. Gives what to try instead."""
        [(table, images)] = window.images.items()
        replica, last = self.ties.replicas[table], Images(images.batch[-1:])
        if self.ties.inner and (isinstance(refusal, _Cascaded) or self._editor.breaks_key(refusal)):
            await self._require_suspended(refusal.message)
        if refusal.fault is Fault.CONFLICT and not isinstance(refusal, _Unplaced):
            raise Refused(
                f"In table {replica.extract.label}, the change of"
                f" {row_named(replica.destination, last.rows)} conflicts with the target: {refusal.message}.",
                remedy="Remove the row or the constraint that is in the way there, and start again.",
            )
        if (again := await self._without_unstageable(table, images)) is not None:
            images = again
        elif last.are(Op.DELETE).true_count:
            raise refusal
        elif row := await self._tools.rules.settle(replica.destination, last.rows, refusal, written[table]):
            images = Images(pa.concat_batches([images.batch[:-1], last.but(rows=row).batch]))
        else:
            images = without(replica, images, pa.array([False] * (len(images) - 1) + [True]))
        return [replace(window, images={table: images})] if len(images) else []

    async def _without_unstageable(self, table: int, images: Images) -> Images | None:
        """If the target cannot hold the old row, it has none, or has what the rule made of it."""
        replica, first = self.ties.replicas[table], Images(images.batch[:1])
        if first.op[0].as_py() not in (Op.DELETE, Op.BEFORE):
            return None
        folded = fold(
            replica, first.but(op=pa.array([Op.DELETE], pa.int16())), None, apart=False, cascaded=False
        )
        assert isinstance(folded, Folded)
        try:
            await self._tools.staging.stage(folded, folded.rows)
        except ServerRefused as refusal:
            if refusal.fault is not Fault.VALUE:
                raise
            await self._roll_back()
            row = self._tools.rules.as_stored(replica.destination, first.rows, refusal)
            return Images(
                pa.concat_batches([*([first.but(rows=row).batch] if row else []), images.batch[1:]])
            )
        return None

    async def _roll_back(self) -> None:
        await self._sql.execute("ROLLBACK TO SAVEPOINT batch")
        self._tools.staging.rolled_back()

    async def _try(self, window: Window, folds: Sequence[Folded], manner: Manner) -> ServerRefused | None:
        await self._sql.savepoint(again=self._tools.has_savepoint)
        self._tools.has_savepoint = True
        self._tools.staging.keep()
        try:
            await self._run(window, folds, manner)
            await self._editor.check_deferred({each.replica.path for each in folds}, whole=window.whole)
        except ServerRefused as refusal:
            if refusal.fault not in (Fault.VALUE, Fault.CONFLICT):
                raise
            await self._roll_back()
            return refusal
        return None

    async def _run(self, window: Window, folds: Sequence[Folded], manner: Manner) -> None:
        ties, staging = self.ties, self._tools.staging
        staged = {each.replica.number: Staged(self._sql, self._editor, each) for each in folds}
        edits = {
            n: await each.send(staging, manner, is_parent=n in ties.parents) for n, each in staged.items()
        }
        edits = {table: each for table, each in edits.items() if table not in window.ahead}
        ours = [each for each in ties.ours if each.child not in window.ahead]
        starts, updating = {each.parent for each in ours}, ties.updating(window)
        level = await self._cascades.start(staged[updating], "update") if updating in starts else None

        fresh = {n: staged[n].folded.gather(each.fresh) for n, each in edits.items() if each.fresh}
        placed = await self._edit(window, edits)
        doomed = [each for each in staged.values() if each.folded.counts[Part.DOOMED]]
        for table, each in edits.items():
            # A row may be missing for good: a later snapshot has seen it go, or nothing names it.
            lenient = table in window.replayed and manner is Manner.UPSERT and staged[table].folded.lacking
            if placed[table] < each.needed and not (lenient or not (doomed or ties.replicas[table].identity)):
                raise _Unplaced
            if table in fresh:
                await staging.insert(ties.replicas[table], await fresh[table])

        if level and updating is not None:
            await self._cascades.run(updating, level, "update", ours, staged[updating].time)
        for parent in sorted(doomed, key=lambda each: each.folded.images.seq[-1].as_py()):
            if parent.replica.number in starts:
                level = await self._cascades.start(parent, "delete")
                await self._cascades.run(parent.replica.number, level, "delete", ours, parent.time)
            if parent.replica.number not in window.ahead:
                await self._sql.change(parent.delete(Part.DOOMED))

    async def _edit(self, window: Window, edits: Mapping[int, Edits]) -> Counter[int]:
        """Gives the weighted rows of each table."""
        placed: Counter[int] = Counter()
        for phase in ("before", "together", "after"):
            steps: list[tuple[int, Edit]] = [
                (n, e) for n, each in edits.items() for e in getattr(each, phase)
            ]
            if phase == "together" and steps and self.ties.parents:
                counts, cascaded = await self._editor.together(
                    [e.sql for _, e in steps], self.ties.watched(window)
                )
                if cascaded:
                    raise _Cascaded
            else:
                counts = [await self._sql.change(edit.sql) for _, edit in steps]
            for (table, edit), count in zip(steps, counts, strict=True):
                placed[table] += edit.weight * count
        return placed
