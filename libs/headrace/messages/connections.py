"""How to reach a user's server."""

from typing import Literal

from pydantic import SecretStr

from headrace.tables import Model


class Tls(Model):
    """Certificates and the key are PEM text."""

    mode: Literal["disabled", "require", "verify-ca", "verify-full"] = "disabled"
    ca: str = ""
    client_cert: str = ""
    client_key: SecretStr = SecretStr("")


class Connection(Model):
    """Holds secrets in the clear, so it is never sent, and stored only through `store.connections`."""

    name: str
    connector: str
    host: str
    port: int
    username: str
    password: SecretStr = SecretStr("")
    database: str = ""
    tls: Tls = Tls()
