import math
import re
import shutil
import sys
import textwrap
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from apieval.cli.found_runs import runs_in, write_out
from apieval.cli.main import OK
from apieval.cli.terminal import JsonFlag, show, show_json
from apieval.errors import ApievalError
from apieval.files import require_replaceable
from apieval.report.study.grid import Study, study_of
from apieval.report.text import study_table
from apieval.report.text.latex import latex_text
from apieval.report.text.methods import methods_paragraph
from apieval.report.text.study_table import LATEX_OPENING, MARKDOWN_OPENING
from apieval.report.text.table import markdown_text
from apieval.text import plural

_ENDINGS = {".tex": "latex", ".md": "markdown", ".csv": "csv"}
_WRITERS = {"latex": study_table.to_latex, "markdown": study_table.to_markdown, "csv": study_table.to_csv}
# What a file begins with. Excel reads CSV as UTF-8 only after a byte order mark.
_OPENINGS = {"latex": "", "markdown": f"{MARKDOWN_OPENING}\n\n", "csv": "\ufeff"}
_SIGNATURE = re.compile(f'{LATEX_OPENING}|{MARKDOWN_OPENING}|(\ufeff)?name,.* best"?,notes\n'.encode())


def table(
    *runs: Path,
    by: Annotated[str | None, Parameter(metavar="COLUMN")] = None,
    format: Literal["table", "markdown", "csv", "latex"] | None = None,
    out: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    methods: Annotated[bool, Parameter(show_default=False)] = False,
    json: JsonFlag = False,
) -> int:
    """Make a ranked table, with a row for each model and setting and a column for each benchmark.

    Args:
        runs: Runs' folders, or folders that hold runs at any depth. Default: runs.
        by: Give a column to each task, or to each value of this tag.
        format: Default: by the ending of --out, or else a table for the terminal.
        out: Write to this .tex, .md or .csv file.
        methods: Write only the paragraph of settings for a paper's methods section.
    """
    if json and (other := "--format" if format else "--out" if out else "--methods" if methods else None):
        raise ApievalError(f"--json and {other} do not go together. Leave one out.")
    form = _format_of(out := out.expanduser(), format) if out else format or "table"
    if methods and (form == "csv" or by is not None):
        raise ApievalError(
            "--methods writes a paragraph, which has no columns. Leave out --by, and do not ask for CSV."
        )
    if out:
        require_replaceable(out, "--out", "a table", _SIGNATURE)
    study = study_of(runs_in(runs), by)
    if json:
        show_json(study_table.to_json(study))
    elif form == "table":
        show(methods_paragraph(study) if methods else _for_terminal(study))
    else:
        text = _methods(study, form) if methods else _WRITERS[form](study)
        if out:
            write_out(out, (_OPENINGS[form] + text).encode())
            show(f"Wrote {out}: {'the methods paragraph' if methods else plural(len(study.rows), 'row')}.")
        else:
            print(text, end="")
    return OK


def _format_of(out: Path, given: str | None) -> str:
    if (form := _ENDINGS.get(out.suffix.lower())) is None:
        raise ApievalError(f"--out {out} must be a file whose name ends in .tex, .md or .csv.")
    if given not in (None, form):
        raise ApievalError(f"--out {out} is a {form} file, and --format says {given}. Leave out --format.")
    return form


def _methods(study: Study, form: str) -> str:
    paragraph = methods_paragraph(study)
    return f"{LATEX_OPENING}\n{latex_text(paragraph)}\n" if form == "latex" else f"{markdown_text(paragraph)}\n"


def _for_terminal(study: Study) -> str:
    width = shutil.get_terminal_size().columns
    grid, _, notes = study_table.to_terminal(study, width if sys.stdout.isatty() else math.inf).rpartition("\n\n")
    paragraphs = [*notes.splitlines(), "", methods_paragraph(study)]
    return "\n".join([grid, "", *(textwrap.fill(text, min(width, 100), break_on_hyphens=False) for text in paragraphs)])
