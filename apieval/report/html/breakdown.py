"""Scores taken apart: by task, level and tag, by order, and by the letter chosen."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from apieval.answers.marking import KINDS
from apieval.report.html.entries import Entry
from apieval.report.study.rows import natural_order
from apieval.scoring.score import TagScore, TaskScore

# A tag with more values is a label for each question, and no way to group them.
MOST_TAG_VALUES = 40

# For each task, by the name that the page gives it, its result in each run that has it.
ByTask = dict[str, dict[Entry, TaskScore]]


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
    tasks: ByTask = defaultdict(dict)
    for entry in entries:
        for name, task in entry.score.tasks.items():
            if _has_labels(entry, name):
                tasks[entry.task_name(name)][entry] = task
    return dict(tasks)


def _has_labels(entry: Entry, task: str) -> bool:
    golds = {row["gold"] is not None for row, _ in entry.marked.rows(task)}
    return golds != {False}


def by_level(entries: Sequence[Entry]) -> list[list[str]]:
    """The names of each family's tasks, the easiest first. Empty unless all have levels, and some several."""
    families: dict[str, set[str]] = defaultdict(set)
    for entry in entries:
        for task in entry.score.tasks:
            if task not in entry.levels:
                return []
            families[entry.levels[task][0]].add(entry.task_name(task))
    several = any(len(names) > 1 for names in families.values())
    return [sorted(names) for names in families.values()] if several else []


def by_tag(entries: Sequence[Entry]) -> dict[str, ByTask]:
    """For each tag, its values as if they were tasks."""
    tags: dict[str, ByTask] = defaultdict(lambda: defaultdict(dict))
    for entry in entries:
        for tag, values in entry.score.by_tag.items():
            if 1 < len(values) <= MOST_TAG_VALUES:
                for value, found in values.items():
                    tags[tag][value][entry] = _as_task(found)
    return {tag: {value: values[value] for value in sorted(values, key=natural_order)} for tag, values in tags.items()}


def _as_task(found: TagScore) -> TaskScore:
    return TaskScore(0, found.total, found.total, found.value, low=found.low, high=found.high)


def sequence_tasks(entries: Sequence[Entry]) -> ByTask:
    tasks = {name: {e: t for e, t in results.items() if t.om is not None} for name, results in by_task(entries).items()}
    return {name: results for name, results in tasks.items() if results}


def letter_bias(entry: Entry) -> Bias | None:
    """Over the choices that the model itself made and that were read, so that both shares have one denominator."""
    read = [
        (row, mark)
        for row, mark in entry.marked.rows()
        if (kind := KINDS[row["kind"]]).lettered and not kind.needs_judge
        if isinstance(mark.prediction, str) and row["gold"] is not None
    ]
    if not read:
        return None
    chosen, gold = Counter(mark.prediction for _, mark in read), Counter(row["gold"] for row, _ in read)
    letters = [Letter(one, 100 * chosen[one] / len(read), 100 * gold[one] / len(read)) for one in sorted(chosen | gold)]
    return Bias(entry, len(read), letters)
