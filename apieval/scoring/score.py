"""The one scorer: from a sheet of marked rows to every published number."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from typing import Any

from apieval.answers.reading.text import READER_VERSION
from apieval.files import Json
from apieval.scoring import statistics
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.marking import OUTCOMES, chance, read
from apieval.scoring.statistics import Interval, Point

COUNTS = ("answered", "correct", "wrong", "unparsed", "truncated", "refused", "failed", "not_attempted")


@dataclass(frozen=True)
class TaskScore:
    """Percentages are None until every selected question of the task has the model's outcome."""

    correct: int
    total: int
    scored: int
    accuracy: float | None = None
    em: float | None = None
    pm: float | None = None
    lm: float | None = None
    om: float | None = None
    low: float | None = None
    high: float | None = None
    chance: float | None = None


@dataclass(frozen=True)
class Estimate:
    """What a partial run suggests for all questions of its tasks. Not a result."""

    macro: Interval
    micro: Interval
    questions: int
    of: int


@dataclass(frozen=True)
class Score:
    """`macro` and `micro` are None while a selected question lacks the model's outcome."""

    benchmark: str
    model: str
    macro: float | None
    micro: float | None
    complete: bool
    intervals: dict[str, Interval] | None
    chance: dict[str, float] | None
    estimate: Estimate | None
    counts: dict[str, int]
    tasks: dict[str, TaskScore]
    cost_usd: float | None
    parser: str
    reader_version: int
    # How many answers the standard and the strict parser read differently. None if all questions are choices.
    parser_disagreements: int | None
    failed_as_wrong: bool
    # Everything that must be said beside these numbers.
    notes: list[str]

    def to_json(self) -> dict[str, Any]:
        """With percentages rounded, once, to two decimals."""
        return {**rounded(asdict(self)), "cost_usd": self.cost_usd}


def rounded(value: Any) -> Any:
    if isinstance(value, dict):
        # Chance can be one in a billion.
        exact = ("chance", "p_value")
        return {
            name: item if name in exact and isinstance(item, float) else rounded(item) for name, item in value.items()
        }
    return round(value, 2) if isinstance(value, float) else value


def score(sheet: MarkedRun, cost_usd: float | None = None) -> Score:
    record = sheet.record
    points = {task: [sheet.point(question) for question in sheet.finished(task)] for task in sheet.tasks}
    tasks = {task: _task_score(sheet, task, points[task]) for task in sheet.tasks}
    counts = _counts(sheet)
    finished = bool(tasks) and all(task.accuracy is not None for task in tasks.values())
    whole = record["selected_counts"] == record["full_counts"] and record["benchmark"]["official_counts"]
    complete = finished and whole and not counts["failed"] and not record["settings"]["probe"]
    everything = [point for members in points.values() for point in members]
    intervals = _headline(everything, record["selected_counts"]) if finished else None
    chances = {name: task.chance for name, task in tasks.items() if task.chance is not None}
    sizes = record["selected_counts"]
    partial = not finished or any(size < record["full_counts"][task] for task, size in sizes.items())
    return Score(
        benchmark=record["benchmark"]["name"],
        model=record["settings"]["model"],
        macro=intervals["macro"].value if intervals else None,
        micro=intervals["micro"].value if intervals else None,
        complete=complete,
        intervals=intervals,
        chance={
            "macro": sum(chances.values()) / len(chances),
            "micro": sum(value * sizes[task] for task, value in chances.items()) / sum(sizes[task] for task in chances),
        }
        if chances
        else None,
        estimate=estimate(sheet) if partial else None,
        counts=counts,
        tasks=tasks,
        cost_usd=cost_usd,
        parser=sheet.parser,
        reader_version=READER_VERSION,
        parser_disagreements=_disagreements(sheet),
        failed_as_wrong=sheet.failed_as_wrong,
        notes=_notes(sheet, counts, finished),
    )


def _task_score(sheet: MarkedRun, task: str, points: list[Point]) -> TaskScore:
    scored = [marked for marked in sheet.rows(task) if sheet.counts(marked.row)]
    total, correct = len(sheet.tasks[task]) * sheet.repeats, sum(marked.mark.correct for marked in scored)
    by_chance = 100 * sum(chance(row) for row, _ in scored) / len(scored) if scored else None
    result = TaskScore(correct, total, len(scored), chance=by_chance)
    if len(scored) < total:
        return result
    interval = statistics.accuracy(points, {task: 1})
    accuracy = 100 * correct / total
    result = replace(result, accuracy=accuracy, em=accuracy, low=interval.low, high=interval.high)
    if partials := [mark.partial for _, mark in scored if mark.partial]:
        pm, lm, om = (100 * sum(values) / len(partials) for values in zip(*partials, strict=True))
        result = replace(result, pm=pm, lm=lm, om=om)
    return result


def _headline(points: list[Point], sizes: dict[str, int], *, sampled: bool = False) -> dict[str, Interval]:
    population = sizes if sampled else None
    return {
        "macro": statistics.accuracy(points, dict.fromkeys(sizes, 1), population),
        "micro": statistics.accuracy(points, sizes, population),
    }


def estimate(sheet: MarkedRun) -> Estimate | None:
    sizes = {task: sheet.record["full_counts"][task] for task in sheet.tasks}
    points = [sheet.point(question) for task in sheet.tasks for question in sheet.finished_prefix(task)]
    if not points:
        return None
    seen = {point.task for point in points}
    headline = _headline(points, sizes, sampled=True)

    def widened(interval: Interval, share_seen: float) -> Interval:
        # A task with no answer yet could score anything.
        return Interval(interval.value, interval.low * share_seen, 100 - (100 - interval.high) * share_seen)

    return Estimate(
        macro=widened(headline["macro"], len(seen) / len(sizes)),
        micro=widened(headline["micro"], sum(sizes[task] for task in seen) / sum(sizes.values())),
        questions=len(points),
        of=sum(sizes.values()),
    )


def _counts(sheet: MarkedRun) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for row, mark in sheet.rows():
        counts[row["status"]] += 1
        if row["status"] == "answered":
            counts["correct" if mark.correct else "unparsed" if mark.prediction is None else "wrong"] += 1
    asked = sum(counts[status] for status in (*OUTCOMES, "failed"))
    counts["not_attempted"] = len(sheet.record["order"]) * sheet.repeats - asked
    return {name: counts[name] for name in COUNTS}


def _disagreements(sheet: MarkedRun) -> int | None:
    lists = [(row, mark) for row, mark in sheet.rows() if row["kind"] != "choice" and row["status"] == "answered"]
    other: Any = "standard" if sheet.parser == "strict" else "strict"
    return sum(read(row, other).prediction != mark.prediction for row, mark in lists) if lists else None


def _notes(sheet: MarkedRun, counts: dict[str, int], finished: bool) -> list[str]:
    record: Json = sheet.record
    benchmark, settings = record["benchmark"], record["settings"]
    selected, full = sum(record["selected_counts"].values()), sum(record["full_counts"].values())
    lacking = counts["not_attempted"] + (0 if sheet.failed_as_wrong else counts["failed"])
    notes = []
    if not finished:
        notes.append(f"Unfinished: {lacking} of the selected questions lack the model's outcome, so there is no score.")
    if selected < full:
        notes.append(f"Partial: {selected:,} of {full:,} questions were selected. This is not a benchmark result.")
    if not benchmark["official_counts"]:
        notes.append("The data has other question counts than the official ones. This is not a benchmark result.")
    if settings["probe"]:
        notes.append(f"Probed with {settings['probe']}. This is not a benchmark result.")
    if sheet.failed_as_wrong and counts["failed"]:
        notes.append(f"{counts['failed']} failed questions, which the model never answered, are counted as wrong.")
    if limits := [str(redo["max_output_tokens"]) for redo in record["redo"]]:
        first = settings["max_output_tokens"]
        notes.append(f"Questions truncated at {first} output tokens were asked again with {', then '.join(limits)}.")
    if benchmark["pinned_revision"] not in (None, benchmark["revision"]):
        notes.append(f"The annotations are not known to be the pinned revision ({benchmark['revision']}).")
    if record.get("replay"):
        notes.append(f"This is a replay of {record['replay']} responses. No model was asked.")
    return [*notes, *benchmark["notes"], *record["warnings"]]
