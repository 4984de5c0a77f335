"""What a run's folder or a cassette remembers, as layers of settings.

Folders get passed around, so one never chooses where a key goes, names a variable to read, or starts a program.
"""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from apieval.core import spellings
from apieval.core.config import RunConfig
from apieval.core.field_checks import checked
from apieval.core.fields import ROLES, SETTINGS, flag, is_on
from apieval.core.spec import DEFAULT, Layer
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.settings.model_file import ModelFile
from apieval.settings.naming import is_providers_own
from apieval.storage.cassette import Cassette

# A command that names a model decides these, by whatever source. If it differs, the folder is refused.
_OF_THE_MODEL = ("provider", "model", "base_url", "deployment", "revision")
# These hold even where a named model first gave them and has since been changed.
_HELD = ("max_cost", "budget")
_BY_NAME = ("flag", "study", "folder")
_MAY_MOVE = ("data", "videos", "cache_dir")


def folder_layers(record: Mapping[str, Any], *, resumes: bool) -> list[Layer]:
    """`record` is a run's or its judge's. `resumes` says that the command names no model."""
    origins = record["origins"]
    stored = {name: value for role in ROLES if role != "asking" for name, value in record[role].items()}
    kept = ("always", "resume") if resumes else ("always",)
    values = checked(
        {
            name: stored.get(name)
            for name in origins
            if name in SETTINGS and name in stored and SETTINGS[name].kept in kept
        }
    )
    # On another machine these are elsewhere, and are looked for in the usual places.
    values = {name: value for name, value in values.items() if name not in _MAY_MOVE or value.exists()}
    values |= _answer_settings(RunConfig.from_json(record["settings"]), origins)
    if (address := stored.get("base_url")) and all(map(_is_loopback, spellings.listed(address))):
        values["base_url"] = address
    # Who chose it by name outranks a named model or a protocol. What was only a default gives way to those.
    named = {name for name in values if origins.get(name) in _BY_NAME or name in _HELD} - {*_OF_THE_MODEL}
    first_from = {name: origins.get(name, DEFAULT) for name in values}
    return [
        Layer("folder's default", {name: values[name] for name in values.keys() - named}, first_from),
        Layer("folder", {name: values[name] for name in named}, first_from),
    ]


def named_again(record: Mapping[str, Any], command: Json) -> Layer:
    """The access and the cap of the run's named model, if the user's own file still has it at that address."""
    name = record.get("named_model")
    file = ModelFile(command.get("config")) if name else None
    values = file.values(found) if file and name and (found := file.find(name)) else {}
    stored = (record["settings"]["provider"], record["access"]["base_url"])
    if (values.get("provider"), values.get("base_url")) != stored:
        values = {}
    access = () if "base_url" in command else ("base_url", "key_env", "headers")
    return Layer("named model", {name: values[name] for name in values.keys() & {"max_cost", *access}})


def _is_loopback(address: str) -> bool:
    # Anything but a plain address might be read in one way here and in another by the client.
    return bool(re.fullmatch(r"(https?://)?(127\.0\.0\.1|localhost|\[::1\])(:\d+)?(/[\w./-]*)?", address))


def study_layer(record: Mapping[str, Any]) -> Layer:
    """The price and the marking that a study was last given for one of its runs."""
    stored, origins = record["limits"] | record["marking"], record["origins"]
    names = [name for name in ("price", "judge", "judge_unparsed", "parser") if origins.get(name) in _BY_NAME]
    return Layer("study", checked({name: stored[name] for name in names}), origins)


def cassette_layer(tape: Cassette) -> Layer:
    values = checked(tape.selection) | _answer_settings(tape.config, {}) | {"benchmark": tape.config.benchmark}
    return Layer("cassette", values)


def _answer_settings(config: RunConfig, origins: Mapping[str, str]) -> Json:
    """With the defaults of that time, and with None where nothing was sent, so that a newer default changes nothing."""
    values = {name: getattr(config, name) for name, declared in SETTINGS.items() if declared.role == "asking"}
    if "server" not in origins:
        # It is recognised again, in case another kind of server has taken the address.
        del values["server"]
    if config.fps_rule:
        del values["fps"]
    return values | ({} if config.probe_seed is None else {"seed": config.probe_seed})


def require_access(record: Mapping[str, Any], values: Json, out: Path) -> None:
    """Refuses a command that would reach another server than the run's, only because it does not name that again."""
    access, provider = record["access"], record["settings"]["provider"]
    if values.get("base_url") or values.get("serve") or values.get("provider") != provider:
        return
    if access.get("serve"):
        words = [
            flag(name) if value is True else f"{flag(name)}={value}" for name, value in access.items() if is_on(value)
        ]
        raise ApievalError(f"{out} was run on an engine that apieval started. Give that again: {shlex.join(words)}")
    addresses = spellings.listed(access.get("base_url") or [])
    if not all(is_providers_own(provider, address) for address in addresses):
        words = [word for address in addresses for word in ("--base-url", address)]
        named = f", or --model {shlex.quote(record['named_model'])}" if record.get("named_model") else ""
        raise ApievalError(
            f"{out} was run at an address that is not {provider}'s own, and a folder may not choose where your key "
            f"goes. Give it again: {shlex.join(words)}{named}"
        )
