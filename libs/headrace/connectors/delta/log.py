"""Opens a table's log with deltalake, whose errors it puts in our words."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError, TableNotFoundError

from headrace.connectors.lake.locations import Location, access, check_table_place, parsed
from headrace.connectors.lake.settings import WritingToPath
from headrace.errors import HeadraceError, Interrupted, NoRoom, Refused
from headrace.storage import resolve

# Colours, arrows, and the stack that RUST_BACKTRACE adds.
_NOISE = re.compile(r"\x1b\[[\d;]*m|↳|\n +0: .*", re.DOTALL)
_FULL = re.compile(r"No space left on device|Disk quota exceeded|StorageFull|QuotaExceeded")
_PASSING = re.compile(
    r"error sending request|timed out|connection|status code: (429|5\d\d)|\b50[0234] ", re.IGNORECASE
)


class Log:
    def __init__(self, settings: WritingToPath, location: Location) -> None:
        check_table_place(settings.path)  # A link may have changed since the pipeline was created.
        self._location, (bucket, path) = location, parsed(settings.path)
        if bucket:
            self._uri, self._options = f"s3://{bucket}/{quote(path)}", _options(settings)
        else:
            resolve(path, "_delta_log")  # The library would follow a link out of the file roots.
            self._uri, self._options = Path(path).as_uri(), {}

    def open(self) -> DeltaTable | None:
        if not self._location.storage.names(self._location.path("_delta_log")):
            return None
        with self.explained("read"):
            try:
                return DeltaTable(self._uri, storage_options=self._options)
            except TableNotFoundError:
                return None

    def create(self, columns: pa.Schema, partition_by: list[str]) -> DeltaTable:
        try:
            with self.explained("create"):
                return DeltaTable.create(
                    self._uri, columns, partition_by=partition_by, storage_options=self._options
                )
        except HeadraceError:
            if table := self.open():  # Another task was faster.
                return table
            raise

    @contextmanager
    def explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except HeadraceError:
            raise
        except Exception as error:  # Some of its errors have no class of their own.
            if type(error) is not Exception and not isinstance(error, DeltaError | OSError | ValueError):
                raise
            said = " ".join(_NOISE.sub("", str(error)).split())
            for key in ("aws_secret_access_key", "aws_session_token"):
                said = said.replace(self._options[key], "********") if key in self._options else said
            problem = f"Cannot {verb} the Delta table {self._location.url}: {said[:500].rstrip('.')}."
            if _FULL.search(said):
                raise NoRoom(problem) from None
            self._location.storage.check()  # It knows an outage, and keys that are wrong.
            if self._options and _PASSING.search(said):
                raise Interrupted(problem) from None
            raise Refused(problem, remedy="Check the table, and what may be done at its path.") from None


def _options(settings: WritingToPath) -> dict[str, str]:
    """With keys, a region and an endpoint, the library looks for none of them elsewhere."""
    from headrace.storage.s3_client import keys_of

    bucket = access(settings.storage_options)
    access_key, secret_key, token = keys_of(bucket)
    domain = "amazonaws.com.cn" if bucket.region.startswith("cn-") else "amazonaws.com"
    return {
        "aws_access_key_id": access_key,
        "aws_secret_access_key": secret_key,
        **({"aws_session_token": token} if token else {}),
        "aws_region": bucket.region,
        "aws_endpoint_url": bucket.endpoint or f"https://s3.{bucket.region}.{domain}",
        "aws_allow_http": str(bucket.endpoint.startswith("http:")).lower(),
        "aws_ec2_metadata_disabled": "true",
        "conditional_put": "etag",  # Of two writers of one version, S3 then lets only the first in.
        "max_retries": "2",
        "retry_timeout": "10s",
    }
