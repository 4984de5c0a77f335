import re
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from apieval.cli.main import OK
from apieval.cli.terminal import JsonFlag, complain, say, show, show_json
from apieval.errors import ApievalError
from apieval.files import require_replaceable, write_whole
from apieval.text import plural

_SIGNATURE = re.compile(rb'\s*<!doctype html>.*<p class="label">apieval report ', re.DOTALL)


def report(
    *runs: Path,
    out: Path = Path("report.html"),
    data: Path | None = None,
    videos: Path | None = None,
    no_frames: Annotated[bool, Parameter(show_default=False)] = False,
    json: JsonFlag = False,
) -> int:
    """Write runs up as one HTML file that opens offline. It needs no key or network.

    Args:
        runs: Runs' folders, or folders that hold runs at any depth.
        out: The file to write.
        data: The benchmark's folder, if it has moved since the run.
        videos: Where the videos are, if they have moved since the run.
        no_frames: Leave out the pictures of what the model saw.
    """
    from apieval.report.html.entries import read_in_full
    from apieval.report.html.page import build_page
    from apieval.report.study.finding import require_runs
    from apieval.run.locate import Folders

    out, data, videos = out.expanduser(), data and data.expanduser(), videos and videos.expanduser()
    if not runs:
        raise ApievalError("Name a run's folder, or a folder of runs, as in: apieval report runs --out report.html")
    # The ending also keeps a slip of the hand from replacing a ledger.
    if out.is_dir() or out.suffix.lower() not in (".html", ".htm"):
        raise ApievalError(f"--out {out} must be a file whose name ends in .html, such as report.html.")
    require_replaceable(out, "--out", "a report", _SIGNATURE)
    for flag, folder in (("--data", data), ("--videos", videos)):
        if folder and no_frames:
            raise ApievalError(f"{flag} is for finding frames, and --no-frames leaves them out. Give only one.")
        if folder and not folder.is_dir():
            raise ApievalError(f"{flag} {folder} is not a folder. Check the path.")
    skipped: list[str] = []

    def skip(message: str) -> None:
        skipped.append(message)
        complain(message, "Warning")

    if not (found := read_in_full(require_runs(runs, skip), skip)):
        raise ApievalError("Every run is damaged, so there is nothing to report.")
    page = build_page(found, skipped, None if no_frames else Folders(data, videos), say).encode()
    try:
        write_whole(out, page)
    except OSError as error:
        raise ApievalError(f"Cannot write {out}: {error.strerror}. Give another --out.") from None
    if json:
        show_json({"out": str(out), "bytes": len(page), "runs": [str(run.path) for run in found], "skipped": skipped})
    else:
        show(f"Wrote {out}: {plural(len(found), 'run')}, {max(0.1, len(page) / 1e6):.1f} MB.")
    return OK
