import asyncio
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from apieval.cli.display import Display
from apieval.cli.flags import with_settings
from apieval.cli.main import INCOMPLETE, OK, WORSE
from apieval.cli.terminal import JsonFlag, show, show_json
from apieval.core.field_checks import checked
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.importing.lmms.tasks import LmmsEval
from apieval.report import verification
from apieval.report.verification import Finding, Verification
from apieval.run.context import Context
from apieval.text import plural
from apieval_providers.json_values import SHAPE_ERRORS

_SHOWN_OF_A_KIND, _WIDTH = 5, 110


@with_settings(["videos", "column", "answers", "lmms_eval", "cache_dir"])
def verify(
    run: Path, /, *, given: Json, benchmark: str | None = None, data: Path | None = None, json: JsonFlag = False
) -> int:
    """Check a run's labels, prompts, settings, videos and marks against your own copy of the data.

    Args:
        run: The folder of a run, or of a study. The exit status is 0 if all agrees, 4 if something differs, and 3 if
            a video or an answer is missing.
        benchmark: Your copy of the run's table of questions or TOML file. Default: the one that the run recorded.
        data: The folder of your copy of the benchmark. Default: where the run had it, or else the usual place.
    """
    given |= checked({"benchmark": benchmark, "data": data})
    if folders := verification.runs_of_a_study(run.expanduser()):
        return _verify_all(folders, given, json)
    found = _verified(run, given)
    if json:
        show_json(_as_json(found))
    else:
        show("\n".join([*_in_words(found, run), *_unproven(found.cannot_prove)]))
    return _status(found)


def _verify_all(folders: Sequence[Path], given: Json, json: bool) -> int:
    """A run that cannot be checked does not hide what differs in the others."""
    statuses: set[int] = set()
    documents: list[Json] = []
    texts: list[str] = []
    cannot_prove: list[str] = []
    for folder in folders:
        try:
            found = _verified(folder, given)
        except ApievalError as error:
            statuses.add(INCOMPLETE)
            documents.append({"run": str(folder), "agrees": False, "error": str(error)})
            texts.append(f"{folder} was not checked: {error}")
        else:
            statuses.add(_status(found))
            documents.append({"run": str(folder)} | _as_json(found))
            texts.append("\n".join(_in_words(found, folder)))
            cannot_prove += found.cannot_prove
    agreeing = sum(document["agrees"] for document in documents)
    if json:
        show_json({"agrees": agreeing == len(folders), "runs": documents})
    else:
        texts.append(f"Runs that agree: {agreeing} of {len(folders)}.")
        show("\n".join(["\n\n".join(texts), *_unproven(cannot_prove)]))
    return WORSE if WORSE in statuses else INCOMPLETE if INCOMPLETE in statuses else OK


def _verified(run: Path, given: Json) -> Verification:
    try:
        with closing(LmmsEval()) as harness:
            return asyncio.run(verification.verify(run.expanduser(), given, Context(Display(), harness=harness)))
    except SHAPE_ERRORS as error:
        raise ApievalError(f"{run} is not as apieval wrote it ({type(error).__name__}: {error}).") from None


def _as_json(found: Verification) -> Json:
    lists = {name: [one._asdict() for one in getattr(found, name)] for name in ("differences", "unchecked")}
    return {"agrees": found.agrees, **vars(found), **lists}


def _status(found: Verification) -> int:
    return WORSE if found.differences else INCOMPLETE if found.unchecked else OK


def _in_words(found: Verification, run: Path) -> Iterator[str]:
    verdict = "differs from" if found.differences else "agrees with" if found.agrees else "was checked in part against"
    yield f"{run} {verdict} your copy of the data ({plural(found.rows, 'row')})."
    yield f"Your copy: {found.benchmark}, with its files in {found.data}"
    for title, findings in (("What differs:", found.differences), ("Not checked:", found.unchecked)):
        if findings:
            yield f"\n{title}"
            yield from _grouped(findings)


def _unproven(texts: Sequence[str]) -> Iterator[str]:
    if texts:
        yield "\nWhat this check cannot prove:"
    for text in dict.fromkeys(texts):
        yield textwrap.fill(text, _WIDTH, initial_indent="  - ", subsequent_indent="    ", break_on_hyphens=False)


def _grouped(findings: Sequence[Finding]) -> Iterator[str]:
    by_subject: dict[str, dict[str, list[str | None]]] = defaultdict(lambda: defaultdict(list))
    for subject, question, detail in findings:
        by_subject[subject][detail].append(question)
    for subject, details in by_subject.items():
        for detail, (first, *others) in list(details.items())[:_SHOWN_OF_A_KIND]:
            more = f" and {len(others):,} more" if others else ""
            yield f"  {subject}{f', {first}{more}' if first else ''}: {detail}"
        if len(details) > _SHOWN_OF_A_KIND:
            yield f"  {subject}: {len(details) - _SHOWN_OF_A_KIND:,} more, which --json lists"
