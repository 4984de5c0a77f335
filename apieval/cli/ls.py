from pathlib import Path

from apieval.cli.found_runs import DEFAULT, warn
from apieval.cli.main import OK
from apieval.cli.terminal import JsonFlag, show, show_json
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.report.study.finding import find_runs
from apieval.report.study.grid import CAVEATS, UNFINISHED, caveats_of
from apieval.report.study.rows import rows_of
from apieval.report.text.study_table import aligned
from apieval.scoring.marked_run import metrics_of
from apieval.storage.batch_log import BatchLog
from apieval.storage.run_folder import is_being_written
from apieval.storage.summaries import Summarised
from apieval.text import percent, usd


def ls(*runs: Path, json: JsonFlag = False) -> int:
    """List runs, the newest last. It needs no key or network.

    Args:
        runs: Runs' folders, or folders that hold runs at any depth. Default: runs.
    """
    found = find_runs(runs or [DEFAULT] * DEFAULT.exists(), warn)
    variants = {run: row.variant for row in rows_of(found) for run in row.runs.values()}
    listed = [_facts(run, variants[run]) for run in sorted(found, key=lambda run: run.record["created"])]
    if json:
        show_json({"runs": listed})
    elif listed:
        show("\n".join(_lines(listed)))
    else:
        show(f"There is no readable run in {', '.join(map(str, runs or [DEFAULT]))}.")
    return OK


def _facts(run: Summarised, variant: dict[str, str]) -> Json:
    record, headline, caveats = run.record, run.summary.headline, caveats_of(run)
    return {
        "path": str(run.path),
        "name": record.get("name"),
        "model": record["settings"]["model"],
        "revision": record["settings"].get("weights"),
        "settings": ", ".join(words for name, words in variant.items() if name != "weights"),
        "benchmark": record["benchmark"]["name"],
        "state": _state(run),
        "caveats": [caveat.name for caveat in caveats],
        "metric": metrics_of(record)[0].name,
        "score": headline and round(headline.value, 2),
        "low": headline and round(headline.low, 2),
        "high": headline and round(headline.high, 2),
        "done": run.summary.outcomes,
        "total": len(record["order"]) * record["repeats"],
        "cost_usd": run.summary.cost_usd,
        "date": record["created"],
    }


def _state(run: Summarised) -> str:
    if run.summary.finished:
        return "finished"
    if is_being_written(run.path):
        return "running"
    try:
        return "waiting for batch jobs" if BatchLog(run.path).unfinished() else "stopped"
    except (ApievalError, KeyError):
        warn(f"The log of batch jobs in {run.path} is damaged. `apieval status {run.path}` says where.")
        return "stopped"


def _lines(listed: list[Json]) -> list[str]:
    used = [c for c in CAVEATS if c is not UNFINISHED and any(c.name in run["caveats"] for run in listed)]

    def cells(run: Json) -> dict[str, str]:
        progress = "" if run["state"] == "finished" else f" at {run['done']:,}/{run['total']:,}"
        return {
            "run": run["path"],
            **{name: run[name] or "" for name in ("name", "model", "revision", "settings", "benchmark")},
            "state": run["state"] + progress,
            "score": percent(run["score"]),
            "": "".join(caveat.symbol for caveat in used if caveat.name in run["caveats"]),
            "cost": usd(run["cost_usd"]),
            "date": run["date"][:10],
        }

    rows = list(map(cells, listed))
    header = [name for name in rows[0] if any(row[name] for row in rows)]
    lines = aligned(
        [header, *([row[name] for name in header] for row in rows)], [*map(header.index, ("score", "cost"))]
    )
    return [*lines, *[""] * bool(used), *(f"{c.symbol} {c.name.capitalize()}: {c.explanation}" for c in used)]
