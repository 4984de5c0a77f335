"""A run's selected questions with their marked rows: what every score is computed from."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from apieval.files import Json
from apieval.scoring.marking import OUTCOMES, Mark, Parser, mark
from apieval.scoring.statistics import Point


class Marked(NamedTuple):
    row: Json
    mark: Mark


def latest(rows: Iterable[Json]) -> dict[tuple[str, int], Json]:
    return {(row["id"], row["repeat"]): row for row in rows}


class MarkedRun:
    def __init__(self, record: Json, rows: Iterable[Json], parser: Parser = "standard", failed_as_wrong: bool = False):
        self.record, self.parser = record, parser
        self.failed_as_wrong = failed_as_wrong or record.get("failed_as_wrong", False)
        self.repeats: int = record["repeats"]
        # Each task's questions, in the order in which they are asked.
        self.tasks: dict[str, list[str]] = {task: [] for task in record["selected_counts"]}
        for question_id, task, _ in record["order"]:
            self.tasks[task].append(question_id)
        self.marked: dict[str, dict[int, Marked]] = defaultdict(dict)
        selected, outdated = {entry[0] for entry in record["order"]}, set(map(tuple, record["outdated"]))
        for (question_id, repeat), row in latest(rows).items():
            if question_id in selected and repeat < self.repeats and (question_id, row["key"]) not in outdated:
                self.add(row)

    def add(self, row: Json, marked: Mark | None = None) -> None:
        self.marked[row["id"]][row["repeat"]] = Marked(row, marked or mark(row, self.parser))

    def rows(self, task: str | None = None) -> Iterator[Marked]:
        for name in [task] if task else self.tasks:
            for question_id in self.tasks[name]:
                yield from self.marked[question_id].values()

    def counts(self, row: Json) -> bool:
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

    def point(self, question_id: str, value: Callable[[Marked], float] = lambda marked: marked.mark.correct) -> Point:
        repeats = list(self.marked[question_id].values())
        row = repeats[0].row
        return Point(row["task"], row["video"], sum(map(value, repeats)) / len(repeats))
