"""Turning the declared settings into a command's flags."""

import inspect
import json
import shlex
from collections.abc import Callable, Collection
from typing import Annotated, Any, get_args, get_origin

from cyclopts import Group, Parameter

from apieval.core.field_checks import choices_of
from apieval.core.fields import COMMON, HEADINGS, SETTINGS, flag
from apieval.files import Json
from apieval.settings.fields import checked_values

Command = Callable[..., int]
_COMMON = Group(COMMON, sort_key=0)
GROUPS = {heading: Group(heading, sort_key=place) for place, heading in enumerate(HEADINGS, 1)}


def with_settings(names: Collection[str] = SETTINGS, several: Collection[str] = ()) -> Callable[[Command], Command]:
    """The command gets the flags that were given, checked, as its `given` argument."""

    def decorate(command: Command) -> Command:
        def wrapper(*arguments: Any, **flags: Any) -> int:
            given = {name: flags.pop(name) for name in names if name in flags}
            return command(*arguments, given=checked_values(given), **flags)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "given"]
        added = [_parameter(name, name in several) for name in names if SETTINGS[name].about.flag != "none"]
        wrapper.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
        wrapper.__doc__ = command.__doc__
        return wrapper

    return decorate


def command_line(given: Json) -> str:
    words = ["apieval", "run"]
    for name, value in given.items():
        for item in value if isinstance(value, list) else [value]:
            if item is False and SETTINGS[name].about.flag == "negatable":
                words.append(flag(f"no_{name}"))
            elif item is True:
                words.append(flag(name))
            elif item is not False and item is not None:
                text = _as_typed(item)
                words += [f"{flag(name)}={text}"] if text.startswith("-") else [flag(name), text]
    return shlex.join(words)


def _as_typed(value: Any) -> str:
    if isinstance(value, dict):
        return json.dumps(value)
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _parameter(name: str, several: bool) -> inspect.Parameter:
    declared = SETTINGS[name]
    about, is_switch = declared.about, declared.type is bool
    repeats = several or any(get_origin(kind) is list for kind in (declared.type, *get_args(declared.type)))
    described = Parameter(
        help=_help(name),
        group=_COMMON if about.flag == "common" else GROUPS[about.heading],
        metavar=None if is_switch else about.value or _value_name(name),
        show_default=False,
        allow_leading_hyphen=name == "engine_args",
        consume_multiple=name == "task",
        negative=[flag(f"no_{name}")] if about.flag == "negatable" else (),
    )
    kind: Any = bool if is_switch else (list[str] if repeats else str) | None
    annotation: Any = Annotated[kind, described]
    default = False if is_switch else None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _help(name: str) -> str:
    declared = SETTINGS[name]
    sentences = [declared.about.help]
    if choices := choices_of(name):
        sentences.append(f"One of: {', '.join(choices)}.")
    if type(declared.default) in (str, int, float):
        sentences.append(f"Default: {declared.default}.")
    return " ".join(sentences)


def _value_name(name: str) -> str:
    declared = SETTINGS[name]
    if declared.is_path:
        return "FILE"
    return "N" if {int, float} & {declared.type, *get_args(declared.type)} else "NAME"
