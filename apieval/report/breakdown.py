"""Scores taken apart: by task and level, by order, and by the letter chosen."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from apieval.answers.marking import KINDS
from apieval.report.entries import Entry
from apieval.report.tables import levels_of
from apieval.scoring.score import TaskScore

# For each task, its result in each run that has it.
ByTask = dict[str, list[tuple[Entry, TaskScore]]]


class Letter(NamedTuple):
    """How often, in percent, a letter was chosen and was the right one."""

    letter: str
    chosen: float
    gold: float


class Bias(NamedTuple):
    entry: Entry
    answers: int
    letters: list[Letter]


def by_task(entries: Sequence[Entry]) -> ByTask:
    tasks: ByTask = defaultdict(list)
    for entry in entries:
        for name, task in entry.score.tasks.items():
            tasks[name].append((entry, task))
    return dict(tasks)


def by_level(entries: Sequence[Entry]) -> dict[str, list[list[tuple[Entry, TaskScore]]]]:
    """For each task, its results at L1 and at L2. Empty unless every run has levels."""
    tasks: dict[str, list[list[tuple[Entry, TaskScore]]]] = {}
    for entry in entries:
        if not (levels := levels_of(entry.score, entry.run.record)):
            return {}
        for name, pair in levels.items():
            for level, task in zip(tasks.setdefault(name, [[], []]), pair, strict=True):
                level += [(entry, task)] if task else []
    return tasks


def sequence_tasks(entries: Sequence[Entry]) -> ByTask:
    tasks = {name: [one for one in results if one[1].om is not None] for name, results in by_task(entries).items()}
    return {name: results for name, results in tasks.items() if results}


def letter_bias(entry: Entry) -> Bias | None:
    """Over the choices that were read, so that both shares have one denominator."""
    read = [
        (row, mark)
        for row, mark in entry.marked.rows()
        if KINDS[row["kind"]].lettered and isinstance(mark.prediction, str)
    ]
    if not read:
        return None
    chosen, gold = Counter(mark.prediction for _, mark in read), Counter(row["gold"] for row, _ in read)
    letters = [Letter(one, 100 * chosen[one] / len(read), 100 * gold[one] / len(read)) for one in sorted(chosen | gold)]
    return Bias(entry, len(read), letters)
