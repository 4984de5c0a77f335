"""Several runs under one cap, and the table of their scores: a sweep, or `run` with several benchmarks."""

from collections.abc import Sequence
from pathlib import Path

from apieval.cli.series import carry_out, series_status
from apieval.cli.terminal import say, show_json, show_table
from apieval.core.records import Sweep
from apieval.files import Json
from apieval.report.text.table import Table
from apieval.run import series
from apieval.scoring.score import Score
from apieval.storage import run_folder
from apieval.text import percent, span, usd

_COST_NOTE = "Cost is what the answers cost when they were first asked, whether or not this command paid it."


def run_study(file: str | None, shared: Json, runs: Sequence[Json], root: Path, yes: bool, json: bool) -> int:
    """`file` is the sweep's, if there is one."""
    labels, every = [series.label(run) for run in runs], series.under_one_cap(shared, runs, root)
    varied = sorted({name for run in runs for name in run} - {"name"})
    # A submission tells of the settings that were tried. Other benchmarks are no such tries.
    note: Sweep | None = {"name": file, "runs": len(runs), "varied": varied} if file else None
    row_names = [str((shared | run).get("name") or "") or None for run in runs]
    results = carry_out(every, labels, root, yes, json, note, row_names)
    done = [
        (label, result.run, result.score, run_folder.answers_cost(result.run))
        for label, result in zip(labels, results, strict=False)
        if result.run and result.score
    ]
    if json and results:
        facts = [{"name": name, "out": str(run.path), "answers_usd": cost} | s.to_json() for name, run, s, cost in done]
        show_json({"runs": facts})
    elif results:
        say("")
        show_table(_table([(label, score, cost) for label, _, score, cost in done], labels[len(done) :]))
        say(f"Next: apieval table {root}, or apieval report {root} --out report.html")
    return series_status(results, len(every))


def _table(done: Sequence[tuple[str, Score, float | None]], not_started: Sequence[str]) -> Table:
    """Cheapest first, within each benchmark."""
    benchmarks = list(dict.fromkeys(score.benchmark for _, score, _ in done))
    rows = []
    for label, score, cost in sorted(done, key=lambda one: (benchmarks.index(one[1].benchmark), one[2] or 0)):
        found = score.headline
        figures = [found.name, percent(found.value), span(found.low, found.high)] if found else ["--"] * 3
        rows.append(
            [
                label,
                *figures,
                usd(cost),
                "complete" if score.complete else "partial" if score.finished else "unfinished",
            ]
        )
    rows += [[label, "--", "--", "--", "--", "not started"] for label in not_started]
    return Table(["run", "metric", "score", "95% interval", "cost", ""], rows, notes=[_COST_NOTE])
