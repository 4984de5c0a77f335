"""Two runs, paired on the questions that both have finished."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from apieval.answers.judging import way_on
from apieval.answers.marking import KINDS
from apieval.core.config import REORDER_CLIPS, RunConfig
from apieval.core.question import MACRO, MICRO, TASK, Metric
from apieval.core.records import REPLIES_FROM
from apieval.core.rows import Row, SegmentRecord
from apieval.errors import ApievalError
from apieval.scoring import metrics
from apieval.scoring.marked_run import CIRCULAR, Marked, MarkedRun
from apieval.scoring.metrics import Sample
from apieval.scoring.score import rounded
from apieval.scoring.statistics import Difference, Interval, Point
from apieval.scoring.summary import PerQuestion, per_question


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
    # What a shared question took in A and in B.
    per_question: Sequence[PerQuestion | None] = (None, None)

    def to_json(self) -> dict[str, Any]:
        fields = {**rounded(asdict(self)), "settings": self.settings}
        return {name: value for name, value in fields.items() if value or name != "biased_ratio"}


def shared_questions(a: MarkedRun, b: MarkedRun) -> tuple[list[str], int]:
    """Those that both runs have finished and that are the same in both, and how many others have changed."""
    finished_in_b = {answer.id for answer in b.answers()}
    both = [answer.id for answer in a.answers() if answer.id in finished_in_b]
    content = _content_in_any_order if _one_is_reordered(a, b) else content_of
    shared = [question for question in both if content(_first(a, question).row) == content(_first(b, question).row)]
    return shared, len(both) - len(shared)


def require_same_marking(rules: Sequence[Mapping[str, str]], names: Sequence[str] = "AB") -> None:
    """For each of two runs, `rules` has `Answer.marking` by question."""
    if (question := metrics.marked_differently(*rules)) is not None:
        first, second = (own[question] or "the default rules" for own in rules)
        if (CIRCULAR in first) != (CIRCULAR in second):
            raise ApievalError(
                f"Only {names[CIRCULAR in second]} has --circular, whose score is a harder one. Run the other with "
                "--circular too, in a new folder. The cache has its answers in the usual order."
            )
        raise ApievalError(
            f"The runs were marked differently, so their difference is not the models'. Question {question} was "
            f"marked with {first} in {names[0]}, and with {second} in {names[1]}. "
            "Repeat the command of one run with the other's "
            "--judge, --parser and question file. The model is not asked again."
        )


def compare(a: MarkedRun, b: MarkedRun) -> Comparison:
    if all(run.figures and run.figures["metrics"] for run in (a, b)) and not (a.labelled and b.labelled):
        return _of_figures(a, b)
    a.require_labels()
    b.require_labels()
    for name, run in (("A", a), ("B", b)):
        if unjudged := run.unjudged():
            advice = way_on(row["kind"] for row in unjudged)
            raise ApievalError(f"{name} has no score: {len(unjudged):,} of its replies need a judge. {advice}")
    shared, changed = shared_questions(a, b)
    if not shared:
        raise ApievalError("The two runs have finished no question in common. Run both on the same data and selection.")
    require_same_marking([{answer.id: answer.marking for answer in run.answers(shared)} for run in (a, b)])
    by_task = metrics.breakdown(a.answers(shared), TASK)
    gains = _gains(a, b, shared, MICRO).points
    has_headline = _gains(a, b, shared, a.metrics[0]).points
    return Comparison(
        macro=_paired(a, b, shared, MACRO),
        micro=_paired(a, b, shared, MICRO),
        headline=_paired(a, b, shared, a.metrics[0]) if has_headline else None,
        tasks={task: _paired(a, b, [answer.id for answer in part], MICRO) for task, part in by_task.items()},
        settings=_differing_settings(a.record["settings"], b.record["settings"]),
        flipped={
            "only_a": [q for q in shared if gains[q].value < 0],
            "only_b": [q for q in shared if gains[q].value > 0],
        },
        warnings=_warnings(a, b, shared, changed),
        per_question=[per_question(row for q in shared for row, _ in run.marked[q].values()) for run in (a, b)],
        biased_ratio=_biased_ratio(a, b, shared) if _one_is_reordered(a, b) else None,
    )


def _of_figures(a: MarkedRun, b: MarkedRun) -> Comparison:
    """Another tool's figures with no marks behind them. They cannot be split, so the questions must be the same."""
    shared, _ = shared_questions(a, b)
    first, second = (run.measure(a.metrics[0]) for run in (a, b))
    if not (first and second and len(shared) == len(a.record["order"]) == len(b.record["order"])):
        raise ApievalError(
            f"{a.metrics[0].name} is one figure for all of a run's questions, and these runs have different "
            "questions. Run both on the same data and selection."
        )
    require_same_marking([{answer.id: answer.marking for answer in run.answers()} for run in (a, b)])
    untested = dict.fromkeys(("low", "high", "p_value"), math.nan)
    difference = second.value - first.value
    paired = Paired(difference, **untested, a=first.value, b=second.value, questions=len(shared), same_answer=None)
    warning = f"There is no interval or paired test: {a.metrics[0].name} is not a mean of each question's value."
    return Comparison(
        macro=paired,
        micro=paired,
        headline=paired,
        tasks=dict.fromkeys(a.tasks, paired),
        settings=_differing_settings(a.record["settings"], b.record["settings"]),
        flipped={},
        warnings=[warning, *_warnings(a, b, shared, 0)],
    )


def _differing_settings(first: dict[str, Any], second: dict[str, Any]) -> dict[str, list[Any]]:
    names = list(first | second)
    if bool(first.get(REPLIES_FROM)) != bool(second.get(REPLIES_FROM)):
        # Of another tool's settings, only those that its files gave are known.
        imported = first if first.get(REPLIES_FROM) else second
        blank = vars(RunConfig())
        names = [name for name in names if imported.get(name) not in (None, blank.get(name))]
    return {name: [first.get(name), second.get(name)] for name in names if first.get(name) != second.get(name)}


def _first(run: MarkedRun, question: str) -> Marked:
    return run.marked[question][0]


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
    points = {}
    for question in questions:
        row, new_row = _first(original, question).row, _first(moved, question).row
        meaning = KINDS[row["kind"]].meaning
        old, new = (
            [meaning(mark.prediction, one) for one, mark in run.marked[question].values()] for run in (original, moved)
        )
        kept = [before == after for before in old if before is not None for after in new]
        if kept and meaning(row["gold"], row) != meaning(new_row["gold"], new_row):
            points[question] = Point(row["task"], row["video"], sum(kept) / len(kept))
    tasks = dict.fromkeys(point.task for point in points.values())
    by_task = {task: _share({q: point for q, point in points.items() if point.task == task}) for task in tasks}
    return BiasedRatio(_share(points), by_task) if points else None


def _share(points: dict[str, Point]) -> Share:
    return Share(**vars(metrics.mean_of([Sample(MICRO, points)])), questions=len(points))


def _gains(a: MarkedRun, b: MarkedRun, questions: list[str], metric: Metric) -> Sample:
    return metrics.gains(*(metrics.sample_of(run.answers(questions), metric) for run in (a, b)))


def _paired(a: MarkedRun, b: MarkedRun, questions: list[str], metric: Metric) -> Paired:
    gains = _gains(a, b, questions, metric)
    answers = [
        [KINDS[row["kind"]].meaning(mark.prediction, row) for row, mark in (_first(a, question), _first(b, question))]
        for question in gains.questions
    ]
    same = [first == second for first, second in answers if first is not None and second is not None]
    difference = metrics.difference([gains])
    score_a, score_b = (metrics.mean_of([metrics.sample_of(run.answers(gains.questions), metric)]) for run in (a, b))
    return Paired(
        **vars(difference),
        a=score_a.value,
        b=score_b.value,
        questions=len(gains.questions),
        same_answer=100 * sum(same) / len(same) if same else None,
    )


def _shown(run: MarkedRun, question: str) -> list[SegmentRecord]:
    """In no order, since questions that are paired have the same one unless a probe changed it."""
    return sorted(_first(run, question).row["segments"], key=lambda segment: segment["name"])


def _warnings(a: MarkedRun, b: MarkedRun, shared: list[str], changed: int) -> list[str]:
    warnings = []
    if a.record["benchmark"]["annotations_sha256"] != b.record["benchmark"]["annotations_sha256"]:
        warnings.append(f"The data differ: the runs used other annotations. {changed} changed questions are left out.")
    if a.config.replies_from or b.config.replies_from:
        warnings.append("Some replies come from another tool, so not all of their settings are known.")
    elif other := sum(_shown(a, q) != _shown(b, q) for q in shared):
        warnings.append(f"The data differ: {other} shared questions showed other video files or intervals.")
    sizes = [len(run.record["order"]) for run in (a, b)]
    if max(sizes) > len(shared):
        warnings.append(f"Paired on {len(shared):,} shared questions; A selected {sizes[0]:,} and B {sizes[1]:,}.")
    for name, run in (("A", a), ("B", b)):
        if run.failed_as_wrong and any(row["status"] == "failed" for row, _ in run.rows()):
            warnings.append(f"{name} counts its failed questions as wrong.")
    return warnings
