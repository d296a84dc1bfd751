"""The JSON Schema of a model file, from the declarations by which such files are read."""

import json
from typing import Any, get_type_hints

import msgspec

from mltool.algorithms.fitting import Fitted
from mltool.algorithms.registry import REGISTRY, load
from mltool.core.option_names import spelled_within
from mltool.interfaces.algorithm import Algorithm
from mltool.interfaces.learner import Learner
from mltool.interfaces.searcher import Searcher
from mltool.jobs.evolve import checkpoint
from mltool.modelfile import forecast, policy, rules
from mltool.modelfile.codec import Member, PackedArray, part_types
from mltool.modelfile.file import READABLE_VERSIONS
from mltool.modelfile.multi_target import MultiTargetModel
from mltool.modelfile.supervised import SupervisedModel
from mltool.modelfile.unsupervised import UnsupervisedModel
from mltool.options.flags import as_flag

Schema = dict[str, Any]

KINDS = {
    SupervisedModel.kind: SupervisedModel,
    UnsupervisedModel.kind: UnsupervisedModel,
    MultiTargetModel.kind: MultiTargetModel,
    rules.KIND: rules.RulesModel,
    policy.KIND: policy.PolicyModel,
    forecast.KIND: forecast.ForecastRecord,
    checkpoint.KIND: checkpoint.SavedSearch,
}
ENVELOPE = {
    "format_version": {"enum": list(READABLE_VERSIONS)},
    "kind": {"enum": list(KINDS)},
    "checksum": {"type": "string", "pattern": "^[0-9a-f]{8}$"},
}


def schema_text() -> str:
    """With a definition to a line."""
    schema = spelled_within(model_schema(), as_flag)
    definitions = _lines(dict(sorted(schema.pop("$defs").items())))
    return f'{{\n{_lines(schema)},\n"$defs": {{\n{definitions}\n}}\n}}\n'


def _with_envelope(model: Schema) -> Schema:
    file = _extended(model, ENVELOPE)
    optional = {"provenance": {"type": "object"}, "plugins": {"type": "object"}}
    return file | {"properties": file["properties"] | optional}


def _lines(members: Schema) -> str:
    return ",\n".join(f'"{key}": {json.dumps(value, ensure_ascii=False)}' for key, value in members.items())


def model_schema() -> Schema:
    parts = {name: _parts(load(name, Algorithm)) for name in REGISTRY}
    types = [*KINDS.values(), Member, PackedArray, *(kind for one in parts.values() for kind in one.values())]
    drawn, definitions = msgspec.json.schema_components(types, schema_hook=_custom)
    schema_of = dict(zip(types, drawn, strict=True))
    by_algorithm = {name: _stored({key: schema_of[kind] for key, kind in one.items()}) for name, one in parts.items()}

    # A trained model spreads its fitted learner over its own keys, and several of them repeat two of those keys.
    member = definitions["Member"]
    for kind in (SupervisedModel, UnsupervisedModel):
        trained = definitions[kind.__name__]
        del trained["properties"]["fitted"]
        trained["required"].remove("fitted")
        trained |= _extended(trained, member["properties"])
    definitions["MultiTargetModel"] = _extended(definitions["MultiTargetModel"], {"algorithm": {}, "settings": {}})
    for kind in (Member, *KINDS.values()):
        definitions[kind.__name__] |= _ref("ByAlgorithm")

    files = {name: _with_envelope(definitions[kind.__name__]) for name, kind in KINDS.items()}
    for kind in set(KINDS.values()) - {SupervisedModel}:  # Only that one is also nested.
        del definitions[kind.__name__]
    definitions |= {f"{name}-file": file for name, file in files.items()}
    definitions["ByAlgorithm"] = _cases("algorithm", by_algorithm)
    definitions["Array"] = {"anyOf": [_ref("PlainArray"), _ref("PackedArray")]}
    cells = [{"type": ["number", "boolean"]}, {"enum": ["nan", "inf", "-inf"]}, _ref("PlainArray")]
    definitions["PlainArray"] = {"type": "array", "items": {"anyOf": cells}}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$comment": "Written by `make references`.",
        "title": "An mltool model file",
        **_cases("kind", {name: _ref(f"{name}-file") for name in KINDS}),
        "$defs": definitions,
    }


def _parts(algorithm: type[Algorithm]) -> dict[str, Any]:
    if issubclass(algorithm, Learner):
        return part_types(algorithm)
    if issubclass(algorithm, Searcher):
        return {"settings": algorithm, "state": get_type_hints(algorithm.start)["return"] | None}
    return {"settings": algorithm}


def _stored(parts: Schema) -> Schema:
    """A searcher's state lies inside its checkpoint's progress."""
    if state := parts.pop("state", None):
        parts["progress"] = {"properties": {"state": state}}
    return {"properties": parts}


def _custom(kind: type) -> Schema:
    return _ref("Member" if kind is Fitted else "Array")


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _extended(struct: Schema, more: Schema) -> Schema:
    return struct | {"properties": more | struct["properties"], "required": [*more, *struct["required"]]}


def _cases(key: str, cases: dict[str, Schema]) -> Schema:
    """An object whose other keys depend on the value of one."""
    branches = [{"if": {"properties": {key: {"const": value}}}, "then": then} for value, then in cases.items()]
    return {"type": "object", "required": [key], "properties": {key: {"enum": list(cases)}}, "allOf": branches}
