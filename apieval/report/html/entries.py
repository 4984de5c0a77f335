"""A run as the page shows it: with its rows, its score, and the words that go wherever it is named."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

from apieval.benchmarks.spec import spec_of
from apieval.core.config import RunConfig
from apieval.core.records import RunRecord
from apieval.core.rows import Row
from apieval.errors import ApievalError
from apieval.report.study.grid import UNPINNED, WARNED, Cell, Column, Study
from apieval.report.study.privacy import bare_name, without_addresses, without_folders
from apieval.report.study.run_settings import values_of
from apieval.scoring.marked_run import Marked, MarkedRun
from apieval.scoring.score import Score, score
from apieval.storage.run_folder import LEDGER, RECORD, Run, marked
from apieval.storage.summaries import Summarised

OUTCOMES = ("correct", "wrong", "unparsed", "truncated", "refused", "failed", "unscored")
_TEXTS = ("id", "task", "question", "prompt", "reply", "thoughts", "description", "error", "model")

Readings = Mapping[Summarised, tuple[MarkedRun, Score]]


def outcome_of(answer: Marked) -> str:
    row, mark = answer
    if row["status"] != "answered":
        return str(row["status"])
    if row["gold"] is None:
        return "unscored"
    return "correct" if mark.correct else "unparsed" if mark.prediction is None else "wrong"


@dataclass(frozen=True, eq=False)
class Entry:
    # Of its row in the study. A model has one number and one name on all benchmarks.
    number: int
    name: str
    benchmark: Column
    cell: Cell
    marked: MarkedRun
    score: Score

    @property
    def record(self) -> RunRecord:
        return self.marked.record

    @property
    def settings(self) -> RunConfig:
        return self.marked.config

    @property
    def cost_usd(self) -> float | None:
        return self.cell.runs[0].summary.cost_usd

    @property
    def answered(self) -> int:
        """The answers that `cost_usd` paid for."""
        return self.cell.runs[0].summary.outcomes

    @property
    def selected(self) -> int:
        return len(self.record["order"]) * self.marked.repeats

    @cached_property
    def tally(self) -> dict[str, int]:
        counts = Counter(map(outcome_of, self.marked.rows()))
        tally = {name: counts[name] for name in OUTCOMES} | {"not asked": self.selected - counts.total()}
        return {name: count for name, count in tally.items() if count}

    @cached_property
    def caveats(self) -> list[str]:
        """Why its numbers are no benchmark result. Empty if they are one."""
        capped = (self.record.get("stopped") or {}).get("cause") == "cap"
        words = {"failed": "failed counted as wrong", "unfinished": "stopped by its cap" if capped else "unfinished"}
        return [words.get(one.name, one.name) for one in self.cell.caveats if one not in (UNPINNED, WARNED)]

    @property
    def title(self) -> str:
        return " · ".join([self.name, *self.caveats])

    @cached_property
    def notes(self) -> list[str]:
        public = self.record["benchmark"]["notes"]
        notes = [note if note in public else self.discreet(note) for note in self.score.notes]
        if (stop := self.record.get("stopped")) and self.answered < self.selected:
            notes.insert(0, f"Stopped after {self.answered:,} of {self.selected:,} answers. {self._why(stop)}")
        return notes

    def _why(self, stop: Mapping[str, str]) -> str:
        return self.discreet(stop["message"]) + (" Raise --max-cost to finish it." * (stop["cause"] == "cap"))

    @property
    def phrases(self) -> list[str]:
        words = {
            name: value.words for name, value in values_of(self.cell.runs[0]).items() if value.words and name != "model"
        }
        return [f"weights {text}" if name == "weights" else self.discreet(text) for name, text in words.items()]

    @property
    def provenance(self) -> dict[str, str]:
        record, benchmark = self.record, self.record["benchmark"]
        named = {bare_name(name) for row, _ in self.marked.rows() if (name := row.get("model"))}
        facts = {
            "Model": bare_name(self.settings.model),
            "Model, as the server named it": ", ".join(sorted(named)),
            "Settings": " · ".join(self.phrases),
            "Judge": ", ".join(map(bare_name, self.cell.runs[0].summary.judges)),
            "Annotations": f"revision {benchmark['revision']}, content {benchmark['annotations_sha256'][:12]}",
            "Started": f"{record['created'][:10]}, with apieval {record.get('apieval')} and seed {record['seed']}",
            "Answers read by": f"the {self.score.parser} parser, version {self.score.reader_version}",
            "Sweep": (sweep := record.get("sweep")) and f"one of {sweep['runs']} settings tried",
        }
        return {name: fact for name, fact in facts.items() if fact}

    @cached_property
    def levels(self) -> dict[str, tuple[str, str]]:
        """The family and level of each task that the benchmark's description gives both."""
        tags = {name: task.tags for name, task in spec_of(self.record["benchmark"]).tasks.items()}
        return {name: (t["family"], t["level"]) for name, t in tags.items() if {"family", "level"} <= t.keys()}

    def task_name(self, task: str) -> str:
        """The one name that a task has all over the page."""
        return "{}_L{}".format(*self.levels[task]) if task in self.levels else task

    def discreet(self, message: str) -> str:
        folders, hosts = self._private
        return without_folders(without_addresses(message, hosts), folders)

    @cached_property
    def _private(self) -> tuple[list[str], list[str]]:
        source, server = self.record.get("source") or {}, self.record.get("server") or {}
        places = [*source.values(), self.settings.model, self.cell.runs[0].path.absolute(), Path.cwd(), Path.home()]
        addresses = filter(None, [self.settings.endpoint, server.get("address")])
        return (
            [str(place) for place in places if place and Path(place).is_absolute() and Path(place).name],
            [host for address in addresses if (host := urlsplit(f"//{address.rpartition('//')[2]}").hostname)],
        )


def read_in_full(runs: Sequence[Summarised], skip: Callable[[str], None]) -> Readings:
    """The page uses more of a run than a table does, so it can find damage that a table would not."""
    readings = {}
    for run in runs:
        try:
            marks = marked(Run(run.path))
            if field := next((field for row, _ in marks.rows() for field in _odd_fields(row)), None):
                raise ApievalError(f"`{field}` in a row of its {LEDGER} is missing or damaged.")
            if (stop := run.record.get("stopped")) and not isinstance(stop["message"] + stop["cause"], str):
                raise ApievalError(f"`stopped` in its {RECORD} is damaged.")
            readings[run] = marks, score(marks)
        except (ApievalError, OSError) as error:
            skip(f"Skipped {run.path}: {error}")
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            skip(f"Skipped {run.path}: its {RECORD} or {LEDGER} is damaged ({type(error).__name__}: {error}).")
    return readings


def _odd_fields(row: Row) -> Iterator[str]:
    yield from (name for name in _TEXTS if not isinstance(row.get(name) or "", str))
    yield from (name for name in ("question", "segments") if name not in row)
    if not all(segment.keys() >= {"name", "sha256", "start", "end"} for segment in row["segments"]):
        yield "segments"
    if (media := row.get("media")) and media["kind"] != "none" and not media.keys() >= {"times", "frames", "fps"}:
        yield "media"


def _public(name: str) -> str:
    """A name may quote --extra-body, which may hold an address."""
    start, brace, body = name.partition("{")
    return start + brace + without_addresses(body)


def entries_of(study: Study, readings: Readings) -> list[Entry]:
    """In the study's order, which is the best first."""
    return [
        Entry(number, _public(row.name), column, row.cells[column.name], *readings[row.source.runs[data]])
        for number, row in enumerate(study.rows, 1)
        for data, column in study.benchmarks.items()
        if data in row.source.runs
    ]
