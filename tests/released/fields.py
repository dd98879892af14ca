"""The fields of a JSON value, and their types."""

from collections.abc import Iterator

TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "float",
    str: "string",
    list: "array",
    dict: "object",
}


def fields(value: object) -> list[str]:
    """Such as `.failures[].file: string`. A field of an array's items is listed once for each type that it has."""
    return sorted(set(_walk(value, "")))


def _walk(value: object, path: str) -> Iterator[str]:
    yield f"{path or '.'}: {TYPES[type(value)]}"
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _walk(item, f"{path}.{name}")
    if isinstance(value, list):
        for item in value:
            yield from _walk(item, f"{path}[]")


def lost_fields(released: list[str], current: list[str]) -> list[str]:
    """Those that are gone or have another type. New fields break no promise."""
    return [field for field in released if field not in current]
