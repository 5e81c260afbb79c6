"""One folder for each kind of server, found through the `headrace.connectors` entry points."""

from functools import cache
from importlib.metadata import entry_points

from headrace.connectors.contract import Connector


@cache
def connectors() -> dict[str, Connector]:
    return {point.name: point.load() for point in entry_points(group="headrace.connectors")}
