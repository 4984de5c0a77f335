"""A run's selected questions with their marked rows: what every score is computed from."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from apieval.answers.kinds.kind import JudgedKind, Mark, Parser
from apieval.answers.marking import KINDS, asks_exact, mark
from apieval.core.config import RunConfig
from apieval.core.external import Figures
from apieval.core.question import Metric
from apieval.core.records import RunRecord
from apieval.core.rows import OUTCOMES, Row, key_of
from apieval.errors import ApievalError
from apieval.files import digest
from apieval.scoring import external
from apieval.scoring.metrics import Answer, Sample, measure, sample_of
from apieval.scoring.repeats import (
    ANY_RIGHT,
    IN_EVERY_ORDER,
    MAJORITY,
    USUAL_ORDER,
    measured,
    orders_of,
    tie_breaks,
    voted,
)
from apieval.scoring.statistics import Interval

STRICT, EXACT, CIRCULAR = "the strict parser", "exact match", "circular evaluation"


class Marked(NamedTuple):
    row: Row
    mark: Mark


def is_correct(repeat: Iterable[Marked]) -> bool:
    return all(mark.correct for _, mark in repeat)


def metrics_of(record: RunRecord) -> list[Metric]:
    """The first is the headline."""
    if (figures := record.get("figures")) and figures["metrics"]:
        first, *others = figures["metrics"]
        return [Metric(first), *(Metric(name, of=name) for name in others)]
    recorded = record["benchmark"]["metrics"]
    own = [
        Metric(m["name"], m["of"], m["mean_over"], m["where"], m["weights"], m.get("group"), m.get("reduce", "mean"))
        for m in recorded
    ]
    headline = own[0]
    measures = [MAJORITY, ANY_RIGHT] if record["repeats"] > 1 else []
    if "orders" in record:
        own.insert(0, replace(headline, name=IN_EVERY_ORDER))
        measures.append(USUAL_ORDER)
    taken = {metric.name for metric in own}
    return [*own, *(replace(headline, name=name, of=name) for name in measures if name not in taken)]


def is_labelled(record: RunRecord) -> bool:
    return record["benchmark"].get("labelled", True)


def _judge_in_words(record: RunRecord) -> str:
    """In words, with each setting that can change its verdicts."""
    if not (judge := record.get("judge")):
        return ""
    settings = judge["settings"]
    names = {"weights": "revision", "effort": "effort", "temperature": "temperature"}
    facts = [f"{word} {settings[name]}" for name, word in names.items() if settings.get(name) is not None]
    if settings.get("extra_body"):
        facts.append(f"request fields {digest(settings['extra_body'])[:6]}")
    return f"the judge {settings['model']}" + (f" ({', '.join(facts)})" if facts else "")


class MarkedRun:
    def __init__(
        self, record: RunRecord, rows: Iterable[Row], parser: Parser | None = None, failed_as_wrong: bool = False
    ) -> None:
        """Without a `parser`, the run's own reads the replies."""
        self.record = record
        self.parser: Parser = parser or record.get("marking", {}).get("parser", "standard")
        self.repeats = record["repeats"]
        self.is_circular = "orders" in record
        self.config = RunConfig.from_json(record["settings"])
        self.marked_by = record["benchmark"].get("marked_by")
        self.failed_as_wrong = (failed_as_wrong or record.get("failed_as_wrong", False)) and not self.marked_by
        self.metrics = metrics_of(record)
        self.labelled = is_labelled(record)
        self._exact = asks_exact(record)
        self._judge = _judge_in_words(record)
        self._answers: dict[str, Answer] = {}
        self._finished: list[str] | None = None
        # Each task's questions, in the order in which they are asked.
        self.tasks: dict[str, list[str]] = {task: [] for task in record["selected_counts"]}
        for question_id, task, _ in record["order"]:
            self.tasks[task].append(question_id)
        self.marked: dict[str, dict[int, Marked]] = defaultdict(dict)
        selected = {entry[0] for entry in record["order"]}
        outdated = set(map(tuple, record["outdated"]))
        for (question_id, repeat), row in {(row["id"], row["repeat"]): row for row in rows}.items():
            is_wanted = question_id in selected and repeat < self.rows_needed(question_id)
            if is_wanted and (question_id, key_of(row)) not in outdated:
                self.add(row)
        self.figures: Figures | None = None
        self.take_figures()

    def take_figures(self) -> None:
        """Another tool's figures count only for the very replies that it marked. They may bring no marks."""
        if not self.marked_by:
            return
        rows, stored = [row for row, _ in self.rows()], self.record.get("figures")
        self.figures = stored if stored and stored["sha256"] == external.replies_hash(self.record, rows) else None
        self.metrics = metrics_of(self.record)
        marks = [self.figures and external.mark_in(self.figures["metrics"], row) for row in rows]
        self.labelled = bool(marks) and all(marks)
        for row, marked in zip(rows, marks, strict=True):
            self.add(row, marked)

    @property
    def is_answered(self) -> bool:
        """Whether every selected question is finished."""
        return 0 < len(self.answers()) == len(self.record["order"])

    @property
    def awaits_figures(self) -> bool:
        return bool(self.marked_by) and not (self.figures and not self.figures["failure"])

    def measure(self, metric: Metric) -> Interval | None:
        """Over the finished questions."""
        figure = self.figures["metrics"].get(metric.name) if self.figures else None
        if figure and not (self.labelled and figure["values"]):
            return external.without_interval(figure)
        return measure(self.answers(), metric) if self.labelled else None

    def add(self, row: Row, marked: Mark | None = None) -> Mark:
        marked = marked or mark(row, self.parser, self._exact)
        self.marked[row["id"]][row["repeat"]] = Marked(row, marked)
        self._answers.pop(row["id"], None)
        self._finished = None
        return marked

    def holds(self, row: Row) -> bool:
        """Whether this very row is among the run's."""
        found = self.marked.get(row["id"], {}).get(row["repeat"])
        return found is not None and found.row is row

    def ledger_mark(self, row: Row) -> Mark:
        """The mark that a row is written with. Another tool's marks stay in the run's figures."""
        if self.holds(row) and not self.marked_by:
            return self.marked[row["id"]][row["repeat"]].mark
        return mark(row, self.parser, self._exact)

    def rows(self, task: str | None = None) -> Iterator[Marked]:
        for name in [task] if task else self.tasks:
            for question_id in self.tasks[name]:
                yield from self.marked[question_id].values()

    def counts(self, marked: Marked) -> bool:
        """Whether a row belongs in a score's denominator."""
        return (marked.row["status"] in OUTCOMES or self.failed_as_wrong) and not marked.mark.awaits_judge

    def unjudged(self) -> list[Row]:
        return [row for row, mark in self.rows() if mark.awaits_judge]

    def rows_needed(self, question_id: str) -> int:
        return self.repeats * orders_of(self.record, question_id)

    def has_all_rows(self, question_id: str) -> bool:
        return len(self.marked[question_id]) == self.rows_needed(question_id)

    def is_finished(self, question_id: str) -> bool:
        return self.has_all_rows(question_id) and all(map(self.counts, self.marked[question_id].values()))

    def finished_repeats(self, question_id: str) -> list[list[Marked]]:
        """Each has a row for every order of the options, which is one row without --circular."""
        orders, rows = orders_of(self.record, question_id), self.marked[question_id]
        places = (range(first, first + orders) for first in range(0, self.repeats * orders, orders))
        found = ([rows[place] for place in own if place in rows and self.counts(rows[place])] for own in places)
        return [repeat for repeat in found if len(repeat) == orders]

    def finished(self, task: str) -> list[str]:
        return [question_id for question_id in self.tasks[task] if self.is_finished(question_id)]

    def finished_prefix(self, task: str) -> list[str]:
        """Quick replies are not a fair sample, so an estimate stops at the first question that is still out."""
        prefix = []
        for question_id in self.tasks[task]:
            if not self.has_all_rows(question_id):
                break
            if self.is_finished(question_id):
                prefix.append(question_id)
        return prefix

    def answers(self, questions: Iterable[str] | None = None) -> list[Answer]:
        """Of these finished questions, or of all that are finished."""
        if questions is None:
            if self._finished is None:
                self._finished = [question for task in self.tasks for question in self.finished(task)]
            questions = self._finished
        return [self._answers.get(question) or self._answer(question) for question in questions]

    def _answer(self, question: str) -> Answer:
        row, first = self.marked[question][0]
        repeats = self.finished_repeats(question)
        series = {
            name: [min(measured(mark, name) for _, mark in orders) for orders in repeats]
            for name in ("value", *first.extras)
        }
        series |= self._further_series(repeats, series)
        means = {name: sum(values) / len(values) for name, values in series.items()}
        chance = KINDS[row["kind"]].chance(row)
        self._answers[question] = Answer(
            id=question,
            task=row["task"],
            video=row.get("cluster", row["video"]),
            tags=row.get("tags", {}),
            value=means.pop("value"),
            extras=means,
            correct=sum(map(is_correct, repeats)),
            chance=chance and chance ** len(repeats[0]),
            marking=self.marking_of(row),
            groups={tag: (name, place, size) for tag, (name, place, size) in row.get("groups", {}).items()},
            by_repeat=series if "groups" in row or self.repeats > 1 else {},
        )
        return self._answers[question]

    def _further_series(self, repeats: list[list[Marked]], series: dict[str, list[float]]) -> dict[str, list[float]]:
        """Each is in the headline's measure. That of the majority has an item for each way to break its ties."""
        further: dict[str, list[float]] = {}
        if (measure := self.metrics[0].of) not in series:
            return further
        if self.is_circular:
            further[USUAL_ORDER] = [measured(orders[0].mark, measure) for orders in repeats]
        if self.repeats > 1:
            votes = (voted(replies, measure) for replies in zip(*repeats, strict=True))
            further[MAJORITY] = list(map(min, tie_breaks(votes)))
            further[ANY_RIGHT] = [max(series[measure])]
        return further

    def marking_of(self, row: Row) -> str:
        return ", ".join([*self.markers(row), *_options_in_words(row)])

    def markers(self, row: Row) -> list[str]:
        """The run's choices that bear on this question's mark. A judge or a parser may have no say in it."""
        kind, judge = KINDS[row["kind"]], self.record.get("judge")
        words = [STRICT] if self.parser == "strict" and kind.has_strict_parser(row) else []
        if self.is_circular:
            words.append(CIRCULAR)
        if not isinstance(kind, JudgedKind):
            return [self.marked_by] if self.marked_by else words
        if kind.judge_leads(row) and (judge or self._exact):
            words.append(self._judge or EXACT)
        elif judge and judge["unparsed"]:
            words.append(f"{self._judge} for unreadable replies")
        return words

    def require_labels(self) -> None:
        if self.marked_by and not self.labelled:
            raise ApievalError(
                f"This needs a mark for each question, and {self.marked_by} gave none for a run of "
                f"{self.config.benchmark}. `apieval score` says why."
            )
        if not self.labelled:
            raise ApievalError(
                f"These questions of {self.config.benchmark} have no public answers, so there is no score to compare. "
                "Use runs of a --split that has labels."
            )

    def sample(self, questions: Iterable[str], metric: Metric) -> Sample:
        self.require_labels()
        return sample_of(self.answers(questions), metric)


def _options_in_words(row: Row) -> list[str]:
    """Such as a tolerance, which the hash of the annotations leaves out."""
    options = sorted(row.get("marking", {}).items())
    return [
        f"{name} {value if len(str(value)) < 20 else digest(value)[:6]}" for name, value in options if name != "strict"
    ]
