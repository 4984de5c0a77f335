"""Two runs, paired on the questions that both have finished."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from apieval.errors import ApievalError
from apieval.files import Json
from apieval.scoring import statistics
from apieval.scoring.marked_run import Marked, MarkedRun
from apieval.scoring.marking import meaning
from apieval.scoring.score import rounded
from apieval.scoring.statistics import Difference, Point


@dataclass(frozen=True)
class Paired(Difference):
    """Also both scores on the shared questions."""

    a: float
    b: float
    questions: int
    # How often the two gave the same answer, where both gave one.
    same_answer: float | None


@dataclass(frozen=True)
class Comparison:
    """Differences are B minus A."""

    macro: Paired
    micro: Paired
    tasks: dict[str, Paired]
    # For each setting that differs, its value in A and in B.
    settings: dict[str, list[Any]]
    # Question ids under `only_a` and `only_b`: the run that did better on them.
    flipped: dict[str, list[str]]
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        return {**rounded(asdict(self)), "settings": self.settings}


def compare(a: MarkedRun, b: MarkedRun) -> Comparison:
    finished_in_b = {question for task in b.tasks for question in b.finished(task)}
    both = [question for task in a.tasks for question in a.finished(task) if question in finished_in_b]
    shared = [question for question in both if _content(a, question) == _content(b, question)]
    if not shared:
        raise ApievalError("The two runs have finished no question in common. Run both on the same data and selection.")
    by_task: dict[str, list[str]] = {}
    for question in shared:
        by_task.setdefault(a.point(question).task, []).append(question)
    gains = {question: b.point(question).value - a.point(question).value for question in shared}
    settings_a, settings_b = a.record["settings"], b.record["settings"]
    return Comparison(
        macro=_paired(a, b, shared, dict.fromkeys(by_task, 1)),
        micro=_paired(a, b, shared, {task: len(questions) for task, questions in by_task.items()}),
        tasks={task: _paired(a, b, questions, {task: 1}) for task, questions in by_task.items()},
        settings={
            name: [settings_a.get(name), settings_b.get(name)]
            for name in settings_a | settings_b
            if settings_a.get(name) != settings_b.get(name)
        },
        flipped={"only_a": [q for q in shared if gains[q] < 0], "only_b": [q for q in shared if gains[q] > 0]},
        warnings=_warnings(a, b, shared, len(both) - len(shared)),
    )


def _first(sheet: MarkedRun, question: str) -> Marked:
    return sheet.marked[question][0]


def _content(sheet: MarkedRun, question: str) -> Any:
    """What makes two rows the same question, in whatever order their options stand."""
    row: Json = _first(sheet, question).row
    return row["question"], Counter(row["options"]), meaning(row["gold"], row), row["video"]


def _paired(a: MarkedRun, b: MarkedRun, questions: list[str], weights: dict[str, int]) -> Paired:
    points_a, points_b = ([sheet.point(question) for question in questions] for sheet in (a, b))
    gains = [Point(x.task, x.video, y.value - x.value) for x, y in zip(points_a, points_b, strict=True)]
    answers = [
        [meaning(mark.prediction, row) for row, mark in (_first(a, question), _first(b, question))]
        for question in questions
    ]
    same = [first == second for first, second in answers if first is not None and second is not None]
    return Paired(
        **asdict(statistics.difference(gains, weights)),
        a=statistics.accuracy(points_a, weights).value,
        b=statistics.accuracy(points_b, weights).value,
        questions=len(questions),
        same_answer=100 * sum(same) / len(same) if same else None,
    )


def _warnings(a: MarkedRun, b: MarkedRun, shared: list[str], changed: int) -> list[str]:
    warnings = []
    if a.record["benchmark"]["annotations_sha256"] != b.record["benchmark"]["annotations_sha256"]:
        warnings.append(f"The data differ: the runs used other annotations. {changed} changed questions are left out.")
    if other := sum(_first(a, q).row["segments"] != _first(b, q).row["segments"] for q in shared):
        warnings.append(f"The data differ: {other} shared questions showed other video files or intervals.")
    sizes = [len(sheet.record["order"]) for sheet in (a, b)]
    if max(sizes) > len(shared):
        warnings.append(f"Paired on {len(shared):,} shared questions; A selected {sizes[0]:,} and B {sizes[1]:,}.")
    for name, sheet in (("A", a), ("B", b)):
        if sheet.failed_as_wrong and any(row["status"] == "failed" for row, _ in sheet.rows()):
            warnings.append(f"{name} counts its failed questions as wrong.")
    return warnings
