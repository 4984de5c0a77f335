"""From the ways in which people type a setting to its one form. Each raises ValueError with what to do."""

import json
import re
from collections.abc import Callable
from typing import Any


def lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def without_dollar(value: Any) -> Any:
    return value.strip().removeprefix("$") if isinstance(value, str) else value


def level(value: Any) -> str:
    return str(value).lstrip("Ll")


def listed(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


def names(value: Any) -> list[str]:
    return [name.strip() for item in listed(value) for name in str(item).split(",") if name.strip()]


def conditions(value: Any) -> list[str]:
    pairs = [[part.strip() for part in str(item).split("=", 1)] for item in listed(value)]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise ValueError("write TAG=VALUE, as in duration=long")
    return sorted({"=".join(pair) for pair in pairs})


def one_or_several(value: Any) -> Any:
    distinct = list(dict.fromkeys(map(str, listed(value))))
    return distinct if len(distinct) > 1 else next(iter(distinct), None)


def shaped(pattern: str, example: str, separator: str) -> Callable[[Any], str]:
    """Several values in one word, such as `448x448`. Python may give them as a list."""

    def clean(value: Any) -> str:
        text = separator.join(map(str, listed(value))).lower().replace(" ", "").replace("×", "x")
        if not re.fullmatch(pattern, text):
            raise ValueError(f"write it like {example}")
        return text.replace("$", "")

    return clean


def shard(value: Any) -> str:
    text = shaped(r"\d{1,6}/\d{1,6}", "0/4", "/")(value)
    index, count = map(int, text.split("/"))
    if index >= count:
        raise ValueError("I counts from 0, so it must be below N")
    return text


def json_object(value: Any) -> Any:
    try:
        parsed = json.loads(value) if isinstance(value, str) else value
        parsed = json.loads(json.dumps(parsed, sort_keys=True, allow_nan=False))
    except (ValueError, TypeError, RecursionError):
        parsed = None
    if not isinstance(parsed, dict):
        raise ValueError("""it must be a JSON object, such as '{"top_k": 20}'""")
    return parsed


def variable_name(value: Any) -> str:
    name = str(value).strip()
    # Some keys are valid names too, but those are long and hold small letters.
    if not re.fullmatch(r"[A-Za-z_]\w*", name) or (len(name) >= 30 and not name.isupper()):
        raise ValueError("give the name of the variable, such as GATEWAY_KEY, and not the key itself")
    return name


def header_names(headers: Any) -> Any:
    if not isinstance(headers, dict) or not all(re.fullmatch(r"[\w.-]+", str(name), re.ASCII) for name in headers):
        raise ValueError('a name holds only letters, digits and hyphens, as in { "X-Team" = "${TEAM_TOKEN}" }')
    if own := {str(name).lower() for name in headers} & {"host", "content-length", "content-type", "transfer-encoding"}:
        raise ValueError(f"apieval sets {min(own)} itself. Leave it out")
    return headers


def judge(value: Any) -> str:
    if not (name := str(value).strip()):
        raise ValueError("it is empty. Give PROVIDER/MODEL or a named model")
    return name.lower() if name.lower() == "exact" else name
