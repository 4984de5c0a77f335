"""Runs side by side: a row for each model and setting, and a column for each benchmark, task or tag.

`study_of(require_runs(paths, warn))` makes one, with `require_runs` from finding.py.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from apieval.core.question import TASK
from apieval.report.study.cells import FAILED, PROBED, Caveat, Cell, average, caveats_in, headline_cell, part_cells
from apieval.report.study.columns import Column, columns_of, data_of
from apieval.report.study.rows import rows_of
from apieval.report.study.run_settings import Value, values_of
from apieval.scoring import metrics
from apieval.scoring.statistics import SIGNIFICANCE, Difference
from apieval.storage.summaries import Summarised
from apieval.text import natural_order, plural


@dataclass(eq=False)
class StudyRow:
    name: str
    runs: dict[Column, Summarised]
    # A row that has no run for a column has no cell there.
    cells: dict[Column, Cell] = field(default_factory=dict)
    total: Cell | None = None


@dataclass(frozen=True)
class Study:
    columns: list[Column]
    # The best first.
    rows: list[StudyRow]
    # The average over several benchmarks, or beside one benchmark's tasks or tags its headline.
    total: Column | None
    # The columns of a table of headlines.
    benchmarks: list[Column]
    # What must be said beside the table, other than its caveats.
    notes: list[str]

    @property
    def caveats(self) -> list[Caveat]:
        return caveats_in(cell for row in self.rows for cell in (*row.cells.values(), row.total) if cell)

    def cells_of(self, column: Column) -> dict[str, Cell]:
        """By the row's name."""
        cells = {row.name: row.total if column is self.total else row.cells.get(column) for row in self.rows}
        return {name: cell for name, cell in cells.items() if cell}

    def runs_on(self, benchmark: Column) -> dict[Summarised, StudyRow]:
        return {row.runs[benchmark]: row for row in self.rows if benchmark in row.runs}


def study_of(
    runs: Sequence[Summarised],
    by: str | None = None,
    column_of: Mapping[Summarised, Column] | None = None,
    settings_of: Callable[[Summarised], dict[str, Value]] = values_of,
) -> Study:
    """`by` is "task" or a tag's name. Without it, the columns are the benchmarks' headlines."""
    column_of = column_of or columns_of(runs)
    benchmarks = list(dict.fromkeys(column_of.values()))
    named = rows_of(runs, column_of.__getitem__, settings_of)
    rows = [StudyRow(row.name, {column_of[run]: run for run in row.runs.values()}) for row in named]
    names = Counter({column: data_of(run)[0] for run, column in column_of.items()}.values())
    repeated = [name for name, columns in names.items() if columns > 1]
    for row in rows:
        row.cells = {column: headline_cell(run, column.metric) for column, run in row.runs.items()}
        row.total = None if repeated else average([row.cells.get(column) for column in benchmarks])
    total = Column("average", "Average") if len(benchmarks) > 1 and not repeated else None
    study = Study(benchmarks, rows, total, benchmarks, [])
    _sort(study)
    if extra := [row.name for row in named if row.is_extra]:
        study.notes.append(f"Runs with the same settings on the same benchmark get their own rows: {'; '.join(extra)}.")
    study.notes.extend(_kept_apart(study))
    if repeated and len(names) > 1:
        study.notes.append(f"There is no average, since it would count {' and '.join(repeated)} more than once.")
    if by is not None:
        overall = None if len(benchmarks) > 1 else Column("overall", "Overall", metric=benchmarks[0].metric)
        study = replace(study, columns=_break_down(study, by), total=overall)
    for column in filter(None, [*study.columns, study.total]):
        for cell, gap in standings(study.cells_of(column).values()).items():
            cell.best = is_best(gap)
    return study


def _rivals(cells: Iterable[Cell]) -> list[Cell]:
    """The cells that are ranked: those on the fullest set of questions, unless another set has as good a claim."""
    groups: dict[tuple[bool, bool, Hashable], list[Cell]] = defaultdict(list)
    for cell in cells:
        if cell.score and PROBED not in cell.caveats:
            groups[cell.is_result, FAILED in cell.caveats, cell.questions].append(cell)

    def claim(group: list[Cell]) -> tuple[bool, int, bool, int]:
        return group[0].is_result, group[0].size, FAILED not in group[0].caveats, len(group)

    strongest = max(map(claim, groups.values()), default=None)
    leading = [group for group in groups.values() if claim(group) == strongest]
    return leading[0] if len(leading) == 1 else []


def standings(cells: Iterable[Cell]) -> dict[Cell, Difference | None]:
    """The ranked cells, the highest first, each with its paired difference from that one."""
    ranked = sorted(_rivals(cells), key=lambda cell: -round(cell.score.value if cell.score else 0, 9))
    return {cell: None if cell is ranked[0] else cell.minus(ranked[0]) for cell in ranked}


def is_best(gap: Difference | None) -> bool:
    """Of a ranked cell: it is the highest, or a paired test cannot tell it from the highest."""
    return gap is None or gap.p_value >= SIGNIFICANCE


def _sort(study: Study) -> None:
    """Scores decide only between rows that have the same questions on the same benchmarks."""
    ranked = {cell for column in study.columns for cell in _rivals(study.cells_of(column).values())}
    sets: dict[Hashable, int] = {}
    for column in study.columns:
        for cell in study.cells_of(column).values():
            sets.setdefault((column, cell.questions), len(sets))

    def place(row: StudyRow) -> tuple[object, ...]:
        scores = [cell.score.value for cell in row.cells.values() if cell.score]
        return (
            any(PROBED in cell.caveats for cell in row.cells.values()),
            -len(ranked.intersection(row.cells.values())),
            -len(scores),
            -sum(cell.size for cell in row.cells.values()),
            sorted(sets[column, cell.questions] for column, cell in row.cells.items() if cell.score),
            -round(fmean(scores or [0]), 9),
            natural_order(row.name),
        )

    study.rows.sort(key=place)


def _kept_apart(study: Study) -> Iterator[str]:
    data = [(*data_of(next(iter(study.runs_on(column)))), column.variant) for column in study.benchmarks]
    for name in dict.fromkeys(name for name, _, _ in data):
        own = [one for one in data if one[0] == name]
        if (sets := len({sha256 for _, sha256, _ in own})) > 1:
            yield f"The runs on {name} used {sets} different sets of questions, which are kept apart."
        if len(set(own)) < len(own):
            yield f"The runs on {name} were marked in different ways, which are kept apart."
    rule = "Only runs on the same questions are ranked. "
    for column in study.benchmarks:
        cells = {name: c for name, c in study.cells_of(column).items() if c.score and PROBED not in c.caveats}
        ranked = {cell.questions for cell in _rivals(cells.values())}
        if rest := [f"{name} ({plural(c.size, 'question')})" for name, c in cells.items() if c.questions not in ranked]:
            yield f"{rule}Not ranked on {column.title}: {'; '.join(rest)}."
            rule = ""


def _break_down(study: Study, by: str) -> list[Column]:
    """Gives each row a cell for each task or each value of a tag, in place of its headlines."""
    runs = [run for row in study.rows for run in row.runs.values()]
    spellings = metrics.spellings_of(by, (tag for run in runs for answer in run.answers for tag in answer.tags))
    columns = []
    for row in study.rows:
        row.cells = {}
    for benchmark in study.benchmarks:
        own = study.runs_on(benchmark)
        cells = {run: part_cells(run, spellings, benchmark.metric) for run in own}
        labels = sorted({label for parts in cells.values() for label in parts}, key=natural_order)
        if spellings == [TASK]:
            labels = list(dict.fromkeys(task for run in own for task in run.record["full_counts"] if task in labels))
        measures = (cell.samples[0].metric for parts in cells.values() for cell in parts.values())
        metric = next(measures, benchmark.metric)
        for label in labels:
            name = f"{benchmark.name}: {label}" if len(study.benchmarks) > 1 else label
            columns.append(Column(name, label, benchmark.title, metric))
            for run, row in own.items():
                if label in cells[run]:
                    row.cells[columns[-1]] = cells[run][label]
        if benchmark.metric.group and not metric.group:
            study.notes.append(f"The columns of {benchmark.title} count single questions, since {by} parts its groups.")
        if benchmark.metric.of != "value":
            study.notes.append(
                f"Each score on {benchmark.title} is a mean of {benchmark.metric.of}, as its headline is."
            )
    return columns
