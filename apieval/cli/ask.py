"""The commands that ask a model: `run`, `probe`, `sweep` and `doctor`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from apieval.cli.display import Display, run_interruptibly
from apieval.cli.flags import GROUPS, with_settings
from apieval.cli.main import BAD_INPUT, OK, WORSE
from apieval.cli.outcome import advise, exit_status, present, present_probes, present_scores
from apieval.cli.show import sections_of, show_sections
from apieval.cli.terminal import OUTPUT, JsonFlag, complain, say, show, show_json
from apieval.core.fields import PROMPT, SETTINGS, STOPPING
from apieval.core.spec import Layer
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.importing.lmms.tasks import LmmsEval
from apieval.run import studies
from apieval.run.context import Context
from apieval.run.diagnosis import Finding
from apieval.run.doctor import examine
from apieval.run.evaluate import Result, evaluate
from apieval.run.preview import Preview
from apieval.run.preview import save as save_preview
from apieval.scoring import gate

GateFlag = Annotated[
    float | None,
    Parameter(group=GROUPS[STOPPING], metavar="POINTS", help="With --against: exit with 4 if it is worse by more."),
]
ShowFlag = Annotated[
    str | None,
    Parameter(group=GROUPS[PROMPT], metavar="ID", help="With --dry-run: show that question as the model would get it."),
]
SaveFlag = Annotated[
    Path | None, Parameter(group=GROUPS[PROMPT], metavar="DIR", help="With --show: write its frames and request there.")
]
_NOT_FOR_PROBES = ("probe", "record", "replay", "shard", "precision", "against", "margin")


@with_settings(several=["benchmark"])
def run(
    *,
    given: Json,
    show: ShowFlag = None,
    save: SaveFlag = None,
    fail_if_worse: GateFlag = None,
    json: JsonFlag = False,
) -> int:
    """Ask a model a benchmark's questions, and score it. The same command resumes, and so does --out RUN alone."""
    if fail_if_worse is not None and not (given.get("against") and 0 <= fail_if_worse < 100):
        raise ApievalError("--fail-if-worse needs --against RUN, and the points that may be lost, from 0 to under 100.")
    with _context(dry_run=given.get("dry_run", False)) as context:
        return _run(given, context, show, save, fail_if_worse, json)


@contextmanager
def _context(*, dry_run: bool = False) -> Iterator[Context]:
    with closing(LmmsEval()) as harness:
        yield Context(Display(dry_run=dry_run), harness=harness)


def _run(
    given: Json, context: Context, show: str | None, save: Path | None, fail_if_worse: float | None, json: bool
) -> int:
    study = studies.of_command(given, context)
    if (show or save) and not (show and given.get("dry_run") and not study):
        raise ApievalError("--show ID and --save are for a --dry-run of one benchmark. For a run, use `apieval show`.")
    if study:
        return present_scores(study, run_interruptibly(study.run(), context), json)
    previews: list[Preview] = []
    context = replace(context, previews={show: previews.append} if show else {})
    result = run_interruptibly(evaluate(context.resolve(Layer("flag", given)), context), context)
    if previews:
        return _show_preview(result, previews[0], save, json)
    present(result, json)
    advise(result, given | {"fail_if_worse": fail_if_worse})
    found, status = result.against, exit_status(result)
    if fail_if_worse is not None and found and gate.fails(found.difference, found.verdict == "worse", fail_if_worse):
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


@with_settings([name for name in SETTINGS if name not in _NOT_FOR_PROBES])
def probe(
    *,
    given: Json,
    only: Annotated[str | None, Parameter(group=OUTPUT, help="Run just these probes, separated by commas.")] = None,
    json: JsonFlag = False,
) -> int:
    """Run the plain setting and every probe under one cap, and show how far each task's score drops.

    It takes the flags of `run`, but for those of a single run.
    """
    with _context() as context:
        study = studies.of_probes(given, [name.strip().lower() for name in only.split(",")] if only else None, context)
        return present_probes(study, run_interruptibly(study.run(), context), json)


@with_settings(["max_cost", "yes", "dry_run", "limit", "out", "cache_dir"])
def sweep(file: Path, /, *, given: Json, json: JsonFlag = False) -> int:
    """Run a list or grid of settings under one cap, and show score against cost. The same command resumes.

    Args:
        file: TOML: the flags of `run` as keys, then a [grid] of lists, a [[run]] for each run, or both.
    """
    with _context() as context:
        study = studies.of_sweep(file, given, context)
        return present_scores(study, run_interruptibly(study.run(), context), json)


@with_settings()
def doctor(*, given: Json, json: JsonFlag = False) -> int:
    """Send a few tiny requests to check the key, the pictures, the frames, thinking and constraints.

    It takes the flags of `run`, and needs none of the benchmark's data.
    """
    with _context() as context:
        spec = context.resolve(Layer("flag", given))

    async def collect() -> list[Finding]:
        findings = []
        async for finding in examine(spec, context.observer):
            (say if json else show)(f"{finding.verdict:<8} {finding.check}: {finding.detail}")
            findings.append(finding)
        return findings

    findings = run_interruptibly(collect(), context)
    healthy = all(finding.verdict != "problem" for finding in findings)
    if json:
        show_json({"ok": healthy, "checks": [asdict(finding) for finding in findings]})
    return OK if healthy else BAD_INPUT
