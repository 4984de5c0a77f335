import re
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from apieval.cli.main import OK
from apieval.cli.terminal import JsonFlag, say, show, show_json
from apieval.files import require_replaceable, write_whole
from apieval.report import submission as document
from apieval.storage.run_folder import Run
from apieval.text import inert


def submission(
    run: Path,
    /,
    *,
    link: Annotated[str | None, Parameter(metavar="URL")] = None,
    allow_unverified: Annotated[bool, Parameter(show_default=False)] = False,
    out: Path | None = None,
    json: JsonFlag = False,
) -> int:
    """Write what TVBench's authors ask of a result, as Markdown.

    Args:
        run: The folder of a complete TVBench run.
        link: To your code or report.
        allow_unverified: Accept annotations that are not known to be the pinned revision, and say so.
        out: A file to write, in place of stdout.
    """
    facts = document.submission(Run(run), link, allow_unverified)
    if out:
        require_replaceable(out, "--out", "a submission", re.compile(rb"(?s)# TVBench result: .*\*\*Tool:\*\* apieval"))
        write_whole(out, inert(document.to_document(facts)).encode())
        say(f"Wrote {out}")
    if json:
        show_json(facts)
    elif not out:
        show(document.to_document(facts))
    return OK
