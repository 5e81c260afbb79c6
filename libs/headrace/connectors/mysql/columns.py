"""The definitions of a new table's columns."""

from contextlib import suppress

from headrace.connectors.database.architect import Architect, statement
from headrace.connectors.database.fitting import MOMENTS
from headrace.connectors.database.session import ServerRefused
from headrace.connectors.database.sites import Site
from headrace.connectors.mysql import losses
from headrace.connectors.mysql.counters import SequenceCopies
from headrace.connectors.mysql.restating import is_long
from headrace.connectors.mysql.session import DIALECTS, MySQLSession
from headrace.connectors.mysql.sizing import Sizing
from headrace.connectors.mysql.types import ONLY_IN_ONE_DIALECT, base_name, spelling
from headrace.messages.layout import Statement
from headrace.tables import Column, Expression, Kind

_TEXTUAL = ("char", "varchar", "tinytext", "text", "mediumtext", "longtext", "enum", "set")


def is_kin(site: Site) -> bool:
    return site.table.dialect in DIALECTS


def is_textual(native_type: str) -> bool:
    return base_name(native_type) in _TEXTUAL


def fitted_comment(site: Site, subject: str, text: str, most: int) -> str:
    if len(text) > most or any(ord(letter) > 0xFFFF for letter in text):
        site.change(subject, f"keeps what MySQL can: {most} characters of the basic plane")
    return text[:most]


async def collations_of(session: MySQLSession) -> set[str]:
    rows = await session.fetch("SHOW COLLATION")
    if session.is_mariadb:  # It lists those that serve several character sets without the set's name.
        with suppress(ServerRefused):  # Before 10.10 there are none, nor this column.
            rows += await session.fetch(
                "SELECT FULL_COLLATION_NAME FROM information_schema.COLLATION_CHARACTER_SET_APPLICABILITY"
            )
    return {row[0] for row in rows}


class Columns:
    def __init__(
        self,
        architect: Architect,
        session: MySQLSession,
        sizing: Sizing,
        collations: set[str],
        sequences: SequenceCopies,
    ) -> None:
        self._architect, self._session, self._sizing = architect, session, sizing
        self._collations, self._sequences = collations, sequences
        # Tells apart all that differs, as other engines do.
        self._exact_collation = "utf8mb4_nopad_bin" if session.is_mariadb else "utf8mb4_0900_bin"

    def collation(self, wanted: str) -> str:
        return wanted if wanted in self._collations else self._exact_collation

    def collation_of(self, site: Site, column: Column) -> str:
        # PostgreSQL's char(n) ignores trailing spaces, as utf8mb4_bin does.
        wanted = column.collation if is_kin(site) else "utf8mb4_bin" if column.type.fixed else ""
        if is_kin(site) and wanted and wanted not in self._collations:
            how = f"gets the collation {self._exact_collation}, as the target has no {wanted}"
            site.change(f"column {column.name}", how)
        return self.collation(wanted)

    def type_of(self, site: Site, column: Column) -> str:
        if not is_kin(site):
            return self._sizing.types[site, column.name]
        foreign = not self._architect.is_native(site) and base_name(column.native_type) in ONLY_IN_ONE_DIALECT
        if foreign and column.type.kind is Kind.OTHER:
            return "varchar(45)"  # An address.
        return spelling(column.type, self._session) if foreign else column.native_type

    def definition(self, site: Site, column: Column, completion: list[Statement], *, counts: bool) -> str:
        """What must wait for the rows is added to `completion`."""
        sql, kin, native_type = self._session, is_kin(site), self.type_of(site, column)
        name, subject = sql.quote(site.columns[column.name]), f"column {column.name}"
        words = [name, native_type]
        losses.note_column(site, column, native_type)
        if is_textual(native_type):
            words.append(f"COLLATE {self.collation_of(site, column)}")
        if formula := self._architect.formula(site, column):
            words.append(f"GENERATED ALWAYS AS ({formula}) {'STORED' if column.stored else 'VIRTUAL'}")
        nullability = len(words)
        if not (formula and sql.is_mariadb):
            words.append("NULL" if column.nullable else "NOT NULL")
        if counts:
            words.append("AUTO_INCREMENT")
        elif not formula and (default := self.default(site, column, native_type)):
            words.append(f"DEFAULT {default}")
        if update := self._architect.expression(site, f"ON UPDATE of {subject}", column.on_update):
            words.append(f"ON UPDATE {update}")
        if self._architect.is_native(site):
            words.append(column.native_options)
        elif kin and column.native_options:
            site.leave_out(f"option {column.native_options} of {subject}", "the target has no such option")
        if column.comment:
            words.append(
                f"COMMENT {sql.literal(fitted_comment(site, f'comment on {subject}', column.comment, 1024))}"
            )
        if not formula and self._may_be_nulled(site, column):
            # This session would turn a NULL into a zero, where a strict one refuses.
            tighten = f"ALTER TABLE {sql.path(*site.path)} MODIFY {' '.join(words)}"
            unless = f"SELECT 1 FROM {sql.path(*site.path)} WHERE {name} IS NULL LIMIT 1"
            completion.append(statement(site, f"NOT NULL of {subject}", tighten).but(unless=unless))
            words[nullability] = "NULL"
        return " ".join(words)

    def default(self, site: Site, column: Column, native_type: str) -> str | None:
        subject = f"default of column {column.name}"
        if self._architect.is_native(site):
            return self._architect.expression(site, subject, self._sequences.default(site, column))
        if column.sequence:  # Reported as its sequence.
            return None
        return self.value(site, subject, column.default, native_type)

    def value(self, site: Site, subject: str, expression: Expression | None, native_type: str) -> str | None:
        """Another dialect's expression, as the default of a column of that type."""
        if expression and (term := expression.portable) and term.op == "bits" and is_textual(native_type):
            expression = expression.but(portable=term.but(op="text"))
        default = self._architect.expression(site, subject, expression)
        return f"({default})" if default and is_long(native_type) else default

    def _may_be_nulled(self, site: Site, column: Column) -> bool:
        """Whether NOT NULL must wait for the rows. Adding it rebuilds the table, so this is rare."""
        if column.nullable or column.name in site.table.key or is_kin(site):
            return False
        risky = column.type.kind in (Kind.DECIMAL, Kind.FLOAT, Kind.JSON, Kind.ARRAY, *MOMENTS)
        return risky and self._architect.plan.on_bad_value == "null"
