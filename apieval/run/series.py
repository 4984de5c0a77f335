"""Several runs under one cap: a sweep of settings, or the probes of one."""

import tomllib
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from itertools import product
from pathlib import Path
from typing import Any

from apieval.client.pace.stop import StopSignal
from apieval.core.config import flag
from apieval.core.identity import variant_suffix
from apieval.core.observer import Observer
from apieval.core.records import Sweep
from apieval.errors import ApievalError
from apieval.files import Json, read_text
from apieval.run.evaluate import Result, evaluate
from apieval.run.shared_engine import SharedEngine
from apieval.settings.fields import Settings
from apieval.storage.model_file import PATHS

MOST_RUNS = 1000
LARGEST_FILE_BYTES = 2**20
_PLURALS = ("models", "benchmarks")
_FOR_ALL = ("max_cost", "budget", "out", "dry_run")
_FOR_NONE = ("record", "replay", "redo", "shard", "against")


def read_sweep(path: Path, overrides: Json) -> tuple[Json, list[Json]]:
    """The settings that all runs share, and those of each run."""
    try:
        document = _named(tomllib.loads(read_text(path, LARGEST_FILE_BYTES)), path)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ApievalError(f'{path} is not valid TOML: {error}. Text needs quotes, as in effort = "low".') from None
    if isinstance(document.get("models"), dict):
        document = {"config": path.name} | {name: value for name, value in document.items() if name != "models"}
    grid, listed = document.pop("grid", {}), document.pop("run", None) or document.pop("runs", None) or [{}]
    if not isinstance(grid, dict) or not isinstance(listed, list) or not all(isinstance(run, dict) for run in listed):
        raise ApievalError(f"{path}: write the grid as [grid] and each listed run as [[run]].")
    grid = _named(grid, path)
    # A list where one value belongs is an axis too.
    grid |= {name: document.pop(name) for name in list(document) if _is_axis(name, document[name])}
    axes = {name: values if isinstance(values, list) else [values] for name, values in grid.items()}
    count = len(listed)
    for values in axes.values():
        count *= len(values)
    if not 0 < count <= MOST_RUNS:
        raise ApievalError(f"{path} makes {count:,} runs. A sweep has 1 to {MOST_RUNS:,}.")
    points = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    runs = [_located(point | _named(run, path), path) for run in listed for point in points]
    if per_run := {name for run in runs for name in run} & {*_FOR_ALL, *overrides}:
        raise ApievalError(
            f"{path} sets {', '.join(sorted(per_run))} for single runs, but it holds for the whole sweep."
        )
    return _located(document, path) | overrides, [run for index, run in enumerate(runs) if run not in runs[:index]]


def _is_axis(name: str, value: Any) -> bool:
    return isinstance(value, list) and name not in ("task", "column", "price", "size")


def _named(table: Json, path: Path) -> Json:
    named = {name.strip().lstrip("-").lower().replace("-", "_"): value for name, value in table.items()}
    named = {name[:-1] if name in _PLURALS and isinstance(v, list) else name: v for name, v in named.items()}
    if len(named) < len(table):
        raise ApievalError(f"{path} gives one setting in two spellings. Keep one.")
    return named


def _located(values: Json, path: Path) -> Json:
    """Paths in the file count from the file."""
    names = [*PATHS, *(["benchmark"] if Path(str(values.get("benchmark", ""))).suffix else [])]
    return values | {n: str(path.parent / Path(str(values[n])).expanduser()) for n in names if n in values}


def under_one_cap(shared: Json, runs: Sequence[Json], root: Path) -> list[Settings]:
    every = []
    for number, run in enumerate(runs, 1):
        values = {key: value for key, value in (shared | run).items() if key != "name"} | {"out": None}
        if refused := [flag(name) for name in _FOR_NONE if values.get(name)]:
            raise ApievalError(f"{', '.join(refused)} is for a single run. Use it with `apieval run`.")
        if values.get("max_cost") is not None:
            values["budget"] = values.get("budget") or root / "budget.jsonl"
        try:
            every.append(Settings(**values))
        except ApievalError as error:
            raise ApievalError(f"Run {number} ({label(run)}): {error}") from None
    return every


def kept_apart(every: Sequence[Settings], labels: Sequence[str], folders: Sequence[Path | None]) -> list[Settings]:
    """Runs that differ only in what a folder's name leaves out, such as the task or the address, get one each."""
    sharing = Counter(folders)
    samples = Counter(
        (folder, one.changed(seed=0).model_dump_json()) for one, folder in zip(every, folders, strict=True)
    )
    apart = []
    for settings, name, folder in zip(every, labels, folders, strict=True):
        if not settings.limit and samples[folder, settings.changed(seed=0).model_dump_json()] > 1:
            raise ApievalError(
                f"{name}: `seed` sets only the order of the questions, so these runs would share one set of answers. "
                "To sample each question several times, set `repeats`."
            )
        apart.append(settings.changed(out=f"{folder}-{variant_suffix(name)}") if sharing[folder] > 1 else settings)
    return apart


def label(run: Json) -> str:
    return " ".join(f"{name}={value}" for name, value in run.items()) or "plain"


async def run_in_turn(
    every: Sequence[Settings],
    labels: Sequence[str],
    root: Path,
    observer: Observer,
    signal: StopSignal,
    sweep: Sweep | None,
    row_names: Sequence[str | None] = (),
) -> AsyncIterator[Result]:
    """A run that cannot finish does not hold up the others, unless the cap, the disk or the user stopped it."""
    async with aclosing(SharedEngine(every)) as engine:
        for number, (settings, name) in enumerate(zip(every, labels, strict=True), 1):
            observer.note(f"\nRun {number} of {len(every)}: {name}")
            signal.stopped, row_name = None, row_names[number - 1] if row_names else None
            result = await evaluate(settings, observer, signal, root=root, sweep=sweep, name=row_name, engine=engine)
            yield result
            if result.stopped and result.stopped.cause in ("cap", "disk", "interrupted"):
                return
