"""Real database and NATS servers on loopback, found on PATH or installed without root."""

from headrace_cli.servers.mysql import MariaDBServer, MySQLServer
from headrace_cli.servers.nats import NatsServer
from headrace_cli.servers.postgres import PostgresServer
from headrace_cli.servers.server import Server

__all__ = ["MariaDBServer", "MySQLServer", "NatsServer", "PostgresServer", "Server"]
