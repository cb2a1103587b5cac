"""Writes the JSON Schema of matrix.toml, from the config's records and configuration.md."""

import json
import re
from pathlib import Path
from typing import Any

from msgspec import inspect

from torchmatrix.model.config import Settings

MANUAL = Path(__file__).with_name("configuration.md")
TARGET = Path(__file__).parents[1] / "src/torchmatrix/config/matrix.schema.json"


def schema() -> dict[str, Any]:
    settings = _of(inspect.type_info(Settings), "", _meanings())
    profile = {"type": "object", "additionalProperties": False}
    profile["properties"] = {key: {"$ref": f"#/properties/{key}"} for key in settings["properties"]}
    settings["properties"]["profiles"] = {"type": "object", "additionalProperties": profile}
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": "matrix.toml"} | settings


def _meanings() -> dict[str, str]:
    rows = re.findall(r"(?m)^\| (`.*?`) \|.*?\| (.*) \|$", MANUAL.read_text(encoding="utf-8"))
    return {
        key.replace(".NAME", ""): re.sub(r"\[(.*?)]\(.*?\)", r"\1", meaning)
        for keys, meaning in rows
        for key in re.findall(r"`(.*?)`", keys)
    }


def _of(shape: inspect.Type, key: str, meanings: dict[str, str]) -> dict[str, Any]:
    match shape:
        case inspect.UnionType():
            return _of(shape.types[0], key, meanings)
        case inspect.VarTupleType():  # one value may stand for a list
            item = _of(shape.item_type, key, meanings)
            listed = {"type": "array", "items": item}
            return listed if item.get("type") == "object" else {"anyOf": [listed, item]}
        case inspect.DictType():
            return {"type": "object", "additionalProperties": _of(shape.value_type, key, meanings)}
        case inspect.StructType():
            return _table(shape, key, meanings)
        case inspect.LiteralType():
            return {"enum": list(shape.values)}
        case inspect.IntType() | inspect.FloatType():
            limits = {"minimum": shape.ge, "exclusiveMinimum": shape.gt, "maximum": shape.le}
            kind = "integer" if isinstance(shape, inspect.IntType) else "number"
            return {"type": kind} | {name: n for name, n in limits.items() if n is not None}
        case inspect.BoolType():
            return {"type": "boolean"}
        case inspect.DateType():  # editors differ in the type that they give a TOML date
            return {"format": "date"}
    return {"type": ["string", "number"]}


def _table(shape: inspect.StructType, key: str, meanings: dict[str, str]) -> dict[str, Any]:
    properties = {}
    for field in shape.fields:
        path = f"{key}.{field.encode_name}".lstrip(".")
        described = {"description": meanings[path]} if path in meanings else {}
        properties[field.encode_name] = described | _of(field.type, path, meanings)
    required = [field.encode_name for field in shape.fields if field.required]
    table = {"type": "object", "additionalProperties": False, "properties": properties}
    return table | ({"required": required} if required else {})


if __name__ == "__main__":
    TARGET.write_text(json.dumps(schema(), indent=1) + "\n", encoding="utf-8")
