"""Reading JSON that a server wrote, which may hold anything."""

import json
import math
import re
from typing import Any

# What reading a value of the wrong shape raises.
SHAPE_ERRORS = (LookupError, TypeError, AttributeError, ValueError)
_SURROGATE = re.compile("[\ud800-\udfff]")


def parsed(text: str) -> Any:
    """The value, fit to be stored, or None if `text` is not JSON."""
    try:
        return storable(json.loads(text))
    except (ValueError, RecursionError):
        return None


def storable(value: Any) -> Any:
    """`value` without lone surrogates, NaN or infinities, which UTF-8 and strict JSON cannot hold."""
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {storable(name): storable(item) for name, item in value.items()}
    if isinstance(value, list):
        return [storable(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def dig(value: Any, *path: str | int) -> Any:
    """What lies at `path`, or None."""
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value
