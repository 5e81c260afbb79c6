"""Keeps generated requests from naming any server but the test's own."""

import re

LOOPBACK = "127.0.0.1"

_QUERY_WITH_OPTIONS = re.compile("connector", re.IGNORECASE)


def confined(value, port, key=""):
    """With every address, given or by default, replaced by that port on loopback."""
    url = f"http://{LOOPBACK}:{port}"
    if isinstance(value, list):
        return [confined(each, port, key) for each in value]
    if isinstance(value, str):
        return (
            url if "://" in value else "" if key == "query" and _QUERY_WITH_OPTIONS.search(value) else value
        )
    if not isinstance(value, dict):
        return value
    ours = {
        **dict.fromkeys(("host", "bind_address"), LOOPBACK),
        **dict.fromkeys(("endpoint", "aws_endpoint", "url"), url),
        "port": port,
        "servers": f"nats://{LOOPBACK}:{port}",
        "bootstrap_servers": f"{LOOPBACK}:{port}",
        "account": "test",
        "bucket": "test",
        # These may name other brokers.
        "client_configs": {},
        "connection_properties": {},
    }
    made = {name: ours[name] if name in ours else confined(each, port, name) for name, each in value.items()}
    if "host" in made or "bind_address" in made:
        made["port"] = port
    elif "port" in made and key == "config" and "database" not in made:
        made["bind_address"] = LOOPBACK
    if (
        key == "glue_catalog_config"
        or made.keys() & {"account", "stream_name"}
        or (key == "s3" and "region" in made)
    ):
        made["endpoint"] = url
    if key == "storage_options":
        made["aws_endpoint"] = url
    return made
