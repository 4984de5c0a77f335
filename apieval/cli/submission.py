import re
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from apieval.cli.main import OK
from apieval.cli.terminal import JsonFlag, complain, say, show, show_json
from apieval.errors import ApievalError
from apieval.files import require_replaceable, write_whole
from apieval.report.text import submission as document
from apieval.report.text.answer_files import AnswerFile, answer_file
from apieval.scoring.marked_run import is_labelled
from apieval.storage.run_folder import Run
from apieval.text import inert, plural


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
    if not is_labelled((found := Run(run)).record):
        if link:
            raise ApievalError("--link is for TVBench. This benchmark's server takes only the answers.")
        return _write_answers(answer_file(found, allow_unverified), out, json)
    facts = document.submission(found, link, allow_unverified)
    if out:
        require_replaceable(out, "--out", "a submission", re.compile(rb"(?s)# TVBench result: .*\*\*Tool:\*\* apieval"))
        write_whole(out, inert(document.to_document(facts)).encode())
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
        write_whole(out, content)
        say(f"Wrote {out}: {plural(len(file.answers), 'answer')}.")
    for warning in file.warnings:
        complain(warning, "Warning")
    if json:
        show_json(file.answers)
    elif not out:
        show(file.text().removesuffix("\n"))
    return OK
