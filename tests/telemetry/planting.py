"""Gives a password to every route that takes one, rightly and wrongly, and knows it in any spelling."""

import base64
import json
from urllib.parse import quote

from tests.gateway.bodies import changed, connection_body
from tests.support.shaping import HASH, columns, shape
from tests.support.streams import following, wait_for

# Every secret has this in it, so neither escaping nor masking a part hides one.
CORE = "xK9planted7Qz"
PASSWORD = f"{CORE}@/:+% '{CORE}"
WRONG = f"not {PASSWORD}"
DECOY = "decoy4plain8sight"  # It is in names, which are no secrets, to show that we look well.


def spellings(secret):
    data = secret.encode()
    found = {data, data.lower(), data.upper(), data.hex().encode(), data.hex().upper().encode()}
    found |= {quote(secret, safe="").encode(), "".join(f"%{byte:02X}" for byte in data).encode()}
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        for shift in range(3):  # The characters at the ends also depend on what stands around it.
            found.add(encode(bytes(shift) + data)[-(-shift * 4 // 3) : (shift + len(data)) * 4 // 3])
    return found


def sightings(secret, places):
    """For each place that has it, the text around it."""
    return {
        name: text[max(0, at - 300) : at + 100]
        for spelling in spellings(secret)
        for name, text in places.items()
        if (at := text.find(spelling)) >= 0
    }


def options(settings):
    escaped = {name: str(value).replace("'", "''") for name, value in settings.items()}
    return ", ".join(f"'{name}' = '{value}'" for name, value in escaped.items())


def set_password(database):
    database.close()
    if database.engine == "postgres":
        literal = PASSWORD.replace("'", "''")
        database.admin.execute(f"ALTER ROLE {database.user} PASSWORD '{literal}'")
    else:
        database.admin.execute("ALTER USER %s IDENTIFIED BY %s", [database.user, PASSWORD])
    database.password = PASSWORD


def _paths(body, start=""):
    for key, value in body.items():
        yield start + key, value
        if isinstance(value, dict):
            yield from _paths(value, f"{start}{key}.")


class Planter:
    """`closed` is a port of the test's own at which nothing listens."""

    def __init__(self, streams, pipelines, source, target, closed, hook):
        self.streams, self.pipelines, self.http = streams, pipelines, streams.stack.http
        self.source, self.target, self.closed, self.hook = source, target, closed, hook
        self.faults = [{"password": WRONG}, {"port": closed}]
        self.runs, self.jobs = [], []
        self.surprises = []  # Requests that did not take the way that they were meant to try.

    def post(self, path, body, status=200, **more):
        answer = self.http.post(path, json=body, **more)
        if answer.status_code not in ((400, 422) if status == 400 else (status,)):
            self.surprises.append(f"{path}, {body}: {answer.status_code} {answer.text}")
        return answer

    def spoil(self, path, body):
        """Each part of the body in turn has the wrong type, and then the whole is broken."""
        for place, value in _paths(body):
            self.post(path, changed(body, place, [value, PASSWORD]), 400)
        self.post(path, [body], 400)
        for text in (json.dumps(body)[:-1], json.dumps(body).replace('"', "'")):
            self.post(path, None, 400, content=text, headers={"Content-Type": "application/json"})

    def connections(self):
        body = connection_body(self.source)
        self.post("/connections/test", body)
        path = f"/connections/{self.post('/connections', body).json()['id']}"
        for method, end in [("GET", ""), ("PUT", "/clone"), ("POST", "/ping"), ("GET", "/databases")]:
            assert self.http.request(method, path + end).is_success
        for fault in self.faults:
            self.post("/connections/test", faulty := connection_body(self.source, **fault), 503)
            assert self.http.put(path, json=faulty).is_success
            assert self.http.get(f"{path}/databases").status_code == 503
        self.spoil("/connections", {key: body[key] for key in ("name", "type", "spec")})
        self.post("/connections", connection_body(self.source, host=self.source.url), 400)
        self.post(
            "/connections", connection_body(self.source, ssl={"mode": "require", "client_key": PASSWORD}), 400
        )
        endpoint = f"http://127.0.0.1:{self.closed}"
        keys = {"accessKey": "me", "secretKey": PASSWORD, "sessionToken": PASSWORD}
        s3 = {"region": "us-east-1", "endpoint": endpoint, "credentials": keys}
        self.post("/connections", {"name": "s3", "type": "files", "spec": {"s3": s3}})
        snowflake = {"account": "a-b", "username": "me", "password": PASSWORD, "endpoint": endpoint}
        self.post("/connections", {"name": "snow", "type": "snowflake", "spec": {"snowflake": snowflake}})
        assert self.http.get("/connections", headers={"X-API-Key": CORE}).status_code == 401
        assert self.http.get("/connections", params={"password": PASSWORD}).status_code < 500

    def documents(self):
        source = self.source
        text = f"""connections:
  - {{name: {source.name}, type: {source.engine}, host: {source.host}, port: {source.port}, username: me,
     password: "{PASSWORD}"}}
"""
        self.post("/apply", {"document": text})
        self.post("/apply", {"document": text.replace(PASSWORD, WRONG)}, params={"dryRun": True})
        secrets = {"HEADRACE_SECRET_GIVEN": PASSWORD}
        self.post("/apply", {"document": text.replace(PASSWORD, "{{ GIVEN }}"), "secrets": secrets})
        mistakes = [('"}', "}"), ("password:", "pasword:"), (f'"{PASSWORD}"', f"[{CORE}]")]
        mistakes += [(f'"{PASSWORD}"', f"{sign}{CORE}") for sign in "*!@"]
        for right, wrong in mistakes:
            self.post("/apply", {"document": text.replace(right, wrong)}, 400)

    def stream_runs(self):
        streams, source, target = self.streams, self.source, self.target
        masks = shape({DECOY: columns(mail=HASH)}, hashKey="{{ PLANTED }}")
        config = streams.configure(source, target, entry=masks, name=DECOY)
        self.post(f"/stream-configs/{config}/check", None)
        self.runs.append(run := following(streams.start(config)))
        source.execute(f"INSERT INTO {DECOY} VALUES (2, 'bob')")
        wait_for(run, lambda: target.value(f"SELECT count(*) FROM {DECOY}") == 2)
        run.post("stop")
        stored = self.http.get(f"/stream-configs/{config}").json()
        self.post("/stream-configs", changed(stored, "source.connections[0].shape.hashKey", PASSWORD), 400)
        entries = [streams.entry(source, connectionId=streams.connection(source, **f)) for f in self.faults]
        for entry in [*entries, streams.entry(source, [f"{DECOY}_gone"])]:
            failing = streams.store(target, mode="load", source={"connections": [entry]})
            self.post(f"/stream-configs/{failing}/check", None)
            self.runs.append(run := streams.start(failing))
            run.failure()

    def profiles(self):
        body = {
            "name": self.source.name + "_profile",
            "connector": self.source.engine,
            "config": self.source.login,
        }
        assert not self.post("/connection_profiles/test", body).json()["error"]
        profile = self.post("/connection_profiles", body).json()["id"]
        assert self.http.get(f"/connection_profiles/{profile}/autocomplete").is_success
        for fault in self.faults:
            faulty = body | {"config": self.source.login | fault}
            assert self.post("/connection_profiles/test", faulty).json()["error"]
        self.spoil("/connection_profiles", body | {"name": "spoiled"})
        self.post(
            "/connection_profiles",
            body | {"name": "url", "config": self.source.login | {"host": self.source.url}},
            400,
        )
        login = f"me:{quote(PASSWORD, safe='')}@127.0.0.1:{self.closed}"
        sasl = {"type": "sasl_plain", "username": "me", "password": PASSWORD}
        for connector, config in {
            "kafka": {"bootstrap_servers": f"127.0.0.1:{self.closed}", "authentication": sasl},
            "nats": {"servers": f"nats://{login}"},
        }.items():
            name = f"{self.source.name}_{connector}"
            self.post("/connection_profiles", {"name": name, "connector": connector, "config": config})
        config = {"endpoint": f"http://{login}/hook?token={CORE}", "headers": f"X-Key:{PASSWORD}"}
        table = {"name": self.source.name, "connector": "webhook", "config": config}
        table["schema"] = {"format": {"json": {}}, "fields": []}
        self.post("/connection_tables", table)
        assert '"error":true' in self.post("/connection_tables/test", table).text.replace(" ", "")

    def _script(self, source=None, target=None):
        reading = {
            "connector": "cdc",
            "database_type": self.source.engine,
            "table": DECOY,
        } | self.source.login
        writing = {"connector": self.target.engine, "table": "view"} | self.target.login
        return f"""
            CREATE TABLE a WITH ({options(reading | (source or {}))});
            -- CREATE TABLE old WITH ({options(reading)});
            CREATE TABLE b (id int PRIMARY KEY) WITH ({options(writing | (target or {}))});
            INSERT INTO b SELECT id FROM a
        """

    def pipeline_jobs(self):
        create = self.pipelines.create
        self.jobs.append(view := create(self._script(), name=DECOY, checkpoint_interval_micros=1_000_000))
        view.running().stop()
        assert self.target.value("SELECT count(*) FROM view") == 2
        for fault in self.faults:
            self.pipelines.refusal(self._script(source=fault))
        self.jobs.append(create(self._script(target={"password": WRONG})))
        self.jobs[-1].failure()
        # This server repeats the login that it refuses.
        hook = {"connector": "webhook", "format": "json"}
        hook["endpoint"] = self.hook.url.replace("://", f"://me:{quote(PASSWORD, safe='')}@")
        query = f"""
            CREATE TABLE a WITH (connector = 'impulse', event_rate = '100');
            CREATE TABLE b WITH ({options(hook)}); INSERT INTO b SELECT counter FROM a
        """
        self.jobs.append(create(query))
        assert "401" in self.jobs[-1].failure()

    def scripts(self):
        start = (
            f"CREATE TABLE b (id int) WITH (connector = 'postgres', host = '127.0.0.1', port = {self.closed},"
        )
        for end in [
            f"password = '{CORE}' table = 'b')",
            f"password '{CORE}')",
            f"password = '{CORE})",
            f"password = {CORE})",
            f'password = "{CORE}")',
            f"password = '{CORE}' || '{CORE}')",
            f"password = '{PASSWORD}')",
            f"password = '{CORE}', password = '{CORE}')",
            f"pasword = '{CORE}')",
            f"url = '{self.target.url}')",
            f"password = '{CORE}'); SELECT FROM WHERE",
        ]:
            query = f"{start} username = 'me', database = 'd', {end}; INSERT INTO b SELECT 1"
            self.post("/pipelines/validate_query", {"query": query})
            self.post("/pipelines", {"name": "mistaken", "query": query, "parallelism": 1}, 400)
        self.spoil("/pipelines", {"name": "spoiled", "query": self._script(), "parallelism": 1})

    def read_back(self):
        lists = (
            "connections stream-configs streams overview connection_profiles connection_tables pipelines jobs"
        )
        paths = [f"/{name}" for name in lists.split()]
        for run in self.runs:
            paths += [f"/streams/{run.id}/{what}" for what in ("stats", "report", "rejects", "logs")]
            paths += [f"/stream-configs/{run.config_id}{end}" for end in ("", "/history")]
        for job in self.jobs:
            paths += [job.path, *(f"{job.job_path}/{what}" for what in ("errors", "checkpoints"))]
        for path in paths:
            assert self.http.get(path).is_success, path
