"""Makes every connection to our own NATS: the bus's, the lanes' and a subscriber's."""

import asyncio
import base64
import logging
import re
import ssl
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import nats.errors
from nats.aio.client import Client

from headrace.errors import HeadraceError, Interrupted, Refused
from headrace.settings import NatsSettings

_PING_SECONDS = 5  # The third without an answer ends the connection.
_UNHANDLED = (RuntimeError, PermissionError)  # uvloop's for a closed socket, and a firewall's.
_CREDENTIALS = re.compile(rb"BEGIN NATS USER JWT-+\s+(\S+).*BEGIN USER NKEY SEED-+\s+(\S+)", re.DOTALL)

# The way in which nats-py starts TLS has asyncio warn whenever a connection ends.
logging.getLogger("asyncio").addFilter(lambda record: "eof_received()" not in str(record.msg))


class _Client(Client):
    def abort(self) -> None:
        if writer := getattr(self._transport, "_io_writer", None):
            writer.transport.abort()

    async def _process_op_err(self, e: Exception) -> None:
        if isinstance(e, nats.errors.StaleConnectionError):  # nats-py would wait for it to say goodbye.
            await self._error_cb(e)
            self.abort()
        await super()._process_op_err(e)

    async def _process_err(self, err_msg: str) -> None:
        """After the server's farewell, as when a user is removed, nats-py may close for good."""
        if self.is_connected and self.options["allow_reconnect"] and "permissions violation" not in err_msg:
            await self._error_cb(error := nats.errors.Error(err_msg))
            self.abort()
            await self._process_op_err(error)
        else:
            await super()._process_err(err_msg)

    async def _attempt_reconnect(self) -> None:
        while True:
            try:
                return await super()._attempt_reconnect()
            except _UNHANDLED as error:
                await self._error_cb(error)
                await asyncio.sleep(1)

    def judged(self, error: Exception) -> HeadraceError:
        """Under TLS 1.3, a server that does not accept our certificate seems only to hang up."""
        hung_up = isinstance(error, ConnectionError | ssl.SSLError | RuntimeError | nats.errors.UnexpectedEOF)
        if hung_up and self._transport_encrypted and self._server_info.get("tls_verify"):
            return Refused(
                "NATS wants a client certificate, and ours is missing or not accepted.",
                remedy="Set HEADRACE_NATS_CERT and HEADRACE_NATS_KEY to one that its authority has issued.",
            )
        return explained(error)


async def dial(
    settings: NatsSettings,
    name: str,
    *,
    reconnect: bool,
    on_error: Callable[[Exception], Awaitable[None]],
    on_close: Callable[[], Awaitable[None]] | None = None,
) -> Client:
    """Tries each server once. Raises `Refused` if only other settings can help, else `Interrupted`.

    The callbacks hear only of what happens afterwards.
    """
    options, client = _options(settings), _Client()
    failures: list[HeadraceError] | None = []

    async def hear(error: Exception) -> None:
        if failures is None:
            await on_error(error)
            return
        failures.append(client.judged(error))
        if len(failures) >= len(options["servers"]):
            raise min(failures, key=lambda each: not isinstance(each, Refused))

    async def closed() -> None:
        if failures is None and on_close:
            await on_close()

    try:
        # Without reconnecting, nats-py would not get past a server that is frozen.
        await client.connect(
            **options,
            name=f"headrace {name}",
            max_reconnect_attempts=-1,
            reconnect_time_wait=1,
            ping_interval=_PING_SECONDS,
            error_cb=hear,
            closed_cb=closed,
        )
        if not client.is_connected:
            await client.close()
            raise client.judged(nats.errors.UnexpectedEOF())
    except BaseException as error:
        client.abort()
        if isinstance(error, _UNHANDLED):
            raise client.judged(error) from None
        raise
    failures, client.options["allow_reconnect"] = None, reconnect
    return client


def explained(error: Exception) -> HeadraceError:
    """What nats-py raised or reported, with a remedy."""
    cause = str(error).removeprefix("nats: ").strip("'. ")
    if isinstance(error, ssl.SSLCertVerificationError):
        return Refused(
            f"The certificate of NATS is not accepted: {error.verify_message.rstrip('.')}.",
            remedy="Put its authority in HEADRACE_NATS_CA, and a name that it has in HEADRACE_NATS_URL.",
        )
    if isinstance(error, nats.errors.SecureConnWantedError):
        return Refused(
            "NATS does not offer TLS.",
            remedy="Give it a certificate, or use nats:// and unset HEADRACE_NATS_CA and HEADRACE_NATS_CERT.",
        )
    if "permissions violation" in cause:
        return Refused(f"NATS reports a {cause}.", remedy="Log in as a user who has that permission.")
    if re.search("authorization|authentication (expired|revoked)", cause, re.IGNORECASE):
        return Refused(
            f"NATS refused the login ({cause.lower()}).",
            remedy="Check the user and the password in HEADRACE_NATS_URL, or HEADRACE_NATS_CREDENTIALS.",
        )
    cause = "no answer in time" if isinstance(error, TimeoutError) else cause or type(error).__name__
    return Interrupted(
        f"NATS cannot be reached ({cause}).", remedy="Check that it runs, and HEADRACE_NATS_URL."
    )


def _options(settings: NatsSettings) -> dict[str, Any]:
    options = _servers(settings.nats_url.get_secret_value())
    if settings.nats_credentials:
        options |= _signing(settings.nats_credentials)
    if settings.nats_ca or settings.nats_cert or settings.nats_key:
        options["tls"] = _tls(settings)
    return options


def _servers(urls: str) -> dict[str, Any]:
    """The first login serves for all. It is taken out of the URLs, where nats-py would not decode it."""
    servers: list[str] = []
    login: dict[str, str] = {}
    for url in filter(None, map(str.strip, urls.split(","))):
        try:
            parts = urlsplit(url if "://" in url else f"nats://{url}")
            sound = parts.scheme in ("nats", "tls") and parts.hostname and parts.port != 0
        except ValueError:
            sound = False
        if not sound or parts.path.strip("/") or parts.query or parts.fragment:
            servers = []
            break
        servers.append(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}")
        if parts.password is not None:
            login = login or {"user": unquote(parts.username or ""), "password": unquote(parts.password)}
        elif parts.username:
            login = login or {"token": unquote(parts.username)}
    if not servers:
        raise Refused(
            "HEADRACE_NATS_URL is not a list of nats:// or tls:// URLs.",
            remedy="Write nats://user:password@host:4222, and percent-encode , / ? # and % in the password.",
        )
    return {"servers": servers, **login}


def _signing(path: Path) -> dict[str, Any]:
    """nats-py's own reader never returns from a file of another kind."""
    import nkeys

    found = _CREDENTIALS.search(_read(path, "CREDENTIALS"))
    try:
        keys = nkeys.from_seed(bytearray(found[2] if found else b""))
        keys.sign(b"")
    except (nkeys.NkeysError, ValueError, IndexError):
        found = None
    if not found:
        raise Refused(
            "The file in HEADRACE_NATS_CREDENTIALS does not hold a user's JWT and seed.",
            remedy="Use the .creds file that `nsc generate creds` writes.",
        )
    return {
        "user_jwt_cb": lambda: found[1],
        "signature_cb": lambda nonce: base64.b64encode(keys.sign(nonce.encode())),
    }


def _tls(settings: NatsSettings) -> ssl.SSLContext:
    files = {"CA": settings.nats_ca, "CERT": settings.nats_cert, "KEY": settings.nats_key}
    for name, path in files.items():
        if path:
            _read(path, name)
    try:
        context = ssl.create_default_context(cafile=settings.nats_ca)
    except ssl.SSLError:
        problem = "The file in HEADRACE_NATS_CA holds no certificate."
        raise Refused(problem, remedy="Give the authority's certificate, as PEM.") from None
    if certificate := settings.nats_cert or settings.nats_key:
        try:
            context.load_cert_chain(certificate, settings.nats_key, password="")  # Or OpenSSL would prompt.
        except ssl.SSLError:
            problem = "HEADRACE_NATS_CERT and HEADRACE_NATS_KEY are not a certificate and its key."
            raise Refused(problem, remedy="Give both as PEM files, the key without a passphrase.") from None
    return context


def _read(path: Path, setting: str) -> bytes:
    """The path is not quoted: someone may have put the secret itself there."""
    try:
        return path.read_bytes()
    except OSError as error:
        problem = f"The file in HEADRACE_NATS_{setting} cannot be read: {error.strerror}."
        raise Refused(problem, remedy="Give the path of a file that this user may read.") from None
