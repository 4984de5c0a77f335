from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from apieval.cli.run import YesFlag
from apieval.cli.series import carry_out, series_status
from apieval.cli.terminal import JsonFlag, say, show_json, show_table
from apieval.core.records import Sweep
from apieval.report.table import Table
from apieval.run import series
from apieval.run.record import RUNS
from apieval.run.shared_engine import order_by_engine
from apieval.storage import run_folder
from apieval.text import percent, span, usd


def sweep(
    file: Path,
    /,
    *,
    max_cost: Annotated[str | None, Parameter(metavar="USD")] = None,
    dry_run: Annotated[bool, Parameter(show_default=False)] = False,
    limit: int | None = None,
    out: Path | None = None,
    cache_dir: Path | None = None,
    yes: YesFlag = False,
    json: JsonFlag = False,
) -> int:
    """Run a list or grid of settings under one cap, and show score against cost. The same command resumes.

    Args:
        file: TOML: the flags of `run` as keys, then a [grid] of lists, a [[run]] for each run, or both.
        max_cost: For all the runs together, in place of the file's.
        dry_run: Show the estimates and stop.
        limit: Ask a seeded sample of this many questions.
        out: The folder for the runs. Default: runs/<the file's name>.
        cache_dir: Default: APIEVAL_CACHE_DIR, or the user's cache folder.
    """
    flags = {"max_cost": max_cost, "dry_run": dry_run or None, "limit": limit, "out": out, "cache_dir": cache_dir}
    shared, runs = series.read_sweep(file, {name: value for name, value in flags.items() if value is not None})
    root, labels = Path(shared.get("out") or RUNS / file.stem), [series.label(run) for run in runs]
    every = series.under_one_cap(shared, runs, root)
    order = order_by_engine(every)
    every, labels = [every[index] for index in order], [labels[index] for index in order]
    note: Sweep = {"name": file.name, "runs": len(runs), "varied": sorted({name for run in runs for name in run})}
    results = carry_out(every, labels, root, yes, json, sweep=note)
    done = [
        (name, result.run, result.score)
        for name, result in zip(labels, results, strict=False)
        if result.run and result.score
    ]
    if json and results:
        facts = [
            {"name": name, "out": str(run.path), "answers_usd": run_folder.answers_cost(run)} | score.to_json()
            for name, run, score in done
        ]
        show_json({"runs": facts})
    elif results:
        rows = []
        for name, run, score in sorted(done, key=lambda item: run_folder.answers_cost(item[1]) or 0):
            macro = score.intervals["macro"] if score.intervals else None
            standing = "complete" if score.complete else "partial" if macro else "unfinished"
            figures = [percent(score.macro), span(macro.low, macro.high) if macro else "--", percent(score.micro)]
            rows.append([name, *figures, usd(run_folder.answers_cost(run)), standing])
        rows += [[name, "--", "--", "--", "--", "not started"] for name in labels[len(done) :]]
        notes = ["Cost is what the answers cost when they were first asked, whether or not this sweep paid it."]
        say("")
        show_table(Table(["run", "macro", "95% interval", "micro", "cost", ""], rows, notes=notes))
        say(f"Next: apieval report {root} --out report.html")
    return series_status(results, len(every))
