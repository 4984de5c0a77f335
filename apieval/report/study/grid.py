"""Runs as a ranked grid: a row for each model and setting, and a column for each benchmark, task or tag.

`study_of(require_runs(paths, warn))` makes one, with `require_runs` from finding.py.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import NamedTuple

from apieval.benchmarks.spec import spec_of
from apieval.core.cells import folded
from apieval.core.question import MICRO, Metric
from apieval.errors import ApievalError
from apieval.report.study.privacy import distinct_names
from apieval.report.study.rows import Data, RunRow, data_of, natural_order, rows_of
from apieval.scoring import metrics, statistics
from apieval.scoring.marked_run import metrics_of
from apieval.scoring.statistics import SIGNIFICANCE, Difference, Interval, Point
from apieval.scoring.summary import Answer, points_of
from apieval.storage.summaries import Summarised


class Caveat(NamedTuple):
    symbol: str
    name: str
    explanation: str
    # A cell with such a caveat is not ranked against cells without one.
    is_no_result: bool = True


UNFINISHED = Caveat("?", "unfinished", "Some selected questions lack the model's answer, so there is no score.")
PARTIAL = Caveat("†", "partial", "Only some of the questions were asked. This is not a benchmark result.")
PROBED = Caveat("‡", "probed", "A probe changed what the model was shown. This is not a benchmark result.")
UNOFFICIAL = Caveat("§", "unofficial", "The question counts are not the official ones. This is not a benchmark result.")
UNPINNED = Caveat("¶", "unverified", "The annotations are not known to be the benchmark's pinned revision.", False)
FAILED = Caveat("f", "failed", "Questions that the model never answered are counted as wrong.")
REPLAY = Caveat("r", "replay", "Recorded responses were replayed, and no model was asked.", False)
WARNED = Caveat("w", "warning", "The run has a warning, which `apieval score` shows.", False)
CAVEATS = (UNFINISHED, PARTIAL, PROBED, UNOFFICIAL, UNPINNED, FAILED, REPLAY, WARNED)


@dataclass(frozen=True)
class Column:
    # Unique in its study. It is the key of a row's cells.
    name: str
    # For people to read: "TVBench" where the name is "tvbench".
    title: str
    # The title of its benchmark, if the column is a task or a tag's value.
    group: str | None = None
    metric: str = ""


@dataclass(eq=False)
class Cell:
    # An average has one for each benchmark.
    runs: list[Summarised]
    # None while the run is unfinished.
    score: Interval | None
    caveats: list[Caveat]
    chance: float | None = None
    # It is the highest of its column, or a paired test cannot tell it from the highest.
    best: bool = False
    # For each benchmark: the metric, and each question's result.
    parts: list[tuple[Metric, dict[str, Point]]] = field(default_factory=list, repr=False)

    @property
    def marks(self) -> str:
        return "".join(caveat.symbol for caveat in self.caveats)

    @property
    def is_result(self) -> bool:
        return not any(caveat.is_no_result for caveat in self.caveats)


@dataclass(eq=False)
class StudyRow:
    name: str
    source: RunRow
    # By the column's name. A row that has no run for a column has no cell there.
    cells: dict[str, Cell] = field(default_factory=dict)
    total: Cell | None = None


@dataclass(frozen=True)
class Study:
    columns: list[Column]
    # The best first.
    rows: list[StudyRow]
    # The average over several benchmarks, or beside one benchmark's tasks or tags its headline.
    total: Column | None
    # For each data, its column in a table of headlines.
    benchmarks: dict[Data, Column]
    # What must be said beside the table, other than its caveats.
    notes: list[str]

    @property
    def caveats(self) -> list[Caveat]:
        """Those that some cell has."""
        cells = [cell for row in self.rows for cell in (*row.cells.values(), row.total) if cell]
        return [caveat for caveat in CAVEATS if any(caveat in cell.caveats for cell in cells)]

    def name_of(self, run: Summarised) -> str:
        return next(row.name for row in self.rows if row.source.runs.get(data_of(run)) is run)


def study_of(runs: Sequence[Summarised], by: str | None = None) -> Study:
    """`by` is "task" or a tag's name. Without it, the columns are the benchmarks' headlines."""
    benchmarks, rows = benchmark_columns(runs), [StudyRow(row.name, row) for row in rows_of(runs)]
    # An older run may have recorded another headline for the same data.
    newest = {data_of(run): run for run in sorted(runs, key=lambda run: run.record["created"])}
    headline = {data: metrics_of(run.record)[0] for data, run in newest.items()}
    benchmarks = {data: replace(column, metric=headline[data].name) for data, column in benchmarks.items()}
    for row in rows:
        for data, run in row.source.runs.items():
            row.cells[benchmarks[data].name] = headline_cell(run, headline[data])
        row.total = _average([row.cells.get(column.name) for column in benchmarks.values()])
    rows.sort(key=_rank)
    columns, total = list(benchmarks.values()), Column("average", "Average") if len(benchmarks) > 1 else None
    if by is not None:
        columns = _break_down(rows, benchmarks, headline, by)
        total = None if total else Column("overall", "Overall", metric=headline[data_of(runs[0])].name)
    for row in rows:
        row.total = row.total if total else None
    for cells in [*([row.cells.get(column.name) for row in rows] for column in columns), [row.total for row in rows]]:
        _mark_best([cell for cell in cells if cell and cell.score])
    return Study(columns, rows, total, benchmarks, list(_notes(rows, benchmarks)))


def benchmark_columns(runs: Sequence[Summarised]) -> dict[Data, Column]:
    examples = {data_of(run): run for run in runs}
    sources = {data: (run.record.get("source") or {}).get("benchmark") or "" for data, run in examples.items()}
    paths = distinct_names(set(sources.values()))
    ways: list[Callable[[Data], str]] = [
        lambda data: str(examples[data].record["settings"].get("split") or ""),
        lambda data: paths[sources[data]],
        lambda data: f"data {data[1][:6]}",
    ]
    columns = {}
    for data, run in examples.items():
        namesakes = [other for other in examples if other[0] == data[0]]
        way = next((way for way in ways if len(set(map(way, namesakes))) == len(namesakes)), ways[-1])
        suffix = f" ({way(data)})" if way(data) else ""
        columns[data] = Column(data[0] + suffix, (spec_of(run.record["benchmark"]).title or data[0]) + suffix)
    return dict(sorted(columns.items(), key=lambda item: natural_order(item[1].title)))


def caveats_of(run: Summarised, task: str | None = None, finished: bool | None = None) -> list[Caveat]:
    """Of the run's headline, or of one task's score."""
    record, benchmark = run.record, run.record["benchmark"]
    selected, full = record["selected_counts"], record["full_counts"]
    applies = {
        UNFINISHED: not (run.summary.finished if finished is None else finished),
        PARTIAL: selected != full if task is None else selected[task] != full[task],
        PROBED: record["settings"].get("probe"),
        UNOFFICIAL: not benchmark["official_counts"],
        UNPINNED: benchmark["official_counts"] and benchmark["pinned_revision"] not in (None, benchmark["revision"]),
        FAILED: record.get("failed_as_wrong") and run.summary.failed,
        REPLAY: record.get("replay"),
        WARNED: record["warnings"] or run.summary.warnings,
    }
    return [caveat for caveat in CAVEATS if applies[caveat]]


def _cell(run: Summarised, metric: Metric, answers: Sequence[Answer], caveats: list[Caveat]) -> Cell:
    if UNFINISHED in caveats or not (points := points_of(answers, metric)):
        return Cell([run], None, caveats)
    weights = metrics.weights_of(metric, metrics.sizes_of(points.values()))
    is_headline = answers is run.answers and metric == metrics_of(run.record)[0]
    score = run.summary.headline if is_headline else statistics.accuracy(points.values(), weights)
    guesses: dict[str, list[float | None]] = defaultdict(list)
    for answer in answers:
        if answer.id in points:
            guesses[points[answer.id].task].append(answer.chance)
    means = {group: fmean(found) for group, found in guesses.items() if None not in found}  # type: ignore[arg-type]
    known = metric.of == "value" and len(means) == len(weights)
    chance = 100 * fmean(means.values(), [weights[group] for group in means]) if known else None
    return Cell([run], score, caveats, chance, parts=[(metric, points)])


def headline_cell(run: Summarised, metric: Metric | None = None) -> Cell:
    metric = metric or metrics_of(run.record)[0]
    measurable = metric.of in ("value", metrics_of(run.record)[0].of)
    return _cell(run, metric, run.answers if measurable else [], caveats_of(run))


def _average(found: Sequence[Cell | None]) -> Cell | None:
    """Each benchmark weighs the same. None unless the row has a score on all of them."""
    cells = [cell for cell in found if cell and cell.score]
    if len(found) == 1:
        return found[0] and replace(found[0])
    if len(cells) < len(found):
        return None
    parts = [part for cell in cells for part in cell.parts]
    caveats = [caveat for caveat in CAVEATS if any(caveat in cell.caveats for cell in cells)]
    return Cell(
        [run for cell in cells for run in cell.runs], statistics.accuracy(*_pooled(parts)), caveats, parts=parts
    )


def _pooled(parts: Sequence[tuple[Metric, dict[str, Point]]]) -> tuple[list[Point], dict[str, float]]:
    if len(parts) == 1:
        metric, points = parts[0]
        return list(points.values()), dict(metrics.weights_of(metric, metrics.sizes_of(points.values())))
    pooled: list[Point] = []
    pooled_weights: dict[str, float] = {}
    for place, (metric, points) in enumerate(parts):
        weights = metrics.weights_of(metric, metrics.sizes_of(points.values()))
        groups, whole = {group: f"{place} {group}" for group in weights}, sum(weights.values())
        pooled_weights |= {groups[group]: weight / whole for group, weight in weights.items()}
        pooled += [Point(groups[group], (place, video), value) for group, video, value in points.values()]
    return pooled, pooled_weights


def difference(a: Cell, b: Cell) -> Difference | None:
    """B minus A, by the test of `apieval compare`. None if they share no question."""
    gains = [
        (
            metric,
            {q: Point(task, video, after[q].value - value) for q, (task, video, value) in before.items() if q in after},
        )
        for (metric, before), (_, after) in zip(a.parts, b.parts, strict=True)
    ]
    return statistics.difference(*_pooled(gains)) if all(points for _, points in gains) else None


def _mark_best(cells: Sequence[Cell]) -> None:
    results, unprobed = [cell for cell in cells if cell.is_result], [c for c in cells if PROBED not in c.caveats]
    if contenders := results or unprobed or cells:
        top = max(contenders, key=lambda cell: cell.score.value if cell.score else 0)
        for cell in contenders:
            found = None if cell is top else difference(top, cell)
            cell.best = cell is top or bool(found and found.p_value >= SIGNIFICANCE)


def _rank(row: StudyRow) -> tuple[object, ...]:
    """Means are comparable only between rows that have results on as many benchmarks."""
    scores = [cell.score.value for cell in row.cells.values() if cell.score]
    results = sum(cell.is_result for cell in row.cells.values())
    probed = any(PROBED in cell.caveats for cell in row.cells.values())
    return probed, -results, -len(scores), -round(fmean(scores or [0]), 9), natural_order(row.name)


def _break_down(
    rows: Sequence[StudyRow], benchmarks: dict[Data, Column], headline: dict[Data, Metric], by: str
) -> list[Column]:
    """Gives each row a cell for each task or each value of a tag, in place of its headlines."""
    runs = [run for row in rows for run in row.source.runs.values()]
    wanted = folded(by.strip())
    tags = set() if wanted == "task" else {tag for run in runs for answer in run.answers for tag in answer.tags}
    spellings = [tag for tag in sorted(tags) if folded(tag) == wanted]
    if wanted != "task" and not spellings:
        raise ApievalError(f"--by {by}: these runs can be broken down by {', '.join(['task', *sorted(tags)])}.")
    columns: dict[str, Column] = {}
    for row in rows:
        row.cells = {}
    for data, benchmark in benchmarks.items():
        own = [(row, row.source.runs[data]) for row in rows if data in row.source.runs]
        metric = replace(MICRO, of=headline[data].of)
        cells = {row: _by_tag(run, spellings, metric) if spellings else _by_task(run) for row, run in own}
        found = {label for by_label in cells.values() for label in by_label}
        tasks = dict.fromkeys(task for _, run in own for task in run.record["full_counts"] if task in found)
        for label in sorted(found, key=natural_order) if spellings else tasks:
            name = f"{benchmark.name}: {label}" if len(benchmarks) > 1 else label
            columns[name] = Column(name, label, benchmark.title)
            for row in (row for row in cells if label in cells[row]):
                row.cells[name] = cells[row][label]
    return list(columns.values())


def _by_task(run: Summarised) -> dict[str, Cell]:
    sizes, groups = run.record["selected_counts"], defaultdict(list)
    for answer in run.answers:
        groups[answer.task].append(answer)
    return {
        task: _cell(run, MICRO, groups[task], caveats_of(run, task, len(groups[task]) == size))
        for task, size in sizes.items()
    }


def _by_tag(run: Summarised, spellings: Sequence[str], metric: Metric) -> dict[str, Cell]:
    groups = defaultdict(list)
    for answer in run.answers:
        if (tag := next((tag for tag in spellings if tag in answer.tags), None)) is not None:
            groups[answer.tags[tag]].append(answer)
    return {value: _cell(run, metric, answers, caveats_of(run)) for value, answers in groups.items()}


def _notes(rows: Sequence[StudyRow], benchmarks: dict[Data, Column]) -> Iterator[str]:
    if extra := [row.name for row in rows if row.source.is_extra]:
        yield f"Runs with the same settings on the same benchmark get their own rows: {'; '.join(extra)}."
    for name, count in Counter(name for name, _ in benchmarks).items():
        if count > 1:
            yield f"The runs on {name} used {count} different sets of questions, which are kept apart."
