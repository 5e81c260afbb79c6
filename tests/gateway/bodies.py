"""Request bodies, and ways to read the answers."""

import copy
import re

PASSWORD = "s3cret-that-must-not-show"
CONFIRM = {"X-Confirm-Delete": "true"}
NO_NATS = "nats://127.0.0.1:1"


def connection_body(database=None, /, *, ssl=None, **changes):
    """For a `Database`, or else for a closed port."""
    spec = {"host": "127.0.0.1", "port": 1, "username": "me", "password": PASSWORD, "database": "shop"}
    if database:
        spec = {
            "host": database.host,
            "port": database.port,
            "username": database.user,
            "password": database.password,
            "database": database.name,
        }
    kind = "mysql" if database and database.engine != "postgres" else "postgresql"
    return {"name": "shop", "type": kind, "spec": {"database": spec | changes}, "ssl": ssl}


def config_body(source_id, target_id):
    return {
        "name": "shop to warehouse",
        "mode": "load",
        "source": {"connections": [{"connectionId": source_id, "tables": [{"name": "orders"}]}]},
        "target": {"id": target_id, "spec": {"db": {"database": "warehouse"}}},
    }


def changed(body, path, value):
    """A copy of `body` with `value` at a path such as `source.connections[0].alias`."""
    *steps, last = (int(step) if step.isdigit() else step for step in re.findall(r"\w+", path))
    place = result = copy.deepcopy(body)
    for step in steps:
        place = place[step] if isinstance(step, int) else place.setdefault(step, {})
    place[last] = value
    return result


def ok(response):
    assert response.status_code == 200, response.text
    assert PASSWORD not in response.text
    return response.json()


def refusal(response, status=400):
    """Check the envelope, and return its field and its text."""
    assert response.status_code == status, response.text
    assert PASSWORD not in response.text
    body = response.json()
    assert (body["type"], body["code"]) == {
        400: ("validation", "VALIDATION_FAILED"),
        401: ("authentication", "UNAUTHORIZED"),
        404: ("not_found", "NOT_FOUND"),
        409: ("conflict", "CONFLICT"),
        503: ("connection", "CONNECTION_FAILED"),
    }[status]
    assert body["details"]["reason"] in body["error"]
    return body["details"].get("field"), body["error"]
