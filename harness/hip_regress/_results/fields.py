"""Reads stored data field by field, so that a damaged file fails here and not in a report."""

from dataclasses import fields
from typing import Any

from hip_regress._calls.symptoms import KINDS, Symptom

REQUIRED: Any = object()
_WORDS = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}
_SYMPTOM_TYPES: dict[str, type] = {"code": int, "amount": int}


def take(table: object, name: str, kind: type, default: Any = REQUIRED) -> Any:
    """Null counts as absent."""
    if not isinstance(table, dict):
        raise ValueError(f"expected a table with `{name}`, not {table!r:.40}")
    value = table.get(name)
    if value is None:
        if default is REQUIRED:
            raise ValueError(f"`{name}` is missing")
        return default
    if type(value) is not kind and (kind, type(value)) != (float, int):
        raise ValueError(f"`{name}` must be {_WORDS[kind]}, not {value!r:.40}")
    if kind in (int, float) and not abs(value) < 2**64:
        raise ValueError(f"`{name}` is out of range")
    return value


def take_list(table: object, name: str, kind: type) -> list[Any]:
    return [take({name: item}, name, kind) for item in take(table, name, list, [])]


def take_choice(table: object, name: str, choices: Any, default: Any = REQUIRED) -> Any:
    value = take(table, name, str, default)
    if value not in choices:
        raise ValueError(f"`{name}` is {value!r:.40}; choose from {', '.join(choices)}")
    return value


def symptom_from(table: dict[str, Any]) -> Symptom:
    for each in fields(KINDS[take_choice(table, "kind", KINDS)]):
        if each.name == "other_calls":
            take_list(table, each.name, str)
        else:
            take(table, each.name, _SYMPTOM_TYPES.get(each.name, str), None)
    return Symptom.from_json({name: value for name, value in table.items() if value is not None})
