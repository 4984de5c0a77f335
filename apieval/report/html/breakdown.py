"""Scores taken apart: by task, level and tag, by order, and by the letter chosen."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from apieval.answers.marking import KINDS
from apieval.core.question import TASK
from apieval.report.html.entries import Entry
from apieval.report.study.cells import Cell, part_cells
from apieval.scoring.score import TaskScore
from apieval.text import natural_order

# A tag with more values is a label for each question, and no way to group them.
MOST_TAG_VALUES = 40

# For each task or value of a tag, by the name that the page gives it, its cell in each run that has it.
Parts = dict[str, dict[Entry, Cell]]


class Letter(NamedTuple):
    """How often, in percent, a letter was chosen and was the right one."""

    letter: str
    chosen: float
    gold: float


class Bias(NamedTuple):
    entry: Entry
    answers: int
    letters: list[Letter]


def margin(cells: Mapping[Entry, Cell]) -> float | None:
    """The runs' mean score over chance."""
    margins = [cell.score.value - (cell.chance or 0) for cell in cells.values() if cell.score]
    return fmean(margins) if margins else None


def by_task(entries: Sequence[Entry]) -> Parts:
    """The nearest to chance first."""
    tasks: Parts = defaultdict(dict)
    for entry in entries:
        for name, cell in part_cells(entry.run, [TASK], entry.benchmark.metric).items():
            tasks[entry.task_name(name)][entry] = cell
    margins = {name: margin(cells) for name, cells in tasks.items()}
    return {name: tasks[name] for name in sorted(tasks, key=lambda name: (margins[name] is None, margins[name] or 0))}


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


def by_tag(entries: Sequence[Entry]) -> dict[str, Parts]:
    tags: dict[str, Parts] = defaultdict(lambda: defaultdict(dict))
    for entry in entries:
        for tag, values in entry.score.by_tag.items():
            if 1 < len(values) <= MOST_TAG_VALUES:
                for value, cell in part_cells(entry.run, [tag], entry.benchmark.metric).items():
                    tags[tag][value][entry] = cell
    return {tag: {value: values[value] for value in sorted(values, key=natural_order)} for tag, values in tags.items()}


def sequence_tasks(entries: Sequence[Entry]) -> dict[str, dict[Entry, TaskScore]]:
    tasks: dict[str, dict[Entry, TaskScore]] = defaultdict(dict)
    for entry in entries:
        for name, task in entry.score.tasks.items():
            if task.om is not None:
                tasks[entry.task_name(name)][entry] = task
    return dict(tasks)


def letter_bias(entry: Entry) -> Bias | None:
    """Over the choices that the model itself made and that were read, so that both shares have one denominator."""
    read = [
        (row, mark)
        for row, mark in entry.marked.rows()
        if (kind := KINDS[row["kind"]]).lettered and not kind.needs_judge
        if isinstance(mark.prediction, str)
    ]
    if not read:
        return None
    chosen, gold = Counter(mark.prediction for _, mark in read), Counter(row["gold"] for row, _ in read)
    letters = [Letter(one, 100 * chosen[one] / len(read), 100 * gold[one] / len(read)) for one in sorted(chosen | gold)]
    return Bias(entry, len(read), letters)
