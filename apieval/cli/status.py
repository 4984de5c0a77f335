import asyncio
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from apieval.cli.main import OK
from apieval.cli.terminal import JsonFlag, complain, show, show_json
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.storage import run_folder
from apieval.storage.batch_log import BatchLog
from apieval.text import percent, span, spent, usd


def status(
    run: Path, /, *, offline: Annotated[bool, Parameter(show_default=False)] = False, json: JsonFlag = False
) -> int:
    """Show where a run stands, batch or live. It changes nothing.

    Args:
        run: The run's folder.
        offline: Do not ask the provider about batch jobs.
    """
    found = run_folder.Run(run)
    result, journal = run_folder.score_of(found), run_folder.journal_of(found)
    jobs: list[Json] = [
        {"job": job["job"], "remote": job.get("remote"), "items": len(job["items"]), "state": job["step"]}
        for job in BatchLog(found.path).unfinished()
    ]
    if jobs and not offline:
        from apieval.client.batch.remote import states_of

        try:
            states = asyncio.run(states_of(found))
            jobs = [job | {"state": states.get(job["job"], job["state"])} for job in jobs]
        except ApievalError as error:
            complain(f"The provider could not be asked about the jobs: {error}", "Warning")
    stop = found.record["stopped"]
    idle = "waiting for batch jobs" if jobs else "finished" if result.finished else "stopped"
    state = "running" if run_folder.is_being_written(found.path) else idle
    money = {
        "spent_usd": None if journal.unpriced else journal.settled,
        "unknown_usd": journal.uncertain,
        "reserved_usd": journal.committed - journal.settled,
    }
    if json:
        facts = {
            "state": state,
            "stopped": stop,
            "counts": result.counts,
            "jobs": jobs,
            "max_cost": found.record["max_cost"],
        }
        show_json(facts | money | {name: result.to_json()[name] for name in ("macro", "micro", "complete", "estimate")})
        return OK
    counts = result.counts
    done = counts["answered"] + counts["truncated"] + counts["refused"]
    show(
        f"{result.model} on {result.benchmark}: {state}"
        + (f". {stop['message']}" if stop and state == "stopped" else "")
    )
    show(f"{done:,} done, {counts['failed']:,} failed, {counts['not_attempted']:,} to go")
    cap = "no cap" if found.record["max_cost"] is None else f"cap {usd(found.record['max_cost'])}"
    known = None if journal.unpriced else journal.known
    if jobs or state == "running":
        show(f"{spent(known, journal.uncertain)}, reserved {usd(money['reserved_usd'])}, {cap}")
    else:
        # No reply can come any more to the requests that a killed run had sent.
        show(f"{spent(known, journal.committed - journal.known)}, {cap}")
    if result.macro is not None:
        caveat = "" if result.complete else " (not a complete result)"
        show(f"Macro {percent(result.macro)}, micro {percent(result.micro)}{caveat}")
    elif result.estimate:
        macro = result.estimate.macro
        show(f"Estimate, not a result: macro {percent(macro.value)} ({span(macro.low, macro.high)})")
    for job in jobs:
        show(f"Job {job['remote'] or job['job']}: {job['items']:,} requests, {job['state']}")
    if jobs and state != "running":
        show("The run's own command collects them; `apieval cancel` cancels them.")
    return OK
