"""A benchmark's description. Each file in specs/ is one, and a user's question file gets the defaults."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from apieval.benchmarks.typed import typed
from apieval.core.question import MACRO, MICRO, NO_PIN, TASK, VIDEO, Metric
from apieval.core.records import BenchmarkRecord
from apieval.core.subtitles import SubtitleRule
from apieval.errors import ApievalError
from apieval.files import read_toml

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("specs").glob("*.toml"))}
# Other packages add benchmarks here. An entry point's name is the benchmark's, and it loads to a TOML file's path.
_PLUG_INS = "apieval.benchmarks"
# The name in `prompts` of a template for all questions.
EVERY_TASK = "*"


@dataclass(frozen=True)
class Source:
    """Where `data fetch` gets the data."""

    host: Literal["huggingface", "github"]
    # As owner/name.
    repository: str
    # The commit that published scores use. Without one, the newest is fetched, and it stays unverified.
    revision: str = NO_PIN
    # The data's folder within a GitHub repository.
    path: str = ""
    # The size of the download, where it is known.
    gigabytes: float | None = None
    # How many videos it holds, where that is known.
    videos: int | None = None
    # Only a part was measured, and the whole is larger.
    larger: bool = False
    # The hub gives it only to users who have accepted its terms.
    gated: bool = False
    # Glob patterns of files that no task needs.
    unused: Sequence[str] = ()
    # Each archive is unpacked beside itself as it is. Default: those among the videos, into a folder of their name.
    unpack_in_place: bool = False

    @property
    def page(self) -> str:
        site = "github.com" if self.host == "github" else "huggingface.co/datasets"
        return f"https://{site}/{self.repository}"


@dataclass(frozen=True)
class SubtitleSpec:
    # Within the data's folder, or beside the videos' folder.
    folder: str = ""
    # A file's path within that folder, made from the row's columns.
    name: str = "{subtitles}"
    rule: SubtitleRule = "block"
    # A video without a file is asked without subtitles.
    optional: bool = False
    # The columns that hold the seconds to subtract from each time, and the time at which an open cue ends.
    shift: str = ""
    duration: str = ""


@dataclass(frozen=True)
class SplitSpec:
    # These take the place of the benchmark's own.
    annotations: str
    other_annotations: Sequence[str] = ()
    # The official number of questions of each of its tasks.
    counts: Mapping[str, int] = field(default_factory=dict)
    # If not, its questions are asked and not scored. They must be choices.
    labelled: bool = True
    # The name of a format in report/answer_files.py, which `submission` writes.
    submission: str = ""
    # Other names for `--split`, in lower case.
    aliases: Sequence[str] = ()
    # The commit of its annotations, if they come from `annotation_source`.
    revision: str = ""
    # Added to the benchmark's own.
    notes: Sequence[str] = ()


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
    # Glob patterns of the source's files that hold its videos. A file that no task names is fetched for every task.
    files: Sequence[str] = ()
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
    # The repository that has the annotations which `source` lacks.
    annotation_source: Source | None = None
    # The data's licence or terms of use, and the real replies whose published figures the scorer reproduces.
    terms: str = ""
    checked_against: str = ""
    # What nobody has checked, such as the layout of a download.
    unverified: str = ""
    # The table within the folder. With {task} or {prompt} in its name, each of `tasks` has its own.
    annotations: str = ""
    # Where other copies of the data have that table. The first that exists is read.
    other_annotations: Sequence[str] = ()
    # Sets of questions, each with its own table. The first is the default.
    splits: dict[str, SplitSpec] = field(default_factory=dict)
    # The sheet of an XLSX table, or the key of a JSON file, that holds the questions. Default: wherever they are.
    sheet: str | None = None
    # The official number of questions, where that of each task is not known.
    count: int | None = None
    # What is particular to each task.
    tasks: dict[str, TaskSpec] = field(default_factory=dict)
    # For each of our fields that the rows name otherwise, their column. Several columns give a list.
    columns: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    # How a row names the right option. Default: by its text, unless that is ambiguous.
    answers: Literal["text", "letter", "index0", "index1"] | None = None
    # A row with fewer options is a bad row.
    fewest_options: int = 2
    # Made from {task}, {index}, {place}, which counts a video's questions from 0, and the row's columns.
    # A row's own `id` wins, unless each task has its own table.
    id: str = "{task}/{index}"
    # A video's path within `video_folder`, made from {task}, {video} and the row's columns.
    video_name: str = "{video}"
    # A sound file for a video that has no sound of its own. Its path is made as `video_name` is.
    sound_name: str = ""
    # Where to look if that path does not exist, made from {name}, which is the path, and {stem}, without its ending.
    other_video_names: Sequence[str] = ()
    # Within the data's folder. --videos takes its place.
    video_folder: str = ""
    # Whether to look for that path in all sub-folders, for data whose copies differ in their layout.
    find_videos_by_name: bool = False
    # What to tell a user who lacks a video. It may use {videos} and {task}.
    video_remedy: str = "A `video` is looked for in {videos}. Correct the path, or give --videos."
    # Frames a second, for videos that are folders of frames. A row's own `frame_rate` wins.
    frame_rate: float | None = None
    # Default, unless published: the file that a row's `subtitles` names, from the videos' folder.
    subtitles: SubtitleSpec | None = None
    # The columns that become tags. Default, unless published: the other columns with few, short values.
    tags: Sequence[str] | None = None
    # The columns that a prompt may use, besides the tags. Default, unless published: all the other columns.
    fields: Sequence[str] | None = None
    # The name of a kind of answer. A row's own `kind` wins. Default: by the form of each row's answer.
    kind: str | None = None
    # Options for that kind's marking, such as a tolerance. A row's own `tolerance`, `unit` or `judge_question` wins.
    marking: Mapping[str, Any] = field(default_factory=dict)
    # A name in adapters.py, for files or rows that need code.
    adapter: str | None = None
    # Templates, named by a task's `prompt`, a task, "*" or a kind, in that order. A single text stands for "*".
    prompts: Mapping[str, str] = field(default_factory=dict)
    # Settings of `run` that shape a request, by their Python names. A flag wins.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # The first is the headline.
    metrics: Sequence[Metric] = (MACRO, MICRO)
    # What must be said beside any score.
    notes: Sequence[str] = ()

    @property
    def has_a_table_for_each_task(self) -> bool:
        return "{task}" in self.annotations or "{prompt}" in self.annotations

    @property
    def table_tasks(self) -> list[str]:
        """The tasks that have a table of their own, or "" for the table of all tasks."""
        return list(self.tasks) if self.has_a_table_for_each_task else [""]

    @property
    def split(self) -> SplitSpec:
        """The default one, which `of_split` makes the only one."""
        return next(iter(self.splits.values()), None) or SplitSpec(self.annotations)

    def split_named(self, name: str | None) -> str | None:
        """The split's own name, from any spelling. None for the default one."""
        if name is None:
            return None
        for place, (own, split) in enumerate(self.splits.items()):
            if name.strip().lower() in (own.lower(), *split.aliases):
                return own if place else None
        advice = f"Its splits are {', '.join(self.splits)}." if self.splits else "Leave out --split."
        raise ApievalError(f"{self.name} has no split {name}. {advice}")

    def of_split(self, name: str | None) -> "Spec":
        if not self.splits:
            return self
        split = self.splits[name := self.split_named(name) or next(iter(self.splits))]
        tasks = {task: replace(self.tasks.get(task, TaskSpec()), count=count) for task, count in split.counts.items()}
        return replace(
            self,
            splits={name: split},
            annotations=split.annotations,
            other_annotations=split.other_annotations,
            tasks=tasks or self.tasks,
            notes=[*split.notes, *self.notes],
        )

    @property
    def pinned_revision(self) -> str | None:
        return self.split.revision or self.source.revision if self.source else None

    def annotation_files(self, task: str) -> list[str]:
        """The names that a task's table may have."""
        prompt = self.tasks.get(task, TaskSpec()).prompt
        names = (self.annotations, *self.other_annotations)
        return [name.replace("{task}", task).replace("{prompt}", prompt) for name in names]

    def remedy(self, videos: Path, task: str) -> str:
        words = self.tasks.get(task, TaskSpec()).video_remedy or self.video_remedy
        return words.replace("{videos}", str(videos)).replace("{task}", task)

    def levels(self) -> dict[str, tuple[str, str]]:
        """The family of each task that has one, and its level, which is 1 or 2."""
        found = {name: (task.tags.get("family", ""), task.tags.get("level", "")) for name, task in self.tasks.items()}
        return {name: (family, level) for name, (family, level) in found.items() if family and level in ("1", "2")}

    def grouping_tags(self) -> list[str]:
        """The tags that the metrics need."""
        names = [name for metric in self.metrics for name in (metric.mean_over, metric.group, *metric.where)]
        return [name for name in names if name and name not in (TASK, VIDEO)]


def installed() -> list[str]:
    return list(dict.fromkeys([*BUILT_IN, *sorted(_plug_ins())]))


def built_in(name: str) -> Spec | None:
    """The description that has this name, in apieval or else in a plug-in. Video-MME is videomme."""
    if own := _spelt_like(name, BUILT_IN):
        return _ours(own)
    plug_ins = _plug_ins()
    if own := _spelt_like(name, plug_ins):
        return _theirs(_plug_in_file(own, plug_ins[own]), own, published=True)
    return None


def described(benchmark: str) -> Spec | None:
    """The description that --benchmark gives by name or as a TOML file. None for anything else."""
    if (path := Path(benchmark).expanduser()).suffix.lower() == ".toml":
        return _theirs(path, path.stem, published=False)
    return built_in(benchmark)


def _spelt_like(typed_name: str, names: Iterable[str]) -> str | None:
    def letters(name: str) -> str:
        return name.lower().replace("-", "").replace("_", "").replace(" ", "")

    typed_letters = letters(typed_name)
    return next((name for name in names if letters(name) == typed_letters), None)


def _plug_ins() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points

    return {point.name.lower(): point for point in entry_points(group=_PLUG_INS)}


def _plug_in_file(name: str, point: "EntryPoint") -> Path:
    """Only the plug-in that is asked for is imported, so a broken one harms no other command."""
    try:
        return Path(point.load())
    except Exception as error:
        raise ApievalError(
            f"The plug-in for the benchmark {name} is broken: {point.value} must be the path of a TOML file, but gave "
            f"{type(error).__name__}: {error}. Upgrade or remove its package."
        ) from None


@cache
def _ours(name: str) -> Spec:
    """The tests put these files through `spec_check`, so that no command waits for its imports."""
    return _read(BUILT_IN[name], name, published=True)


def _theirs(path: Path, name: str, *, published: bool) -> Spec:
    from apieval.benchmarks.spec_check import checked

    spec: Spec = checked(_read(path, name, published=published), path)
    return spec


def _read(path: Path, name: str, *, published: bool) -> Spec:
    values = read_toml(path)
    derived = {"name": name, "home": path.absolute().parent, "published": published}
    if given := derived.keys() & values.keys():
        raise ApievalError(
            f"{path}: `{min(given)}` is not a key. A benchmark has its file's name, and may have a `title`."
        )
    if isinstance(values.get("prompts"), str):
        values["prompts"] = {EVERY_TASK: values["prompts"]}
    if published:
        values.setdefault("answers", "text")
    return typed(Spec, values, path, **derived)


def defaults_of(benchmark: str) -> Mapping[str, Any]:
    return spec.defaults if (spec := described(benchmark)) else {}


def spec_of(record: BenchmarkRecord) -> Spec:
    """A user's own file may have a benchmark's name, but has not its pinned revision."""
    spec = _ours(record["name"]) if record["name"] in BUILT_IN else None
    if spec and spec.source:
        pins = [spec.source.revision, *(split.revision for split in spec.splits.values())]
        if record["pinned_revision"] in pins:
            return spec
    return Spec(record["name"], title=record["name"])
