"""The topics as an AsyncAPI 3 document and as JSON Schemas, both derived from their table."""

import ast
import inspect
from itertools import pairwise
from typing import Any

from pydantic import BaseModel, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import ModelSchema, TaggedUnionSchema

from pipeline.app.api.operation import Json
from pipeline.app.version import VERSION
from pipeline.app.wiring import INPUTS, TOPICS
from streams.clock import DAY_MS
from streams.settings import KafkaSettings
from streams.topic import Topic

DESCRIPTION = (
    "One JSON object for each Kafka record. Outputs are delivered at least once: keep the highest "
    "`version` of each key. Names carry units, unknown is null, and unknown fields are ignored."
)
CLOUD_EVENTS = {
    "type": "object",
    "properties": {
        "ce_specversion": {"const": "1.0"},
        "ce_id": {"type": "string", "description": "The same each time a record is delivered."},
        "ce_source": {"const": "/gridtide"},
        "ce_type": {"type": "string"},
        "content-type": {"const": "application/json"},
    },
}


class _Described(GenerateJsonSchema):
    """Describes each field by its docstring.

    pydantic can do that too, but reads the sources at import, which would slow every command.
    """

    def model_schema(self, schema: ModelSchema) -> Json:
        described = super().model_schema(schema)
        lineage = schema["cls"].__mro__
        for model in lineage[: lineage.index(BaseModel)]:
            [definition] = ast.parse(inspect.getsource(model)).body
            assert isinstance(definition, ast.ClassDef)
            for pair in pairwise(definition.body):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        field = described["properties"].get(name, {})
                        field.setdefault("description", inspect.cleandoc(text))
        return described

    def tagged_union_schema(self, schema: TaggedUnionSchema) -> Json:
        """Every class but the default one needs its `kind`."""
        choose = schema["discriminator"]
        default = choose({}) if callable(choose) else None
        choices: dict[str, Json] = {}
        for tag, choice in schema["choices"].items():
            described = self.generate_inner(choice)
            tagged = described if tag == default else {"allOf": [described], "required": ["kind"]}
            choices[str(described)] = tagged
        return {"anyOf": list(choices.values())}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema(topic: Topic[Any]) -> Json:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **topic.adapter.json_schema(schema_generator=_Described),
        "title": topic.name,
    }


def asyncapi(kafka: KafkaSettings) -> Json:
    """Written from gridtide's side: it receives the inputs, and sends the rest."""
    payloads, shared = TypeAdapter.json_schemas(
        [(topic.name, "validation", topic.adapter) for topic in TOPICS],
        ref_template="#/components/schemas/{model}",
        schema_generator=_Described,
    )
    host = (kafka.bootstrap_servers or "localhost:9092").split(",")[0]
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "gridtide", "version": VERSION, "description": DESCRIPTION},
        "defaultContentType": "application/json",
        "servers": {"kafka": {"host": host, "protocol": "kafka-secure" if kafka.tls else "kafka"}},
        "channels": {t.name: _channel(t, kafka, payloads[t.name, "validation"]) for t in TOPICS},
        "operations": {topic.name: _operation(topic) for topic in TOPICS},
        "components": {"schemas": shared["$defs"]},
    }


def _channel(topic: Topic[Any], kafka: KafkaSettings, payload: Json) -> Json:
    key = {"type": "string", "description": "/".join(topic.key)}
    message = {"payload": payload, "bindings": {"kafka": {"key": key}}}
    if topic not in INPUTS:
        message["headers"] = CLOUD_EVENTS
    retention = {
        "cleanup.policy": ["compact" if topic.compacted else "delete"],
        "retention.ms": topic.retention_days * DAY_MS if topic.retention_days else -1,
    }
    binding = {"partitions": topic.partitions(kafka.partitions), "topicConfiguration": retention}
    return {
        "address": kafka.topic_prefix + topic.name,
        "summary": topic.summary,
        "messages": {"event": message},
        "bindings": {"kafka": binding},
    }


def _operation(topic: Topic[Any]) -> Json:
    return {
        "action": "receive" if topic in INPUTS else "send",
        "channel": {"$ref": f"#/channels/{topic.name}"},
    }
