"""What makes a survey out of date while its source is followed."""

from pydantic import Field

from headrace.messages.survey import Extract, Reshaping
from headrace.tables import Model, Note


class Amendment(Model):
    """It takes effect after the last mark. Tables go by their numbers."""

    reshaped: tuple[Reshaping, ...] = ()
    # The new form of each reshaped table, and of any other that has one.
    extracts: dict[int, Extract] = Field(default_factory=dict)
    added: tuple[tuple[str, str], ...] = ()  # The namespace and name of each new table.
    renewed: tuple[int, ...] = ()  # To be surveyed and copied anew.
    gone: tuple[int, ...] = ()
    notes: tuple[Note, ...] = ()
    causes: tuple[str, ...] = ()  # The source's schema changes, a sentence each. `onSchemaChange` sees these.
