"""Finding a benchmark's data, and loading it by its description."""

import hashlib
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import platformdirs

from apieval.answers.marking import KINDS
from apieval.benchmarks.finder import Finder
from apieval.benchmarks.questions import QuestionReader
from apieval.benchmarks.spec import BUILT_IN, Spec, built_in
from apieval.benchmarks.tables import read_table
from apieval.core.identity import annotations_hash
from apieval.core.question import UNVERIFIED, Benchmark, Problem
from apieval.errors import ApievalError

BUNDLED = Path(__file__).parent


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
    if (spec := built_in(benchmark)) and spec.source:
        return _from_folder(spec, (data or _usual_folder(spec)).absolute(), videos)
    if spec:
        return _from_folder(spec, BUNDLED / spec.folder, None)
    if not (path := Path(benchmark).expanduser()).is_file():
        raise ApievalError(f"--benchmark {benchmark} is not {', '.join(BUILT_IN)} or an existing question file.")
    return from_rows(path.stem, path, read_table(path), (videos or data or path.parent).absolute())


def from_rows(name: str, source: Path | str, rows: Sequence[tuple[str, Any]], folder: Path) -> Benchmark:
    if not rows:
        raise ApievalError(f"{source} holds no questions.")
    reader = QuestionReader(spec := Spec(name), folder)
    reader.read(source, rows)
    return _benchmark(spec, reader, folder)


def fetch_folder(spec: Spec) -> Path:
    return Path(os.environ.get("APIEVAL_DATA_DIR") or platformdirs.user_data_path("apieval")).expanduser() / spec.folder


def _usual_folder(spec: Spec) -> Path:
    places = [Path(spec.folder), fetch_folder(spec)]
    if found := next((place for place in places if place.is_dir()), None):
        return found
    raise ApievalError(
        f"No {spec.name} data in ./{places[0]} or {places[1]}. Give its folder as --data, or get it:\n"
        f"  apieval data fetch {spec.name}"
    )


def _from_folder(spec: Spec, folder: Path, videos: Path | None) -> Benchmark:
    finder, wanted = Finder(), {task: spec.annotation_file(task) for task in spec.tasks} or {"": spec.annotations}
    # The user may have named the folder that holds the data's own.
    found = {t: finder.file(folder, name) or finder.file(folder / spec.folder, name) for t, name in wanted.items()}
    if not (files := {task: path for task, path in found.items() if path}):
        raise ApievalError(
            f"{folder} has no {spec.annotations.replace('{', '<').replace('}', '>')}. Give --data the benchmark's "
            f"{spec.folder} folder, or get it: apieval data fetch {spec.name}"
        )
    reader = QuestionReader(spec, (videos or folder / spec.video_folder).absolute())
    for task, path in files.items():
        try:
            if not (rows := read_table(path)):
                raise ApievalError(f"{path} holds no questions.")
            reader.read(path, rows, task or None)
        except ApievalError as error:
            remedy = "Correct them, or fetch them again."
            reader.problems.append(Problem("Unreadable annotation files", remedy, str(error)))
    # Each file lies as deep in the data's own folder as its name says, also where that folder is doubled.
    revisions = {_revision(spec, task, path, path.parents[wanted[task].count("/")]) for task, path in files.items()}
    return _benchmark(spec, reader, folder, revisions.pop() if len(revisions) == 1 else None)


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


def _revision(spec: Spec, task: str, path: Path, folder: Path) -> str | None:
    if spec.source and task and (pinned := spec.tasks[task].sha256):
        content = path.read_text(encoding="utf-8-sig", errors="replace").encode()
        return spec.source.revision if hashlib.sha256(content).hexdigest() == pinned else None
    return _downloaded_from(path, folder)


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
