"""The services' own output."""

import json
import logging
import sys
from datetime import UTC, datetime

from headrace.settings import Settings
from headrace.telemetry import tracing


def configure_logging(settings: Settings, role: str) -> None:
    handler = logging.StreamHandler()
    if settings.log_format == "json":
        handler.setFormatter(_Json(role))
        logging.captureWarnings(True)
        sys.excepthook = lambda *error: logging.getLogger("headrace").critical("It failed", exc_info=error)
    else:
        handler.setFormatter(_Text("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    # Libraries stay at warnings: below that, some print what they send.
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    for package in ("headrace", *(name for name in sys.modules if name.startswith("headrace_"))):
        logging.getLogger(package).setLevel(settings.log_level.upper())


def _ids() -> dict[str, str]:
    if not (scope := tracing.current()):
        return {}
    ids = {"run_id": scope.run_id, "trace_id": scope.context.trace_id, "span_id": scope.context.span_id}
    return {name: value for name, value in ids.items() if value}


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        # A table's name must not forge a line, or steer a terminal.
        line = "".join(c if c.isprintable() else repr(c)[1:-1] for c in super().formatMessage(record))
        return " ".join([line, *(f"{name}={value}" for name, value in _ids().items() if name != "span_id")])


class _Json(logging.Formatter):
    def __init__(self, role: str) -> None:
        super().__init__()
        self._role = role

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": self._role,
            "logger": record.name,
            "message": record.getMessage(),
            **_ids(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)
