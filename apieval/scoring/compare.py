"""Two runs, paired on the questions that both have finished."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from apieval.answers.marking import KINDS
from apieval.core.config import REORDER_CLIPS
from apieval.core.question import MICRO, Metric
from apieval.core.records import REPLIES_FROM
from apieval.core.rows import Row, SegmentRecord
from apieval.errors import ApievalError
from apieval.scoring import metrics, statistics
from apieval.scoring.marked_run import Marked, MarkedRun
from apieval.scoring.score import rounded
from apieval.scoring.statistics import Difference, Interval, Point


@dataclass(frozen=True)
class Paired(Difference):
    """Also both scores on the shared questions."""

    a: float
    b: float
    questions: int
    # How often the two gave the same answer, where both gave one.
    same_answer: float | None


@dataclass(frozen=True)
class Share(Interval):
    questions: int


@dataclass(frozen=True)
class BiasedRatio:
    """How often the model kept its answer after the clips were reordered, although the right answer had changed."""

    micro: Share
    tasks: dict[str, Share]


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
    # Only if one of the two runs reordered the clips.
    biased_ratio: BiasedRatio | None = None

    def to_json(self) -> dict[str, Any]:
        fields = {**rounded(asdict(self)), "settings": self.settings}
        return {name: value for name, value in fields.items() if value or name != "biased_ratio"}


def compare(a: MarkedRun, b: MarkedRun) -> Comparison:
    finished_in_b = {question for task in b.tasks for question in b.finished(task)}
    both = [question for task in a.tasks for question in a.finished(task) if question in finished_in_b]
    content = _content_in_any_order if _one_is_reordered(a, b) else content_of
    shared = [question for question in both if content(_first(a, question).row) == content(_first(b, question).row)]
    if not shared:
        raise ApievalError("The two runs have finished no question in common. Run both on the same data and selection.")
    by_task: dict[str, list[str]] = {}
    for question in shared:
        by_task.setdefault(_first(a, question).row["task"], []).append(question)
    gains = _gains(a, b, shared, MICRO)
    means = {name: _paired(a, b, shared, m) for name, m in metrics.leading(a).items() if _gains(a, b, shared, m)}
    settings_a, settings_b = a.record["settings"], b.record["settings"]
    # Little is known of another tool's settings.
    names = ["benchmark", "model", REPLIES_FROM] if _any_from_another_tool(a, b) else list(settings_a | settings_b)
    return Comparison(
        macro=means["macro"],
        micro=means["micro"],
        headline=means.get(a.metrics[0].name),
        tasks={task: _paired(a, b, questions, MICRO) for task, questions in by_task.items()},
        settings={
            name: [settings_a.get(name), settings_b.get(name)]
            for name in names
            if settings_a.get(name) != settings_b.get(name)
        },
        flipped={
            "only_a": [q for q in shared if gains[q].value < 0],
            "only_b": [q for q in shared if gains[q].value > 0],
        },
        warnings=_warnings(a, b, shared, len(both) - len(shared)),
        biased_ratio=_biased_ratio(a, b, shared) if _one_is_reordered(a, b) else None,
    )


def _first(run: MarkedRun, question: str) -> Marked:
    return run.marked[question][0]


def _any_from_another_tool(*runs: MarkedRun) -> bool:
    return any(REPLIES_FROM in run.record["settings"] for run in runs)


def content_of(row: Row) -> Any:
    """What makes two rows the same question, in whatever order their options stand."""
    return row["question"], Counter(row["options"]), KINDS[row["kind"]].meaning(row["gold"], row), row["video"]


def _one_is_reordered(a: MarkedRun, b: MarkedRun) -> bool:
    return (a.config.probe == REORDER_CLIPS) != (b.config.probe == REORDER_CLIPS)


def _content_in_any_order(row: Row) -> Any:
    return row["kind"], Counter(row["options"]), Counter(row["asked"]), Counter(s["name"] for s in row["segments"])


def _biased_ratio(a: MarkedRun, b: MarkedRun, questions: list[str]) -> BiasedRatio | None:
    """Over the questions that got a readable answer in the original order, and whose right answer changed."""
    original, moved = (b, a) if a.config.probe == REORDER_CLIPS else (a, b)
    by_task: dict[str, list[Point]] = {}
    for question in questions:
        row, new_row = _first(original, question).row, _first(moved, question).row
        meaning = KINDS[row["kind"]].meaning
        old, new = (
            [meaning(mark.prediction, one) for one, mark in run.marked[question].values()] for run in (original, moved)
        )
        kept = [before == after for before in old if before is not None for after in new]
        if kept and meaning(row["gold"], row) != meaning(new_row["gold"], new_row):
            by_task.setdefault(row["task"], []).append(Point(row["task"], row["video"], sum(kept) / len(kept)))
    every = [point for points in by_task.values() for point in points]
    return BiasedRatio(_share(every), {task: _share(points) for task, points in by_task.items()}) if every else None


def _share(points: list[Point]) -> Share:
    found = statistics.accuracy(points, metrics.weights_of(MICRO, metrics.sizes_of(points)))
    return Share(found.value, found.low, found.high, len(points))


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


def _shown(run: MarkedRun, question: str) -> list[SegmentRecord]:
    """In no order, since questions that are paired have the same one unless a probe changed it."""
    return sorted(_first(run, question).row["segments"], key=lambda segment: segment["name"])


def _warnings(a: MarkedRun, b: MarkedRun, shared: list[str], changed: int) -> list[str]:
    warnings = []
    if a.record["benchmark"]["annotations_sha256"] != b.record["benchmark"]["annotations_sha256"]:
        warnings.append(f"The data differ: the runs used other annotations. {changed} changed questions are left out.")
    if _any_from_another_tool(a, b):
        warnings.append("Some replies come from another tool, whose prompts, frames and settings are not known.")
    elif other := sum(_shown(a, q) != _shown(b, q) for q in shared):
        warnings.append(f"The data differ: {other} shared questions showed other video files or intervals.")
    sizes = [len(run.record["order"]) for run in (a, b)]
    if max(sizes) > len(shared):
        warnings.append(f"Paired on {len(shared):,} shared questions; A selected {sizes[0]:,} and B {sizes[1]:,}.")
    for name, run in (("A", a), ("B", b)):
        if run.failed_as_wrong and any(row["status"] == "failed" for row, _ in run.rows()):
            warnings.append(f"{name} counts its failed questions as wrong.")
    return warnings
