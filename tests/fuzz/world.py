"""One of everything that the API names, so that generated requests get past the look-ups."""

from types import SimpleNamespace
from urllib.parse import urlsplit

from tests.gateway.bodies import config_body, connection_body, ok
from tests.support.databases import PostgresDatabase
from tests.support.loads import Loads
from tests.support.pipelines import Pipelines

QUERY = """CREATE TABLE n WITH (connector = 'impulse', event_rate = '1000', message_count = '3');
SELECT counter % 2 AS k, count(*) FROM n WHERE counter >= 0 GROUP BY k"""
SCHEMA = {"format": {"json": {}}, "fields": [{"name": "id", "type": "int64"}]}


class World:
    """`ids` has real values by a parameter's or a field's name, and `bodies` a valid one by a model's."""

    def __init__(self, stack, port):
        store = urlsplit(stack.store_url)
        server = SimpleNamespace(
            host=store.hostname, port=store.port, user=store.username, password=store.password
        )
        source, target = (PostgresDatabase.create("postgres", server) for _ in range(2))
        source.execute(
            "CREATE TABLE orders (id int PRIMARY KEY, note text); INSERT INTO orders VALUES (1, 'a')"
        )
        pipeline, loads, http = Pipelines(stack).create(QUERY), Loads(stack), stack.http
        run = loads.run(source, target).finished()
        ends = [loads.connection(source), loads.connection(target)]
        config = config_body(*ends)
        config["target"]["spec"]["db"]["database"] = target.name
        connection = connection_body(port=port)
        profile = {"name": "p", "connector": "postgres", "config": connection["spec"]["database"]}
        file = {"path": str(stack.dir.parent / "in.json"), "table_type": "source"}
        table = {"name": "t", "connector": "single_file", "config": file, "schema": SCHEMA}
        spare = ok(http.post("/connections", json=connection))["id"]
        self.ids = {
            "connection_id": [*ends, spare],
            "connectionId": ends,
            "id": ends,
            "database": [source.name],
            "config_id": [run.config_id, ok(http.post("/stream-configs", json=config))["id"]],
            "stream_id": [run.id],
            "run_id": [run.id],
            "verification_id": [loads.verify(run.config_id)["id"]],
            "pipeline_id": [pipeline.finished().id],
            "job_id": [pipeline.job["id"]],
            "epoch": [pipeline.checkpoints[-1]["epoch"]],
            "table_id": [ok(http.post("/connection_tables", json=table))["id"]],
        }
        profiles = [ok(http.post("/connection_profiles", json=profile))["id"], ends[0]]
        self.ids |= {"profile_id": profiles, "connection_profile_id": profiles}
        self.spare_id, named = spare, {"connections": [connection | {"name": "applied"}]}
        self.bodies = {
            "ConnectionBody": connection,
            "UnsavedConnection": connection,
            "ConfigBody": config,
            "UnsavedCheck": {"config": config},
            "TableChange": {"resync": ["orders"]},
            "ApplyBody": named,
            "PipelineBody": {"name": "p", "query": "", "parallelism": 1},
            "ProfileBody": profile,
            "TableBody": table,
            "Schema": SCHEMA,
        }
