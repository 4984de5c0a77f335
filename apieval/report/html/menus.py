"""What the filters of the question browser offer."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from apieval.report.html.entries import OUTCOMES, Entry
from apieval.report.html.patterns import DISAGREEMENT, SAME_MISTAKE, SHORTCUT, Answered
from apieval.report.html.questions import tags_of
from apieval.text import natural_order

_MOST_TAG_VALUES = 200
_PATTERNS = {
    DISAGREEMENT: "Runs disagree",
    SAME_MISTAKE: "Same wrong answer in every run",
    SHORTCUT: "Shortcut: right from text or one frame",
    "text-only": "Shortcut: right with no video",
    "single-frame": "Shortcut: right from one frame",
}


class Menus(NamedTuple):
    """Each is a list of values with their labels."""

    benchmarks: list[tuple[str, str]]
    tasks: list[tuple[str, str]]
    tags: list[tuple[str, str]]
    patterns: list[tuple[str, str]]
    runs: list[tuple[str, str]]
    outcomes: list[tuple[str, str]]


def menus(entries: Sequence[Entry], questions: Sequence[Answered]) -> Menus:
    tasks = {question.first.task_name(question.row["task"]) for question in questions}
    values = defaultdict(set)
    for question in questions:
        for tag, value in tags_of(question):
            values[tag].add(f"{tag}: {value}")
    tags = [label for labels in values.values() if len(labels) <= _MOST_TAG_VALUES for label in labels]
    patterns = {pattern for question in questions for pattern in question.patterns}
    outcomes = [(name, name) for name in OUTCOMES if any(name in entry.tally for entry in entries)]
    return Menus(
        benchmarks=list({entry.benchmark.name: entry.benchmark.title for entry in entries}.items()),
        tasks=[(task, task) for task in sorted(tasks, key=natural_order)],
        tags=[(tag, tag) for tag in sorted(tags, key=natural_order)],
        patterns=[(name, label) for name, label in _PATTERNS.items() if name in patterns],
        runs=list({entry.key: _label(entry, entries) for entry in entries}.items()),
        outcomes=[("not-correct", "not correct"), *outcomes],
    )


def _label(entry: Entry, entries: Sequence[Entry]) -> str:
    caveats = dict.fromkeys(caveat for other in entries if other.key == entry.key for caveat in other.caveats)
    return " · ".join([str(entry.number), entry.name, *caveats])
