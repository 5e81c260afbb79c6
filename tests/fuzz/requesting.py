"""Sends schemathesis's requests to a stack of its own. Runs only where there is no network but loopback."""

import copy
import fcntl
import json
import random
import re
import socket
import struct
import sys
from collections import Counter, defaultdict
from pathlib import Path

import hypothesis
import schemathesis
from schemathesis.errors import FailureGroup
from schemathesis.specs.openapi import checks

from tests.fuzz.confining import LOOPBACK, confined
from tests.fuzz.world import QUERY, SCHEMA, World
from tests.support.stacks import Stack

_CHECKS = [
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
_ENDLESS = "GET /api/v1/logs/stream"  # It takes nothing but the key.
_SET_FLAGS, _UP = 0x8914, 1


def _check_isolation():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("This must run in a network namespace of its own.")
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def _blended(valid, generated, chance):
    """With one generated part. Nearly every body that is generated whole fails at its first field."""
    if isinstance(valid, list) and isinstance(generated, list) and valid and generated:
        return [_blended(valid[0], generated[0], chance)]
    if not (isinstance(valid, dict) and isinstance(generated, dict)):
        return generated
    keys = chance.sample(list(generated), min(len(generated), 1))
    return valid | {key: _blended(valid.get(key), generated[key], chance) for key in keys}


class Requester:
    def __init__(self, stack, port, seed):
        self._stack, self._port, self._seed = stack, port, seed
        self._world, self._chance = World(stack, port), random.Random(seed)
        self.statuses, self.faults = defaultdict(Counter), {}
        self._origin = stack.api_url.removesuffix("/api/v1")
        self._profiles = {}  # The last that each connector's own route has made.

    def run(self, operation, examples, mode):
        cases = []

        @hypothesis.seed(self._seed)
        @hypothesis.settings(
            max_examples=examples,
            database=None,
            deadline=None,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(operation.as_strategy(generation_mode=mode))
        def generate(case):
            cases.append(case)

        try:
            generate()
        except hypothesis.errors.Unsatisfiable:  # Nothing in it can be wrong.
            assert mode.is_negative
        for number, case in enumerate(cases):
            self._send(self._prepared(case, first=number == 0))

    def _prepared(self, case, first):
        chance, world = self._chance, self._world
        if first or chance.random() < 0.8:
            for name in case.path_parameters or ():
                case.path_parameters[name] = chance.choice(world.ids[name])
        if case.method.upper() == "PUT" and case.path.endswith("{connection_id}"):
            case.path_parameters["connection_id"] = world.spare_id
        if case.method.upper() == "DELETE" and (first or chance.random() < 0.8):
            case.headers["X-Confirm-Delete"] = "true"
        if isinstance(case.body, dict | list):
            case.body = self._body(case, first)
        return case

    def _body(self, case, first):
        chance, body = self._chance, self._with_ids(copy.deepcopy(case.body))
        schema = next(iter(case.operation.definition.raw["requestBody"]["content"].values()))["schema"]
        model = re.split("/|__", schema.get("$ref", schema.get("title", "")))[-1]
        valid = self._world.bodies.get(model)
        if model == "ApplyBody" and isinstance(body, dict):
            # Its generated text becomes a value within the document, where it is confined like any other.
            connection, field = valid["connections"][0], chance.choice(["name", "type", "spec", "ssl"])
            changed = connection if first else connection | {field: body.get("document")}
            document = json.dumps(confined({"connections": [changed]}, self._port))
            return confined(body, self._port) | {"document": document}
        if valid and (first or chance.random() < 0.7):
            body = valid if first else _blended(valid, body, chance)
        if model.endswith(("TableBody", "ProfileBody")) and isinstance(body, dict) and chance.random() < 0.8:
            body = body | self._fitting(case, model)
        body = confined(body, self._port)
        if isinstance(body, dict):
            if "query" in body and (first or chance.random() < 0.7):
                head, _, words = QUERY.partition(";")  # Only the SELECT is changed, which names no server.
                words = words.split()
                if not first:
                    words[chance.randrange(len(words))] = str(body["query"])
                body["query"] = f"{head}; {' '.join(words)}"
            if body.get("parallelism") in range(3, 65):  # Each would be two processes.
                body["parallelism"] = 2
        return body

    def _fitting(self, case, model):
        """What a table or a profile needs before its `config` is looked at."""
        fitting = {"name": f"n{self._chance.getrandbits(32)}"}
        if model.endswith("TableBody"):
            profile = self._profiles.get(case.path.removesuffix("tables"))
            schema = self._chance.choice([SCHEMA, SCHEMA, None])
            fitting |= {"connection_profile_id": profile, "profile": None, "schema": schema}
        return fitting

    def _with_ids(self, value):
        if isinstance(value, list):
            return [self._with_ids(each) for each in value]
        if not isinstance(value, dict):
            return value
        ids, chance = self._world.ids, self._chance
        return {
            key: chance.choice(ids[key])
            if key in ids and isinstance(each, str) and chance.random() < 0.8
            else self._with_ids(each)
            for key, each in value.items()
        }

    def _send(self, case):
        label = case.operation.label
        response = case.call(base_url=self._origin, headers={"X-API-Key": self._stack.api_key}, timeout=120)
        self.statuses[label][response.status_code] += 1
        if case.path.endswith("/profiles") and response.status_code == 200:
            self._profiles[case.path.removesuffix("profiles")] = response.json()["id"]
        found = ["A fault of the gateway"] if response.status_code == 500 else []
        try:
            case.validate_response(response, checks=_CHECKS)
        except FailureGroup as group:
            found += [f"{each.title}: {each.message[:300]}" for each in group.exceptions]
        for fault in found:
            request = f"{response.request.url} {response.request.body!r:.1500}"
            self.faults.setdefault(f"{label}: {fault[:60]}", f"{fault}\n{request}\n{response.text[:300]}")


def _turn(operation):
    """What changes or deletes the world's objects comes last."""
    return ["GET", "POST", "PATCH", "PUT", "DELETE"].index(operation.method.upper()), -len(operation.path)


def main(folder, seed, *counts):
    """`counts` are of the valid and the invalid requests for each route."""
    _check_isolation()
    with socket.socket() as closed:
        closed.bind((LOOPBACK, 0))
        port = closed.getsockname()[1]
        env = {
            "HEADRACE_FILE_ROOTS": folder,
            "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{port}",
            "AWS_EC2_METADATA_DISABLED": "true",
            **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "test"),
        }
        with Stack(Path(folder) / "stack", **env) as stack:
            schema = schemathesis.openapi.from_dict(stack.http.get("/openapi.json").json())
            requester = Requester(stack, port, int(seed))

            for operation in sorted((each.ok() for each in schema.get_all_operations()), key=_turn):
                for mode, count in zip(("positive", "negative"), map(int, counts), strict=True):
                    if count and operation.label != _ENDLESS:
                        requester.run(operation, count, schemathesis.GenerationMode(mode))
            report = {"statuses": requester.statuses, "faults": requester.faults, "output": stack.output}

    Path(folder, "report.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
