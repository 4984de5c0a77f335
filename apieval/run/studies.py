"""The lists of runs that make a study: a sweep's file, the probes of one setting, or several benchmarks."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from apieval.core import identity, spellings
from apieval.core.config import REORDER_CLIPS
from apieval.core.fields import PROBES, SETTINGS
from apieval.core.records import Sweep
from apieval.core.spec import Layer
from apieval.errors import ApievalError
from apieval.files import Json, read_toml
from apieval.run.context import Context
from apieval.run.plan.selection import reordered, select
from apieval.run.study import Member, Study, label_of
from apieval.run.workspace import benchmark_of
from apieval.settings import like
from apieval.settings.fields import checked_values
from apieval.settings.merge import merge
from apieval.settings.model_file import located, spelt_plainly
from apieval.settings.resolve import names_no_model, resolve, with_named_model
from apieval.storage import study_folder
from apieval_providers.contract import Unsupported
from apieval_providers.credentials import refuse_secret_address, refuse_secrets

MOST_RUNS = 1000
_FOR_ALL = ("max_cost", "yes", "budget", "out", "dry_run")


def of_command(given: Json, context: Context) -> Study | None:
    """None if the settings of `run` describe a single run."""
    out = given.get("out")
    shared = {name: value for name, value in given.items() if name not in ("benchmark", "out")}
    flags = Layer("flag", shared)
    stored = study_folder.read(out) if out else []
    if out and stored and names_no_model(given) and "benchmark" not in given:
        members = [
            Member(label, [flags, Layer("flag", {"out": folder})], record=record) for label, folder, record in stored
        ]
        return Study(members, replace(context, root=out, sweep=stored[0][2].get("sweep")))
    command = merge(with_named_model([Layer("flag", given)])[0]).values
    benchmarks = command.get("benchmark")
    benchmarks = benchmarks if isinstance(benchmarks, list) else [benchmarks or SETTINGS["benchmark"].default]
    runs = {label_of(run): run for one in benchmarks for run in _runs_of(one, flags, command, context)}
    if list(runs.values()) == [{"benchmark": benchmarks[0]}] and not stored:
        return None
    # The cap must hold when a later command adds a benchmark.
    settings_sha256 = identity.study_hash(shared)
    root = out or study_folder.find(context.root, settings_sha256)
    root = root or context.root / identity.study_folder_name(shared, benchmarks)
    members = [Member(label, [flags, Layer("flag", run)]) for label, run in runs.items()]
    return Study(members, replace(context, root=root), settings_sha256)


def _runs_of(benchmark: str, flags: Layer, command: Json, context: Context) -> list[Json]:
    """One --benchmark may stand for several."""
    if benchmark.lower() == like.PUBLISHED:
        return like.runs_of_report(command)
    names = _tasks_in([flags, Layer("flag", {"benchmark": benchmark})], context)
    return [{"benchmark": name} for name in names or [benchmark]]


def _tasks_in(said: list[Layer], context: Context) -> list[str]:
    """Empty unless the benchmark is a group or a glob of another tool's tasks."""
    benchmark = merge(said).values.get("benchmark")
    harness = context.harness_of(benchmark)
    names = harness.benchmarks_in(resolve(*said)) if harness else []
    return [] if names == [benchmark] else names


def of_probes(given: Json, only: list[str] | None, context: Context) -> Study:
    """The plain run comes first."""
    flags = Layer("flag", {name: value for name, value in given.items() if name != "out"})
    members = [Member("plain", [flags])]
    for name in only or _fitting_probes(flags):
        # With no video there is nothing to describe.
        own = {"probe": name, "strategy": "direct"} if name == "text-only" else {"probe": name}
        members.append(Member(name, [flags, Layer("flag", checked_values(own))]))
    return Study(members, replace(context, root=given.get("out") or context.root / identity.probe_folder_name(given)))


def _fitting_probes(flags: Layer) -> list[str]:
    joins_clips = False
    # The plain run reports whatever is wrong with the settings or the data.
    with suppress(ApievalError):
        spec = resolve(flags)
        questions = select(benchmark_of(spec), spec, lambda _: True).values()
        joins_clips = any(reordered(question, 0) for question in questions)
    return [name for name in PROBES if joins_clips or name != REORDER_CLIPS]


def of_sweep(path: Path, given: Json, context: Context) -> Study:
    shared, runs = _read_sweep(path)
    if per_run := {name for run in runs for name in run} & {*_FOR_ALL, *given}:
        names = ", ".join(sorted(per_run))
        raise ApievalError(f"{path} sets {names} for single runs, but it holds for the whole sweep.")
    name_of_all, out = shared.pop("name", None), shared.pop("out", None)
    flags = Layer("flag", {name: value for name, value in given.items() if name != "out"})
    members = []
    for number, run in enumerate(runs, 1):
        own = {name: value for name, value in run.items() if name != "name"}
        try:
            said = [Layer("study", checked_values(shared)), Layer("study", checked_values(own)), flags]
            _refuse_secrets_in(said[1].values)
        except (ApievalError, Unsupported) as error:
            raise ApievalError(f"{path}, run {number}: {error}") from None
        name = str(run.get("name") or name_of_all or "") or None
        for task in [{"benchmark": one} for one in _tasks_in(said, context)] or [{}]:
            members.append(Member(label_of(run | task), [*said, Layer("study", task)], name))
    # A submission tells of the settings that were tried.
    varied = sorted({name for run in runs for name in run} - {"name"})
    sweep = Sweep(name=path.name, runs=len(runs), varied=varied)
    root = Path(given.get("out") or out or context.root / path.stem)
    return Study(members, replace(context, root=root, sweep=sweep))


def _refuse_secrets_in(run: Mapping[str, Any]) -> None:
    """A provider would refuse them too, but in a message that opens with the run's label."""
    refuse_secrets(run.get("extra_body"))
    for address in spellings.listed(run.get("base_url") or []):
        refuse_secret_address(address)


def _read_sweep(path: Path) -> tuple[Json, list[Json]]:
    """The settings that all runs share, and those of each run."""
    document = spelt_plainly(read_toml(path), path)
    if isinstance(document.get("models"), dict):
        del document["models"]
        document.setdefault("config", path.name)
    grid, listed = document.pop("grid", {}), document.pop("run", None) or [{}]
    if not isinstance(grid, dict) or not isinstance(listed, list) or not all(isinstance(run, dict) for run in listed):
        raise ApievalError(f"{path}: write the grid as [grid] and each listed run as [[run]].")
    grid = spelt_plainly(grid, path)
    # A list where one value belongs is an axis too.
    grid |= {name: document.pop(name) for name in list(document) if _is_axis(name, document[name])}
    axes = {name: values if isinstance(values, list) else [values] for name, values in grid.items()}
    count = len(listed) * math.prod(map(len, axes.values()))
    if not 0 < count <= MOST_RUNS:
        raise ApievalError(f"{path} makes {count:,} runs. A sweep has 1 to {MOST_RUNS:,}.")
    points = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    pairs = ([Layer("study", point), Layer("study", spelt_plainly(run, path))] for run in listed for point in points)
    runs = [located(merge(pair).values, path) for pair in pairs]
    return located(document, path), [run for index, run in enumerate(runs) if run not in runs[:index]]


def _is_axis(name: str, value: Any) -> bool:
    return isinstance(value, list) and name not in ("task", "column", "price", "size")
