"""The one scorer: from a run of marked rows to every published number."""

import re
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from apieval.answers.kinds.kind import Parser
from apieval.answers.marking import KINDS
from apieval.answers.reading.text import READER_VERSION
from apieval.core.question import MACRO, MICRO, NO_PIN, UNVERIFIED
from apieval.core.rows import OUTCOMES
from apieval.scoring import metrics
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.statistics import Interval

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
    headline: Interval | None = None


@dataclass(frozen=True)
class Headline(Interval):
    name: str


@dataclass(frozen=True)
class TagScore(Interval):
    total: int


@dataclass(frozen=True)
class Score:
    """`macro` and `micro` are None while a selected question lacks the model's outcome, and without labels."""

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
    # The part of `cost_usd` that is a worst case, for requests whose bill nobody knows.
    unknown_usd: float = 0.0
    # These are empty or None until every selected question has the model's outcome.
    headline: Headline | None = None
    metrics: dict[str, Interval] = field(default_factory=dict)
    by_tag: dict[str, dict[str, TagScore]] = field(default_factory=dict)
    # Every selected question has the model's outcome.
    finished: bool = False
    # If not, the right answers are withheld, and nothing counts as correct or wrong.
    labelled: bool = True

    def to_json(self) -> dict[str, Any]:
        """With percentages rounded, once, to two decimals."""
        return {**rounded(asdict(self)), "cost_usd": self.cost_usd, "unknown_usd": self.unknown_usd}


def rounded(value: Any) -> Any:
    if isinstance(value, dict):
        # Chance can be one in a billion.
        exact = ("chance", "p_value")
        return {
            name: item if name in exact and isinstance(item, float) else rounded(item) for name, item in value.items()
        }
    return round(value, 2) if isinstance(value, float) else value


def score(run: MarkedRun, cost_usd: float | None = None, unknown_usd: float = 0.0) -> Score:
    record, sizes = run.record, run.record["selected_counts"]
    tasks = {task: _task_score(run, task) for task in run.tasks}
    counts = _counts(run)
    finished = bool(tasks) and all(0 < task.scored == task.total for task in tasks.values())
    whole = sizes == record["full_counts"] and record["benchmark"]["official_counts"]
    questions = [question for ids in run.tasks.values() for question in ids] if finished and run.labelled else []
    every = {metric.name: metric for metric in (*run.metrics, MACRO, MICRO)}
    found = {
        n: value for n, metric in every.items() if questions and (value := metrics.measure(run, metric, questions))
    }
    chances = {name: task.chance for name, task in tasks.items() if task.chance is not None}
    if any(task.scored and task.chance is None for task in tasks.values()):
        chances = {}
    partial = not finished or any(size < record["full_counts"][task] for task, size in sizes.items())
    headline = run.metrics[0].name
    return Score(
        benchmark=record["benchmark"]["name"],
        model=run.config.model,
        macro=found["macro"].value if found else None,
        micro=found["micro"].value if found else None,
        complete=finished and whole and not counts["failed"] and not run.config.probe,
        intervals={name: found[name] for name in ("macro", "micro")} if found else None,
        chance={
            "macro": sum(chances.values()) / len(chances),
            "micro": sum(value * sizes[task] for task, value in chances.items()) / sum(sizes[task] for task in chances),
        }
        if chances
        else None,
        estimate=estimate(run) if partial and run.labelled else None,
        counts=counts,
        tasks=tasks,
        cost_usd=cost_usd,
        unknown_usd=unknown_usd,
        parser=run.parser,
        reader_version=READER_VERSION,
        parser_disagreements=_disagreements(run),
        failed_as_wrong=run.failed_as_wrong,
        notes=_notes(run, counts, finished),
        headline=Headline(**vars(found[headline]), name=headline) if headline in found else None,
        metrics=found,
        by_tag=_by_tag(run, questions),
        finished=finished,
        labelled=run.labelled,
    )


def _task_score(run: MarkedRun, task: str) -> TaskScore:
    scored = [marked for marked in run.rows(task) if run.counts(marked.row)]
    total, correct = len(run.tasks[task]) * run.repeats, sum(marked.mark.correct for marked in scored)
    if not run.labelled:
        return TaskScore(0, total, len(scored))
    guesses = [KINDS[row["kind"]].chance(row) for row, _ in scored]
    # The chance of the choices alone is no baseline for a score that also covers open questions.
    by_chance = None if None in guesses else _mean(guesses)
    result = TaskScore(correct, total, len(scored), chance=by_chance)
    if len(scored) < total or not (interval := metrics.measure(run, MICRO, run.tasks[task])):
        return result
    pm, lm, om = (_mean([mark.extras.get(name) for _, mark in scored]) for name in ("pm", "lm", "om"))
    accuracy, em = _mean([mark.value for _, mark in scored]), 100 * correct / total
    return replace(result, accuracy=accuracy, em=em, pm=pm, lm=lm, om=om, low=interval.low, high=interval.high)


def _mean(shares: list[float | None]) -> float | None:
    known = [share for share in shares if share is not None]
    return 100 * sum(known) / len(known) if known else None


def _by_tag(run: MarkedRun, questions: list[str]) -> dict[str, dict[str, TagScore]]:
    """What the headline measures, as a mean over the questions that have each value of each tag."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for question in questions:
        for label in run.marked[question][0].row.get("tags", {}).items():
            groups[label].append(question)
    scores: dict[str, dict[str, TagScore]] = {}
    for (tag, value), members in sorted(groups.items()):
        if found := metrics.measure(run, replace(MICRO, of=run.metrics[0].of), members):
            scores.setdefault(tag, {})[value] = TagScore(**vars(found), total=len(members) * run.repeats)
    return scores


def estimate(run: MarkedRun) -> Estimate | None:
    sample = [question for task in run.tasks for question in run.finished_prefix(task)]
    found = {name: metrics.estimate(run, metric, sample) for name, metric in metrics.leading(run).items()}
    macro, micro, of = found["macro"], found["micro"], sum(run.record["full_counts"][task] for task in run.tasks)
    return Estimate(macro, micro, len(sample), of, found[run.metrics[0].name]) if macro and micro else None


def _counts(run: MarkedRun) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for row, mark in run.rows():
        counts[row["status"]] += 1
        if row["status"] == "answered" and (run.labelled or mark.prediction is None):
            counts["correct" if mark.correct else "unparsed" if mark.prediction is None else "wrong"] += 1
    asked = sum(counts[status] for status in (*OUTCOMES, "failed"))
    counts["not_attempted"] = len(run.record["order"]) * run.repeats - asked
    return {name: counts[name] for name in COUNTS}


def _disagreements(run: MarkedRun) -> int | None:
    both = [
        one
        for one in run.rows()
        if KINDS[one.row["kind"]].has_strict_parser(one.row) and one.row["status"] == "answered"
    ]
    other: Parser = "standard" if run.parser == "strict" else "strict"
    readings = (KINDS[row["kind"]].read(row["reply"] or "", row, other) for row, _ in both)
    return sum(new.prediction != old.prediction for new, (_, old) in zip(readings, both, strict=True)) if both else None


def distinct_warnings(messages: list[str]) -> list[str]:
    """Many replies give the same warning with other figures."""
    first: dict[str, str] = {}
    for message in messages:
        first.setdefault(re.sub(r"\d[\d,.]*", "", message), message)
    return list(first.values())


def _notes(run: MarkedRun, counts: dict[str, int], finished: bool) -> list[str]:
    record, benchmark = run.record, run.record["benchmark"]
    selected, full = sum(record["selected_counts"].values()), sum(record["full_counts"].values())
    lacking = counts["not_attempted"] + (0 if run.failed_as_wrong else counts["failed"])
    notes = []
    if not finished:
        so = ", so there is no score" * run.labelled
        notes.append(f"Unfinished: {lacking} of the selected questions lack the model's outcome{so}.")
    if not run.labelled:
        notes.append("No score: these questions have no public answers. `apieval submission` exports the replies.")
    if selected < full:
        notes.append(f"Partial: {selected:,} of {full:,} questions were selected. This is not a benchmark result.")
    if not benchmark["official_counts"]:
        notes.append("The data has other question counts than the official ones. This is not a benchmark result.")
    if run.config.probe:
        notes.append(f"Probed with {run.config.probe}. This is not a benchmark result.")
    if run.failed_as_wrong and counts["failed"]:
        notes.append(f"{counts['failed']} failed questions, which the model never answered, are counted as wrong.")
    if limits := [str(redo["max_output_tokens"]) for redo in record["redo"]]:
        first = run.config.max_output_tokens
        notes.append(f"Questions truncated at {first} output tokens were asked again with {', then '.join(limits)}.")
    if run.config.subtitles:
        notes.append("The model was shown subtitles.")
    if benchmark["pinned_revision"] == NO_PIN:
        commit = "" if benchmark["revision"] == UNVERIFIED else f" They are from commit {benchmark['revision']}."
        notes.append(f"The annotations are unverified, since no revision of this benchmark is pinned.{commit}")
    elif benchmark["pinned_revision"] not in (None, benchmark["revision"]):
        notes.append(f"The annotations are not known to be the pinned revision ({benchmark['revision']}).")
    if judge := record.get("judge"):
        judged = sum(marked.rule == "judge" for _, marked in run.rows())
        notes.append(f"The judge {judge['settings']['model']} marked {judged:,} of the replies.")
    if record.get("replay"):
        notes.append(f"This is a replay of {record['replay']} responses. No model was asked.")
    warned = {kind: message for row, _ in run.rows() for kind, message in row.get("warnings", {}).items()}
    return [*notes, *benchmark["notes"], *distinct_warnings([*record["warnings"], *warned.values()])]
