"""The commands that write runs up for others: `table`, `plot`, `report` and `submission`."""

import math
import re
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from apieval.cli.main import OK
from apieval.cli.terminal import JsonFlag, say, show, show_json, warn
from apieval.errors import ApievalError
from apieval.files import is_own, require_replaceable, write_whole
from apieval.report.study.card import card_of
from apieval.report.study.finding import DEFAULT_FOLDER, read_in_full, require_runs
from apieval.report.study.published import published_rows
from apieval.report.text import study_table
from apieval.report.text.answer_files import AnswerFile, answer_file
from apieval.report.text.methods import methods_paragraph
from apieval.text import inert, plural

_TABLE_ENDINGS = {".tex": "latex", ".md": "markdown", ".csv": "csv"}
_FIGURE_SIGNATURE = re.compile(
    rb"%PDF.*/Creator \(apieval plot\)|\x89PNG.{0,200}Software\0apieval plot|<\?xml.{0,2000}<dc:title>apieval plot<",
    re.DOTALL,
)
_REPORT_SIGNATURE = re.compile(rb'\s*<!doctype html>.*<p class="label">apieval report ', re.DOTALL)
_SUBMISSION_SIGNATURE = re.compile(rb"# TVBench result: .*\*\*Tool:\*\* apieval", re.DOTALL)
# A PDF names its maker near its end.
_LARGEST_FIGURE_BYTES = 2**24
_NARROWEST_IN, _WIDEST_IN = 2, 20


def table(
    *runs: Path,
    by: Annotated[str | None, Parameter(metavar="COLUMN")] = None,
    metric: Annotated[list[str] | None, Parameter(metavar="BENCHMARK=NAME")] = None,
    published: Annotated[bool, Parameter(show_default=False)] = False,
    format: Literal["table", "markdown", "csv", "latex"] | None = None,
    out: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    methods: Annotated[bool, Parameter(show_default=False)] = False,
    json: JsonFlag = False,
) -> int:
    """Make a ranked table, with a row for each model and setting and a column for each benchmark.

    Args:
        runs: Runs' folders, or folders that hold runs at any depth. Default: runs.
        by: Give a column to each task, or to each value of this tag.
        metric: What a benchmark's column shows, as in charades_sta=mIoU. Default: its protocol's, or its headline.
        published: Add the published figures for these benchmarks, marked as such.
        format: Default: by the ending of --out, or else a table for the terminal.
        out: Write to this .tex, .md or .csv file.
        methods: Write only the paragraph of settings for a paper's methods section.
    """
    if json and (other := "--format" if format else "--out" if out else "--methods" if methods else None):
        raise ApievalError(f"--json and {other} do not go together. Leave one out.")
    out = out and out.expanduser()
    form = _format_of(out, format) if out else format or "table"
    if methods and (form == "csv" or by is not None):
        raise ApievalError(
            "--methods writes a paragraph, which has no columns. Leave out --by, and do not ask for CSV."
        )
    if published and (other := "--methods" if methods else None if by is None else "--by"):
        raise ApievalError(f"--published adds rows of headline figures, which {other} has no place for. Leave one out.")
    if out:
        require_replaceable(out, "--out", "a table", study_table.SIGNATURE)
    study = card_of(require_runs(runs or [DEFAULT_FOLDER], warn), by, metric or ())
    others = published_rows(study) if published else []
    if published and not others:
        warn("apieval has no published figure for these benchmarks, variants and metrics.")
    if json:
        show_json(study_table.to_json(study, others))
    elif form == "table":
        room = shutil.get_terminal_size().columns if sys.stdout.isatty() else math.inf
        show(methods_paragraph(study) if methods else study_table.for_terminal(study, room, others))
    else:
        text = study_table.methods_for_file(study, form) if methods else study_table.for_file(study, form, others)
        if out:
            _write(out, (study_table.FILE_OPENINGS[form] + text).encode())
            show(f"Wrote {out}: {'the methods paragraph' if methods else plural(len(study.rows), 'row')}.")
        else:
            print(text, end="")
    return OK


def _format_of(out: Path, given: str | None) -> str:
    if (form := _TABLE_ENDINGS.get(out.suffix.lower())) is None:
        raise ApievalError(f"--out {out} must be a file whose name ends in .tex, .md or .csv.")
    if given not in (None, form):
        raise ApievalError(f"--out {out} is a {form} file, and --format says {given}. Leave out --format.")
    return form


def plot(
    *runs: Path,
    kind: Literal["tasks", "cost", "probes", "curve"] | None = None,
    x: Annotated[str | None, Parameter(metavar="SETTING")] = None,
    by: Annotated[str | None, Parameter(metavar="COLUMN")] = None,
    out: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    width: Annotated[float, Parameter(metavar="INCHES")] = 3.3,
    json: JsonFlag = False,
) -> int:
    """Draw a figure with 95% intervals, sized for a paper's column.

    Args:
        runs: Runs' folders, or folders that hold runs at any depth. Default: runs.
        kind: Tasks against chance, score against cost, the drops under probes, or a curve. Default: tasks.
        x: What a curve runs over: checkpoint, or a setting such as frames. Default: the one that differs.
        by: For tasks and probes: give a line to each task, or to each value of this tag.
        out: A .pdf, .svg or .png file. Default: the kind's name, as in tasks.pdf.
        width: Of the figure. A wider one puts its panels side by side.
    """
    kind = kind or ("tasks" if x is None else "curve")
    out = (out or Path(f"{kind}.pdf")).expanduser()
    if x is not None and kind != "curve":
        raise ApievalError(f"--x is for --kind curve, not {kind}. Leave it out.")
    if by is not None and kind not in ("tasks", "probes"):
        raise ApievalError(f"--by is for --kind tasks and --kind probes, not {kind}. Leave it out.")
    if not _NARROWEST_IN <= width <= _WIDEST_IN:
        raise ApievalError(f"--width {width:g}: give inches, from {_NARROWEST_IN} to {_WIDEST_IN}.")
    if (form := out.suffix.lower()[1:]) not in ("pdf", "svg", "png"):
        raise ApievalError(f"--out {out} must be a file whose name ends in .pdf, .svg or .png.")
    if not is_own(out, _FIGURE_SIGNATURE, _LARGEST_FIGURE_BYTES):
        require_replaceable(out, "--out", "a figure", _FIGURE_SIGNATURE)
    if not find_spec("matplotlib"):
        raise ApievalError("Figures need matplotlib. Install it with `pip install matplotlib`, or as apieval[plot].")
    from apieval.report.figures import draw
    from apieval.report.study import charts
    from apieval.report.study.curves import curve_chart

    found = require_runs(runs or [DEFAULT_FOLDER], warn)
    if kind == "curve":
        chart = curve_chart(found, x, warn)
    elif kind == "cost":
        chart = charts.cost_chart(found, warn)
    else:
        chart = (charts.tasks_chart if kind == "tasks" else charts.probes_chart)(found, by, warn)
    _write(out, draw(chart, form, width, warn))
    if json:
        show_json({"out": str(out), **chart.to_json()})
    else:
        show(f"Wrote {out}: {plural(sum(len(panel.dots) for panel in chart.panels), 'point')} with 95% intervals.")
    return OK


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
    from apieval.report.html.page import build_page
    from apieval.run.locate import Folders

    out, data, videos = out.expanduser(), data and data.expanduser(), videos and videos.expanduser()
    if not runs:
        raise ApievalError("Name a run's folder, or a folder of runs, as in: apieval report runs --out report.html")
    # The ending also keeps a slip of the hand from replacing a ledger.
    if out.is_dir() or out.suffix.lower() not in (".html", ".htm"):
        raise ApievalError(f"--out {out} must be a file whose name ends in .html, such as report.html.")
    require_replaceable(out, "--out", "a report", _REPORT_SIGNATURE)
    for flag, folder in (("--data", data), ("--videos", videos)):
        if folder and no_frames:
            raise ApievalError(f"{flag} is for finding frames, and --no-frames leaves them out. Give only one.")
        if folder and not folder.is_dir():
            raise ApievalError(f"{flag} {folder} is not a folder. Check the path.")
    skipped: list[str] = []

    def skip(message: str) -> None:
        skipped.append(message)
        warn(message)

    found = read_in_full(runs, skip)
    html, doubtful = build_page(found, skipped, None if no_frames else Folders(data, videos), say)
    page = html.encode()
    _write(out, page)
    if json:
        shown = [str(run.path) for run in found]
        show_json({"out": str(out), "bytes": len(page), "runs": shown, "skipped": skipped, **doubtful})
    else:
        show(f"Wrote {out}: {plural(len(found), 'run')}, {max(0.1, len(page) / 1e6):.1f} MB.")
    return OK


def submission(
    run: Path,
    /,
    *,
    link: Annotated[str | None, Parameter(metavar="URL")] = None,
    allow_unverified: Annotated[bool, Parameter(show_default=False)] = False,
    out: Path | None = None,
    json: JsonFlag = False,
) -> int:
    """Write the answers to a split without labels as its server takes them, or what TVBench's authors ask for.

    Args:
        run: The folder of a finished run of such a split, or of all TVBench.
        link: For TVBench: to your code or report.
        allow_unverified: Accept annotations that are not known to be the pinned revision, and say so.
        out: A file to write, in place of stdout. EgoSchema's is CSV, unless its name ends in .json.
    """
    from apieval.report.text import submission as document

    if answers := answer_file(run, allow_unverified):
        if link:
            raise ApievalError("--link is for TVBench. This benchmark's server takes only the answers.")
        return _write_answers(answers, out, json)
    facts = document.submission(run, link, allow_unverified)
    if out:
        require_replaceable(out, "--out", "a submission", _SUBMISSION_SIGNATURE)
        _write(out, inert(document.to_document(facts)).encode())
        say(f"Wrote {out}")
    if json:
        show_json(facts)
    elif not out:
        show(document.to_document(facts))
    return OK


def _write_answers(file: AnswerFile, out: Path | None, json: bool) -> int:
    if out:
        content = file.text(out.suffix).encode()
        # The server's format has no room for a mark of ours, so only the very same file may be replaced.
        if out.exists() and not (out.is_file() and out.read_bytes() in (content, b"")):
            raise ApievalError(f"--out {out} exists and holds something else. Move it, or give another path.")
        _write(out, content)
        say(f"Wrote {out}: {plural(len(file.answers), 'answer')}.")
    for warning in file.warnings:
        warn(warning)
    if json:
        show_json(file.answers)
    elif not out:
        show(file.text().removesuffix("\n"))
    return OK


def _write(out: Path, data: bytes) -> None:
    try:
        write_whole(out, data)
    except OSError as error:
        raise ApievalError(f"Cannot write {out}: {error.strerror}. Give another --out.") from None
