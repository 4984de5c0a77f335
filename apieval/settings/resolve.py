"""From what a command says to the description of a run: every source is merged here, once, and then checked."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from apieval.benchmarks.spec import defaults_of
from apieval.core.config import RunConfig
from apieval.core.field_checks import checked
from apieval.core.fields import ROLES, SETTINGS, Access, flag, is_on
from apieval.core.spec import Layer, RunSpec
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.settings import like, repeating, strategies
from apieval.settings.judge import EXACT, judge_settings
from apieval.settings.merge import Merged, merge
from apieval.settings.model_file import ModelFile
from apieval.settings.naming import Named, look_up, provider_class
from apieval.settings.remembered import cassette_layer, folder_layers, named_again, require_access
from apieval.storage import run_folder
from apieval.storage.cassette import Cassette

GREEDY = 0.0
Record = Mapping[str, Any]
_CHOOSE_A_MODEL = {"provider", "model", "like", "replay"}


def resolve(*said: Layer, record: Record | None = None) -> RunSpec:
    """`record` stands in for that of a run in a study, while the run has no folder yet."""
    layers, named = with_named_model(said)
    command = merge(layers).values
    out = command.get("out")
    record = (run_folder.read_record(out) if out else None) or record
    earlier = None
    named_cap = named.values.get("max_cost")
    if record:
        layers += folder_layers(record, resumes=names_no_model(command))
        if names_no_model(command):
            layers.append(again := named_again(record, command))
            named_cap = again.values.get("max_cost")
        earlier = RunConfig.from_json(record["settings"])
    if "replay" in command:
        tape = Cassette(command["replay"])
        layers.append(cassette_layer(tape))
        earlier = tape.config
    notes = []
    original = repeating.original_of(command, named.name) if repeating.names_a_run(command.get("like")) else None
    if original:
        repeated, note = repeating.repeat_layer(original, command)
        # It may have followed a protocol, which is then this run's too.
        layers += [repeated, Layer("flag", {"like": repeated.values.get("like")}, repeated.origins)]
        earlier = earlier or RunConfig.from_json(original.record["settings"])
        notes.append(note)
    benchmark = merge(layers).values.get("benchmark", SETTINGS["benchmark"].default)
    if isinstance(benchmark, list):
        raise ApievalError(
            f"Only `apieval run` takes several benchmarks. Give one of {', '.join(benchmark)} as --benchmark, or in a "
            "sweep, write them as a list."
        )
    protocol = like.chosen(command, benchmark) if "like" in command and not original else None
    if protocol:
        layers.append(like.layer_of(protocol, command))
    defaults = strategies.defaults_under(merge(layers).values.get("strategy"), checked(defaults_of(benchmark)))
    merged = merge([*layers, Layer("benchmark", defaults)])
    if protocol:
        notes.append(like.note_on(protocol, merged, benchmark))
    elif followed := record or (original and original.record):
        protocol = like.kept(followed, benchmark)
    if record:
        _lower_the_cap(merged, named_cap, record)
        if "replay" not in command:
            require_access(record, merged.values, out or Path())
    elif original:
        require_access(original.record, merged.values, original.folder)
    _check(merged, command)
    spec = _spec_of(merged)
    of_judge = judge_settings(merged, record or (original.record if original else None))
    judge = _spec_of(of_judge) if of_judge else None
    return replace(
        spec,
        judge=judge,
        free=spec.free and (judge is None or judge.free),
        name=named.name or (record or {}).get("name"),
        named_model=named.name or (record or {}).get("named_model"),
        named_cap=(record or {}).get("named_cap") if named_cap is None else named_cap,
        earlier=earlier,
        original=original,
        protocol=protocol,
        resumes=names_no_model(command) and all(SETTINGS[name].role != "selection" for name in command),
        said=said,
        notes=tuple(notes),
    )


def in_folder(spec: RunSpec, out: Path) -> RunSpec:
    """The same command, now that its folder is known."""
    again = resolve(*spec.said, Layer("flag", {"out": out}))
    return replace(again, name=spec.name or again.name)


def access_to(record: Record, command: Json, out: Path) -> Access:
    """How to reach the provider of a stored run, for a command that asks no questions."""
    layers = [*folder_layers(record, resumes=True), named_again(record, command), Layer("flag", checked(command))]
    merged = merge(layers)
    require_access(record, merged.values, out)
    return _spec_of(merged).access


def names_no_model(command: Json) -> bool:
    return not command.keys() & _CHOOSE_A_MODEL


def study_cap(runs: Sequence[RunSpec], record: Record | None, own_budget: Path) -> tuple[Json, float | None]:
    """The cap and the budget that a study's runs share, and the lowest cap that their named models have."""
    named_cap = min((run.named_cap for run in runs if run.named_cap is not None), default=None)
    layers = [Layer("named model", {} if named_cap is None else {"max_cost": named_cap}), *runs[0].said]
    merged = merge([*layers, *(folder_layers(record, resumes=False) if record else [])])
    if record:
        _lower_the_cap(merged, named_cap, record)
    budget = merged.values.get("budget") or runs[0].limits.budget or own_budget
    return {"max_cost": merged.values.get("max_cost"), "budget": budget}, named_cap


def with_named_model(said: Sequence[Layer]) -> tuple[list[Layer], Named]:
    """Where `model` comes with no provider, what that name stands for takes its place."""
    command = merge(said).values
    if "provider" in command or "model" not in command:
        return list(said), Named({})
    file = ModelFile(command.get("config"))
    # These bring a provider of their own, so a name like openai/whisper is a checkpoint's.
    brought = "like" in command or "replay" in command
    is_open = "like" in command and (repeating.names_a_run(command["like"]) or not like.brings_a_provider(command))
    may_be_a_makers = file.find(command["model"]) or not brought or is_open
    named = look_up(command["model"], file) if may_be_a_makers else None
    if named is None:
        if not (brought or ("out" in command and run_folder.read_record(command["out"]))):
            raise ApievalError(f"{file.lacks(command['model'])} Say whom to ask with --provider, or name it there.")
        return list(said), Named({})
    others = [layer._replace(values={n: v for n, v in layer.values.items() if n != "model"}) for layer in said]
    return [*others, Layer("named model", named.values)], named


def _lower_the_cap(merged: Merged, named_cap: float | None, record: Record) -> None:
    """A folder keeps its cap, unless the named model's has been lowered since."""
    before = record.get("named_cap")
    lowered = named_cap is not None and (before is None or named_cap < before)
    if lowered and merged.sources["max_cost"] == "folder" and named_cap < merged.values["max_cost"]:
        merged.values["max_cost"], merged.origins["max_cost"] = named_cap, "named model"


def _check(merged: Merged, command: Json) -> None:
    values = merged.values
    for name in command:
        needed = SETTINGS[name].about.needs
        if needed and is_on(values.get(name)) and not is_on(values.get(needed)):
            raise ApievalError(f"{flag(name)} needs {flag(needed)}.")
    if values.get("judge") == EXACT and "judge_unparsed" in command and values["judge_unparsed"]:
        raise ApievalError(f"--judge-unparsed needs a model as --judge, not {EXACT}.")
    if merged.sources.get("budget") == "folder" and not values["budget"].exists():
        raise ApievalError(
            f"This run shares its cap through {values['budget']}, which is gone. Give its place, or a new file, "
            "as --budget."
        )


def _spec_of(merged: Merged) -> RunSpec:
    values = merged.values
    parts = {
        role: holder(**{name: value for name, value in values.items() if SETTINGS[name].role == role})
        for role, holder in ROLES.items()
    }
    is_local = bool(values.get("provider")) and provider_class(values["provider"]).self_hosted
    price = values.get("price")
    free = not any(map(float, price.split(","))) if price else is_local
    spec = RunSpec(**parts, origins=merged.origins, free=free or "replay" in values)
    # A server would sample at a temperature of its own, which no run could record.
    if is_local and values.get("effort") == "none" and "temperature" not in {*values, *spec.asking.extra_body}:
        return spec.changed(temperature=GREEDY)
    return spec
