"""Each question with every run's answer, and what those answers suggest about the question itself."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from apieval.answers.kinds.text import Text
from apieval.answers.marking import KINDS
from apieval.answers.reading.phrase import normalised
from apieval.answers.reading.text import Reading
from apieval.core.rows import Row
from apieval.files import Json
from apieval.report.html.entries import Entry, outcome_of
from apieval.report.study.columns import Column
from apieval.scoring import metrics
from apieval.scoring.marked_run import Marked, is_correct
from apieval.scoring.statistics import Interval

# A run with one of these probes cannot have followed the video.
BLIND_PROBES = ("text-only", "single-frame")
DISAGREEMENT, SAME_MISTAKE, SHORTCUT = "disagreement", "same-mistake", "shortcut"


@dataclass(eq=False)
class Answered:
    """A question. Its answers are in the order of the runs, and then of the repeats."""

    answers: list[tuple[Entry, Marked]] = field(default_factory=list)

    @cached_property
    def row(self) -> Row:
        """With the options in the benchmark's own order, unless every run had them rotated."""
        return min(self.answers, key=lambda answer: bool(answer[0].settings.probe))[1].row

    @property
    def first(self) -> Entry:
        return self.answers[0][0]

    @cached_property
    def agreeing(self) -> int:
        """How many models gave one wrong answer, if that is all that was read in two or more runs. Otherwise 0."""
        replies: dict[tuple[str, str], tuple[Entry, Marked]] = {}
        for entry, answer in self.answers:
            if not entry.settings.probe and outcome_of(answer) in ("correct", "wrong"):
                # Runs that share a cache share the very reply.
                replies.setdefault((entry.settings.model, answer.row["key"]), (entry, answer))
        entries = {entry for entry, _ in replies.values()}
        if len(entries) < 2 or not _is_one_mistake([answer for _, answer in replies.values()]):
            return 0
        return len({(entry.settings.model, entry.settings.weights) for entry in entries})

    @cached_property
    def patterns(self) -> list[str]:
        counted = [(entry, answer) for entry, answer in self.answers if entry.marked.counts(answer)]
        plain = [(entry, answer) for entry, answer in counted if not entry.settings.probe]
        several = len({entry for entry, _ in plain}) > 1
        # A probe is meant to change answers, so it is heard only where there is nothing else to compare.
        compared = plain if several else counted
        verdicts = {answer.mark.correct for _, answer in compared}
        blind = {
            entry.settings.probe for entry, _ in counted if _is_blind(entry) and _gets_right(entry, self.row["id"])
        }
        applies = {
            DISAGREEMENT: len(verdicts) > 1 and len({entry for entry, _ in compared}) > 1,
            SAME_MISTAKE: self.agreeing > 0,
            SHORTCUT: bool(blind),
            **{probe: probe in blind for probe in BLIND_PROBES},
        }
        return [name for name, found in applies.items() if found]


def answered(entries: Sequence[Entry]) -> list[Answered]:
    """By benchmark, in the order of asking, which mixes the tasks."""
    questions: dict[tuple[str, str], Answered] = defaultdict(Answered)
    for benchmark in dict.fromkeys(entry.benchmark for entry in entries):
        for entry in (entry for entry in entries if entry.benchmark == benchmark):
            for question, *_ in entry.record["order"]:
                repeats = sorted(entry.marked.marked[question].items())
                questions[benchmark.name, question].answers += [(entry, answer) for _, answer in repeats]
    return [question for question in questions.values() if question.answers]


def doubtful(questions: Sequence[Answered]) -> Json:
    """The two lists, for programs."""

    def named(question: Answered) -> Json:
        return {"benchmark": question.first.benchmark.name, "id": question.row["id"]}

    mistaken = sorted((one for one in questions if one.agreeing), key=lambda one: -one.agreeing)
    return {
        "likely_bad_labels": [named(one) | {"models": one.agreeing} for one in mistaken],
        "shortcuts": [
            named(one) | {"probes": [probe for probe in BLIND_PROBES if probe in one.patterns]}
            for one in questions
            if SHORTCUT in one.patterns
        ],
    }


def _is_one_mistake(answers: Sequence[Marked]) -> bool:
    """Whether all are wrong, and all would be correct if one of them were the label."""
    if any(mark.correct for _, mark in answers):
        return False
    row, predictions = answers[0].row, [mark.prediction for _, mark in answers]
    kind = KINDS[row["kind"]]

    def says(prediction: Any, label: Any) -> bool:
        if isinstance(kind, Text):
            return f" {normalised(label)} " in f" {normalised(prediction)} "
        return prediction == label or kind.mark(Reading(prediction, None), row | {"gold": label}).correct

    return any(all(says(prediction, label) for prediction in predictions) for label in predictions)


def _is_blind(entry: Entry) -> bool:
    return entry.settings.probe in BLIND_PROBES


def _gets_right(entry: Entry, question: str) -> bool:
    return 2 * sum(map(is_correct, entry.marked.finished_repeats(question))) > entry.marked.repeats


class Blind(NamedTuple):
    entry: Entry
    right: int
    of: int
    # How many guessing would get right. None where there is no such thing.
    by_chance: float | None


class Rescored(NamedTuple):
    entry: Entry
    # Those of the probed questions that this run was asked, and those of them that are no shortcuts.
    questions: int
    remaining: int
    before: Interval
    # None if every question is a shortcut.
    after: Interval | None


class Suspects(NamedTuple):
    # None with fewer than two plain runs.
    same_mistakes: int | None
    shortcuts: int
    # The questions that a blind run has answered. Nothing is known of the others.
    probed: int
    blind: list[Blind]
    rescored: list[Rescored]


def suspects(benchmark: Column, questions: Sequence[Answered]) -> Suspects | None:
    """None if the runs can tell nothing of the benchmark's questions."""
    own = [q for q in questions if q.first.benchmark == benchmark]
    seen: dict[Entry, dict[str, Row]] = defaultdict(dict)
    for question in own:
        for entry, (row, _) in question.answers:
            if _is_blind(entry) and entry.marked.is_finished(row["id"]):
                seen[entry][row["id"]] = row
    entries = {entry for question in own for entry, _ in question.answers}
    plain = sorted((entry for entry in entries if not entry.settings.probe), key=lambda entry: entry.number)
    if len(plain) < 2 and not seen:
        return None
    probed = [q.row["id"] for q in own if any(q.row["id"] in rows for rows in seen.values())]
    shortcuts = {q.row["id"] for q in own if SHORTCUT in q.patterns}
    return Suspects(
        same_mistakes=sum(SAME_MISTAKE in question.patterns for question in own) if len(plain) > 1 else None,
        shortcuts=len(shortcuts),
        probed=len(probed),
        blind=[_blind(entry, rows) for entry, rows in seen.items()],
        rescored=list(_rescored(plain, probed, shortcuts)),
    )


def _blind(entry: Entry, rows: dict[str, Row]) -> Blind:
    chances = [chance for row in rows.values() if (chance := KINDS[row["kind"]].chance(row)) is not None]
    right = sum(_gets_right(entry, question) for question in rows)
    return Blind(entry, right, len(rows), sum(chances) if len(chances) == len(rows) else None)


def _rescored(entries: Sequence[Entry], probed: Sequence[str], shortcuts: set[str]) -> Iterator[Rescored]:
    for entry in (entry for entry in entries if entry.cell.score):
        headline = entry.benchmark.metric
        asked = [question for question in probed if entry.marked.is_finished(question)]
        hard = [question for question in asked if question not in shortcuts]
        if before := metrics.measure(entry.marked.answers(asked), headline):
            yield Rescored(entry, len(asked), len(hard), before, metrics.measure(entry.marked.answers(hard), headline))
