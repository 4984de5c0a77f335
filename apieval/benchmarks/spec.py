"""A benchmark's description. Each file in specs/ is one, and a user's question file gets the defaults."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

from apieval.core.question import MACRO, MICRO, Metric
from apieval.core.records import BenchmarkRecord

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("specs").glob("*.toml"))}


@dataclass(frozen=True)
class Source:
    """Where `data fetch` gets the data."""

    host: Literal["huggingface", "github"]
    repository: str
    revision: str
    # The data's folder within the repository.
    path: str = ""


@dataclass(frozen=True)
class TaskSpec:
    # The official number of questions.
    count: int | None = None
    # The name of its template in `prompts`. Default: the name of each question's kind.
    prompt: str = ""
    # Other names for `--task`, in lower case.
    aliases: Sequence[str] = ()
    tags: Mapping[str, str] = field(default_factory=dict)
    # Of its annotation file at the pinned revision.
    sha256: str | None = None
    video_remedy: str = ""


@dataclass(frozen=True)
class Spec:
    name: str
    title: str = ""
    # The data's usual folder name. With no source, the folder lies beside this file.
    folder: str = ""
    source: Source | None = None
    # The annotation file within the folder. With `tasks` there is one for each, named by {task} and {prompt}.
    annotations: str = ""
    tasks: dict[str, TaskSpec] = field(default_factory=dict)
    # For each of our fields that the rows name otherwise, their column.
    columns: Mapping[str, str] = field(default_factory=dict)
    # These two are made from {task}, {index} and the row's columns. A row's own `id` counts only without `tasks`.
    id: str = "{task}/{index}"
    video_name: str = "{video}"
    video_folder: str = ""
    find_videos_by_name: bool = False
    video_remedy: str = "A `video` is looked for in {videos}. Correct the path, or give --videos."
    # The columns that become tags.
    tags: Sequence[str] = ()
    # The name of a kind of answer. Default: by the form of each row's answer.
    kind: str | None = None
    # The name of a function in adapters.py, for rows that are not question, candidates and answer.
    adapter: str | None = None
    prompts: Mapping[str, str] = field(default_factory=dict)
    # Settings that the benchmark's authors fix: frames, media and spacing.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # The first is the headline.
    metrics: Sequence[Metric] = (MACRO, MICRO)
    notes: Sequence[str] = ()

    def annotation_file(self, task: str) -> str:
        return self.annotations.format(task=task, prompt=self.tasks[task].prompt)

    def remedy(self, videos: Path, task: str) -> str:
        return (self.tasks.get(task, TaskSpec()).video_remedy or self.video_remedy).format(videos=videos, task=task)


@cache
def built_in(name: str) -> Spec | None:
    if (name := name.lower()) not in BUILT_IN:
        return None
    fields = tomllib.loads(BUILT_IN[name].read_text(encoding="utf-8"))
    fields["source"] = Source(**fields["source"]) if "source" in fields else None
    fields["tasks"] = {task: TaskSpec(**values) for task, values in fields.get("tasks", {}).items()}
    fields["metrics"] = [Metric(**values) for values in fields.get("metrics", [])] or Spec.metrics
    return Spec(name, **fields)


def defaults_of(benchmark: str) -> Mapping[str, Any]:
    return spec.defaults if (spec := built_in(benchmark)) else {}


def spec_of(record: BenchmarkRecord) -> Spec:
    """A user's own file may have a benchmark's name, but has no pinned revision."""
    return (record["pinned_revision"] and built_in(record["name"])) or Spec(record["name"], record["name"])
