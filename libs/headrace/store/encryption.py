"""The encryption of stored secrets, and the change of its key."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import SecretStr
from sqlalchemy import Row, Table, select, update

from headrace.errors import Refused
from headrace.settings import Settings
from headrace.store import Store, Transaction
from headrace.store.schema import connection_tables, connections, metadata, pipelines

_ENCRYPTED = [table for table in metadata.tables.values() if "secrets" in table.c]


@dataclass
class Reencryption:
    reencrypted: int = 0
    unchanged: int = 0
    unreadable: list[str] = field(default_factory=list)


def current_key(settings: Settings) -> Fernet:
    if settings.encryption_key is None:
        raise Refused(
            "HEADRACE_ENCRYPTION_KEY is not set, and connections' secrets are stored encrypted.",
            remedy="Set it to one long random text in the gateway, the readers and the writers.",
        )
    return _derived(settings.encryption_key)


def sealed(secrets: Mapping[str, Any], settings: Settings) -> bytes:
    return current_key(settings).encrypt(json.dumps(secrets).encode())


def unsealed(secrets: bytes, owner: str, settings: Settings) -> dict[str, Any]:
    try:
        return dict(json.loads(_both_keys(settings).decrypt(secrets)))
    except InvalidToken:
        raise Refused(
            f"The secrets of {owner} were stored under another HEADRACE_ENCRYPTION_KEY.",
            remedy="Give every service that key as HEADRACE_SECONDARY_ENCRYPTION_KEY, "
            "or save it again with its secrets.",
        ) from None


async def reencrypt(store: Store, settings: Settings) -> Reencryption:
    """Put everything that the secondary key opens under the current one. Safe to repeat."""
    current, both, result = current_key(settings), _both_keys(settings), Reencryption()
    for table in _ENCRYPTED:
        async with store.transaction() as tx:
            # Readers go on. A clone must wait, or it would copy the old ciphertext behind our back.
            await tx.exec_driver_sql(f"LOCK TABLE {table.fullname} IN EXCLUSIVE MODE")
            for row in await tx.execute(select(table).where(table.c.secrets.is_not(None))):
                if _opens(current, row.secrets):
                    result.unchanged += 1
                elif _opens(both, row.secrets):
                    await tx.execute(
                        update(table).filter_by(id=row.id).values(secrets=both.rotate(row.secrets))
                    )
                    result.reencrypted += 1
                else:
                    result.unreadable.append(await _owner(tx, table, row))
    return result


async def _owner(tx: Transaction, table: Table, row: Row[Any]) -> str:
    if table is connections and row.pipeline_id:
        return f"pipeline {await tx.scalar(select(pipelines.c.name).filter_by(id=row.pipeline_id))!r}"
    return f"{'table' if table is connection_tables else 'connection'} {row.name!r}"


def _opens(keys: Fernet | MultiFernet, secrets: bytes) -> bool:
    try:
        keys.decrypt(secrets)
    except InvalidToken:
        return False
    return True


def _both_keys(settings: Settings) -> MultiFernet:
    secondary = settings.secondary_encryption_key
    return MultiFernet([current_key(settings), *([_derived(secondary)] if secondary else [])])


def _derived(text: SecretStr) -> Fernet:
    derivation = HKDF(SHA256(), length=32, salt=None, info=b"headrace connection secrets")
    key = derivation.derive(text.get_secret_value().encode(errors="surrogateescape"))
    return Fernet(base64.urlsafe_b64encode(key))
