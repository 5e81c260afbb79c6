"""`headrace reencrypt`."""

from pathlib import Path

from headrace_cli.errors import CommandError
from headrace_cli.streams.finding import running


def reencrypt(folder: Path | None) -> None:
    with running(folder) as api:
        result = api.post("/system/reencrypt")
    print(f"Re-encrypted: {result['reencrypted']:,}. Already under the key: {result['unchanged']:,}.")
    if result["unreadable"]:
        raise CommandError(
            f"Neither key opens the secrets of {', '.join(result['unreadable'])}.",
            remedy="Set HEADRACE_SECONDARY_ENCRYPTION_KEY to the key that they were stored under "
            "and run this again, or save them again with their secrets.",
        )
