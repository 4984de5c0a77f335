"""The commands that show where runs stand: `ls` and `status`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from apieval.cli.main import OK
from apieval.cli.terminal import JsonFlag, show, show_json, show_table, warn
from apieval.files import Json
from apieval.report.standing import FINISHED, RUNNING, STOPPED, Status, listing, status_of
from apieval.report.study.cells import CAVEATS, UNFINISHED
from apieval.report.study.finding import DEFAULT_FOLDER, find_runs
from apieval.report.text.table import Table
from apieval.report.text.tables import estimate_line, headline_line
from apieval.text import percent, spent, usd


def ls(*runs: Path, json: JsonFlag = False) -> int:
    """List runs, the newest last. It needs no key or network.

    Args:
        runs: Runs' folders, or folders that hold runs at any depth. Default: runs.
    """
    listed = listing(find_runs(runs or list(filter(Path.exists, [DEFAULT_FOLDER])), warn), warn)
    if json:
        show_json({"runs": listed})
    elif listed:
        show_table(_table(listed))
    else:
        show(f"There is no readable run in {', '.join(map(str, runs or [DEFAULT_FOLDER]))}.")
    return OK


def _table(listed: list[Json]) -> Table:
    used = [c for c in CAVEATS if c is not UNFINISHED and any(c.name in run["caveats"] for run in listed)]

    def cells(run: Json) -> dict[str, str]:
        progress = "" if run["state"] == FINISHED else f" at {run['done']:,}/{run['total']:,}"
        return {
            "run": run["path"],
            **{name: run[name] or "" for name in ("name", "model", "revision", "settings", "benchmark", "marking")},
            "state": run["state"] + progress,
            "score": percent(run["score"]),
            "": "".join(caveat.symbol for caveat in used if caveat.name in run["caveats"]),
            "cost": usd(run["cost_usd"]),
            "date": run["date"][:10],
        }

    rows = list(map(cells, listed))
    header = [name for name in rows[0] if any(row[name] for row in rows)]
    left = [place for place, name in enumerate(header) if name not in ("score", "cost")]
    return Table(header, [[row[name] for name in header] for row in rows], notes=[c.note for c in used], left=left)


def status(
    run: Path, /, *, offline: Annotated[bool, Parameter(show_default=False)] = False, json: JsonFlag = False
) -> int:
    """Show where a run stands, batch or live. It changes nothing.

    Args:
        run: The run's folder.
        offline: Do not ask the provider about batch jobs.
    """
    found = status_of(run, offline, warn)
    if not json:
        _show_status(found)
        return OK
    score = found.score.to_json()
    show_json(
        {
            "state": found.state,
            "stopped": found.record["stopped"],
            "jobs": found.jobs,
            "max_cost": found.record["max_cost"],
            "spent_usd": found.settled_usd,
            "unknown_usd": found.unknown_usd,
            "reserved_usd": found.reserved_usd,
            **{name: score[name] for name in ("counts", "headline", "macro", "micro", "complete", "estimate", "notes")},
        }
    )
    return OK


def _show_status(found: Status) -> None:
    score, counts, stop = found.score, found.score.counts, found.record["stopped"]
    why = f". {stop['message']}" if stop and found.state == STOPPED else ""
    show(f"{score.model} on {score.benchmark}: {found.state}{why}")
    done = counts["answered"] + counts["truncated"] + counts["refused"]
    show(f"{done:,} done, {counts['failed']:,} failed, {counts['not_attempted']:,} to go")
    cap = "no --max-cost" if found.record["max_cost"] is None else f"cap {usd(found.record['max_cost'])}"
    known = None if found.settled_usd is None else found.settled_usd - found.unknown_usd
    if found.jobs or found.state == RUNNING:
        show(f"{spent(known, found.unknown_usd)}, reserved {usd(found.reserved_usd)}, {cap}")
    else:
        # No reply can come any more to the requests that a killed run had sent.
        show(f"{spent(known, found.unknown_usd + found.reserved_usd)}, {cap}")
    if score.headline:
        show(headline_line(score.headline) + ("" if score.complete else " (not a complete result)"))
    elif score.estimate:
        show(estimate_line(score.estimate))
    elif done:
        show("\n".join(score.notes[:1]))
    for job in found.jobs:
        show(f"Job {job['remote'] or job['job']}: {job['items']:,} requests, {job['state']}")
    if found.jobs and found.state != RUNNING:
        show("The run's own command collects them; `apieval cancel` cancels them.")
