import pyarrow as pa

from headrace.formats.arrow import Values

DOOMED_OP: int

def fold(
    ops: Values, keys: Values, absent: Values, width: int, *, apart: bool, cascaded: bool
) -> pa.RecordBatch | list[int]: ...
def net(ops: Values, keys: Values) -> pa.RecordBatch: ...
def numbered(integers: Values) -> Values: ...
