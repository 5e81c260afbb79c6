"""The `ssl` part of a connection. Certificates are read now, so that a bad one does not fail a run later."""

import base64
from typing import Literal

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from pydantic import Field, SecretStr

from headrace.messages.connections import Tls
from headrace.tables import Model
from headrace_gateway.errors import Invalid
from headrace_gateway.streams_api.shapes import Body

Mode = Literal["disabled", "require", "verify-ca", "verify-full"]

_AS_PEM = "Send the PEM file's text, or base64 of it."


class SslBody(Body):
    """Each file is PEM text, or base64 of it."""

    mode: Mode = "disabled"
    ca: str = ""
    client_cert: str = Field("", alias="client_cert")
    client_key: SecretStr | None = Field(None, alias="client_key")

    def tls(self, kept_key: SecretStr) -> Tls:
        """`kept_key` stands in for a key that the body omits."""
        ca, certificate = _pem("ssl.ca", self.ca), _pem("ssl.client_cert", self.client_cert)
        key = kept_key if self.client_key is None else self.client_key
        key_text = _pem("ssl.client_key", key.get_secret_value())
        if ca:
            _first_certificate("ssl.ca", ca)
        if certificate or key_text:
            _check_pair(certificate, key_text)
        return Tls(mode=self.mode, ca=ca, client_cert=certificate, client_key=SecretStr(key_text))


class SslAnswer(Model):
    mode: Mode
    ca: str = Field("", exclude_if=lambda text: not text)
    client_cert: str = Field("", exclude_if=lambda text: not text)

    @classmethod
    def of(cls, tls: Tls) -> "SslAnswer":
        ca, certificate = (base64.b64encode(text.encode()).decode() for text in (tls.ca, tls.client_cert))
        return cls(mode=tls.mode, ca=ca, client_cert=certificate)


def _pem(field: str, text: str) -> str:
    try:
        return (
            text if "-----BEGIN" in text else base64.b64decode("".join(text.split()), validate=True).decode()
        )
    except ValueError:
        raise Invalid(field, "This is neither PEM nor base64 of PEM.", remedy=_AS_PEM) from None


def _first_certificate(field: str, text: str) -> x509.Certificate:
    # Answers repeat the certificates.
    if "PRIVATE KEY" in text:
        raise Invalid(field, "This holds a private key.", remedy="Send a key only in ssl.client_key.")
    try:
        return x509.load_pem_x509_certificates(text.encode())[0]
    except (ValueError, x509.InvalidVersion):
        raise Invalid(field, "This holds no readable certificate.", remedy=_AS_PEM) from None


def _check_pair(certificate: str, key: str) -> None:
    if not (certificate and key):
        missing = "ssl.client_key" if certificate else "ssl.client_cert"
        raise Invalid(missing, "A client certificate and its key go together.", remedy="Send both.")
    owner = _first_certificate("ssl.client_cert", certificate)
    try:
        matches = load_pem_private_key(key.encode(), password=None).public_key() == owner.public_key()
    except (ValueError, TypeError, UnsupportedAlgorithm):
        problem = "This is no readable private key, or it has a passphrase."
        raise Invalid("ssl.client_key", problem, remedy=f"{_AS_PEM} Remove any passphrase.") from None
    if not matches:
        raise Invalid("ssl.client_key", "This is not the key of ssl.client_cert.", remedy="Send its own key.")
