from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from apieval.cli.main import OK
from apieval.cli.terminal import JsonFlag, say, show_json, show_table
from apieval.errors import ApievalError
from apieval.report.text.table import Table
from apieval.run.cache_upkeep import measure, prune

_WHAT = {
    "responses": "responses (paid for)",
    "frames": "prepared frames",
    "videos": "hashes and facts of videos",
    "summaries": "summaries of runs",
}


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
