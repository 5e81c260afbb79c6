"""The AsyncAPI document of the public subjects, made from the events' models."""

from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema
from pydantic_core import core_schema

from headrace.messages.events import EVENTS, EVENTS_STREAM, NO_RUN, event_subject

_WHEN = {
    "state": "On each change of state, in order.",
    "progress": "At the reporting interval while running. A stream sends one more before its final state.",
    "log": "For each log entry.",
}
_RUN_ID = f"A stream's ID or a job's pub_id; `{NO_RUN}` for a log entry that belongs to neither."
_HEADERS = {
    "type": "object",
    "properties": {"Nats-Msg-Id": {"type": "string", "description": "The same if an event is sent again."}},
    "required": ["Nats-Msg-Id"],
}


class _AsSent(GenerateJsonSchema):
    def field_is_required(self, field: Any, total: bool) -> bool:
        """Defaults are sent too."""
        return field.get("serialization_exclude_if") is None

    def tuple_schema(self, schema: core_schema.TupleSchema) -> JsonSchemaValue:
        """AsyncAPI speaks draft 7 of JSON Schema."""
        return {{"prefixItems": "items"}.get(key, key): v for key, v in super().tuple_schema(schema).items()}


@cache
def document() -> dict[str, Any]:
    models = [model for of_kind in EVENTS.values() for model in of_kind]
    payloads, definitions = models_json_schema(
        [(model, "serialization") for model in models],
        ref_template="#/components/schemas/{model}",
        schema_generator=_AsSent,
    )
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "Headrace events",
            "version": version("headrace"),
            "description": f"Published over NATS, and kept in the JetStream stream `{EVENTS_STREAM}`."
            " Within an event's `version`, fields are only added.",
        },
        "defaultContentType": "application/json",
        "channels": {
            kind: {
                "address": event_subject("{runId}", kind),
                "description": _WHEN[kind],
                "parameters": {"runId": {"description": _RUN_ID}},
                "messages": {m.__name__: {"$ref": f"#/components/messages/{m.__name__}"} for m in of_kind},
            }
            for kind, of_kind in EVENTS.items()
        },
        "operations": {
            f"send{kind.title()}": {"action": "send", "channel": {"$ref": f"#/channels/{kind}"}}
            for kind in EVENTS
        },
        "components": {
            "messages": {
                model.__name__: {"headers": _HEADERS, "payload": payloads[model, "serialization"]}
                for model in models
            },
            "schemas": definitions["$defs"],
        },
    }
