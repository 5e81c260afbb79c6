"""The `HEADRACE_*` variables."""

import os
from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from headrace.errors import Refused


class FileSettings(BaseSettings):
    """What a connector may look up by itself."""

    model_config = SettingsConfigDict(env_prefix="HEADRACE_", env_ignore_empty=True)

    file_roots: str = ""


class ApiSettings(FileSettings):
    """Likewise, for one that listens as the API does."""

    api_key: SecretStr | None = None
    secondary_api_key: SecretStr | None = None
    host: str = "127.0.0.1"

    @property
    def api_keys(self) -> list[str]:
        """Those that let a request in. The secondary one does not count alone."""
        keys = [self.api_key, self.secondary_api_key] if self.api_key else []
        return [key.get_secret_value() for key in keys if key]


class NatsSettings(BaseSettings):
    """All that a subscriber needs."""

    model_config = FileSettings.model_config

    nats_url: SecretStr
    nats_credentials: Path | None = None
    nats_ca: Path | None = None
    nats_cert: Path | None = None
    nats_key: Path | None = None


class Settings(ApiSettings, NatsSettings):
    database_url: SecretStr
    nats_replicas: int = Field(1, ge=1, le=5)
    encryption_key: SecretStr | None = None
    secondary_encryption_key: SecretStr | None = None
    port: int = Field(8000, ge=0, le=65535)
    monitor_port: int | None = Field(None, ge=1, le=65535)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["text", "json"] = "text"

    max_active_streams: int = Field(1, ge=0)
    lanes: int = Field(min((os.cpu_count() or 1) + 1, 8), ge=1, le=32)
    chunk_rows: int = Field(100_000, ge=1)
    lane_memory_mb: int = Field(512, ge=8)
    lease_seconds: float = Field(10, ge=1)
    max_retries: int = Field(5, ge=0)
    max_job_restarts: int = Field(20, ge=0)
    state_mb: int = Field(1024, ge=1)

    stats_retention_days: float = Field(1, ge=0, le=36500)  # For these three, 0 is for ever.
    log_retention_days: float = Field(30, ge=0, le=36500)
    history_retention_days: float = Field(90, ge=0, le=36500)


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        faults = (f"HEADRACE_{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors())
        raise Refused(" ".join(faults), remedy="Correct the service's environment.") from None
