"""Reads YAML or JSON that a person wrote. The schema, not YAML's guess, says what type a value has."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NoReturn, TypeVar

import yaml
from pydantic import BaseModel, JsonValue, ValidationError

from headrace.errors import Refused, nearest
from headrace_gateway import errors
from headrace_gateway.errors import Invalid
from headrace_gateway.screening import MAX_DEPTH, MAX_VALUES, check_value

M = TypeVar("M", bound=BaseModel)
Schema = Mapping[str, Any]

MAX_CHARACTERS = 16_000_000  # With those that anchors repeat.
MAX_PATH_LENGTH = 1000

_INTEGER = re.compile(r"-?(0|[1-9][0-9_]{0,30})")
_LAST_STEP = re.compile(r"(^|[.\[])[^.\[]*$")
_JSON_ONLY = re.compile(r"\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|[\x7f-\x9f\u2028\u2029]")
_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"
_BOOLEANS = yaml.SafeLoader.bool_values


class Document:
    """`spellings` has, for a model's name, the keys that a document writes in place of the model's own.

    `fill` gets each text with its path and whether it is a secret.
    """

    def __init__(
        self, text: str, spellings: Mapping[str, Mapping[str, str]], fill: Callable[[str, str, bool], str]
    ) -> None:
        self._root, self._spellings, self._fill = _composed(_as_yaml(text)), spellings, fill
        self._places: dict[str, tuple[yaml.Node, str]] = {"": (self._root, "")}
        self._schemas: Schema = {}
        self._values = self._characters = 0

    def read(self, model: type[M]) -> M:
        schema = model.model_json_schema()
        self._schemas = schema["$defs"]
        with self.at(""):
            value = self._value(self._root, schema, "", 0)
            check_value("", value)
            try:
                return model.model_validate(value)
            except ValidationError as error:
                raise errors.invalid(error.errors()[0], outer=0) from None

    @contextmanager
    def at(self, path: str) -> Iterator[None]:
        """Refusals from within are about the value at that path, and get their line and column."""
        try:
            yield
        except Refused as refusal:
            field = refusal.field if isinstance(refusal, Invalid) else ""
            known = wanted = f"{path}.{field}".strip(".")
            while known not in self._places:
                known = _LAST_STEP.sub("", known)
            node, key = self._places[known]
            missing = wanted[len(known) :].lstrip(".")
            written = {own: ours for keys in self._spellings.values() for ours, own in keys.items()}
            problem = f"{written.get(missing, missing) or key}: {refusal.problem}".removeprefix(": ")
            kind = errors.Conflict if isinstance(refusal, errors.Conflict) else Refused
            raise kind(_placed(node.start_mark, problem), remedy=refusal.remedy) from None

    def _value(self, node: yaml.Node, schema: Schema, path: str, depth: int) -> JsonValue:
        self._count(node, depth)
        options = list(self._options(schema))
        if name := _unquoted_template(node):
            self._characters += len(name)
            return self._text(f"{{{{ {name} }}}}", options, path)
        if isinstance(node, yaml.MappingNode):
            return self._object(node, _of_type(options, "object"), path, depth)
        if isinstance(node, yaml.SequenceNode):
            item, items = _of_type(options, "array").get("items", {}), []
            for number, each in enumerate(node.value):
                self._places[f"{path}[{number}]"] = (each, self._places[path][1])
                items.append(self._value(each, item, f"{path}[{number}]", depth + 1))
            return items
        assert isinstance(node, yaml.ScalarNode)
        return self._scalar(node, options, path)

    def _count(self, node: yaml.Node, depth: int) -> None:
        self._values += 1
        self._characters += len(node.value) if isinstance(node, yaml.ScalarNode) else 0
        for is_past, limit in (
            (depth > MAX_DEPTH, f"{MAX_DEPTH} levels"),
            (self._values > MAX_VALUES, f"{MAX_VALUES:,} values"),
            (self._characters > MAX_CHARACTERS, f"{MAX_CHARACTERS:,} characters"),
        ):
            if is_past:
                raise Invalid("", f"With its anchors, the document has over {limit}.", remedy="Split it.")

    def _options(self, schema: Schema) -> Iterator[Schema]:
        if "$ref" in schema:
            yield from self._options(self._schemas[schema["$ref"].rpartition("/")[2]])
        elif "anyOf" in schema:
            for each in schema["anyOf"]:
                yield from self._options(each)
        else:
            yield schema

    def _object(self, node: yaml.MappingNode, schema: Schema, path: str, depth: int) -> JsonValue:
        fields = schema.get("properties", {})
        respelled = self._spellings.get(schema.get("title", ""), {})
        names = {name: name for name in fields if name not in respelled.values()} | dict(respelled)
        members = {}
        for written, (key, value) in self._members(node, path, depth).items():
            name = names.get(written, written)
            inner = f"{path}.{name}".lstrip(".")
            if len(inner) > MAX_PATH_LENGTH:
                problem = f"With the keys above it, this one has over {MAX_PATH_LENGTH:,} characters."
                self._refuse_key(key, path, problem, "Shorten it.")
            self._places[inner] = (key, written)
            if fields and written not in names:
                remedy = nearest(written, names).strip() or f"The settings here are {', '.join(names)}."
                raise Invalid(inner, "There is no such setting.", remedy=remedy)
            others = schema.get("additionalProperties")
            member = fields.get(name, others if isinstance(others, dict) else {})
            members[name] = self._value(value, member, inner, depth + 1)
        return members

    def _members(self, node: yaml.Node, path: str, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """With those that `<<` brings in."""
        if not isinstance(node, yaml.MappingNode) or depth > MAX_DEPTH:
            raise Invalid(
                path, "This cannot be merged.", remedy="Follow << with the anchors of a few mappings."
            )
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        own = {}
        for key, value in node.value:
            self._count(key, depth)
            if key.tag == _MERGE:
                for other in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    self._count(other, depth)
                    for name, member in self._members(other, path, depth + 1).items():
                        merged.setdefault(name, member)
            elif not isinstance(key, yaml.ScalarNode):
                self._refuse_key(key, path, "A key must be text.", "Put it in quotes.")
            elif key.value in own:
                self._refuse_key(key, path, f"{key.value} appears twice.", "Keep one.")
            else:
                own[key.value] = (key, value)
        return merged | own

    def _refuse_key(self, key: yaml.Node, path: str, problem: str, remedy: str) -> NoReturn:
        self._places[path] = (key, "")
        raise Invalid(path, problem, remedy=remedy)

    def _scalar(self, node: yaml.ScalarNode, options: list[Schema], path: str) -> JsonValue:
        text, types = node.value, {option.get("type") for option in options}
        choices = [str(each) for option in options for each in option.get("enum", [])]
        if not node.tag.startswith("tag:yaml.org"):
            raise Invalid(path, "YAML reads a value that begins with ! as a tag.", remedy="Put it in quotes.")
        if node.tag == _NULL and "null" in choices:
            if text.lower() == "null" and not getattr(self._root, "flow_style", False):
                return "null"
            raise Invalid(
                path, "This may mean null, or the default.", remedy='Write "null", or leave it out.'
            )
        if node.tag == _NULL:
            return None
        untyped = None in types and not node.style
        if text.lower() in _BOOLEANS and ("boolean" in types or (untyped and text in ("true", "false"))):
            return _BOOLEANS[text.lower()]
        if _INTEGER.fullmatch(text) and ("integer" in types or untyped):
            with suppress(ValueError):
                return int(text)
        for choice in choices:
            if choice.lower() == text.lower():
                return choice
        if choices and (hint := nearest(text, choices)):
            raise Invalid(path, f"There is no choice {text}.", remedy=hint.strip())
        return self._text(text, options, path)

    def _text(self, text: str, options: list[Schema], path: str) -> str:
        try:
            return self._fill(text, path, any(option.get("format") == "password" for option in options))
        except Refused as refusal:
            raise Invalid(path, refusal.problem, remedy=refusal.remedy) from None


def _of_type(options: list[Schema], kind: str) -> Schema:
    return next((option for option in options if option.get("type") == kind), {})


def _unquoted_template(node: yaml.Node) -> str | None:
    """To YAML, `{{ NAME }}` is a mapping whose key is a mapping."""
    for _ in range(2):
        if not isinstance(node, yaml.MappingNode) or len(node.value) != 1 or node.value[0][1].value:
            return None
        node = node.value[0][0]
    return str(node.value) if isinstance(node, yaml.ScalarNode) else None


def _placed(mark: Any, problem: str) -> str:
    return f"Line {mark.line + 1}, column {mark.column + 1}: {problem}"


def _as_yaml(text: str) -> str:
    """JSON is YAML, but for surrogate pairs and a few characters that YAML refuses or takes for line ends."""
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return text

    def escaped(found: re.Match[str]) -> str:
        character = json.loads(f'"{found[0]}"')
        return found[0] if character == "\\" else f"\\U{ord(character):08x}"

    return _JSON_ONLY.sub(escaped, text)


def _composed(text: str) -> yaml.Node:
    try:
        depth = values = 0
        for event in yaml.parse(text, yaml.CSafeLoader):  # Composing recurses and allocates without a limit.
            if (values := values + isinstance(event, yaml.NodeEvent)) > MAX_VALUES:
                raise Refused(f"The document has over {MAX_VALUES:,} values.", remedy="Split it.")
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise Refused(_placed(event.start_mark, f"This is nested over {MAX_DEPTH} levels deep."))
        roots = [root for root in yaml.compose_all(text, yaml.CSafeLoader) if root.tag != _NULL]
    except yaml.MarkedYAMLError as error:
        problem = " ".join(filter(None, [error.problem, error.context]))
        remedy = "Indent with spaces, and put quotes around a value with any of : # { [ * @ in it."
        raise Refused(_placed(error.problem_mark, f"This is not YAML: {problem}."), remedy=remedy) from None
    except yaml.YAMLError:
        raise Refused("The document holds a control character.", remedy="Remove it.") from None
    if len(roots) > 1:
        raise Refused(_placed(roots[1].start_mark, "A second document begins."), remedy="Join the two.")
    if not roots:
        raise Refused("The document is empty.", remedy="Give it connections and streams.")
    return roots[0]
