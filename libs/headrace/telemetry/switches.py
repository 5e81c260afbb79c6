"""Whether OpenTelemetry's standard variables ask for a signal."""

import os
from typing import Literal


def exports(signal: Literal["TRACES", "METRICS"]) -> bool:
    def value(name: str) -> str:
        return os.environ.get(f"OTEL_{name}", "").strip().lower()

    off = value("SDK_DISABLED") == "true" or value(f"{signal}_EXPORTER") == "none"
    return bool(value("EXPORTER_OTLP_ENDPOINT")) and not off
