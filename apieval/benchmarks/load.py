"""Finding a benchmark's data, and loading it by its description."""

import gc
import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import platformdirs

from apieval.answers.marking import KINDS
from apieval.answers.reading.text import Reading
from apieval.benchmarks import plugins
from apieval.benchmarks.columns import expected_names, from_flags
from apieval.benchmarks.finder import Finder
from apieval.benchmarks.questions import QuestionReader
from apieval.benchmarks.spec import BUILT_IN, EVERY_TASK, Spec, described
from apieval.benchmarks.tables import Rows, read_table
from apieval.core.identity import annotations_hash
from apieval.core.question import UNVERIFIED, Benchmark, Metric, Problem, Question
from apieval.core.records import Row
from apieval.errors import ApievalError

BUNDLED = Path(__file__).parent


@contextmanager
def _without_collection() -> Iterator[None]:
    """A large table is millions of objects without a cycle, which the collector would walk again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_without_collection()
def load(
    benchmark: str,
    data: Path | None = None,
    videos: Path | None = None,
    column: Sequence[str] = (),
    answers: str | None = None,
) -> Benchmark:
    for flag, folder in (("--data", data), ("--videos", videos)):
        if folder and not folder.is_dir():
            hint = " A question file goes after --benchmark." if folder.is_file() else ""
            raise ApievalError(f"{flag} {folder} is not a folder.{hint}")
    path = Path(benchmark).expanduser()
    if not ((spec := described(benchmark)) or os.path.isfile(path)):  # noqa: PTH113
        names = ", ".join([*BUILT_IN, *plugins.names()])
        raise ApievalError(f"--benchmark {benchmark} is not {names} or an existing question file.")
    if spec is None:
        spec = _as_flags_say(Spec(path.stem), column, answers)
        return from_rows(spec, path, read_table(path, expected_names(spec)), (videos or data or path.parent).absolute())
    if benchmark.lower() in BUILT_IN and not spec.source and (data or videos):
        raise ApievalError(f"{spec.name} comes with its own questions and videos. Leave out --data and --videos.")
    return _from_folder(_as_flags_say(spec, column, answers), (data or _usual_folder(spec)).absolute(), videos)


def _as_flags_say(spec: Spec, column: Sequence[str], answers: Any) -> Spec:
    if (column or answers) and spec.published:
        raise ApievalError(f"--column and --answers are for your own tables. Leave them out for {spec.name}.")
    return replace(spec, columns={**spec.columns, **from_flags(column)}, answers=answers or spec.answers)


def from_rows(spec: Spec, source: Path | str, rows: Rows, folder: Path) -> Benchmark:
    if not rows:
        raise ApievalError(f"{source} holds no questions.")
    reader = QuestionReader(spec, folder)
    reader.read(source, rows)
    return _benchmark(spec, reader, folder)


def fetch_folder(spec: Spec) -> Path:
    root = Path(os.environ.get("APIEVAL_DATA_DIR") or platformdirs.user_data_path("apieval")).expanduser()
    return root / (spec.folder or spec.name) if spec.published else spec.home / spec.folder


def _usual_folder(spec: Spec) -> Path:
    if not (spec.source and spec.published):
        return Path(os.path.normpath(spec.home / spec.folder))
    places = [Path(spec.folder or spec.name), fetch_folder(spec)]
    if found := next((place for place in places if place.is_dir()), None):
        return found
    raise ApievalError(
        f"No {spec.name} data in ./{places[0]} or {places[1]}. Give its folder as --data, or get it:\n"
        f"  apieval data fetch {spec.name}"
    )


def _from_folder(spec: Spec, folder: Path, videos: Path | None) -> Benchmark:
    finder = Finder()
    wanted = {task: spec.annotation_file(task) for task in (spec.tasks if spec.has_a_table_for_each_task else [""])}
    # The user may have named the folder that holds the data's own.
    found = {t: finder.file(folder, name) or finder.file(folder / spec.folder, name) for t, name in wanted.items()}
    if not (files := {task: path for task, path in found.items() if path}):
        name = spec.name if spec.published else spec.home / f"{spec.name}.toml"
        raise ApievalError(
            f"{folder} has no {spec.annotations.replace('{', '<').replace('}', '>')}. Give --data the benchmark's "
            f"{spec.folder or 'own'} folder, or "
            + (f"get it: apieval data fetch {name}" if spec.source else f"correct `annotations` in {name}.")
        )
    reader = QuestionReader(spec, (videos or folder / spec.video_folder).absolute())
    for task, name in wanted.items():
        try:
            if path := files.get(task):
                if not (rows := read_table(path, expected_names(spec), spec.sheet)):
                    raise ApievalError(f"{path} holds no questions.")
                reader.read(path, rows, task or None)
            elif not spec.tasks[task].count:
                # With a count, the task's absence only makes the result a partial one.
                raise ApievalError(f"{folder} has no {name}.")
        except ApievalError as error:
            remedy = "Correct them, or fetch them again." if spec.source else "Correct them."
            reader.problems.append(Problem("Unreadable annotation files", remedy, str(error)))
    if not (spec.published or reader.problems):
        reader.problems += _names_without_questions(spec, list(reader.questions.values()))
    # Each file lies as deep in the data's own folder as its name says, also where that folder is doubled.
    revisions = {_revision(spec, task, path, wanted[task].count("/")) for task, path in files.items()}
    return _benchmark(spec, reader, folder, revisions.pop() if len(revisions) == 1 else None)


def _names_without_questions(spec: Spec, questions: Sequence[Question]) -> list[Problem]:
    """A misspelt name in a user's description would otherwise do nothing, in silence."""
    tasks = {question.task for question in questions}
    templates = {*KINDS, *tasks, *spec.tasks, EVERY_TASK, *(task.prompt for task in spec.tasks.values())}
    examples = {question.kind: question for question in questions}.values()
    measures = sorted({"value", *(name for question in examples for name in _extras(question))})
    unused = [
        *(f"tasks.{name}" for name, task in spec.tasks.items() if name not in tasks and not task.count),
        *(f"prompts.{name}" for name in spec.prompts if name not in templates),
        *(f"the metric {m.name}" for m in spec.metrics if m.of not in measures or not _applies(m, questions)),
    ]
    remedy = (
        f"Check their spelling, and a metric's `mean_over`, `where`, `weights` and `of` ({', '.join(measures)}). "
        f"The tasks are {', '.join(sorted(tasks))[:400]}."
    )
    return [Problem(f"Parts of {spec.name}.toml that apply to no question", remedy, name) for name in unused]


def _extras(question: Question) -> list[str]:
    """What a mark of its kind measures besides its value."""
    row = cast(Row, {"gold": question.gold, "options": question.options})
    return list(KINDS[question.kind].mark(Reading(None, None), row).extras)


def _applies(metric: Metric, questions: Sequence[Question]) -> bool:
    groups = {metric.group_of(question.task, question.tags) for question in questions} - {None}
    return bool(groups) and metric.weights.keys() <= groups


def _benchmark(spec: Spec, reader: QuestionReader, folder: Path, revision: str | None = None) -> Benchmark:
    questions = list(reader.questions.values())
    return Benchmark(
        name=spec.name,
        questions=questions,
        templates={**{name: kind.prompt for name, kind in KINDS.items()}, **spec.prompts},
        annotations_sha256=annotations_hash(questions),
        folder=folder,
        video_remedy=partial(spec.remedy, reader.videos),
        metrics=spec.metrics,
        revision=revision or UNVERIFIED,
        pinned_revision=spec.source.revision if spec.source else None,
        official_counts={name: task.count for name, task in spec.tasks.items() if task.count},
        defaults=spec.defaults,
        aliases={name: task.aliases for name, task in spec.tasks.items()},
        notes=spec.notes,
        problems=reader.problems,
        warnings=reader.warnings,
    )


def _revision(spec: Spec, task: str, path: Path, depth: int) -> str | None:
    if task and spec.source and (pinned := spec.tasks[task].sha256):
        content = path.read_text(encoding="utf-8-sig", errors="replace").encode()
        return spec.source.revision if hashlib.sha256(content).hexdigest() == pinned else None
    return _downloaded_from(path, path.parents[min(depth, len(path.parents) - 1)])


def download_note(path: Path, root: Path) -> Path:
    """Where huggingface_hub notes a download into the folder `root`."""
    return root / ".cache/huggingface/download" / f"{path.relative_to(root)}.metadata"


def _downloaded_from(path: Path, root: Path) -> str | None:
    """The commit that huggingface_hub got this file from, provided that the file has not changed since."""
    try:
        content = path.read_bytes()
        if root.parent.name == "snapshots":
            commit, etag = root.name, path.readlink().name
        else:
            note = download_note(path, root)
            commit, etag = note.read_text(encoding="utf-8").split()[:2]
    except (OSError, ValueError):
        return None
    git_blob = hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False)
    return commit if etag in (git_blob.hexdigest(), hashlib.sha256(content).hexdigest()) else None
