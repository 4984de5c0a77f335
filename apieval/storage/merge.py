"""Joining the shards of a run into one ordinary run."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

from apieval.answers.marking import asks_exact
from apieval.core.cells import loosely
from apieval.core.config import RunConfig
from apieval.core.rows import SpendLine
from apieval.errors import ApievalError
from apieval.files import Json, json_line, write_whole
from apieval.storage import run_folder
from apieval.storage.batch_log import BatchLog
from apieval.storage.jsonlog import JsonLog
from apieval.storage.run_folder import Run

T = TypeVar("T")


def merge_shards(runs: Sequence[Run], out: Path) -> Run:
    _check(runs)
    earlier = run_folder.read_record(out)
    if (earlier and not earlier.get("merged_from")) or (not earlier and out.exists() and any(out.iterdir())):
        raise ApievalError(f"{out} is not empty. Give --out a new folder.")
    records = [run.record for run in runs]
    order = sorted((entry for record in records for entry in record["order"]), key=lambda entry: entry[2])
    counts = Counter(task for _, task, _ in order)

    record = records[0] | {
        "created": min(record["created"] for record in records),
        "shard": None,
        "selection": records[0]["selection"] | {"shard": None},
        "merged_from": sorted(record["shard"] or "" for record in records),
        "failed_as_wrong": all(record["failed_as_wrong"] for record in records),
        "stopped": None,
        "prices": _united(record["prices"] for record in records),
        "warnings": _united(record["warnings"] for record in records),
        "selected_counts": {task: counts[task] for task in records[0]["full_counts"] if counts[task]},
        "outdated": [],
        "order": order,
    }
    if "orders" in record:
        record["orders"] = {name: count for shard in records for name, count in shard["orders"].items()}
    rows = [row for run in runs for row in run.rows]
    spend = [line for run in runs for line in JsonLog[SpendLine](run.path / run_folder.SPEND).read_new()]
    with run_folder.sole_writer(out):
        _keep_later_spending(out, spend)
        write_whole(out / run_folder.LEDGER, b"".join(map(json_line, rows)))
        write_whole(out / run_folder.SPEND, b"".join(map(json_line, spend)))
        run_folder.write_record(out, record)
    return Run(out)


def _united(lists: Iterable[list[T]]) -> list[T]:
    items = [item for each in lists for item in each]
    return [item for index, item in enumerate(items) if item not in items[:index]]


def _shard_of(run: Run) -> tuple[int, int]:
    if not (shard := run.record["shard"]):
        raise ApievalError(f"{run.path} is not a shard: it was run without --shard.")
    index, count = shard.split("/")
    return int(index), int(count)


def _keep_later_spending(out: Path, spend: list[SpendLine]) -> None:
    if {line["id"] for line in JsonLog[SpendLine](out / run_folder.SPEND).read_new()} - {line["id"] for line in spend}:
        raise ApievalError(f"{out} has answers that these shards lack. Give --out a new folder.")


def _selection_of(run: Run) -> object:
    """What was selected, however it was typed. A shard may hold no question of a task, so its tasks do not tell."""
    selection = run.record["selection"]
    where = set(map(loosely, selection.get("where", [])))
    return [selection["tasks"], where, *(selection[name] for name in ("level", "limit", "seed", "repeats"))]


def _shared_facts(run: Run) -> Json:
    """What shards have in common beyond their settings, each under the words for its mismatch."""
    return {
        "the annotations differ": run.record["benchmark"]["annotations_sha256"],
        "--task, --level, --where, --limit, --seed or --repeats differs": _selection_of(run),
        "the number of shards differs": _shard_of(run)[1],
        "--judge differs": run.record["judge"] and (run.record["judge"]["settings"], run.record["judge"]["unparsed"]),
        "--parser or --judge exact differs": (run.record["marking"]["parser"], asks_exact(run.record)),
        "--replay differs": run.record.get("replay"),
        "the output limit differs": run.record["second_limit"],
    }


def _check(runs: Sequence[Run]) -> None:
    first = runs[0]
    for run in runs:
        if BatchLog(run.path).unfinished():
            raise ApievalError(f"{run.path} still has batch jobs out. Run its command again to collect them.")
        ours, theirs = (RunConfig.from_json(one.record["settings"]) for one in (run, first))
        differences = list(ours.differences(theirs).values())
        differences += [words for words, fact in _shared_facts(run).items() if fact != _shared_facts(first)[words]]
        if differences:
            raise ApievalError(f"{run.path} does not belong with {first.path}: {'; '.join(differences)}.")
    count = _shard_of(first)[1]
    given = Counter(_shard_of(run)[0] for run in runs)
    if twice := [f"{index}/{count}" for index, times in given.items() if times > 1]:
        raise ApievalError(f"Shard {', '.join(twice)} is given twice. Give each once.")
    if lacking := [f"{index}/{count}" for index in range(count) if index not in given]:
        raise ApievalError(f"Missing shards: {', '.join(lacking)}. Run them with --shard, and merge again.")
    for column in (0, 2):
        if max(Counter(entry[column] for run in runs for entry in run.record["order"]).values(), default=1) > 1:
            raise ApievalError("The shards overlap, as they do when --skip-missing sees other videos on each machine.")
