"""`--like RUN`: what a repeat takes from a stored run. Its cap, price, paths and consents stay behind."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from apieval.core.fields import SETTINGS, flag
from apieval.core.records import REPLIES_FROM
from apieval.core.spec import DEFAULT, Layer, Original
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.settings.model_file import ModelFile
from apieval.settings.remembered import folder_layers
from apieval.storage import study_folder
from apieval.storage.run_folder import RECORD, Run

_TAKEN = ("asking", "inputs", "selection", "marking")
# These are about a third run.
_NOT_TAKEN = ("against", "margin")
# The other settings of a selection decide which questions it has.
_KEEP_THE_QUESTIONS = ("repeats", "skip_missing", "precision", *_NOT_TAKEN)
_PLACES = ("benchmark", "data", "videos")
_OF_THE_MODEL = ("model", "deployment", "revision", "server", "tier")
_OF_THE_PROVIDER = ("base_url", "extra_body", "resolution")
# Unless somebody chose them, another model gets its own.
_DEFAULT_BY_MODEL = ("effort", "max_output_tokens", "temperature", "media", "max_frames", "resolution")


def names_a_run(like: str | None) -> bool:
    path = Path(like or "").expanduser()
    with suppress(OSError):
        if like and (path / study_folder.LIST).is_file() and (runs := study_folder.folders(path)):
            raise ApievalError(f"--like repeats one run, and {path} is a study. Name one of its runs, as {runs[0]}.")
        return bool(like) and (path if path.name == RECORD else path / RECORD).is_file()
    return False


def original_of(command: Json, named_model: str | None) -> Original:
    """`command` has the named model's settings."""
    run = Run(Path(command["like"]).expanduser())
    settings, out = run.record["settings"], command.get("out")
    if tool := settings.get(REPLIES_FROM):
        raise ApievalError(f"--like: {run.path} holds replies from {tool}, whose requests apieval does not know.")
    if out and out.resolve().is_relative_to(run.path.resolve()):
        raise ApievalError(f"A repeat needs a folder of its own, outside {run.path}. Give another --out.")
    record = _without_limits(run.record)
    if record["judge"]:
        record["judge"] = _without_limits(record["judge"])
        record["marking"] = record["marking"] | {"judge": _judge_name(record, command)}
    same_model = all(command.get(name, settings[name]) == settings[name] for name in ("provider", "model"))
    if named_model and "model" not in command:
        same_model = same_model and named_model == record.get("named_model")
    selects = any(SETTINGS[name].role == "selection" and name not in _KEEP_THE_QUESTIONS for name in command)
    return Original(run.path, record, same_model, same_questions=not selects)


def _without_limits(record: Mapping[str, Any]) -> Json:
    """A folder passes on only the settings that have an origin."""

    def is_taken(name: str) -> bool:
        return name == "tier" or (name in SETTINGS and SETTINGS[name].role in _TAKEN and name not in _NOT_TAKEN)

    return {**record, "origins": {name: origin for name, origin in record["origins"].items() if is_taken(name)}}


def _judge_name(record: Json, command: Json) -> str:
    """In the reader's apieval.toml, the judge's name may stand for another model."""
    name, settings = record["marking"]["judge"], record["judge"]["settings"]
    file = ModelFile(command.get("config"))
    theirs = file.values(found) if name and (found := file.find(name)) else {}
    is_same = all(theirs.get(key, settings[key]) == settings[key] for key in ("provider", "model"))
    return name if name and is_same else "{provider}/{model}".format(**settings)


def recorded_layer(record: Mapping[str, Any]) -> Layer:
    """A run's settings, with its data where that is found on this machine."""
    inputs = record["inputs"] | {name: _found_here(record["inputs"][name]) for name in _PLACES}
    layers = folder_layers({**record, "inputs": inputs}, resumes=True)
    values = {name: value for layer in layers for name, value in layer.values.items()}
    values["benchmark"] = inputs["benchmark"]
    if not isinstance(record["selection"].get("tasks"), list) and record["selected_counts"] != record["full_counts"]:
        values["task"] = list(record["selected_counts"])
    return Layer("protocol", values, {name: record["origins"].get(name, DEFAULT) for name in values})


def _found_here(place: str | None) -> str | None:
    """A recorded path counts from the run's folder. From a copy it leads nowhere, so its endings are tried."""
    if not place or "/" not in place or Path(place).exists():
        return place
    parts = Path(place).parts
    endings = (Path(*parts[start:]) for start in range(1, len(parts)))
    tried = (base / ending for ending in endings for base in (Path.cwd(), Path("/")))
    return next((str(path) for path in tried if path.exists()), place)


def repeat_layer(original: Original, command: Json) -> tuple[Layer, str]:
    """With a note that says what is repeated."""
    record = original.record
    layer, provider = recorded_layer(record), record["settings"]["provider"]
    dropped: set[str] = set()
    if not original.same_model:
        dropped |= {*_OF_THE_MODEL, *(name for name in _DEFAULT_BY_MODEL if layer.origins[name] == DEFAULT)}
    if command.get("provider", provider) != provider:
        dropped |= {*_OF_THE_PROVIDER}
    values = {name: value for name, value in layer.values.items() if name not in dropped}
    note = f"Repeating {original.folder}."
    if not command.get("no_cache"):
        note += " Answers that your cache has are not asked again, unless you add --no-cache."
    chosen = [name for name in ("extra_body", "resolution") if layer.values[name] and layer.origins[name] != DEFAULT]
    if lost := [flag(name) for name in chosen if name in dropped and name not in command]:
        note += f"\nLeft out, since they were for {provider}: {', '.join(lost)}."
    return layer._replace(values=values), note
