"""Turning the fields of `Settings` into a command's flags, so that each is declared once."""

import inspect
import re
from collections.abc import Callable, Collection
from typing import Annotated, Any

from cyclopts import Group, Parameter
from pydantic import BaseModel

from apieval.core.config import flag
from apieval.settings import fields as groups
from apieval.settings.fields import Settings

GROUPS: dict[str, type[BaseModel]] = {
    "Model": groups.ModelSettings,
    "Questions": groups.QuestionSettings,
    "Prompt and judge": groups.PromptSettings,
    "Money": groups.MoneySettings,
    "Stopping early": groups.StoppingSettings,
    "Media": groups.MediaSettings,
    "Local server": groups.ServerSettings,
    "Pace": groups.PaceSettings,
    "Storage": groups.StorageSettings,
}
COMMON = ("provider", "model", "effort", "benchmark", "data", "limit", "max_cost", "dry_run")
# A header is a secret, and a command line is printed and kept in a shell's history.
NO_FLAG = ("headers",)
# A benchmark may turn these on, so each also has a --no- form.
SWITCHES = ("timestamps", "subtitles")
_VALUE_NAMES = {
    "USD": ("max_cost",),
    "DIR": ("data", "videos", "out", "cache_dir", "frame_dir", "engine_env", "against"),
    "POINTS": ("precision", "margin"),
    "FILE": ("prompt", "examples", "config", "budget", "record", "replay"),
    "SECONDS": ("timeout", "stall_timeout", "decode_timeout"),
    "URL": ("base_url",),
    "JSON": ("extra_body",),
    "IN,OUT": ("price",),
    "I/N": ("shard",),
    "RULE": ("fps_rule",),
    "WxH": ("size",),
    "TEXT": ("system",),
    "FIELD=COLUMN": ("column",),
    "ARGS": ("engine_args",),
}
Command = Callable[..., int]


def help_of(name: str) -> str:
    field = Settings.model_fields[name]
    literal = re.search(r"Literal\[(.*?)\]", str(field.annotation))
    choices = f" One of: {literal[1].replace(chr(39), '')}." if literal else ""
    shown = field.default not in (None, []) and not isinstance(field.default, bool)
    return f"{field.description}{choices}{f' Default: {field.default}.' if shown else ''}"


def value_name(name: str) -> str:
    annotation = Settings.model_fields[name].annotation
    numeric = re.search(r"\b(int|float)\b", str(annotation))
    named = next((label for label, names in _VALUE_NAMES.items() if name in names), None)
    return "" if annotation is bool else named or ("N" if numeric else "NAME")


def with_settings(without: Collection[str] = (), several: Collection[str] = ()) -> Callable[[Command], Command]:
    """The command gets the flags that were given as its `given` argument. `Settings` converts and checks them."""

    def decorate(command: Command) -> Command:
        def wrapper(*arguments: Any, **flags: Any) -> int:
            given = {name: flags.pop(name) for name in Settings.model_fields if name in flags and name not in without}
            return command(*arguments, given=given, **flags)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "given"]
        common = Group("Common", sort_key=0)
        homes = {
            name: common if name in COMMON else group
            for place, (title, model) in enumerate(GROUPS.items(), 1)
            for group in [Group(title, sort_key=place)]
            for name in model.model_fields
        }
        added = [
            _parameter(name, homes[name], name in ("task", "column", "base_url", *several))
            for name in dict.fromkeys([*COMMON, *homes])
            if name not in {*without, *NO_FLAG}
        ]
        wrapper.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
        wrapper.__doc__ = command.__doc__
        return wrapper

    return decorate


def _parameter(name: str, group: Group, repeats: bool) -> inspect.Parameter:
    kind: Any = bool if Settings.model_fields[name].annotation is bool else list[str] if repeats else str
    described = Parameter(
        help=help_of(name),
        group=group,
        metavar=value_name(name) or None,
        show_default=False,
        allow_leading_hyphen=name == "engine_args",
        consume_multiple=name == "task",
        negative=[flag(f"no_{name}")] if name in SWITCHES else (),
    )
    default = False if kind is bool else None
    optional: Any = kind if kind is bool else kind | None
    annotation: Any = Annotated[optional, described]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
