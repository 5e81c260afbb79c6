"""A client for S3 that uses only what the connection says, and its errors in our words."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import boto3
from botocore import exceptions
from botocore.config import Config
from botocore.credentials import CredentialProvider, CredentialResolver, RefreshableCredentials
from botocore.session import get_session

from headrace.errors import ConnectionFailed, HeadraceError, Interrupted, LoginFailed, NoRoom, Refused
from headrace.messages.connections import Bucket
from headrace.storage.aws import keys_for

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client

Renewed = Callable[[], Bucket]  # Gives keys that are fresh, where they expire.

RENEW_SECONDS = 120
_BAD_KEYS = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "InvalidTokenId", "ExpiredToken")
_PASSING = ("SlowDown", "RequestTimeout", "OperationAborted", "ConditionalRequestConflict")
_FULL = ("XMinioStorageFull", "XMinioAdminBucketQuotaExceeded", "QuotaExceeded")
_REMEDIES = {
    "AccessDenied": "Grant the keys this action on the bucket.",
    "InvalidStorageClass": "Choose an upload.storageClass that this server has.",
    "InvalidObjectState": "Restore the object from its archive first.",
    "AuthorizationHeaderMalformed": "Check the connection's region.",
    "PermanentRedirect": "Check the connection's region.",
}


def keys_of(settings: Bucket) -> tuple[str, str, str]:
    """The access key, the secret key and the session token, which may be empty."""
    secrets = settings.secret_key.get_secret_value(), settings.session_token.get_secret_value()
    return keys_for("S3", settings.access_key, *secrets, "the connection's accessKey and secretKey")


class _Renewing(CredentialProvider):
    METHOD = "headrace"

    def __init__(self, first: Bucket, renewed: Renewed) -> None:
        self._first, self._renewed = first, renewed

    def load(self) -> RefreshableCredentials:
        return RefreshableCredentials.create_from_metadata(
            self._dated(self._first), lambda: self._dated(self._renewed()), self.METHOD
        )

    def _dated(self, settings: Bucket) -> dict[str, str]:
        # botocore asks for new keys 15 minutes before these end, and for 5 of them bears a failure.
        end = datetime.now(UTC) + timedelta(minutes=15, seconds=RENEW_SECONDS)
        keys = zip(("access_key", "secret_key", "token"), keys_of(settings), strict=True)
        return dict(keys, expiry_time=end.isoformat())


def connect(settings: Bucket, renewed: Renewed | None = None) -> "S3Client":
    client: S3Client = client_of("s3", settings, renewed)
    return client


def client_of(service: str, settings: Bucket, renewed: Renewed | None = None) -> Any:
    access_key, secret_key, token = keys_of(settings)
    config = Config(  # type: ignore[call-arg]  # The stubs lag behind.
        defaults_mode="standard",  # type: ignore[arg-type]  # `auto` would ask the metadata service.
        ignore_configured_endpoint_urls=True,
        s3={"addressing_style": "path" if settings.endpoint else "auto"},
        signature_version="s3v4" if service == "s3" else None,
        # Many servers that speak S3 lack its newer checksums. The signature covers the body.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        retries={"mode": "standard", "total_max_attempts": 3},
        connect_timeout=5,
        read_timeout=60,
        max_pool_connections=32,
    )
    with explained("reach", settings.endpoint or "S3"):
        if renewed:
            core = get_session()
            core.register_component("credential_provider", CredentialResolver([_Renewing(settings, renewed)]))
            session = boto3.Session(region_name=settings.region, botocore_session=core)
        else:
            session = boto3.Session(access_key, secret_key, token or None, settings.region)
        return session.client(service, endpoint_url=settings.endpoint or None, config=config)  # type: ignore[call-overload]


def code_of(error: exceptions.ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


@contextmanager
def explained(verb: str, url: str) -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        raise _answered(f"Cannot {verb} {url}", error) from error
    except exceptions.SSLError as error:
        remedy = "Check the endpoint, or name its authority's certificate in AWS_CA_BUNDLE."
        raise LoginFailed(f"Cannot {verb} {url}: {error}.", remedy=remedy) from error
    except (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError) as error:
        remedy = "Check the connection's endpoint and region."
        raise ConnectionFailed(f"Cannot {verb} {url}: {str(error).rstrip('.')}.", remedy=remedy) from error
    except exceptions.BotoCoreError as error:
        raise Refused(f"Cannot {verb} {url}: {error}", remedy="Check the connection.") from error


def _answered(failure: str, error: exceptions.ClientError) -> HeadraceError:
    code, said = code_of(error), error.response.get("Error", {}).get("Message", "").rstrip(".")
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    problem = f"{failure}: {said} ({code})."
    if code == "NoSuchBucket":
        return Refused(f"{failure}: the bucket does not exist.", remedy="Create it, or correct its name.")
    if code in _BAD_KEYS:
        return LoginFailed(problem, remedy="Check the connection's credentials.")
    if code in _FULL:
        return NoRoom(problem)
    if code == "NoSuchUpload":
        return HeadraceError(problem, remedy="See that no lifecycle rule aborts uploads within a day.")
    if code in _PASSING or status in (429, 500, 502, 503, 504):
        return Interrupted(problem)
    return Refused(problem, remedy=_REMEDIES.get(code, "Check the connection and the upload's settings."))
