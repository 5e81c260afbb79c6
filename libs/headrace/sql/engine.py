"""The one way to DataFusion: a context that reaches no file, address or setting, and has our functions."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
from datafusion import RuntimeEnvBuilder, SessionConfig, SessionContext, SQLOptions

from headrace.sql import checked, identities, json_functions
from headrace.sql.errors import QueryFailed

_SETTINGS = {
    "datafusion.execution.batch_size": "65536",
    "datafusion.execution.enable_recursive_ctes": "false",
    "datafusion.sql_parser.map_string_types_to_utf8view": "false",
    "datafusion.sql_parser.recursion_limit": "1000",  # The planner has its own limit.
}
_QUERIES_ONLY = SQLOptions().with_allow_ddl(False).with_allow_dml(False).with_allow_statements(False)
_WRAPPING = re.compile(
    r"^(DataFusion error|Error during planning|Execution error|Arrow error|Schema error|External error"
    r"|Cast error|Compute error|Parser error|Invalid argument error|This feature is not implemented): "
)
_RAISED = re.compile(
    r"PyErr \{ type: .*?, value: \w+\((['\"])(.*?)\1\), traceback"
)  # By one of our functions.
_REMEDIES = {
    "Divide by zero": "Guard the divisor, as in x / nullif(n, 0).",
    "Cannot cast string": "TRY_CAST gives NULL for such a value.",
    "Integer overflow": "Filter out such rows, or cast to a wider type such as DECIMAL(38, 0).",
}
_FAR_TIME = re.compile(r"Cannot cast (Date32|Timestamp\S*) value \S+ to Timestamp\(ns")


class Engine:
    """For one thread at a time. It has one partition, so a query that does not sort keeps the rows' order."""

    def __init__(self) -> None:
        config = SessionConfig(_SETTINGS).with_target_partitions(1).with_information_schema(False)
        self.context = SessionContext(config, RuntimeEnvBuilder().with_disk_manager_disabled())
        for function in (*checked.functions(), *identities.functions(), *json_functions.functions()):
            self.context.register_udf(function)

    def run(self, sql: str, **tables: pa.RecordBatch | pa.Table) -> pa.Table:
        with self._holding(tables):
            frame = self.context.sql_with_options(sql, _QUERIES_ONLY)
            batches = frame.collect()
            return pa.Table.from_batches(batches) if batches else frame.schema().empty_table()

    def stream(self, sql: str, **tables: pa.RecordBatch | pa.Table) -> Iterator[pa.RecordBatch]:
        """For a result that may be far larger than its tables. Each batch is computed when it is wanted."""
        with self._holding(tables):
            for batch in self.context.sql_with_options(sql, _QUERIES_ONLY).execute_stream():
                yield batch.to_pyarrow()

    @contextmanager
    def _holding(self, tables: dict[str, pa.RecordBatch | pa.Table]) -> Iterator[None]:
        for name, rows in tables.items():
            batches = [rows] if isinstance(rows, pa.RecordBatch) else rows.to_batches()
            self.context.register_record_batches(name, [batches or [empty(rows.schema)]])
        try:
            yield
        except BaseException as error:  # DataFusion has no class of its own, and a panic is no Exception.
            if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
                raise
            raise _failure(_cause(str(error))) from error
        finally:
            for name in tables:
                self.context.deregister_table(name)


def empty(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.array([], field.type) for field in schema], schema=schema)


def _failure(cause: str) -> QueryFailed:
    for beginning, remedy in _REMEDIES.items():
        if cause.startswith(beginning):
            return QueryFailed(f"{cause.rstrip('.')}.", remedy=remedy)
    return QueryFailed(cause)


def _cause(message: str) -> str:
    if raised := _RAISED.search(message):
        return raised[2]
    message = message.rpartition("caused by\n")[2]
    while found := _WRAPPING.match(message):
        message = message[found.end() :]
    if _FAR_TIME.match(message):
        return (
            "A date or time is outside the years 1678 to 2261, which are all that a plain TIMESTAMP holds."
            " Use TIMESTAMP(6) for the sink's column, and cast to it what the query mixes with such a value."
        )
    return message.strip()
