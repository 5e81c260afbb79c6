"""What tests share: real servers, databases on them, and ways to wait."""

from tests.support.databases import ENGINES, Database, sample
from tests.support.waiting import wait_until, wait_until_async

__all__ = ["ENGINES", "Database", "sample", "wait_until", "wait_until_async"]
