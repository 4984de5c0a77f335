from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from apieval.cli.run import YesFlag
from apieval.cli.study import run_study
from apieval.cli.terminal import JsonFlag
from apieval.run import series
from apieval.run.record import RUNS
from apieval.run.shared_engine import order_by_engine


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
    root = Path(shared.get("out") or RUNS / file.stem)
    order = order_by_engine(series.under_one_cap(shared, runs, root))
    return run_study(file.name, shared, [runs[index] for index in order], root, yes, json)
