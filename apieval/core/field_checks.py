"""Checking the values of settings, wherever they were written."""

from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from apieval.core import spellings
from apieval.core.fields import SETTINGS, flag, is_on
from apieval.errors import ApievalError
from apieval.files import Json

_CONFIG = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)
# Closer than this is a slip of the hand. A looser match is often another setting altogether.
NEAR_MISS = 0.8


def checked(values: Mapping[str, Any]) -> Json:
    """Each value in its type. One that is None counts as left out."""
    found, faults = {}, []
    for name, value in values.items():
        if name not in SETTINGS:
            faults.append(f"There is no setting `{name}`.{_hint(name)}")
        elif value is not None:
            try:
                found[name] = _typed(name, value)
            except ValueError as error:
                faults.append(_in_words(name, value, error))
    if faults:
        raise ApievalError("\n".join(faults))
    for name, value in found.items():
        for rival in SETTINGS[name].about.rivals:
            if is_on(value) and is_on(found.get(rival)):
                raise ApievalError(f"{flag(name)} and {flag(rival)} do not go together. Leave one out.")
    return {name: value for name, value in found.items() if value is not None}


def choices_of(name: str) -> tuple[str, ...]:
    kind = SETTINGS[name].type
    return next((get_args(part) for part in (kind, *get_args(kind)) if get_origin(part) is Literal), ())


def _typed(name: str, value: Any) -> Any:
    declared = SETTINGS[name]
    clean = declared.about.clean or (spellings.lower if choices_of(name) else None)
    typed = _adapter(name).validate_python(clean(value) if clean else value)
    return typed.expanduser() if declared.is_path else typed


@cache
def _adapter(name: str) -> TypeAdapter[Any]:
    kind, about = SETTINGS[name].type, SETTINGS[name].about
    bounded: Any = Annotated[kind, Field(gt=about.gt, ge=about.ge, le=about.le)]
    return TypeAdapter(bounded, config=_CONFIG)


def _hint(name: str) -> str:
    close = get_close_matches(name, SETTINGS, 1, NEAR_MISS)
    return f" Did you mean `{close[0]}`?" if close else ""


def _in_words(name: str, value: Any, error: ValueError) -> str:
    reason = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
    reason = reason.replace("Input should", "it must").partition(", unable to parse")[0]
    if SETTINGS[name].about.secret:
        return f"`{name}`: {reason}."
    # A request's extra fields may hold a key too.
    shown = "" if name == "extra_body" else str(value)[:80]
    return f"{flag(name)} {shown}".rstrip() + f": {reason}."
