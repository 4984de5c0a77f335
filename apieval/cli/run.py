import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from apieval.cli.display import Display
from apieval.cli.flags import with_settings
from apieval.cli.main import OK, WORSE
from apieval.cli.outcome import advise, exit_status, present
from apieval.cli.request import sections_of, show_sections
from apieval.cli.signals import run_interruptibly
from apieval.cli.terminal import OUTPUT, JsonFlag, complain, show_json
from apieval.core.identity import study_folder_name
from apieval.errors import ApievalError
from apieval.run.evaluate import Result, evaluate
from apieval.run.preview import Preview
from apieval.run.preview import save as save_preview
from apieval.run.record import RUNS
from apieval.settings.fields import Settings

YesFlag = Annotated[
    bool,
    Parameter(
        group=OUTPUT, help="Do not ask before an uncapped run that will likely cost over $5.", show_default=False
    ),
]
GateFlag = Annotated[
    float | None,
    Parameter(group=OUTPUT, metavar="POINTS", help="With --against: exit with 4 if it is worse by over this much."),
]


ShowFlag = Annotated[
    str | None,
    Parameter(group=OUTPUT, metavar="ID", help="With --dry-run: show that question as the model would get it."),
]
SaveFlag = Annotated[
    Path | None, Parameter(group=OUTPUT, metavar="DIR", help="With --show: write its frames and request there.")
]


@with_settings(several=("benchmark",))
def run(
    *,
    given: dict[str, Any],
    show: ShowFlag = None,
    save: SaveFlag = None,
    fail_if_worse: GateFlag = None,
    yes: YesFlag = False,
    json: JsonFlag = False,
) -> int:
    """Ask a model a benchmark's questions, and score it. The same command resumes."""
    if fail_if_worse is not None and not (given.get("against") and 0 <= fail_if_worse < 100):
        raise ApievalError("--fail-if-worse needs --against RUN, and the points that may be lost, from 0 to under 100.")
    benchmarks = _benchmarks(given.get("benchmark", []))
    if (show or save) and not (show and given.get("dry_run") and len(benchmarks) <= 1):
        raise ApievalError("--show ID and --save are for a --dry-run of one benchmark. For a run, use `apieval show`.")
    if len(benchmarks) > 1:
        return _run_each(benchmarks, given, yes, json)
    if benchmarks:
        given["benchmark"] = benchmarks[0]
    settings, previews = Settings(**given), list[Preview]()
    display, wanted = Display(yes=yes, dry_run=settings.dry_run), {show: previews.append} if show else {}
    result = run_interruptibly(lambda signal: evaluate(settings, display, signal, previews=wanted))
    if previews:
        return _show_preview(result, previews[0], save, json)
    present(result, json)
    advise(result, settings, given | {"fail_if_worse": fail_if_worse})
    found, status = result.against, exit_status(result)
    if fail_if_worse is not None and found and found.verdict == "worse" and -found.difference > fail_if_worse:
        return status or WORSE
    return status


def _show_preview(result: Result, preview: Preview, folder: Path | None, json: bool) -> int:
    saved = save_preview(preview, folder.expanduser()) if folder else []
    for note in preview.notes:
        complain(note, "Warning")
    if json:
        show_json(asdict(result.forecast) | {"preview": preview.to_json() | {"saved": list(map(str, saved))}})
    else:
        present(result, json)
        show_sections(sections_of(preview), saved)
    return OK


def _benchmarks(words: list[str]) -> list[str]:
    """Commas separate them too, unless they are part of a file's name."""
    names = (name for word in words for name in ([word] if os.path.exists(word) else word.split(",")))  # noqa: PTH110
    return list(dict.fromkeys(name.strip() for name in names))


def _run_each(benchmarks: list[str], given: dict[str, Any], yes: bool, json: bool) -> int:
    from apieval.cli.study import run_study

    shared = {name: value for name, value in given.items() if name != "benchmark"}
    root = Path(shared.get("out") or RUNS / study_folder_name(Settings(**shared), benchmarks)).expanduser()
    return run_study(None, shared, [{"benchmark": name} for name in benchmarks], root, yes, json)
