"""`headrace demo --keep`: the shop stays open, with a stream and a live view to watch."""

import math
import time
from random import Random
from typing import NoReturn

from pymysql.cursors import Cursor

from headrace_cli.client import Api
from headrace_cli.copy.stream import CopyStream, save_connections
from headrace_cli.demo import shop
from headrace_cli.sync.request import SyncRequest

# Not `order_lines`: its rows go by a cascade, for each of which a view would read the tables again.
_TABLES = ("customers", "orders", "products")
_CHECKPOINT_SECONDS = 5
_SECONDS_PER_WAVE = 90

_VIEW = """\
-- A table in PostgreSQL that stays equal to a query over two tables in MySQL.
CREATE TABLE orders_by_status (
  status TEXT PRIMARY KEY, orders BIGINT, by_subscribers BIGINT, latest TIMESTAMP(6)
) WITH (
  connector = 'postgres', table = 'orders_by_status',
  connection_profile = '{target}'
);

INSERT INTO orders_by_status
SELECT o.status, count(*), count(*) FILTER (WHERE c.newsletter = 1), max(o.placed)
FROM orders o JOIN customers c ON c.id = o.customer_id
GROUP BY o.status;
"""


def reopen(api: Api, request: SyncRequest) -> None:
    """Start the stream again, save the shop's tables for SQL, and start a view of them."""
    CopyStream(api, request, lambda _: None).begin()
    source_id, target_id = save_connections(api, request)
    for name in _TABLES:
        table = {"name": name, "connection_profile_id": source_id, "config": {"table": name}}
        api.post("/connectors/cdc/tables", table)
    view = {
        "name": "Orders by status",
        "query": _VIEW.format(target=api.get(f"/connection_profiles/{target_id}")["name"]),
        "parallelism": 1,
        "checkpoint_interval_micros": _CHECKPOINT_SECONDS * 1_000_000,
        "preview_sinks": True,
    }
    api.post("/pipelines", view)


def trade_for_ever(cursor: Cursor) -> NoReturn:
    """From 2 to about 20 sales a second, in slow waves, so that the charts have something to show."""
    random = Random(1)
    while True:
        wave = math.sin(2 * math.pi * time.monotonic() / _SECONDS_PER_WAVE)
        shop.trade(cursor, random, round(10 + 6 * wave) + random.randint(-2, 4))
        time.sleep(1)
