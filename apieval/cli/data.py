"""The commands about benchmarks' data: `benchmarks`, `data fetch` and `data check`."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

from cyclopts import App, Group, Parameter

from apieval.benchmarks.audit import Audit, Guessing, audit, giveaways
from apieval.benchmarks.catalogue import Listed, listed
from apieval.benchmarks.names import not_found, tasks_named
from apieval.benchmarks.spec import described, installed
from apieval.cli.flags import command_line, with_settings
from apieval.cli.main import BAD_INPUT, OK
from apieval.cli.score import AnswersFlag, ColumnFlag
from apieval.cli.terminal import JsonFlag, WorkCounter, complain, say, show, show_json, show_table
from apieval.core.external import LMMS_EVAL, is_external
from apieval.core.fields import QUESTIONS, SETTINGS, flag
from apieval.core.question import NO_PIN, UNVERIFIED, describe
from apieval.core.spec import Layer, RunSpec
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.report.text.table import Table, to_terminal

data = App(
    name="data",
    help="Fetch or check a benchmark's data.",
    default_parameter=Parameter(negative=()),
    group_commands=Group("Commands"),
)


# The settings that decide which videos a run needs.
_CHOOSING = [
    name
    for name, setting in SETTINGS.items()
    if name == "split" or (setting.role == "selection" and setting.about.heading == QUESTIONS)
    if name not in ("skip_missing", "repeats")
]
TaskFlag = Annotated[list[str] | None, Parameter(metavar="NAME", consume_multiple=True)]
_IDS_SHOWN = 3
_UNKNOWN, _UNCHECKED = "unknown", "no published replies"
_NEVER_FETCHED = "No benchmark has been checked with its real download or videos."


def _chosen(patterns: list[str], aliases: Mapping[str, Sequence[str]]) -> set[str]:
    return tasks_named([name.strip() for word in patterns for name in word.split(",") if name.strip()], aliases)


@data.command(name="fetch")
@with_settings(_CHOOSING)
def fetch(
    benchmark: str,
    /,
    *,
    given: Json,
    data: Path | None = None,
    annotations_only: Annotated[bool, Parameter(show_default=False)] = False,
    source: str | None = None,
) -> int:
    """Download the videos and subtitles that `run` needs with the same flags. The same command resumes.

    Args:
        benchmark: The name of a built-in one, or a TOML file with a source.
        data: Where to put it. Default: APIEVAL_DATA_DIR, or the user's data folder, where `run` looks.
        annotations_only: Get the questions of every split, and no videos. They are enough for `score --predictions`.
        source: The address of a mirror. Default: HF_ENDPOINT, or huggingface.co.
    """
    from apieval.run.plan import fetching
    from apieval.settings.resolve import resolve

    if annotations_only and (choosing := given.keys() - {"split"}):
        raise ApievalError(f"{flag(min(choosing))} chooses videos, and --annotations-only gets none. Leave one out.")
    place = {"benchmark": benchmark} | ({"data": data} if data else {})
    spec = resolve(Layer("flag", given | place))
    fetched = fetching.fetch(spec, source, say, WorkCounter(), annotations_only=annotations_only)
    then = [] if annotations_only else [f"Then: {command_line(place | given)} --provider NAME"]
    show("\n".join([str(fetched.folder), *fetched.remarks, *then]))
    return OK


@data.command
def check(
    benchmark: str = "tvbench",
    *,
    data: Path | None = None,
    videos: Path | None = None,
    split: Annotated[str | None, Parameter(metavar="NAME")] = None,
    task: TaskFlag = None,
    column: ColumnFlag = None,
    answers: AnswersFlag = None,
    cache_dir: Path | None = None,
    json: JsonFlag = False,
) -> int:
    """Report which videos are present, missing or undecodable, and what guessing would score.

    Args:
        benchmark: The name of a built-in one, a table of questions, or a TOML file.
        data: The benchmark's folder.
        videos: Where the videos are, if they are kept elsewhere.
        split: Which set of questions, for a benchmark that has several.
        task: Check only these tasks.
        column: Which column holds a field, as in question=Prompt or candidates=A,B,C,D. Repeat it for each field.
        answers: How the table writes the right option. Default: as its text.
        cache_dir: Default: APIEVAL_CACHE_DIR, or the user's cache folder.
    """
    from apieval.benchmarks.load import load
    from apieval.run.plan.inventory import check_subtitles, take_inventory

    loaded = load(benchmark, data, videos, column or (), answers, split)
    names = _chosen(task or [], {name: loaded.aliases.get(name, ()) for name in loaded.counts})
    chosen = replace(loaded, questions=[question for question in loaded.questions if question.task in names])
    say(f"Checking {len(chosen.questions):,} questions in {loaded.folder}")
    checking = take_inventory(chosen, cache_dir, WorkCounter())
    tasks, problems = asyncio.run(checking)
    of_subtitles, remarks = check_subtitles(chosen)
    problems, warnings = (
        [*problems, *of_subtitles],
        [*loaded.warnings, *filter(None, [loaded.count_warning()]), *remarks],
    )
    audited = audit(chosen.questions)
    if json:
        inventory = {name: asdict(task) for name, task in tasks.items()}
        facts = {"pinned": loaded.revision == loaded.pinned_revision, "tasks": inventory, "warnings": warnings}
        facts["audit"] = _audit_as_json(audited)
        show_json(loaded.record() | facts | {"problems": [problem._asdict() for problem in problems]})
    else:
        standing = {
            UNVERIFIED: "unverified: nothing here shows which revision they are",
            loaded.pinned_revision: f"the pinned revision, {loaded.revision}",
        }.get(loaded.revision, f"revision {loaded.revision}, which is not the pinned {loaded.pinned_revision}")
        if loaded.pinned_revision == NO_PIN and loaded.revision != UNVERIFIED:
            standing = f"unverified: they are from commit {loaded.revision}, and no revision is pinned"
        notes = [f"Annotations: {standing}."] if loaded.pinned_revision else []
        notes += [
            f"SHA-256 of their content: {loaded.annotations_sha256}",
            *warnings,
            *filter(None, [describe(problems)]),
        ]
        rows = [[name, *(f"{count:,}" for count in asdict(task).values())] for name, task in tasks.items()]
        show_table(Table(["task", "questions", "ready", "videos present", "missing", "undecodable"], rows, notes=notes))
        show("\n".join(["", *_audit_in_words(audited), *giveaways(chosen.questions)]))
    return BAD_INPUT if problems else OK


def _audit_as_json(found: Audit) -> Json:
    tasks = {task: guessing._asdict() for task, guessing in found.tasks.items()}
    return found._asdict() | {"overall": found.overall and found.overall._asdict(), "tasks": tasks}


def _audit_in_words(found: Audit) -> Iterator[str]:
    def row(name: str, guessing: Guessing) -> list[str]:
        letter = guessing.best_letter
        scores = [
            f"{guessing.chance:.1f}",
            f"{letter} {guessing.letters[letter]:.1f}",
            f"{guessing.longest_option:.1f}",
        ]
        return [name, f"{guessing.questions:,}", *scores]

    def some(ids: Sequence[str]) -> str:
        more = ", and more in --json" if len(ids) > _IDS_SHOWN else ""
        return f"{len(ids):,} ({', '.join(ids[:_IDS_SHOWN])}{more})" if ids else "none"

    if found.overall:
        header = ["score with no model", "questions", "chance", "best single letter", "longest option"]
        footer = [row("all multiple choice", found.overall)] if len(found.tasks) > 1 else []
        yield to_terminal(Table(header, [row(*item) for item in found.tasks.items()], footer)) + "\n"
    yield f"Questions with equal options: {some(found.equal_options)}"
    yield f"Repeated questions: {some([' = '.join(ids[:2]) for ids in found.repeated])}"
    if found.contradictory:
        yield f"Repeated with different answers: {some([' = '.join(ids[:2]) for ids in found.contradictory])}"


def benchmarks(
    name: str | None = None,
    /,
    *,
    lmms_eval: Annotated[Path | None, Parameter(metavar="ENV")] = None,
    json: JsonFlag = False,
) -> int:
    """List the benchmarks, with their size, terms and headline, and whether their data is here.

    Args:
        name: Show this one's tasks, splits and default settings.
        lmms_eval: List the video tasks of the lmms-eval in this Python environment, and whether each can run.
    """
    if lmms_eval or is_external(name):
        return _lmms_eval_tasks(name or "*", lmms_eval, json)
    found = []
    for one in [name] if name else installed():
        try:
            if (spec := described(one)) is None:
                raise ApievalError(not_found(one))
            found.append(listed(spec, one))
        except ApievalError as error:
            if name:
                raise
            complain(str(error), "Warning")
    if json:
        show_json({"benchmarks": list(map(asdict, found))})
    else:
        show("\n".join(_details(found[0]) if name else _overview(found)))
    return OK


def _lmms_eval_tasks(pattern: str, environment: Path | None, json: bool) -> int:
    from apieval.importing.lmms.tasks import LmmsEval, untested

    name = LMMS_EVAL + pattern.removeprefix(LMMS_EVAL)
    spec = RunSpec().changed(benchmark=name, lmms_eval=environment and environment.expanduser())
    with closing(LmmsEval()) as tool:
        version, found = tool.version(spec), list(tool.listed(spec))
    if json:
        show_json({"version": version, "notes": untested(version), "benchmarks": list(map(asdict, found))})
        return OK
    rows = [[one.name, f"no: {one.refusal}" if one.refusal else "yes"] for one in found]
    notes = [
        f"{sum(not one.refusal for one in found)} of these {len(found)} tasks of lmms-eval {version} can run, by "
        "their files. A run also checks their questions, before it spends anything.",
        *untested(version),
    ]
    show_table(Table(["benchmark", "can run"], rows, notes=notes, left=[0, 1]))
    return OK


def _count(questions: int | None) -> str:
    return f"{questions:,}" if questions else _UNKNOWN


def _size(one: Listed) -> str:
    if not one.gigabytes:
        return _UNKNOWN if one.source else "none"
    return f"over {one.gigabytes:g} GB" if one.larger else f"{one.gigabytes:g} GB"


def _terms(one: Listed) -> str:
    terms = one.terms or _UNKNOWN
    return f"{terms}; gated" if one.gated else terms


def _overview(found: Sequence[Listed]) -> Iterator[str]:
    rows = [[one.name, _count(one.questions), _size(one), one.headline, one.data] for one in found]
    yield to_terminal(Table(["benchmark", "questions", "download", "headline", "data here"], rows, left=[0, 3, 4]))
    yield ""
    yield to_terminal(Table(["benchmark", "terms"], [[one.name, _terms(one)] for one in found], left=[0, 1]))
    yield ""
    rows = [[one.name, one.checked_against or _UNCHECKED, one.unverified] for one in found]
    yield to_terminal(Table(["benchmark", "scorer checked against", "also unverified"], rows, left=[0, 1, 2]))
    yield _NEVER_FETCHED
    yield "\nTasks and splits: apieval benchmarks NAME. Download: apieval data fetch NAME."


def _splits(one: Listed) -> Iterator[str]:
    for place, (name, split) in enumerate(one.splits.items()):
        facts = [_count(split["questions"])]
        if place == 0:
            facts.append("the default")
        if not split["labelled"]:
            facts.append("no labels")
        yield f"{name} ({', '.join(facts)})"


def _details(one: Listed) -> Iterator[str]:
    facts = {
        "Questions": _count(one.questions),
        "Splits": ", ".join(_splits(one)),
        "Headline": one.headline,
        "Scorer checked against": one.checked_against or _UNCHECKED,
        "Unverified": one.source and "; ".join(filter(None, ["its download and real videos", one.unverified])),
        "Default settings": ", ".join(f"{name} = {str(value).lower()}" for name, value in one.defaults.items()),
        "Subtitles": "with --subtitles" if one.has_subtitles and not one.defaults.get("subtitles") else "",
        "Terms": _terms(one),
        "Download": one.source and f"{_size(one)}, from {one.source}",
        "Pinned revision": one.revision,
        "Data here": f"{one.data}, in {one.folder}" if one.folder else one.data,
    }
    yield f"{one.title} (--benchmark {one.name})"
    yield from (f"  {name}: {value}" for name, value in facts.items() if value)
    yield ""
    yield to_terminal(Table(["task", "questions"], [[name, _count(count)] for name, count in one.tasks.items()]))
