"""Takes the target's foreign keys out of an amendment's way, and puts back those that still hold."""

from collections.abc import Collection, Mapping, Sequence

from headrace.connectors.database.adjustments import fact
from headrace.connectors.database.catalog import Catalog, Path, path_of
from headrace.connectors.database.loosening import dropped_keys, parts_of
from headrace.connectors.database.reshaper import Refit, Reshaper, renamed_key
from headrace.messages.layout import Adjustment, Statement
from headrace.tables import Column, ForeignKey, Note, Table

Place = tuple[Path, str]  # A table and a column, as the target names them now.


class Relinker:
    """Tables go by the paths that they have before the amendment."""

    def __init__(
        self,
        reshaper: Reshaper,
        refits: Sequence[Refit],
        labels: Mapping[Path, str],
        moves: Mapping[Path, Path],
        replaced: Collection[Path],
        abandoned: Collection[Path],
    ) -> None:
        """`labels` has the tables that are followed on. The `abandoned` ones stay behind as they are."""
        self._reshaper, self._labels, self._moves = reshaper, labels, moves
        self._replaced, self._abandoned = set(replaced), set(abandoned)
        self._refits = {path_of(refit.now): refit for refit in refits}
        self._copied = self._replaced | {path for path, refit in self._refits.items() if refit.emptied}
        self._retyped: dict[Place, tuple[Refit, Column]] = {
            (path, target.name): (refit, new)
            for path, refit in self._refits.items()
            for old, new, target in refit.retyped
            if reshaper.breaks_links(old, new)
        }
        self.first: list[Adjustment] = []
        self.last: list[Adjustment] = []
        self.links: list[Statement] = []  # They wait for new rows.
        self.notes: list[Note] = []

    async def plan(self, catalog: Catalog) -> None:
        concerned = {*self._refits, *self._replaced, *self._abandoned}
        near = concerned | {child for child, _ in await catalog.children(concerned)}
        tables = await catalog.tables(sorted(near | set(self._labels) if self._retyped else near))
        roots = {path_of(part): path for path, table in tables.items() for part in table.family()}
        keys = [
            (path, part, key, roots.get(parent := Path(key.parent_namespace, key.parent), parent))
            for path, table in tables.items()
            if path not in self._replaced
            for part in table.family()
            for key in part.foreign_keys
        ]
        await self._widen_partners(tables, [(child, key, parent) for child, _, key, parent in keys])
        for each in keys:
            await self._judge(*each)

    async def _widen_partners(
        self, tables: Mapping[Path, Table], keys: Sequence[tuple[Path, ForeignKey, Path]]
    ) -> None:
        pairs = [
            ((child, ours), (parent, theirs))
            for child, key, parent in keys
            if {child, parent} <= self._labels.keys() & tables.keys() - self._replaced
            for ours, theirs in zip(key.columns, key.parent_columns, strict=True)
        ]
        pairs += [(b, a) for a, b in pairs]
        waiting = list(self._retyped)
        for place in waiting:  # It grows.
            for path, name in (b for a, b in pairs if a == place and b not in self._retyped):
                like, table = self._retyped[place], tables[path]
                if sql := await self._reshaper.widen_partner(table, self._moves.get(path, path), name, like):
                    self._retyped[path, name] = like
                    waiting.append((path, name))
                    subject = f"wider type of column {name}"
                    self.last.append(
                        Adjustment(sql=tuple(sql), table=self._labels[path], subject=subject, required=False)
                    )

    async def _judge(self, child: Path, table: Table, key: ForeignKey, parent: Path) -> None:
        ours, theirs = self._refits.get(child), self._refits.get(parent)
        places = {*((child, n) for n in key.columns), *((parent, n) for n in key.parent_columns)}
        lost = {(path, name) for path, refit in self._refits.items() for name in refit.dropped}
        parts = [part for part in parts_of(ours) if part[2].name == table.name] if ours else []
        followed = {child, parent} & self._labels.keys()
        if (ours and any(key in dropped_keys(ours, *part) for part in parts)) or (
            {child, parent} & self._abandoned and followed
        ):
            return self._drop(child, table, key)
        if places & lost:  # The server refuses for a key of the user's own.
            return self._drop(child, table, key) if child in self._labels else None

        own, its = ours.renamed if ours else {}, theirs.renamed if theirs else {}
        named = Path(key.parent_namespace, key.parent)
        again = renamed_key(key, own, self._moves.get(named, named), its)
        label, path = self._labels.get(child, table.name), self._moves.get(path_of(table), path_of(table))
        link = self._reshaper.link(label, path, again)
        if self._reshaper.enforces_links and {child, parent} & self._copied:
            if await self._reshaper.may_alter(table):
                self._drop(child, table, key)
                self.links.append(link)
            elif parent in self._copied and parent != child:
                self._drop(child, table, key)
                message = f"Once {key.parent} is copied again, put the {link.subject} back: {link.sql}"
                self.notes.append(Note(kind="warning", table=label, subject=link.subject, message=message))
        elif parent in self._replaced:
            self._drop(child, table, key)
            self.links.append(link)
        elif places & self._retyped.keys():
            self._drop(child, table, key)
            done = (fact("ForeignKey", key.name),)
            self.last.append(
                Adjustment(
                    sql=(link.sql,), table=label, subject=link.subject, path=path, has=done, required=False
                )
            )
        return None

    def _drop(self, child: Path, table: Table, key: ForeignKey) -> None:
        self.first.append(
            Adjustment(
                sql=(self._reshaper.drop(path_of(table), table, key),),
                table=self._labels.get(child, table.name),
                subject=f"change that concerns foreign key {key.name}",
                path=path_of(table),
                lacks=(fact("ForeignKey", key.name),),
            )
        )
