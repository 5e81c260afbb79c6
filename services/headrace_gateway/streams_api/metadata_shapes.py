"""Tables and views as the API describes them."""

from dataclasses import dataclass

from pydantic import Field

from headrace.messages.stats import Public, absent
from headrace.tables import Column, Index, Kind, Table, View


class MaybeText(Public):
    value: str = Field(alias="String")
    valid: bool = Field(alias="Valid")


class MaybeNumber(Public):
    value: int = Field(alias="Int64")
    valid: bool = Field(alias="Valid")


class ColumnMeta(Public):
    name: str
    data_type: str
    is_nullable: bool
    is_primary_key: bool
    is_unique: bool
    auto_increment: bool
    default_value: MaybeText
    comment: MaybeText
    length: MaybeNumber
    precision: MaybeNumber
    scale: MaybeNumber


class IndexMeta(Public):
    name: str
    columns: tuple[str, ...]
    is_unique: bool
    is_primary: bool
    type: str


class ForeignKeyMeta(Public):
    """A key of several columns has one entry for each, under the same name."""

    name: str
    source_column: str
    referenced_schema: str | None = Field(None, exclude_if=absent)
    referenced_table: str
    referenced_column: str
    on_update: str
    on_delete: str


class RelationMeta(Public):
    name: str
    namespace: str = Field(alias="schema")
    database: str
    columns: list[ColumnMeta]


class TableMeta(RelationMeta):
    primary_keys: tuple[str, ...]
    foreign_keys: list[ForeignKeyMeta]
    indexes: list[IndexMeta]
    estimated_rows: int


class ViewMeta(RelationMeta):
    definition: str
    is_materialized: bool


class Meta(Public):
    tables: dict[str, TableMeta]
    views: dict[str, ViewMeta]
    schemas: list[str]


class MetaCounts(Public):
    tables: int
    views: int
    schemas: int


class MetaSummary(Public):
    database: str
    schemas: list[str]
    tables: list[str]
    views: list[str]
    stats: MetaCounts


@dataclass(frozen=True)
class Describer:
    """Describes the relations of one database."""

    database: str
    default_namespace: str
    has_namespaces: bool

    def key(self, relation: Table | View) -> str:
        bare = not self.has_namespaces or relation.namespace == self.default_namespace
        return relation.name if bare else f"{relation.namespace}.{relation.name}"

    def table(self, table: Table) -> TableMeta:
        indexes = [table.primary_key, *table.indexes] if table.primary_key else list(table.indexes)
        unique = {i.parts[0].column for i in indexes if i.unique and len(i.parts) == 1 and not i.partial}
        unique |= set(table.key) if len(table.key) == 1 else set()
        return TableMeta(
            name=table.name,
            namespace=table.namespace if self.has_namespaces else "",
            database=self.database,
            columns=[_column(c, c.name in table.key, c.name in unique) for c in table.columns],
            primary_keys=table.key,
            foreign_keys=self._foreign_keys(table),
            indexes=[_index(index, index is table.primary_key) for index in indexes],
            estimated_rows=table.estimated_rows,
        )

    def view(self, view: View) -> ViewMeta:
        return ViewMeta(
            name=view.name,
            namespace=view.namespace if self.has_namespaces else "",
            database=self.database,
            columns=[_column(column, primary=False, unique=False) for column in view.columns],
            definition=view.definition,
            is_materialized=view.materialized,
        )

    def _foreign_keys(self, table: Table) -> list[ForeignKeyMeta]:
        return [
            ForeignKeyMeta(
                name=key.name,
                source_column=column,
                referenced_schema=(
                    key.parent_namespace
                    if self.has_namespaces or key.parent_namespace != table.namespace
                    else None
                ),
                referenced_table=key.parent,
                referenced_column=parent_column,
                on_update=key.on_update,
                on_delete=key.on_delete,
            )
            for key in table.foreign_keys
            for column, parent_column in zip(key.columns, key.parent_columns, strict=True)
        ]


def _column(column: Column, primary: bool, unique: bool) -> ColumnMeta:
    return ColumnMeta(
        name=column.name,
        data_type=column.native_type,
        is_nullable=column.nullable,
        is_primary_key=primary,
        is_unique=unique,
        auto_increment=column.sequence is not None,
        default_value=_text(column.default.text if column.default else None),
        comment=_text(column.comment or None),
        length=_number(column.type.length),
        precision=_number(column.type.precision),
        scale=_number(column.type.scale if column.type.kind == Kind.DECIMAL else None),
    )


def _index(index: Index, primary: bool) -> IndexMeta:
    return IndexMeta(
        name=index.name,
        columns=index.columns,
        is_unique=index.unique or primary,
        is_primary=primary,
        type=index.method,
    )


def _text(value: str | None) -> MaybeText:
    return MaybeText(value=value or "", valid=value is not None)


def _number(value: int | None) -> MaybeNumber:
    return MaybeNumber(value=value or 0, valid=value is not None)
