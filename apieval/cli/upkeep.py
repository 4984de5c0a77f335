"""The commands that look after runs: `ls`, `status`, `cancel`, `merge` and `cache`."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from apieval.api import load_run
from apieval.cli.main import INCOMPLETE, OK
from apieval.cli.terminal import JsonFlag, say, show, show_json, show_table, warn
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.report.standing import FINISHED, RUNNING, STOPPED, Status, listing, merged, status_of
from apieval.report.study.cells import CAVEATS, UNFINISHED
from apieval.report.study.finding import DEFAULT_FOLDER, find_runs
from apieval.report.text.table import Table
from apieval.report.text.tables import estimate_line, headline_line, score_table
from apieval.run.cache_upkeep import measure, prune
from apieval.text import percent, plural, spent, usd

_WHAT = {
    "responses": "responses (paid for)",
    "frames": "prepared frames",
    "videos": "hashes and facts of videos",
    "summaries": "summaries of runs",
}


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
    if found.jobs or found.state == RUNNING:
        show(f"{spent(found.settled_usd, found.unknown_usd)}, reserved {usd(found.reserved_usd)}, {cap}")
    else:
        # No reply can come any more to the requests that a killed run had sent.
        total = None if found.settled_usd is None else found.settled_usd + found.reserved_usd
        show(f"{spent(total, found.unknown_usd + found.reserved_usd)}, {cap}")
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


def cancel(
    run: Path,
    /,
    *,
    abandon: Annotated[bool, Parameter(show_default=False)] = False,
    base_url: str | None = None,
    key_env: str | None = None,
    config: Path | None = None,
) -> int:
    """Cancel a run's batch jobs. What they have done so far is still billed, and can be collected.

    Args:
        run: The run's folder.
        abandon: Give up jobs whose results cannot be had, without asking the provider. They count at their worst cost.
        base_url: The run's address, if that is neither the provider's own nor on this machine.
        key_env: The variable with the key, if the run named one.
        config: The file that names the run's model, if that is not apieval.toml.
    """
    import asyncio

    from apieval.run.batch_jobs import abandon_all, cancel_all

    access = {"base_url": base_url, "key_env": key_env, "config": config}
    given = {name: value for name, value in access.items() if value}
    if abandon:
        show(f"Gave up {plural(abandon_all(load_run(run)), 'job')}. The run's own command asks their questions again.")
    elif count := asyncio.run(cancel_all(load_run(run), given)):
        show(f"Cancelled {plural(count, 'job')}. To collect what they had done and send nothing new,")
        show("run the run's own command with --max-cost 0.")
    else:
        show("This run has no batch job that is still running.")
    return OK


def merge(*shards: Path, out: Path, json: JsonFlag = False) -> int:
    """Join the shards of a run into one run, and score it.

    Args:
        shards: The folder of every shard.
        out: A new folder for the whole run.
    """
    if not shards:
        raise ApievalError("Give the folder of every shard: apieval merge runs/*-shard-* --out whole")
    whole, result = merged(shards, out)
    if json:
        show_json(result.to_json() | {"out": str(out)})
    else:
        show_table(score_table(result, whole.record))
    if "marked_by" in whole.record["benchmark"]:
        say(f"To have lmms-eval mark the whole: apieval run --out {shlex.quote(str(out))} --lmms-eval ENV")
    elif not result.finished:
        say("Some shards are unfinished. Run their commands again, then merge again.")
    return OK if result.finished else INCOMPLETE


def cache(
    action: Literal["show", "prune"] = "show",
    /,
    *,
    responses: Annotated[bool, Parameter(show_default=False)] = False,
    older_than: Annotated[float | None, Parameter(metavar="DAYS")] = None,
    cache_dir: Path | None = None,
    json: JsonFlag = False,
) -> int:
    """Show the cache's size, or prune it.

    Args:
        action: prune deletes what can be made again for free.
        responses: Prune responses too. Runs keep their answers; a new run would pay for them again.
        older_than: Prune only what is older than this.
        cache_dir: Default: APIEVAL_CACHE_DIR, or the user's cache folder.
    """
    if action != "prune" and (responses or older_than is not None):
        raise ApievalError("--responses and --older-than go with `apieval cache prune`.")
    if action == "prune":
        freed = prune(cache_dir, older_than or 0, responses=responses)
        say(f"Freed {freed / 1e6:,.1f} MB.")
    folder, sizes = measure(cache_dir)
    if json:
        show_json({"folder": str(folder), "parts": {part: size._asdict() for part, size in sizes.items()}})
    else:
        rows = [[_WHAT[part], f"{size.files:,}", f"{size.bytes / 1e6:,.1f}"] for part, size in sizes.items()]
        show_table(Table([str(folder), "files", "MB"], rows))
    return OK
