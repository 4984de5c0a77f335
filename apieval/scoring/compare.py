"""Two runs, paired on the questions that both have finished."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from apieval.answers.marking import KINDS
from apieval.core.question import MICRO, Metric
from apieval.core.records import Row
from apieval.errors import ApievalError
from apieval.scoring import metrics, statistics
from apieval.scoring.marked_run import Marked, MarkedRun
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
    # By the metric that heads A's benchmark. None if it counts none of the shared questions.
    headline: Paired | None = None

    def to_json(self) -> dict[str, Any]:
        return {**rounded(asdict(self)), "settings": self.settings}


def compare(a: MarkedRun, b: MarkedRun) -> Comparison:
    finished_in_b = {question for task in b.tasks for question in b.finished(task)}
    both = [question for task in a.tasks for question in a.finished(task) if question in finished_in_b]
    shared = [
        question for question in both if content_of(_first(a, question).row) == content_of(_first(b, question).row)
    ]
    if not shared:
        raise ApievalError("The two runs have finished no question in common. Run both on the same data and selection.")
    by_task: dict[str, list[str]] = {}
    for question in shared:
        by_task.setdefault(_first(a, question).row["task"], []).append(question)
    gains = _gains(a, b, shared, MICRO)
    means = {name: _paired(a, b, shared, m) for name, m in metrics.leading(a).items() if _gains(a, b, shared, m)}
    settings_a, settings_b = a.record["settings"], b.record["settings"]
    return Comparison(
        macro=means["macro"],
        micro=means["micro"],
        headline=means.get(a.metrics[0].name),
        tasks={task: _paired(a, b, questions, MICRO) for task, questions in by_task.items()},
        settings={
            name: [settings_a.get(name), settings_b.get(name)]
            for name in settings_a | settings_b
            if settings_a.get(name) != settings_b.get(name)
        },
        flipped={
            "only_a": [q for q in shared if gains[q].value < 0],
            "only_b": [q for q in shared if gains[q].value > 0],
        },
        warnings=_warnings(a, b, shared, len(both) - len(shared)),
    )


def _first(run: MarkedRun, question: str) -> Marked:
    return run.marked[question][0]


def content_of(row: Row) -> Any:
    """What makes two rows the same question, in whatever order their options stand."""
    return row["question"], Counter(row["options"]), KINDS[row["kind"]].meaning(row["gold"], row), row["video"]


def _gains(a: MarkedRun, b: MarkedRun, questions: list[str], metric: Metric) -> dict[str, Point]:
    before, after = a.points(questions, metric), b.points(questions, metric)
    return {q: point._replace(value=after[q].value - point.value) for q, point in before.items() if q in after}


def _paired(a: MarkedRun, b: MarkedRun, questions: list[str], metric: Metric) -> Paired:
    gains = _gains(a, b, questions, metric)
    weights = metrics.weights_of(metric, metrics.sizes_of(gains.values()))
    answers = [
        [KINDS[row["kind"]].meaning(mark.prediction, row) for row, mark in (_first(a, question), _first(b, question))]
        for question in gains
    ]
    same = [first == second for first, second in answers if first is not None and second is not None]
    points_a, points_b = a.points(gains, metric).values(), b.points(gains, metric).values()
    return Paired(
        **asdict(statistics.difference(list(gains.values()), weights)),
        a=statistics.accuracy(points_a, weights).value,
        b=statistics.accuracy(points_b, weights).value,
        questions=len(gains),
        same_answer=100 * sum(same) / len(same) if same else None,
    )


def _warnings(a: MarkedRun, b: MarkedRun, shared: list[str], changed: int) -> list[str]:
    warnings = []
    if a.record["benchmark"]["annotations_sha256"] != b.record["benchmark"]["annotations_sha256"]:
        warnings.append(f"The data differ: the runs used other annotations. {changed} changed questions are left out.")
    if other := sum(_first(a, q).row["segments"] != _first(b, q).row["segments"] for q in shared):
        warnings.append(f"The data differ: {other} shared questions showed other video files or intervals.")
    sizes = [len(run.record["order"]) for run in (a, b)]
    if max(sizes) > len(shared):
        warnings.append(f"Paired on {len(shared):,} shared questions; A selected {sizes[0]:,} and B {sizes[1]:,}.")
    for name, run in (("A", a), ("B", b)):
        if run.failed_as_wrong and any(row["status"] == "failed" for row, _ in run.rows()):
            warnings.append(f"{name} counts its failed questions as wrong.")
    return warnings
