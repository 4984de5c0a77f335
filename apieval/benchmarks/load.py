"""Finding a benchmark's data, and loading it by its description."""

import gc
import hashlib
import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, cast

import platformdirs

from apieval.answers.marking import KINDS
from apieval.answers.reading.text import Reading
from apieval.benchmarks.adapters import adapter_named
from apieval.benchmarks.audit import giveaways
from apieval.benchmarks.columns import expected_names, from_flags, wanted_of
from apieval.benchmarks.finder import Finder
from apieval.benchmarks.grouping import grouped, unfit_for_metrics
from apieval.benchmarks.names import not_found
from apieval.benchmarks.questions import QuestionReader
from apieval.benchmarks.spec import BUILT_IN, EVERY_TASK, Spec, described
from apieval.benchmarks.tables.rows import read_table
from apieval.benchmarks.tables.shapes import rows_within
from apieval.benchmarks.tables.table import Rows
from apieval.core.identity import annotations_hash
from apieval.core.question import UNVERIFIED, Benchmark, Metric, Problem, Question
from apieval.core.rows import Row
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
    split: str | None = None,
    promised: Iterable[Path] = (),
) -> Benchmark:
    """The `promised` files count as present."""
    for flag, folder in (("--data", data), ("--videos", videos)):
        if folder and not folder.is_dir():
            hint = " A question file goes after --benchmark." if folder.is_file() else ""
            raise ApievalError(f"{flag} {folder} is not a folder.{hint}")
    path = Path(benchmark).expanduser()
    if not ((spec := described(benchmark)) or os.path.isfile(path)):  # noqa: PTH113
        raise ApievalError(f"--benchmark {not_found(benchmark)}")
    if spec is None:
        # In a lone file, a split is a sheet or a key.
        spec = _as_flags_say(Spec(path.stem, sheet=split), column, answers)
        loaded = from_rows(spec, path, _rows(spec, path), (videos or data or path.parent).absolute())
        return replace(loaded, split=split and split.lower())
    split = spec.split_named(split)
    if spec.published and spec.name in BUILT_IN and not spec.source and (data or videos):
        raise ApievalError(f"{spec.name} comes with its own questions and videos. Leave out --data and --videos.")
    spec = _as_flags_say(spec.of_split(split), column, answers)
    return replace(_from_folder(spec, (data or usual_folder(spec)).absolute(), videos, promised), split=split)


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


def usual_folder(spec: Spec) -> Path:
    if not (spec.source and spec.published):
        return Path(os.path.normpath(spec.home / spec.folder))
    places = [Path(spec.folder or spec.name), fetch_folder(spec)]
    if found := next((place for place in places if place.is_dir()), None):
        return found
    raise ApievalError(
        f"No {spec.name} data in ./{places[0]} or {places[1]}. Give its folder as --data, or get it:\n"
        f"  apieval data fetch {spec.name}\n"
        "If you have its videos, add --annotations-only to that, and give their folder as --videos.\n"
        "For another benchmark or your own questions, give --benchmark."
    )


class TableFile(NamedTuple):
    path: Path
    # The data's own folder, which may lie within the one that the user named.
    root: Path


def find_tables(spec: Spec, folder: Path) -> dict[str, TableFile]:
    """By task. A table of all tasks has the name ""."""
    finder, tables = Finder(), {}
    for task in spec.table_tasks:
        # The user may have named the folder that holds the data's own.
        for place, name in product((folder, folder / spec.folder), spec.annotation_files(task)):
            if path := finder.file(place, name):
                tables[task] = TableFile(path, path.parents[min(name.count("/"), len(path.parents) - 1)])
                break
    return tables


def _rows(spec: Spec, path: Path) -> Rows:
    adapter = adapter_named(spec.adapter)
    if adapter.rows:
        return adapter.rows(path, spec.split.labelled)
    rows = read_table(path, expected_names(spec), spec.sheet)
    if adapter.question:
        return rows
    is_workbook = path.suffix.lower().startswith(".xls")
    return rows_within(rows, path, wanted_of(spec), None if is_workbook else spec.sheet)


def _from_folder(spec: Spec, folder: Path, videos: Path | None, promised: Iterable[Path]) -> Benchmark:
    if not (tables := find_tables(spec, folder)):
        name = spec.name if spec.published else spec.home / f"{spec.name}.toml"
        wanted = " or ".join([spec.annotations, *spec.other_annotations]).replace("{", "<").replace("}", ">")
        fetch = shlex.join(["apieval", "data", "fetch", str(name), "--data", str(folder), "--annotations-only"])
        raise ApievalError(
            f"{folder} has no {wanted}. Give --data the benchmark's {spec.folder or 'own'} folder, or "
            + (f"get the questions: {fetch}" if spec.source else f"correct `annotations` in {name}.")
        )
    root = next(iter(tables.values())).root
    home = root if spec.published and not (spec.video_folder and (folder / spec.video_folder).is_dir()) else folder
    reader = QuestionReader(spec, (videos or home / spec.video_folder).absolute(), home, promised)
    for task in spec.table_tasks:
        try:
            if table := tables.get(task):
                if not (rows := _rows(spec, table.path)):
                    raise ApievalError(f"{table.path} holds no questions.")
                reader.read(table.path, rows, task or None)
            elif not spec.tasks[task].count:
                # With a count, the task's absence only makes the result a partial one.
                raise ApievalError(f"{folder} has no {spec.annotation_files(task)[0]}.")
        except ApievalError as error:
            remedy = "Correct them, or fetch them again." if spec.source else "Correct them."
            reader.problems.append(Problem("Unreadable annotation files", remedy, str(error)))
    if not (spec.published or reader.problems):
        reader.problems += _names_without_questions(spec, list(reader.questions.values()))
    revisions = {_revision(spec, task, table) for task, table in tables.items()}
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
    strata = {metric.stratum_of(question.task, question.tags) for question in questions} - {None}
    return bool(strata) and metric.weights.keys() <= strata


def _benchmark(spec: Spec, reader: QuestionReader, folder: Path, revision: str | None = None) -> Benchmark:
    questions = grouped(list(reader.questions.values()), spec)
    return Benchmark(
        name=spec.name,
        questions=questions,
        templates={**{name: kind.prompt for name, kind in KINDS.items()}, **spec.prompts},
        annotations_sha256=annotations_hash(questions),
        folder=folder,
        video_remedy=reader.files.remedy,
        metrics=spec.metrics,
        revision=revision or UNVERIFIED,
        pinned_revision=spec.pinned_revision,
        official_counts={name: task.count for name, task in spec.tasks.items() if task.count},
        defaults=spec.defaults,
        aliases={name: task.aliases for name, task in spec.tasks.items()},
        notes=[*spec.notes, *giveaways(questions)] if not spec.published else spec.notes,
        problems=reader.problems or list(unfit_for_metrics(questions, spec)),
        warnings=reader.warnings,
        labelled=spec.split.labelled,
        official_total=spec.count,
    )


def _revision(spec: Spec, task: str, table: TableFile) -> str | None:
    if task and spec.source and (pinned := spec.tasks[task].sha256):
        content = table.path.read_text(encoding="utf-8-sig", errors="replace").encode()
        return spec.source.revision if hashlib.sha256(content).hexdigest() == pinned else None
    return _downloaded_from(*table)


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
