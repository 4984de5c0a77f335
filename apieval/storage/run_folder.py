"""A run's folder: its record, its ledger and its spend journal. Every number can be derived from these alone."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from sys import intern
from typing import Any, cast

from apieval.answers.kinds.kind import Parser
from apieval.answers.marking import with_mark
from apieval.core.fields import ROLES, SETTINGS
from apieval.core.records import RunRecord
from apieval.core.rows import Row
from apieval.errors import ApievalError
from apieval.files import Json, read_own, require_format, write_whole
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.score import Score, score
from apieval.storage import migrations
from apieval.storage.cache import cache_folder
from apieval.storage.journal import Journal
from apieval.storage.jsonlog import JsonLog
from apieval.storage.locks import Lock
from apieval.storage.shapes import record_fault, row_fault

FORMAT = 3
RECORD, LEDGER, SPEND = "run.json", "ledger.jsonl", "spend.jsonl"
# A reader that looks whether the run is being written is in the way for a moment.
_WAIT_FOR_READERS_S = 0.05
_SHARED = {"settings", "media", "segments", "options", "tags", "marking", "asked", "status", "kind", "model", "tier"}


def read_record(path: Path) -> RunRecord | None:
    if not (path / RECORD).exists():
        return None
    record = read_own(path / RECORD)
    if record is not None:
        require_format(record.get("format"), FORMAT, path / RECORD)
    fault = "it is not JSON" if record is None else record_fault(record)
    if record is None or fault:
        raise ApievalError(
            f"{path / RECORD} is damaged: {fault}. Restore it, or run into a new --out; the cache has the answers."
        )
    return cast(RunRecord, with_absolute_paths(migrations.record(record, path), path))


def write_record(path: Path, record: RunRecord) -> None:
    # The long lists go last and on one line, so that a person can read the rest.
    long = {name: value for name, value in record.items() if name in ("figures", "outdated", "order")}
    head = json.dumps(
        {name: value for name, value in with_relative_paths(record, path).items() if name not in long}, indent=2
    )
    write_whole(path / RECORD, f"{head[:-2]},\n  {json.dumps(long)[1:-1]}\n}}\n".encode())


def with_relative_paths(record: Mapping[str, Any], folder: Path) -> Json:
    """A folder gets published, and a path from its place tells less of its owner's machine."""
    home = folder.resolve()
    return _with_paths(record, lambda place: os.path.join(".", os.path.relpath(place, home)))  # noqa: PTH118


def with_absolute_paths(record: Mapping[str, Any], folder: Path) -> Json:
    home = folder.resolve()
    return _with_paths(record, lambda place: os.path.normpath(home / place))


def _with_paths(record: Mapping[str, Any], convert: Callable[[str], str]) -> Json:
    def is_path(name: str, value: object) -> bool:
        if not isinstance(value, str) or name not in SETTINGS:
            return False
        # A built-in benchmark's name has no slash.
        return "/" in value if name == "benchmark" else SETTINGS[name].is_path

    converted = dict(record)
    for part in record.keys() & {"source", *ROLES}:
        converted[part] = {n: convert(v) if is_path(n, v) else v for n, v in (record[part] or {}).items()}
    if record.get("judge"):
        converted["judge"] = _with_paths(record["judge"], convert)
    return converted


def cache_of(record: RunRecord) -> Path:
    """The cache that the run used, if that is here."""
    place = record["paths"]["cache_dir"]
    return cache_folder(Path(place) if place and Path(place).is_dir() else None)


def read_rows(ledger: JsonLog[Row]) -> list[Row]:
    rows: list[Row] = []
    for row in ledger.new_lines():
        if fault := row_fault(row):
            raise ApievalError(f"{ledger.path}: row {len(rows) + 1} is damaged: {fault}. Delete that row.")
        rows.append(cast(Row, _compact(migrations.row(row), rows[-1] if rows else {})))
    return rows


def _compact(row: Mapping[str, Any], before: Mapping[str, Any]) -> Json:
    """Each line is parsed with its own copy of every name and setting, which would triple the memory."""
    compact = dict(zip(map(intern, row), row.values(), strict=True))
    for name in _SHARED:
        if name in before and name in row and before[name] == row[name]:
            compact[name] = before[name]
    return compact


def _lock(path: Path) -> Lock:
    return Lock(path / ".lock", f"Another apieval is writing to {path}. Wait for it, or give another --out.")


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    path.mkdir(parents=True, exist_ok=True)
    with _lock(path).holding(_WAIT_FOR_READERS_S):
        yield


def is_being_written(path: Path) -> bool:
    return _lock(path).is_held()


class Run:
    """A run as it stands on disk."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        if self.path.name in (RECORD, LEDGER):
            self.path = self.path.parent
        if (record := read_record(self.path)) is None:
            inside = sorted(str(found.parent) for found in self.path.glob(f"*/{RECORD}"))[:10]
            hint = f" Runs in it: {', '.join(inside)}" if inside else " `apieval ls` lists the runs under runs/."
            raise ApievalError(f"{self.path} is not a run's folder: it has no {RECORD}.{hint}")
        self.record: RunRecord = record

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @cached_property
    def _ledger(self) -> list[Row]:
        return read_rows(JsonLog(self.path / LEDGER))

    @property
    def rows(self) -> list[Row]:
        """The ledger rows that count: the last for each selected question and repeat, with today's reading."""
        # Copied, since rows that were read together share their equal parts.
        return [deepcopy(with_mark(row, mark)) for row, mark in marked(self).rows()]


def marked(run: Run, parser: Parser | None = None, failed_as_wrong: bool = False) -> MarkedRun:
    return MarkedRun(run.record, run._ledger, parser, failed_as_wrong)


def journal_of(run: Run) -> Journal:
    journal = Journal(run.path / SPEND)
    journal.refresh()
    return journal


def score_of(run: Run, parser: Parser | None = None, failed_as_wrong: bool = False) -> Score:
    return score_with_cost(run, marked(run, parser, failed_as_wrong))


def score_with_cost(run: Run, marks: MarkedRun) -> Score:
    if (journal := journal_of(run)).unpriced:
        return score(marks)
    return score(marks, round(journal.committed, 9), round(journal.committed - journal.known, 9))
