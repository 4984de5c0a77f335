"""A TOML table as nested dataclasses. Each message names its key."""

from dataclasses import MISSING, fields, is_dataclass
from difflib import get_close_matches
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

import msgspec

from apieval.errors import ApievalError

T = TypeVar("T")


class _BadKey(Exception):
    pass


def typed(shape: type[T], table: dict[str, Any], path: Path, **derived: Any) -> T:
    """`derived` are the fields that the file does not give."""
    try:
        made: T = _instance(shape, table, "", derived)
    except _BadKey as error:
        raise ApievalError(f"{path}: {error}.") from None
    return made


def _instance(shape: Any, table: dict[str, Any], prefix: str, derived: dict[str, Any]) -> Any:
    known = {field.name: field for field in fields(shape) if field.name not in derived}
    for name in table:
        if name not in known:
            hint = "".join(f"; did you mean `{close}`" for close in get_close_matches(name, known, 1))
            raise _BadKey(f"`{prefix}{name}` is not a key{hint}")
    for name, field in known.items():
        if name not in table and field.default is MISSING and field.default_factory is MISSING:
            raise _BadKey(f"`{prefix}{name}` is missing")
    return shape(**derived, **{name: _value(known[name].type, value, prefix + name) for name, value in table.items()})


def _value(shape: Any, value: Any, key: str) -> Any:
    if inner := next(filter(is_dataclass, (shape, *get_args(shape))), None):
        if inner is shape or isinstance(shape, UnionType):
            return _instance(inner, _value(dict[str, Any], value, key), f"{key}.", {})
        if get_origin(shape) is dict:
            tables = _value(dict[str, Any], value, key)
            return {name: _value(inner, one, f"{key}.{name}") for name, one in tables.items()}
        return [_value(inner, one, f"{key}.{place}") for place, one in enumerate(_value(list[Any], value, key))]
    try:
        return msgspec.convert(value if Any in get_args(shape) else _numbers_as_text(value), shape, strict=False)
    except msgspec.ValidationError as error:
        choices = [choice for option in (shape, *get_args(shape)) for choice in get_args(option) if type(choice) is str]
        raise _BadKey(f"`{key}` must be one of {', '.join(choices)}" if choices else f"`{key}`: {error}") from None


def _numbers_as_text(value: Any) -> Any:
    """People write `level = 1` for a tag's value. Where a number belongs, msgspec makes it one again."""
    if isinstance(value, dict):
        return {name: _numbers_as_text(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_numbers_as_text, value))
    return str(value) if type(value) in (int, float) else value
