"""A run as the page shows it: with its rows, its score, and the words that go wherever it is named."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from apieval.benchmarks.spec import spec_of
from apieval.core.config import RunConfig
from apieval.core.records import RunRecord
from apieval.files import digest
from apieval.report.study.cells import UNPINNED, WARNED, Cell
from apieval.report.study.columns import Column
from apieval.report.study.finding import ReadInFull
from apieval.report.study.grid import Study, StudyRow
from apieval.report.study.privacy import bare_name, public_text
from apieval.report.study.run_settings import values_of
from apieval.scoring.marked_run import Marked, MarkedRun
from apieval.scoring.repeats import rows_expected
from apieval.scoring.score import Score

OUTCOMES = ("correct", "wrong", "unparsed", "truncated", "refused", "failed", "unjudged")


def outcome_of(answer: Marked) -> str:
    row, mark = answer
    if row["status"] != "answered":
        return str(row["status"])
    if mark.awaits_judge:
        return "unjudged"
    return "correct" if mark.correct else "unparsed" if mark.prediction is None else "wrong"


@dataclass(frozen=True, eq=False)
class Entry:
    # Of its row in the study. A model has one number and one name on all benchmarks.
    number: int
    name: str
    # Its row's name in links, which stays the same when the report is written again with other runs.
    key: str
    benchmark: Column
    cell: Cell
    run: ReadInFull

    @property
    def marked(self) -> MarkedRun:
        return self.run.marks

    @property
    def score(self) -> Score:
        return self.run.score

    @property
    def record(self) -> RunRecord:
        return self.run.record

    @property
    def settings(self) -> RunConfig:
        return self.marked.config

    @property
    def answered(self) -> int:
        return self.run.summary.outcomes

    @property
    def selected(self) -> int:
        return rows_expected(self.record)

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
            advice = " Raise --max-cost to finish it." if stop["cause"] == "cap" else ""
            why = self.discreet(stop["message"]) + advice
            notes.insert(0, f"Stopped after {self.answered:,} of {self.selected:,} answers. {why}")
        return notes

    @property
    def phrases(self) -> list[str]:
        words = {name: value.words for name, value in values_of(self.run).items() if value.words and name != "model"}
        return [f"weights {text}" if name == "weights" else text for name, text in words.items()]

    @property
    def provenance(self) -> dict[str, str]:
        record, benchmark = self.record, self.record["benchmark"]
        facts = {
            "Model": bare_name(self.settings.model),
            "Model, as the server named it": ", ".join(map(bare_name, self.run.summary.served_as)),
            "Settings": " · ".join(self.phrases),
            "Marked with": self.discreet(", ".join(self.run.summary.markers)),
            "Annotations": f"revision {benchmark['revision']}, content {benchmark['annotations_sha256'][:12]}",
            "Started": f"{record['created'][:10]}, with apieval {record.get('apieval')} and seed {record['seed']}",
            "Answers read by": f"the {self.score.parser} parser, version {self.score.reader_version}",
            "Sweep": (sweep := record.get("sweep")) and f"one of {sweep['runs']} settings tried",
        }
        return {name: fact for name, fact in facts.items() if fact}

    @cached_property
    def levels(self) -> dict[str, tuple[str, str]]:
        return spec_of(self.record["benchmark"]).levels()

    def task_name(self, task: str) -> str:
        """The one name that a task has all over the page."""
        return "{}_L{}".format(*self.levels[task]) if task in self.levels else task

    def discreet(self, message: str) -> str:
        return public_text(message, self.record, self.run.path)


def _key_of(row: StudyRow) -> str:
    record = min((run.record for run in row.runs.values()), key=lambda record: record["created"])
    model = re.sub(r"[^a-z\d.]+", "-", bare_name(record["settings"]["model"]).lower())[-24:]
    return f"{model}-{digest([record['created'], record.get('name'), record['settings']])[:6]}"


def entries_of(study: Study, runs: Sequence[ReadInFull]) -> list[Entry]:
    """In the study's order, which is the best first."""
    by_path = {run.path: run for run in runs}
    keys = {row: _key_of(row) for row in study.rows}
    copies = Counter(keys.values())
    keys |= {row: f"{key}-{digest(row.name)[:4]}" for row, key in keys.items() if copies[key] > 1}
    return [
        Entry(number, row.name, keys[row], column, row.cells[column], by_path[row.runs[column].path])
        for number, row in enumerate(study.rows, 1)
        for column in study.benchmarks
        if column in row.runs
    ]
