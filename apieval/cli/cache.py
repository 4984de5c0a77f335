import time
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from apieval.cli.main import OK
from apieval.cli.terminal import JsonFlag, say, show_json, show_table
from apieval.errors import ApievalError
from apieval.report.text.table import Table
from apieval.storage.cache import PARTS, cache_folder, files_of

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
    folder = cache_folder(cache_dir)
    if action != "prune" and (responses or older_than is not None):
        raise ApievalError("--responses and --older-than go with `apieval cache prune`.")
    if action == "prune":
        freed, cutoff = 0, time.time() - (older_than or 0) * 86_400
        for part in PARTS if responses else list(PARTS)[1:]:
            for path, status in list(files_of(folder, part)):
                # A scratch file of the last hour may be another run's work in hand.
                if status.st_mtime <= min(cutoff, time.time() - 3600 * (path.suffix == ".tmp")):
                    path.unlink(missing_ok=True)
                    freed += status.st_size
        say(f"Freed {freed / 1e6:,.1f} MB.")
    sizes = {part: [status.st_size for _, status in files_of(folder, part)] for part in PARTS}
    if json:
        parts = {part: {"files": len(found), "bytes": sum(found)} for part, found in sizes.items()}
        show_json({"folder": str(folder), "parts": parts})
    else:
        rows = [[_WHAT[part], f"{len(found):,}", f"{sum(found) / 1e6:,.1f}"] for part, found in sizes.items()]
        show_table(Table([str(folder), "files", "MB"], rows))
    return OK
