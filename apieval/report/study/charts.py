"""What each figure shows, as plain data. figures.py and the report draw it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from apieval.core.fields import PROBES
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.report.study.cells import PROBED, Caveat, Cell, caveats_in
from apieval.report.study.grid import Study, study_of
from apieval.report.study.probes import pair_probes
from apieval.scoring.statistics import Interval
from apieval.storage.summaries import Summarised

Warn = Callable[[str], None]


class Dot(NamedTuple):
    series: str
    # A label or a number, on the axis that is not the score's.
    at: str | float
    score: Interval
    caveats: Sequence[Caveat] = ()


@dataclass
class Panel:
    title: str
    dots: list[Dot] = field(default_factory=list)
    # The score of a uniform guess: for each label, or under None for the whole panel.
    chance: dict[str | None, float] = field(default_factory=dict)
    # The labels in order. Empty if the dots stand at numbers.
    labels: list[str] = field(default_factory=list)


@dataclass
class Chart:
    kind: str
    panels: list[Panel]
    score_label: str = "Score (%)"
    # Of the other axis. Without one, the labels stand one below the other and the scores run across.
    at_label: str | None = None
    logarithmic: bool = False
    joined: bool = False
    # Where a line is drawn across the scores.
    baseline: float | None = None
    # The order of the legend.
    series: list[str] = field(default_factory=list)

    def to_json(self) -> Json:
        def dot(found: Dot) -> Json:
            figures = {name: round(number, 2) for name, number in vars(found.score).items()}
            return {"series": found.series, "at": found.at, **figures, "caveats": [c.name for c in found.caveats]}

        return {
            "kind": self.kind,
            "panels": [{"title": panel.title, "points": list(map(dot, panel.dots))} for panel in self.panels],
        }


def finished(runs: Sequence[Summarised], warn: Warn) -> list[Summarised]:
    leave_out((run for run in runs if not run.summary.headline), "they have no score", warn)
    if not (kept := [run for run in runs if run.summary.headline]):
        raise ApievalError("None of these runs is finished, so there is no score to draw.")
    return kept


def leave_out(runs: Iterable[Summarised], reason: str, warn: Warn) -> None:
    if paths := [str(run.path) for run in runs]:
        warn(f"Left out, as {reason}: {', '.join(paths)}")


def chance_of(cells: Iterable[Cell]) -> float | None:
    """From the fullest run, since a sample's questions may have other numbers of options."""
    known = [cell for cell in cells if cell.chance is not None]
    return max(known, key=lambda cell: cell.size).chance if known else None


def _names(study: Study) -> list[str]:
    return [row.name for row in study.rows]


def tasks_chart(runs: Sequence[Summarised], by: str | None, warn: Warn) -> Chart:
    study = study_of(finished(runs, warn), by or "task")
    panels = {column.title: Panel(column.title) for column in study.benchmarks}
    for column in study.columns:
        panel, cells = panels[column.group], study.cells_of(column)
        panel.labels.append(column.title)
        panel.dots += [Dot(name, column.title, cell.score, cell.caveats) for name, cell in cells.items() if cell.score]
        if (chance := chance_of(cells.values())) is not None:
            panel.chance[column.title] = chance
    return Chart("tasks", [panel for panel in panels.values() if panel.dots], series=_names(study))


def _usd_a_thousand(run: Summarised) -> float:
    """Of the answers whose cost is known, if most are. Otherwise 0."""
    summary = run.summary
    if 2 * summary.unpriced >= summary.outcomes:
        return 0
    return 1000 * summary.priced_usd / (summary.outcomes - summary.unpriced)


def cost_dots(cells: Mapping[str, Cell]) -> list[Dot]:
    """The score against the cost of 1,000 answers, so that runs of different sizes can share an axis."""
    costs = {name: _usd_a_thousand(cell.runs[0]) for name, cell in cells.items()}
    return [
        Dot(name, costs[name], cell.score, cell.caveats) for name, cell in cells.items() if cell.score and costs[name]
    ]


def cost_chart(runs: Sequence[Summarised], warn: Warn) -> Chart:
    runs = finished(runs, warn)
    if not (priced := list(filter(_usd_a_thousand, runs))):
        raise ApievalError("None of these runs has a cost. A local model gets one from --price on `apieval run`.")
    leave_out((run for run in runs if run not in priced), "they cost nothing or have no price", warn)
    study = study_of(priced)
    panels = [Panel(column.title, dots) for column in study.columns if (dots := cost_dots(study.cells_of(column)))]
    return Chart("cost", panels, at_label="Cost per 1,000 questions (USD)", logarithmic=True, series=_names(study))


def probes_chart(runs: Sequence[Summarised], by: str | None, warn: Warn) -> Chart:
    """Without `by`, a line for each probe. With it, a line for each task or tag and a panel for each model."""
    study = study_of(finished(runs, warn), by)
    panels: dict[str, Panel] = {}
    for benchmark in study.benchmarks:
        rows = study.runs_on(benchmark)
        columns = [column for column in study.columns if column.group == benchmark.title] if by else [benchmark]
        for pairing in sorted(pair_probes(rows), key=lambda pairing: PROBES.index(pairing.probe)):
            if pairing.plain is None:
                leave_out([pairing.probed], "no run without a probe has its settings", warn)
                continue
            plain, probed, probe = rows[pairing.plain], rows[pairing.probed], pairing.probe
            title = f"{plain.name} on {benchmark.title}" if by else benchmark.title
            panel = panels.setdefault(title, Panel(title))
            if any((dot.series == probe) if by else (dot[:2] == (plain.name, probe)) for dot in panel.dots):
                probe = f"{probe} ({pairing.probed.path.name})"
            for column in columns:
                series, label = (probe, column.title) if by else (plain.name, probe)
                if dot := _drop(series, label, plain.cells.get(column), probed.cells.get(column)):
                    panel.dots.append(dot)
            panel.labels = list(dict.fromkeys(str(dot.at) for dot in panel.dots))
    if not (drawn := [panel for panel in panels.values() if panel.dots]):
        raise ApievalError(
            "There is no probed run here beside a plain one with its settings. `apieval probe` makes both."
        )
    return Chart("probes", drawn, "Drop in score (points)", baseline=0, series=[] if by else _names(study))


def _drop(series: str, label: str, plain: Cell | None, probed: Cell | None) -> Dot | None:
    if not (plain and probed and plain.score and probed.score and (found := plain.minus(probed))):
        return None
    caveats = [caveat for caveat in caveats_in([plain, probed]) if caveat is not PROBED]
    return Dot(series, label, Interval(found.difference, found.low, found.high), caveats)
