"""TLS against real servers that accept nothing else from the logins under test."""

import base64
import re
import tempfile
from pathlib import Path

import pytest

from headrace_cli.servers import MySQLServer, PostgresServer, account
from tests.gateway.bodies import PASSWORD, config_body, connection_body, ok, refusal
from tests.support.certificates import CA, OTHER_CA, SERVER, issue
from tests.support.databases import MySQLDatabase, PostgresDatabase
from tests.support.servers import MYSQL_VERSION, POSTGRES_VERSION, running
from tests.support.tables import fill

CLIENT, OUTSIDER = issue("certified", CA), issue("certified", OTHER_CA)

HBA = """
host all postgres all scram-sha-256
hostssl all certified all scram-sha-256 clientcert=verify-ca
hostssl all all all scram-sha-256
"""


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.fixture(scope="module", params=["postgres", "mysql"])
def secured(request):
    """A database whose owner must use TLS, and where the login `certified` must show a certificate too."""
    with tempfile.TemporaryDirectory(prefix="headrace-test-") as name:
        folder = Path(name)
        account.hand_over(folder)
        for file, text in {"ca": CA.pem, "cert": SERVER.pem, "key": SERVER.key_pem, "hba": HBA}.items():
            (folder / file).touch(mode=0o600)
            (folder / file).write_text(text)
            account.hand_over(folder / file)
        files = {part: folder / part for part in ("ca", "cert", "key")}
        if request.param == "postgres":
            settings = {f"ssl_{part}_file": path for part, path in files.items()}
            settings |= {"ssl": "on", "hba_file": folder / "hba", "fsync": "off"}
            with running(PostgresServer, POSTGRES_VERSION, settings) as server:
                database = PostgresDatabase.create("postgres", server)
                database.admin.execute("CREATE ROLE certified LOGIN PASSWORD %s", [PASSWORD])
                yield database
                database.close()
        else:
            with running(
                MySQLServer, MYSQL_VERSION, {f"ssl-{part}": path for part, path in files.items()}
            ) as server:
                database = MySQLDatabase.create("mysql", server)
                database.admin.execute(
                    f"ALTER USER {database.user} REQUIRE SSL;"
                    "CREATE USER certified IDENTIFIED BY %s REQUIRE X509;"
                    f"GRANT SELECT ON {database.name}.* TO certified",
                    [PASSWORD],
                )
                yield database
                database.close()


@pytest.mark.parametrize(
    ("mode", "ca", "host", "fault"),
    [
        ("disabled", None, "127.0.0.1", "TLS|SSL|encryption|Access denied"),
        ("require", None, "localhost", None),
        ("require", OTHER_CA, "localhost", None),
        ("verify-ca", CA, "localhost", None),
        ("verify-ca", OTHER_CA, "127.0.0.1", "certificate"),
        ("verify-ca", None, "127.0.0.1", "certificate"),
        ("verify-full", CA, "127.0.0.1", None),
        ("verify-full", CA, "localhost", "localhost.*certificate|certificate.*localhost"),
        ("verify-full", OTHER_CA, "127.0.0.1", "certificate"),
    ],
)
def test_each_mode_checks_what_it_says(http, secured, mode, ca, host, fault):
    ssl = {"mode": mode, "ca": encoded(ca.pem) if ca else None}

    response = http.post("/connections/test", json=connection_body(secured, host=host, ssl=ssl))

    assert re.search(fault, refusal(response, 503)[1]) if fault else ok(response)


def test_a_client_certificate_is_shown_and_its_key_is_kept_secret(http, secured):
    def body(client=None):
        own = {"client_cert": client.pem, "client_key": encoded(client.key_pem)} if client else {}
        ssl = {"mode": "verify-full", "ca": CA.pem} | own
        return connection_body(secured, username="certified", password=PASSWORD, ssl=ssl)

    refusal(http.post("/connections/test", json=body()), 503)
    refusal(http.post("/connections/test", json=body(OUTSIDER)), 503)
    answer = ok(http.post("/connections", json=body(CLIENT)))
    path = f"/connections/{answer['id']}"

    assert answer["ssl"] == {"mode": "verify-full", "ca": encoded(CA.pem), "client_cert": encoded(CLIENT.pem)}
    ok(http.put(path, json=answer))
    ok(http.post(f"{path}/ping"))


def test_a_load_runs_over_tls_at_both_ends(http, loads, secured):
    secured.admin.execute("CREATE TABLE items (id int PRIMARY KEY, body text)")
    fill(secured.admin, "items", rows := [(number, f"{number:04}" * 2000) for number in range(1000)])
    secured.admin.execute(f"GRANT SELECT ON items TO {secured.user}")
    ssl = {"mode": "verify-full", "ca": CA.pem}
    connection_id = ok(http.post("/connections", json=connection_body(secured, ssl=ssl)))["id"]
    body = config_body(connection_id, connection_id)
    body["source"]["connections"][0] |= {
        "tables": [],
        "queries": [{"name": "twin", "query": "SELECT id, body FROM items"}],
    }
    body["target"]["spec"]["db"]["database"] = secured.name

    loads.start(ok(http.post("/stream-configs", json=body))["id"]).finished()

    assert secured.admin.rows("SELECT id, body FROM twin ORDER BY id") == rows


def test_require_never_falls_back_to_plain_text(http, new_database):
    body = connection_body(new_database("postgres"), ssl={"mode": "require"})

    assert re.search("TLS|SSL", refusal(http.post("/connections/test", json=body), 503)[1])


@pytest.mark.parametrize(
    ("field", "ssl"),
    [
        ("ssl.mode", {"mode": "prefer"}),
        ("ssl.ca", {"ca": "/some/file.pem"}),
        ("ssl.ca", {"ca": encoded("not a certificate")}),
        ("ssl.client_key", {"client_cert": CLIENT.pem}),
        ("ssl.client_key", {"client_cert": CLIENT.pem, "client_key": OUTSIDER.key_pem}),
        ("ssl.client_key", {"client_cert": CLIENT.pem, "client_key": CLIENT.pem}),
        ("ssl.client_cert", {"client_cert": CLIENT.pem + CLIENT.key_pem, "client_key": CLIENT.key_pem}),
    ],
)
def test_unusable_certificates_are_refused_at_once(http, field, ssl):
    assert refusal(http.post("/connections", json=connection_body(ssl=ssl)))[0] == field
