"""TVBench (Cores et al., BMVC 2025), from its official layout."""

import hashlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from apieval.benchmarks import prompts
from apieval.benchmarks.finder import Finder, portable
from apieval.benchmarks.question_file import annotations_digest
from apieval.benchmarks.rows import InputRow, build_questions, letter_of, read_rows
from apieval.core.question import UNVERIFIED, Benchmark, Problem, Question, Segment
from apieval.errors import ApievalError

DATASET = "FunAILab/TVBench"
REVISION = "1d933b2aced8da5d6b315bb6a37807d126e05526"
COUNTS = {
    "action_antonym": 320,
    "action_count": 536,
    "action_localization": 160,
    "action_sequence": 437,
    "egocentric_sequence": 200,
    "moving_direction": 232,
    "object_count": 148,
    "object_shuffle": 225,
    "scene_transition": 185,
    "unexpected_action": 82,
}


def load(folder: Path, videos: Path | None = None) -> Benchmark:
    finder, videos = Finder(), videos or folder / "video"
    files = {task: path for task in COUNTS if (path := finder.file(folder, f"json/{task}.json"))}
    if not files:
        raise ApievalError(
            f"{folder} has no json/<task>.json. Give --data the folder that holds json/ and video/, "
            "or get it: apieval data fetch tvbench"
        )

    def build(task: str, index: int, row: InputRow) -> Question:
        # `accurate_start` and `accurate_end` would give the answer away, so they are never read.
        video, candidates = portable(row.text("video")), row.candidates()
        segment = Segment(f"{task}/{video}", finder.file(videos, f"{task}/{video}"), *row.interval())
        gold = letter_of(row.text("answer"), candidates)
        return Question(f"{task}/{index}", task, "choice", row.text("question"), candidates, gold, (segment,), "choice")

    problems: list[Problem] = []
    questions = [
        question
        for task, path in files.items()
        for question in build_questions(path, read_rows(path, problems), partial(build, task), problems)
    ]
    return Benchmark(
        name="tvbench",
        questions=questions,
        templates=prompts.GENERAL,
        annotations_sha256=annotations_digest(questions),
        folder=folder,
        video_remedy=partial(video_remedy, videos),
        revision=_revision(list(files.values())),
        pinned_revision=REVISION,
        official_counts=COUNTS,
        problems=problems,
    )


def video_remedy(videos: Path, task: str) -> str:
    if task == "action_antonym":
        return (
            "These clips are not in TVBench's download. Request NTU RGB+D at "
            f"https://rose1.ntu.edu.sg/dataset/actionRecognition/ and put its *_rgb.avi files in {videos / task}."
        )
    return f"Unpack each archive under {videos} beside itself, or let `apieval data fetch tvbench` do it."


def _revision(files: Sequence[Path]) -> str:
    commits = {_downloaded_from(path) for path in files}
    return commits.pop() or UNVERIFIED if len(commits) == 1 else UNVERIFIED


def _downloaded_from(path: Path) -> str | None:
    """The commit that huggingface_hub got this file from, provided that the file has not changed since."""
    root = path.parent.parent
    try:
        content = path.read_bytes()
        if root.parent.name == "snapshots":
            commit, etag = root.name, path.readlink().name
        else:
            note = root / ".cache/huggingface/download/json" / f"{path.name}.metadata"
            commit, etag = note.read_text(encoding="utf-8").split()[:2]
    except (OSError, ValueError):
        return None
    git_blob = hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False)
    return commit if etag in (git_blob.hexdigest(), hashlib.sha256(content).hexdigest()) else None
