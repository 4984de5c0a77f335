"""What each figure shows, as plain data. drawing.py puts it on a page."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from apieval.errors import ApievalError
from apieval.files import Json
from apieval.report.study.grid import PROBED, Caveat, Cell, Study, StudyRow, difference, study_of
from apieval.scoring.statistics import Interval
from apieval.settings.fields import PROBES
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
    leave_out((run for run in runs if not run.summary.headline), "unfinished", warn)
    if not (kept := [run for run in runs if run.summary.headline]):
        raise ApievalError("None of these runs is finished, so there is no score to draw.")
    return kept


def leave_out(runs: Iterable[Summarised], reason: str, warn: Warn) -> None:
    if paths := [str(run.path) for run in runs]:
        warn(f"Left out, as {reason}: {', '.join(paths)}")


def chance_of(cells: Iterable[Cell]) -> float | None:
    """From the fullest run, since a sample's questions may have other numbers of options."""
    known = [cell for cell in cells if cell.chance is not None]
    return max(known, key=lambda cell: len(cell.parts[0][1])).chance if known else None


def _names(study: Study) -> list[str]:
    return [row.name for row in study.rows]


def tasks_chart(runs: Sequence[Summarised], by: str | None, warn: Warn) -> Chart:
    study = study_of(finished(runs, warn), by or "task")
    panels = {column.title: Panel(column.title) for column in study.benchmarks.values()}
    for column in study.columns:
        panel = panels[column.group or ""]
        cells = {row.name: row.cells[column.name] for row in study.rows if column.name in row.cells}
        panel.labels.append(column.title)
        panel.dots += [Dot(name, column.title, cell.score, cell.caveats) for name, cell in cells.items() if cell.score]
        if (chance := chance_of(cells.values())) is not None:
            panel.chance[column.title] = chance
    return Chart("tasks", [panel for panel in panels.values() if panel.dots], series=_names(study))


def cost_chart(runs: Sequence[Summarised], warn: Warn) -> Chart:
    runs = finished(runs, warn)
    if not (priced := [run for run in runs if run.summary.cost_usd]):
        raise ApievalError("None of these runs has a cost. A local model gets one from --price on `apieval run`.")
    leave_out((run for run in runs if not run.summary.cost_usd), "they cost nothing or have no price", warn)
    study, panels = study_of(priced), []
    for column in study.columns:
        panels.append(panel := Panel(column.title))
        for row in study.rows:
            if (cell := row.cells.get(column.name)) and cell.score:
                summary = cell.runs[0].summary
                usd = 1000 * (summary.cost_usd or 0) / summary.outcomes
                panel.dots.append(Dot(row.name, usd, cell.score, cell.caveats))
    panels = [panel for panel in panels if panel.dots]
    return Chart("cost", panels, at_label="Cost per 1,000 questions (USD)", logarithmic=True, series=_names(study))


def probes_chart(runs: Sequence[Summarised], by: str | None, warn: Warn) -> Chart:
    """Without `by`, a line for each probe. With it, a line for each task or tag and a panel for each model."""
    study = study_of(finished(runs, warn), by)
    plain = [row for row in study.rows if not _probe(row)]
    probed = sorted((row for row in study.rows if _probe(row)), key=lambda row: PROBES.index(_probe(row)))
    panels: dict[str, Panel] = {}
    for row in probed:
        for data, run in row.source.runs.items():
            twins = [other for other in plain if data in other.source.runs and _is_twin(other, row)]
            if not twins:
                leave_out([run], "no run without a probe has its settings", warn)
                continue
            twin, benchmark = min(twins, key=lambda other: _unlikeness(other, row, run)), study.benchmarks[data]
            title = f"{twin.name} on {benchmark.title}" if by else benchmark.title
            panel, probe = panels.setdefault(title, Panel(title)), _probe(row)
            if any((dot.series == probe) if by else (dot[:2] == (twin.name, probe)) for dot in panel.dots):
                probe = f"{probe} ({run.path.name})"
            for column in [c for c in study.columns if c.group == benchmark.title] if by else [benchmark]:
                before, after = twin.cells.get(column.name), row.cells.get(column.name)
                if before and after and before.score and after.score and (found := difference(after, before)):
                    series, label = (probe, column.title) if by else (twin.name, probe)
                    caveats = [caveat for caveat in {*before.caveats, *after.caveats} if caveat is not PROBED]
                    panel.dots.append(
                        Dot(series, label, Interval(found.difference, found.low, found.high), sorted(caveats))
                    )
                    panel.labels += [label] * (label not in panel.labels)
    if not (drawn := [panel for panel in panels.values() if panel.dots]):
        raise ApievalError(
            "There is no probed run here beside a plain one with its settings. `apieval probe` makes both."
        )
    return Chart("probes", drawn, "Drop in score (points)", baseline=0, series=[] if by else _names(study))


def _probe(row: StudyRow) -> str:
    return str(row.source.first.record["settings"].get("probe") or "")


def _is_twin(plain: StudyRow, probed: StudyRow) -> bool:
    # With no video there is nothing to describe, so the text-only probe asks directly.
    free = {"probe", "probe_seed", *(["strategy"] if _probe(probed) == "text-only" else [])}
    return all(plain.source.agrees(name, values) for name, values in probed.source.settings.items() if name not in free)


def _unlikeness(plain: StudyRow, probed: StudyRow, run: Summarised) -> tuple[bool, bool]:
    same_questions = any(other.record["order"] == run.record["order"] for other in plain.source.runs.values())
    return not plain.source.agrees("strategy", probed.source.values("strategy")), not same_questions
