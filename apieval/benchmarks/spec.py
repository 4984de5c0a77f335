"""A benchmark's description. Each file in specs/ is one, and a user's question file gets the defaults."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

from apieval.benchmarks import plugins
from apieval.core.question import MACRO, MICRO, Metric
from apieval.core.records import BenchmarkRecord
from apieval.errors import ApievalError
from apieval.files import read_text

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("specs").glob("*.toml"))}
# The name in `prompts` of a template for all questions.
EVERY_TASK = "*"


@dataclass(frozen=True)
class Source:
    """Where `data fetch` gets the data."""

    host: Literal["huggingface", "github"]
    # As owner/name.
    repository: str
    # The commit that published scores use.
    revision: str
    # The data's folder within a GitHub repository.
    path: str = ""


@dataclass(frozen=True)
class TaskSpec:
    # The official number of questions.
    count: int | None = None
    # The name of its template in `prompts`.
    prompt: str = ""
    # Other names for `--task`, in lower case.
    aliases: Sequence[str] = ()
    # Tags that all its questions get.
    tags: Mapping[str, str] = field(default_factory=dict)
    # Of its annotation file at the pinned revision.
    sha256: str | None = None
    # These take the place of the benchmark's own.
    kind: str | None = None
    frame_rate: float | None = None
    video_name: str = ""
    video_remedy: str = ""
    # Added to the benchmark's own.
    marking: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Spec:
    # The file's name, or the entry point's. This and the next two are not keys of the file.
    name: str
    # The folder that the file lies in.
    home: Path = Path()
    # Whether it comes with apieval or a plug-in. If so, only the columns that it lists are used.
    published: bool = False
    # The name that a report shows.
    title: str = ""
    # The data's folder, from `home`. If published with a source: from the working folder, or among the downloads.
    folder: str = ""
    # Without one there is nothing to fetch, and no pinned revision.
    source: Source | None = None
    # The table within the folder. With {task} or {prompt} in its name, each of `tasks` has its own.
    annotations: str = ""
    # The sheet of an XLSX table. Default: the visible one that has the columns.
    sheet: str | None = None
    # What is particular to each task.
    tasks: dict[str, TaskSpec] = field(default_factory=dict)
    # For each of our fields that the rows name otherwise, their column. Several columns give a list.
    columns: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    # How a row names the right option. Default: by its text, unless that is ambiguous.
    answers: Literal["text", "letter", "index0", "index1"] | None = None
    # A row with fewer options is a bad row.
    fewest_options: int = 2
    # Made from {task}, {index} and the row's columns. A row's own `id` wins, unless each task has its own table.
    id: str = "{task}/{index}"
    # A video's path within `video_folder`, made from {task}, {video} and the row's columns.
    video_name: str = "{video}"
    # Within the data's folder. --videos takes its place.
    video_folder: str = ""
    # Whether to look in all sub-folders, for data whose copies differ in their layout.
    find_videos_by_name: bool = False
    # What to tell a user who lacks a video. It may use {videos} and {task}.
    video_remedy: str = "A `video` is looked for in {videos}. Correct the path, or give --videos."
    # Frames a second, for videos that are folders of frames. A row's own `frame_rate` wins.
    frame_rate: float | None = None
    # The columns that become tags. Default, unless published: the other columns with few, short values.
    tags: Sequence[str] | None = None
    # The columns that a prompt may use, besides the tags. Default, unless published: all the other columns.
    fields: Sequence[str] | None = None
    # The name of a kind of answer. A row's own `kind` wins. Default: by the form of each row's answer.
    kind: str | None = None
    # Options for that kind's marking, such as a tolerance. A row's own `tolerance`, `unit` or `judge_question` wins.
    marking: Mapping[str, Any] = field(default_factory=dict)
    # The name of a function in adapters.py, for rows that are not question, candidates and answer.
    adapter: str | None = None
    # Templates, named by a task's `prompt`, a task, "*" or a kind, in that order. A single text stands for "*".
    prompts: Mapping[str, str] = field(default_factory=dict)
    # Settings of `run` that shape a request, by their Python names, and `spacing`. A flag wins.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # The first is the headline.
    metrics: Sequence[Metric] = (MACRO, MICRO)
    # What must be said beside any score.
    notes: Sequence[str] = ()

    @property
    def has_a_table_for_each_task(self) -> bool:
        return "{task}" in self.annotations or "{prompt}" in self.annotations

    def annotation_file(self, task: str) -> str:
        return self.annotations.replace("{task}", task).replace("{prompt}", self.tasks.get(task, TaskSpec()).prompt)

    def remedy(self, videos: Path, task: str) -> str:
        words = self.tasks.get(task, TaskSpec()).video_remedy or self.video_remedy
        return words.replace("{videos}", str(videos)).replace("{task}", task)

    def grouping_tags(self) -> list[str]:
        """The tags that the metrics need."""
        names = [name for metric in self.metrics for name in (metric.mean_over, *metric.where)]
        return [name for name in names if name and name != "task"]


def built_in(name: str) -> Spec | None:
    """The description that has this name, in apieval or else in a plug-in."""
    if (name := name.lower()) in BUILT_IN:
        return _ours(name)
    path = plugins.description(name)
    return _checked(path, name, published=True) if path else None


def described(benchmark: str) -> Spec | None:
    """The description that --benchmark gives by name or as a TOML file. None for anything else."""
    if (path := Path(benchmark).expanduser()).suffix.lower() == ".toml":
        return _checked(path, path.stem, published=False)
    return built_in(benchmark)


@cache
def _ours(name: str) -> Spec:
    """The tests check these files, so that no command waits for it."""
    values = _values(BUILT_IN[name], name, published=True)
    values["source"] = Source(**values["source"]) if "source" in values else None
    values["tasks"] = {task: TaskSpec(**keys) for task, keys in values.get("tasks", {}).items()}
    values["metrics"] = [Metric(**keys) for keys in values.get("metrics", [])] or Spec.metrics
    return Spec(**values)


def _checked(path: Path, name: str, *, published: bool) -> Spec:
    from apieval.benchmarks.spec_check import checked

    keys = [key for shape in (Spec, TaskSpec, Source, Metric) for key in shape.__annotations__]
    spec: Spec = checked(Spec, _values(path, name, published=published), path, keys)
    return spec


def _values(path: Path, name: str, *, published: bool) -> dict[str, Any]:
    try:
        values = tomllib.loads(read_text(path, 2**20))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ApievalError(f"{path} is not valid TOML: {error}") from None
    derived = {"name": name, "home": path.absolute().parent, "published": published}
    if given := derived.keys() & values.keys():
        raise ApievalError(
            f"{path}: `{min(given)}` is not a key. A benchmark has its file's name, and may have a `title`."
        )
    if isinstance(values.get("prompts"), str):
        values["prompts"] = {EVERY_TASK: values["prompts"].strip()}
    return ({"answers": "text"} if published else {}) | values | derived


def defaults_of(benchmark: str) -> Mapping[str, Any]:
    return spec.defaults if (spec := described(benchmark)) else {}


def spec_of(record: BenchmarkRecord) -> Spec:
    """A user's own file may have a benchmark's name, but has not its pinned revision."""
    spec = _ours(record["name"]) if record["name"] in BUILT_IN else None
    if spec and spec.source and spec.source.revision == record["pinned_revision"]:
        return spec
    return Spec(record["name"], title=record["name"])
