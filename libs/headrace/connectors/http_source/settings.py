"""Where an `http_source` listens, and for whom."""

import socket
from typing import Literal, Self

from pydantic import Field, IPvAnyAddress, SecretStr, model_validator

from headrace.errors import ConnectionFailed, Refused
from headrace.settings import ApiSettings
from headrace.tables import Model

LARGEST_BODY = 64 << 20


class HttpTable(Model):
    port: int = Field(ge=1, le=65535)
    bind_address: IPvAnyAddress | None = Field(None, description="By default the API's own address.")
    path: str = Field("/", pattern=r"^/[^?#\s]*$", max_length=2000, description="Other paths get 404.")
    buffer_size: int = Field(1000, ge=1, description="Requests that may wait for the pipeline; more get 429.")
    max_body_size: int = Field(5 << 20, ge=1, le=LARGEST_BODY, description="In bytes; more gets 413.")
    auth: Literal["api_key", "none"] = Field("api_key", description="Whether requests need a key.")
    token: SecretStr | None = Field(None, description="The key, in place of the API's.")

    @model_validator(mode="after")
    def _one_way_in(self) -> Self:
        if self.token is not None and self.auth == "none":
            raise ValueError("A token has no effect with auth = 'none'. Remove one of them")
        return self

    @property
    def host(self) -> str:
        return str(self.bind_address or ApiSettings().host)

    def keys(self) -> list[str]:
        if self.auth == "none":
            return []
        if self.token:
            return [self.token.get_secret_value()]
        if self.token is None and (keys := ApiSettings().api_keys):
            return keys
        raise Refused(
            "Requests need a key, and the token is empty or HEADRACE_API_KEY is not set.",
            remedy="Give the table a token, or the readers HEADRACE_API_KEY.",
        )

    def listen(self) -> socket.socket:
        from headrace.serving import listen

        try:
            return listen(self.host, self.port)
        except OSError as error:  # After a failure, the earlier task may hold it a little longer.
            raise ConnectionFailed(
                f"Cannot listen on {self.host}, port {self.port}: {error.strerror}.",
                remedy="Stop whatever uses the port, or choose another port or bind_address.",
            ) from None
