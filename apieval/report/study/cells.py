"""One run's score on a benchmark, a task or a tag's value, with what must be said beside it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from apieval.core.question import TASK, Metric
from apieval.scoring import metrics
from apieval.scoring.marked_run import metrics_of
from apieval.scoring.metrics import Answer, Sample
from apieval.scoring.repeats import rows_expected
from apieval.scoring.statistics import Difference, Interval
from apieval.storage.summaries import Summarised


class Caveat(NamedTuple):
    symbol: str
    name: str
    explanation: str
    # A cell with such a caveat is not ranked against cells without one.
    is_no_result: bool = True

    @property
    def note(self) -> str:
        return f"{self.symbol} {self.name.capitalize()}: {self.explanation}"


UNFINISHED = Caveat("?", "unfinished", "Some selected questions lack the model's answer, so there is no score.")
UNJUDGED = Caveat("j", "unjudged", "Some free-text replies need a judge and have none, so there is no score.")
UNMARKED = Caveat("m", "unmarked", "lmms-eval gave no figure for the replies. `apieval score` says why.")
PARTIAL = Caveat("†", "partial", "Only some of the questions were asked. This is not a benchmark result.")
PROBED = Caveat("‡", "probed", "A probe changed what the model was shown. This is not a benchmark result.")
UNOFFICIAL = Caveat("§", "unofficial", "The question counts are not the official ones. This is not a benchmark result.")
UNPINNED = Caveat("¶", "unverified", "The annotations are not known to be the benchmark's pinned revision.", False)
FAILED = Caveat("f", "failed", "Questions that the model never answered are counted as wrong.")
REPLAY = Caveat("r", "replay", "Recorded responses were replayed, and no model was asked.", False)
BARE = Caveat(
    "n",
    "no interval",
    "lmms-eval's figure is not a mean of each question's value, so it has no interval, paired test or average. "
    "It is in percent only if it is known to be a share.",
    False,
)
WARNED = Caveat("w", "warning", "The run has a warning, which `apieval score` shows.", False)
CAVEATS = (UNFINISHED, UNJUDGED, UNMARKED, PARTIAL, PROBED, UNOFFICIAL, UNPINNED, FAILED, REPLAY, BARE, WARNED)


@dataclass(eq=False)
class Cell:
    # An average has a run and a sample for each benchmark.
    runs: list[Summarised]
    caveats: list[Caveat]
    # None while a question is unfinished.
    score: Interval | None = None
    samples: list[Sample] = field(default_factory=list, repr=False)
    # The finished questions.
    answers: Sequence[Answer] = field(default=(), repr=False)
    # It is the highest of its column, or a paired test cannot tell it from the highest.
    best: bool = False

    @property
    def marks(self) -> str:
        return "".join(caveat.symbol for caveat in self.caveats)

    @property
    def is_result(self) -> bool:
        return not any(caveat.is_no_result for caveat in self.caveats)

    @cached_property
    def questions(self) -> tuple[frozenset[str], ...]:
        """Those that its score covers."""
        return tuple(frozenset(sample.questions) for sample in self.samples)

    @property
    def size(self) -> int:
        return sum(map(len, self.questions))

    @cached_property
    def chance(self) -> float | None:
        return metrics.chance(self.answers, self.samples[0].metric)

    def minus(self, other: "Cell") -> Difference | None:
        """By the test of `apieval compare`. None if they share no question."""
        gains = [metrics.gains(before, after) for before, after in zip(other.samples, self.samples, strict=True)]
        if BARE in (*self.caveats, *other.caveats):
            return Difference(math.nan, math.nan, math.nan, math.nan)
        return metrics.difference(gains) if all(sample.points for sample in gains) else None


def caveats_of(run: Summarised, task: str | None = None, finished: bool | None = None) -> list[Caveat]:
    """Of the run's headline, or of one task's score."""
    record, benchmark = run.record, run.record["benchmark"]
    selected, full = record["selected_counts"], record["full_counts"]
    unfinished = not (run.summary.finished if finished is None else finished)
    all_answered = run.summary.outcomes == rows_expected(record)
    headline = run.summary.headline
    unmarked = all_answered and "marked_by" in benchmark and not headline
    applies = {
        UNFINISHED: unfinished and not (all_answered and run.summary.unjudged) and not unmarked,
        UNMARKED: unmarked,
        BARE: headline and headline.is_bare,
        UNJUDGED: unfinished and run.summary.unjudged,
        PARTIAL: selected != full if task is None else selected[task] != full[task],
        PROBED: record["settings"].get("probe"),
        UNOFFICIAL: not benchmark["official_counts"],
        UNPINNED: benchmark["official_counts"] and benchmark["pinned_revision"] not in (None, benchmark["revision"]),
        FAILED: record.get("failed_as_wrong") and run.summary.failed,
        REPLAY: record.get("replay"),
        WARNED: record["warnings"] or run.summary.warnings,
    }
    return [caveat for caveat in CAVEATS if applies[caveat]]


def caveats_in(cells: Iterable[Cell]) -> list[Caveat]:
    used = {caveat for cell in cells for caveat in cell.caveats}
    return [caveat for caveat in CAVEATS if caveat in used]


def _cell(run: Summarised, metric: Metric, answers: Sequence[Answer], caveats: list[Caveat]) -> Cell:
    sample = metrics.sample_of(answers, metric)
    if {UNFINISHED, UNJUDGED, UNMARKED}.intersection(caveats) or not sample.points:
        return Cell([run], caveats, None, [sample], answers)
    is_stored = BARE in caveats or (answers is run.answers and metric == metrics_of(run.record)[0])
    return Cell([run], caveats, run.summary.headline if is_stored else metrics.mean_of([sample]), [sample], answers)


def headline_cell(run: Summarised, headline: Metric) -> Cell:
    return _cell(run, headline, run.answers, caveats_of(run))


def part_cells(run: Summarised, spellings: Sequence[str], headline: Metric) -> dict[str, Cell]:
    """For each task, or for each value of a tag that has one of these spellings."""
    own = next((by for by in spellings if metrics.breakdown(run.answers, by)), TASK)
    metric = metrics.of_a_part(headline, run.answers, own)
    parts = {label: part for by in spellings for label, part in metrics.breakdown(run.answers, by).items()}
    if list(spellings) != [TASK]:
        return {label: _cell(run, metric, part, caveats_of(run)) for label, part in parts.items()}
    return {
        task: _cell(run, metric, parts.get(task, []), caveats_of(run, task, len(parts.get(task, [])) == size))
        for task, size in run.record["selected_counts"].items()
    }


def average(found: Sequence[Cell | None]) -> Cell | None:
    """Each benchmark weighs the same. None unless there is a score on all of them."""
    if len(found) == 1:
        return found[0] and replace(found[0])
    cells = [cell for cell in found if cell and cell.score and BARE not in cell.caveats]
    if len(cells) < len(found):
        return None
    samples = [sample for cell in cells for sample in cell.samples]
    return Cell([run for cell in cells for run in cell.runs], caveats_in(cells), metrics.mean_of(samples), samples)
