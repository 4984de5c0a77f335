"""A run's score as `apieval score` gives it: every documented field, derived from `metrics`."""

import math
import re
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from statistics import stdev
from typing import Any

from apieval.answers.judging import way_on
from apieval.answers.kinds.kind import AWAITS_JUDGE, UNMARKED, Parser
from apieval.answers.marking import KINDS
from apieval.answers.reading.text import READER_VERSION
from apieval.core.question import MACRO, MICRO, NO_PIN, TASK, UNVERIFIED, Metric
from apieval.core.rows import OUTCOMES, Row
from apieval.scoring import external, metrics
from apieval.scoring.marked_run import EXACT, MarkedRun, is_correct
from apieval.scoring.metrics import Answer
from apieval.scoring.repeats import USUAL_ORDER, rows_expected
from apieval.scoring.statistics import Interval
from apieval.scoring.summary import PerQuestion, per_question, warnings_of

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
class Subset(Headline):
    """The headline on the questions to which another tool's file has a reply. Not a result."""

    questions: int


@dataclass(frozen=True)
class TagScore(Interval):
    total: int


@dataclass(frozen=True)
class GroupedTagScore(TagScore):
    """Of whole groups, as the headline is."""

    groups: int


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
    subset: Subset | None = None
    per_question: PerQuestion | None = None
    # Of a task of lmms-eval: each metric's figure as the task gave it, on its own scale.
    figures: dict[str, float] = field(default_factory=dict)
    # With several repeats: the headline in each, counted from 0, and the sample standard deviation of those.
    by_repeat: dict[str, float] = field(default_factory=dict)
    deviation: float | None = None

    def flat(self, prefix: str = "") -> dict[str, float]:
        """Its numbers for a logger, under names such as `tasks/colour`. An unfinished run has no scores."""
        numbers: dict[str, float | None] = {}
        if self.headline:
            headline = self.headline
            numbers |= {"headline": headline.value, "headline_low": headline.low, "headline_high": headline.high}
            numbers |= {f"metrics/{name}": found.value for name, found in self.metrics.items()}
            numbers |= {f"tasks/{name}": task.accuracy for name, task in self.tasks.items()}
            for tag, values in self.by_tag.items():
                numbers |= {f"by_tag/{tag}/{value}": found.value for value, found in values.items()}
        numbers |= {f"counts/{name}": count for name, count in self.counts.items()}
        numbers |= {"deviation": self.deviation, "cost_usd": self.cost_usd, "finished": self.finished}
        known = {name: float(number) for name, number in numbers.items() if number is not None}
        return {prefix + name: number for name, number in known.items() if not math.isnan(number)}

    def to_json(self) -> dict[str, Any]:
        """With percentages rounded, once, to two decimals."""
        exact = {"cost_usd": self.cost_usd, "unknown_usd": self.unknown_usd, "figures": self.figures}
        return {**rounded(asdict(self)), **exact}


def rounded(value: Any) -> Any:
    if isinstance(value, dict):
        # Chance can be one in a billion.
        exact = ("chance", "p_value", "cost_usd")
        return {
            name: item if name in exact and isinstance(item, float) and not math.isnan(item) else rounded(item)
            for name, item in value.items()
        }
    if isinstance(value, float) and math.isnan(value):
        return None
    return round(value, 2) if isinstance(value, float) else value


def score(run: MarkedRun, cost_usd: float | None = None, unknown_usd: float = 0.0) -> Score:
    record, counts = run.record, _counts(run)
    answers = run.answers() if run.labelled else []
    finished = run.is_answered and not run.awaits_figures
    sizes = record["selected_counts"]
    whole = sizes == record["full_counts"] and record["benchmark"]["official_counts"]
    partial = not finished or any(size < record["full_counts"][task] for task, size in sizes.items())
    every = {metric.name: metric for metric in (*run.metrics, MACRO, MICRO)} if finished else {}
    found = {name: value for name, metric in every.items() if (value := run.measure(metric))}
    chances = {mean.name: guess for mean in (MACRO, MICRO) if (guess := metrics.chance(answers, mean)) is not None}
    by_task = metrics.breakdown(answers, TASK)
    headline = run.metrics[0].name
    by_repeat = _by_repeat(run, answers) if finished else {}
    has_means = MICRO.name in found
    return Score(
        benchmark=record["benchmark"]["name"],
        model=run.config.model,
        macro=found["macro"].value if has_means else None,
        micro=found["micro"].value if has_means else None,
        complete=finished and whole and not counts["failed"] and not run.config.probe,
        intervals={name: found[name] for name in ("macro", "micro")} if has_means else None,
        chance=chances or None,
        estimate=estimate(run) if partial and run.labelled else None,
        counts=counts,
        tasks={task: _task_score(run, task, by_task.get(task, [])) for task in run.tasks},
        cost_usd=cost_usd,
        unknown_usd=unknown_usd,
        parser=run.parser,
        reader_version=READER_VERSION,
        parser_disagreements=_disagreements(run),
        failed_as_wrong=run.failed_as_wrong,
        notes=_notes(run, counts, run.is_answered),
        headline=Headline(**vars(found[headline]), name=headline) if headline in found else None,
        metrics=found,
        by_tag=_by_tag(run, answers) if finished else {},
        finished=finished,
        labelled=run.labelled,
        subset=None if finished else _subset(run, answers),
        by_repeat=by_repeat,
        deviation=stdev(by_repeat.values()) if by_repeat else None,
        per_question=per_question(row for row, _ in run.rows()),
        figures={name: one["figure"] for name, one in run.figures["metrics"].items()} if run.figures else {},
    )


def _by_repeat(run: MarkedRun, answers: list[Answer]) -> dict[str, float]:
    if run.repeats == 1:
        return {}
    found = {repeat: metrics.in_one_repeat(answers, run.metrics[0], repeat) for repeat in range(run.repeats)}
    return {str(repeat): one.value for repeat, one in found.items() if one}


def _task_score(run: MarkedRun, task: str, answers: list[Answer]) -> TaskScore:
    scored = [repeat for question in run.tasks[task] for repeat in run.finished_repeats(question)]
    total = len(run.tasks[task]) * run.repeats
    correct = sum(map(is_correct, scored)) if run.labelled else 0
    result = TaskScore(correct, total, len(scored), chance=metrics.chance(answers, MICRO))
    if len(scored) < total or not (mean := metrics.measure(answers, MICRO)):
        return result
    credit = (metrics.measure(answers, replace(MICRO, of=name)) for name in ("pm", "lm", "om"))
    pm, lm, om = (found.value if found else None for found in credit)
    em = 100 * correct / total
    return replace(result, accuracy=mean.value, em=em, pm=pm, lm=lm, om=om, low=mean.low, high=mean.high)


def _by_tag(run: MarkedRun, answers: list[Answer]) -> dict[str, dict[str, TagScore]]:
    scores: dict[str, dict[str, TagScore]] = {}
    for tag in sorted({tag for answer in answers for tag in answer.tags}):
        metric = metrics.of_a_part(run.metrics[0], answers, tag)
        for value, part in sorted(metrics.breakdown(answers, tag).items()):
            if found := metrics.measure(part, metric):
                own = TagScore(**vars(found), total=len(part) * run.repeats)
                if metric.group:
                    own = GroupedTagScore(**vars(own), groups=len(metrics.sample_of(part, metric).points))
                scores.setdefault(tag, {})[value] = own
    return scores


def _subset(run: MarkedRun, answers: list[Answer]) -> Subset | None:
    found = metrics.measure(answers, run.metrics[0]) if run.config.replies_from and not run.unjudged() else None
    return Subset(**vars(found), name=run.metrics[0].name, questions=len(answers)) if found else None


def estimate(run: MarkedRun) -> Estimate | None:
    if run.unjudged():
        # The replies that need no judge are mostly the right ones.
        return None
    if run.record["selection"].get("where"):
        # The questions with one value of a tag are no sample of the rest.
        return None
    # Another tool's replies were not sent in our order, so none of them came ahead of its turn.
    sample_of_task = run.finished if run.config.replies_from else run.finished_prefix
    sample = run.answers(question for task in run.tasks for question in sample_of_task(task))
    means = {metric.name: metric for metric in (run.metrics[0], MACRO, MICRO)}
    found = {name: metrics.estimate(sample, metric, _stratum_sizes(run, metric)) for name, metric in means.items()}
    macro, micro = found["macro"], found["micro"]
    of = sum(run.record["full_counts"][task] for task in run.tasks)
    return Estimate(macro, micro, len(sample), of, found[run.metrics[0].name]) if macro and micro else None


def _stratum_sizes(run: MarkedRun, metric: Metric) -> Counter[str]:
    """How many questions of the run's tasks, asked or not, fall in each stratum that the metric averages."""
    recorded = {found["name"]: found["counts"] for found in run.record["benchmark"]["metrics"]}
    # Under --circular the headline has another name.
    recorded.setdefault(run.metrics[0].name, next(iter(recorded.values())))
    by_task = recorded.get(metric.name) or {task: {task: size} for task, size in run.record["full_counts"].items()}
    return sum((Counter(by_task.get(task)) for task in run.tasks), Counter[str]())


def _counts(run: MarkedRun) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for row, mark in run.rows():
        counts[row["status"]] += 1
        is_read = mark.rule not in (AWAITS_JUDGE, UNMARKED)
        if row["status"] == "answered" and is_read and (run.labelled or mark.prediction is None):
            counts["correct" if mark.correct else "unparsed" if mark.prediction is None else "wrong"] += 1
    asked = sum(counts[status] for status in (*OUTCOMES, "failed"))
    counts["not_attempted"] = rows_expected(run.record) - asked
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


def _had_limit(row: Row, limit: int) -> bool:
    return any(step.get("max_output_tokens") == limit and step["role"] != "verdict" for step in row["steps"])


def _ends_in_a_call(row: Row) -> bool:
    return any("tool_use" in step and step["key"] == row["key"] for step in row.get("steps", ()))


def _notes(run: MarkedRun, counts: dict[str, int], finished: bool) -> list[str]:
    record, benchmark = run.record, run.record["benchmark"]
    selected, full = sum(record["selected_counts"].values()), sum(record["full_counts"].values())
    lacking = counts["not_attempted"] + (0 if run.failed_as_wrong else counts["failed"])
    notes = []
    if unjudged := run.unjudged():
        advice = way_on(row["kind"] for row in unjudged)
        notes.append(f"No score: {len(unjudged):,} of the replies need a judge, and have no verdict. {advice}")
    if not finished and (lacking or not unjudged):
        so = ", so there is no score" if run.labelled or run.marked_by else ""
        notes.append(f"Unfinished: {lacking} of the selected questions lack the model's outcome{so}.")
    if run.marked_by:
        notes += external.notes_on(run.marked_by, run.figures, finished)
    elif not run.labelled:
        notes.append("No score: these questions have no public answers. `apieval submission` exports the replies.")
    if selected < full:
        by = "".join(f", where {condition}" for condition in record["selection"].get("where", []))
        notes.append(f"Partial: {selected:,} of {full:,} questions were selected{by}. This is not a benchmark result.")
    if (headline := run.metrics[0]).group:
        notes.append(
            f"The headline scores the questions of each {headline.group} together ({headline.reduce}). "
            "The tasks, macro and micro count single questions."
        )
    if not benchmark["official_counts"]:
        notes.append("The data has other question counts than the official ones. This is not a benchmark result.")
    if run.is_circular:
        notes.append(
            "Circular: a question counts only if it is right in every order of its options. "
            f"{USUAL_ORDER} is the score in the benchmark's own order."
        )
    if run.config.probe:
        notes.append(f"Probed with {run.config.probe}. This is not a benchmark result.")
    if run.failed_as_wrong and counts["failed"]:
        notes.append(f"{counts['failed']} failed questions, which the model never answered, are counted as wrong.")
    if (second := record.get("second_limit")) and any(_had_limit(row, second) for row, _ in run.rows()):
        first = run.config.max_output_tokens
        notes.append(f"Questions truncated at {first} output tokens were asked again with {second}.")
    if run.config.without_audio:
        notes.append("This audio-visual benchmark was asked without sound, so this is not its usual result.")
    if calling := sum(map(_ends_in_a_call, (row for row, _ in run.rows()))):
        notes.append(f"In {calling:,} of the replies, the model was still calling its tool when it had to answer.")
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
    elif any(EXACT in run.markers(row) for row, _ in run.rows()):
        notes.append("Free text was marked by exact match, so a right answer in other words counts as wrong.")
    if record.get("replay"):
        notes.append(f"This is a replay of {record['replay']} responses. No model was asked.")
    warned = warnings_of(row for row, _ in run.rows())
    return [*notes, *benchmark["notes"], *distinct_warnings([*record["warnings"], *warned])]
