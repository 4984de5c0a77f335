"""A run's selected questions with their marked rows: what every score is computed from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from apieval.answers.kinds.kind import Mark, Parser
from apieval.answers.marking import mark
from apieval.core.config import RunConfig
from apieval.core.question import MACRO, MICRO, Metric
from apieval.core.records import RunRecord
from apieval.core.rows import OUTCOMES, Row, key_of
from apieval.errors import ApievalError
from apieval.scoring.statistics import Point


class Marked(NamedTuple):
    row: Row
    mark: Mark


def metrics_of(record: RunRecord) -> list[Metric]:
    """The first is the headline."""
    recorded = record["benchmark"].get("metrics", [])
    return [Metric(m["name"], m["of"], m["mean_over"], m["where"], m["weights"]) for m in recorded] or [MACRO, MICRO]


def is_labelled(record: RunRecord) -> bool:
    return record["benchmark"].get("labelled", True)


class MarkedRun:
    def __init__(
        self, record: RunRecord, rows: Iterable[Row], parser: Parser = "standard", failed_as_wrong: bool = False
    ) -> None:
        self.record, self.parser, self.repeats = record, parser, record["repeats"]
        self.config = RunConfig.from_json(record["settings"])
        self.failed_as_wrong = failed_as_wrong or record.get("failed_as_wrong", False)
        self.metrics, self.labelled = metrics_of(record), is_labelled(record)
        # Each task's questions, in the order in which they are asked.
        self.tasks: dict[str, list[str]] = {task: [] for task in record["selected_counts"]}
        for question_id, task, _ in record["order"]:
            self.tasks[task].append(question_id)
        self.marked: dict[str, dict[int, Marked]] = defaultdict(dict)
        selected, outdated = {entry[0] for entry in record["order"]}, set(map(tuple, record["outdated"]))
        for (question_id, repeat), row in {(row["id"], row["repeat"]): row for row in rows}.items():
            if question_id in selected and repeat < self.repeats and (question_id, key_of(row)) not in outdated:
                self.add(row)

    def add(self, row: Row, marked: Mark | None = None) -> Mark:
        marked = marked or mark(row, self.parser)
        self.marked[row["id"]][row["repeat"]] = Marked(row, marked)
        return marked

    def rows(self, task: str | None = None) -> Iterator[Marked]:
        for name in [task] if task else self.tasks:
            for question_id in self.tasks[name]:
                yield from self.marked[question_id].values()

    def counts(self, row: Row) -> bool:
        """Whether a row belongs in a score's denominator."""
        return row["status"] in OUTCOMES or self.failed_as_wrong

    def is_finished(self, question_id: str) -> bool:
        repeats = self.marked[question_id]
        return len(repeats) == self.repeats and all(self.counts(row) for row, _ in repeats.values())

    def finished(self, task: str) -> list[str]:
        return [question_id for question_id in self.tasks[task] if self.is_finished(question_id)]

    def finished_prefix(self, task: str) -> list[str]:
        """Quick replies are not a fair sample, so an estimate stops at the first question that is still out."""
        prefix = []
        for question_id in self.tasks[task]:
            if len(self.marked[question_id]) < self.repeats:
                break
            if self.is_finished(question_id):
                prefix.append(question_id)
        return prefix

    def points(self, questions: Iterable[str], metric: Metric = MICRO) -> dict[str, Point]:
        """For each finished question that the metric counts, its group and its mean over the repeats."""
        if not self.labelled:
            raise ApievalError(
                f"These questions of {self.config.benchmark} have no public answers, so there is no score to compare. "
                "Use runs of a --split that has labels."
            )
        points = {}
        for question in questions:
            repeats = self.marked[question]
            row, first = repeats[0]
            group = metric.group_of(row["task"], row.get("tags", {}))
            if group is not None and (metric.of == "value" or metric.of in first.extras):
                total = sum(mark.extras.get(metric.of, mark.value) for _, mark in repeats.values())
                points[question] = Point(group, row["video"], total / len(repeats))
        return points
