import asyncio
from dataclasses import asdict
from pathlib import Path

from cyclopts import App, Group, Parameter

from apieval.benchmarks.spec import BUILT_IN, built_in, described
from apieval.cli.counter import WorkCounter
from apieval.cli.main import BAD_INPUT, OK
from apieval.cli.score import AnswersFlag, ColumnFlag
from apieval.cli.terminal import JsonFlag, say, show, show_json, show_table
from apieval.core.question import UNVERIFIED, describe
from apieval.errors import ApievalError
from apieval.report.table import Table

data = App(
    name="data",
    help="Fetch or check a benchmark's data.",
    default_parameter=Parameter(negative=()),
    group_commands=Group("Commands"),
)


@data.command
def fetch(benchmark: str, /, *, data: Path | None = None, source: str | None = None) -> int:
    """Download a benchmark at its pinned revision. The same command resumes.

    Args:
        benchmark: The name of a built-in one, or a TOML file with a source.
        data: Where to put it. Default: APIEVAL_DATA_DIR, or the user's data folder, where `run` looks.
        source: The address of a mirror, in place of huggingface.co or raw.githubusercontent.com.
    """
    from apieval.benchmarks.fetch import fetch as download
    from apieval.benchmarks.load import fetch_folder

    if not ((spec := described(benchmark)) and spec.source):
        names = [name for name in BUILT_IN if (found := built_in(name)) and found.source]
        raise ApievalError(f"There is no download for {benchmark}. Choose from {', '.join(names)}.")
    folder = (data or fetch_folder(spec)).expanduser().absolute()
    say(f"Fetching {benchmark} into {folder}")
    left_to_do = download(spec, folder, source, say)
    show(f"{folder}\n{left_to_do}\nThen: apieval data check {benchmark}{f' --data {data}' if data else ''}")
    return OK


@data.command
def check(
    benchmark: str = "tvbench",
    *,
    data: Path | None = None,
    videos: Path | None = None,
    column: ColumnFlag = None,
    answers: AnswersFlag = None,
    cache_dir: Path | None = None,
    json: JsonFlag = False,
) -> int:
    """Report, for each task, which videos are present, missing or undecodable.

    Args:
        benchmark: The name of a built-in one, a table of questions, or a TOML file.
        data: The benchmark's folder.
        videos: Where the videos are, if they are kept elsewhere.
        column: Which column holds a field, as in question=Prompt or candidates=A,B,C,D. Repeat it for each field.
        answers: How the table writes the right option. Default: as its text.
        cache_dir: Default: APIEVAL_CACHE_DIR, or the user's cache folder.
    """
    from apieval.benchmarks.load import load
    from apieval.core.settings import Settings
    from apieval.run.inventory import take_inventory
    from apieval.storage.cache import cache_folder

    loaded = load(benchmark, data, videos, column or (), answers)
    say(f"Checking {len(loaded.questions):,} questions in {loaded.folder}")
    checking = take_inventory(loaded, cache_folder(cache_dir), Settings().decode_timeout, WorkCounter())
    tasks, problems = asyncio.run(checking)
    warnings = [*loaded.warnings, *filter(None, [loaded.count_warning()])]
    if json:
        inventory = {name: asdict(task) for name, task in tasks.items()}
        facts = {"pinned": loaded.revision == loaded.pinned_revision, "tasks": inventory, "warnings": warnings}
        show_json(loaded.record() | facts | {"problems": [problem._asdict() for problem in problems]})
    else:
        standing = {
            UNVERIFIED: "unverified: nothing here shows which revision they are",
            loaded.pinned_revision: f"the pinned revision, {loaded.revision}",
        }.get(loaded.revision, f"revision {loaded.revision}, which is not the pinned {loaded.pinned_revision}")
        notes = [f"Annotations: {standing}."] if loaded.pinned_revision else []
        notes += [
            f"SHA-256 of their content: {loaded.annotations_sha256}",
            *warnings,
            *filter(None, [describe(problems)]),
        ]
        rows = [[name, *(f"{count:,}" for count in asdict(task).values())] for name, task in tasks.items()]
        show_table(Table(["task", "questions", "ready", "videos present", "missing", "undecodable"], rows, notes=notes))
    return BAD_INPUT if problems else OK
