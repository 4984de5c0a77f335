"""VECTOR (Ahn et al., WACV 2026): in which order do the events of several joined clips happen?"""

import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from apieval.benchmarks.finder import Finder, folded
from apieval.benchmarks.question_file import annotations_digest
from apieval.benchmarks.rows import InputRow, RowError, as_text, as_whole_number, build_questions, letter_of, read_rows
from apieval.core.question import LETTERS, UNVERIFIED, Benchmark, Problem, Question, Segment
from apieval.errors import ApievalError
from apieval.files import read_text

REPOSITORY = "snumprlab/VECTOR"
REVISION = "d34a247ad6f6cc8996366fbe71848ab70f7ee076"
# Each annotation file under kinetics_jsonl/, with its SHA-256 at that commit.
FILES: dict[str, str] = json.loads(Path(__file__).with_name("vector_files.json").read_bytes())
ROWS_A_FILE = 300
DEFAULTS = {"frames": 32, "media": "frames", "spacing": "ends"}
KINETICS_REMEDY = (
    "VECTOR needs the Kinetics-700-2020 validation clips: download and unpack the archives listed in "
    "https://s3.amazonaws.com/kinetics/700_2020/val/k700_2020_val_path.txt, and give their folder as --videos."
)

_AS_LIST = "separated by commas inside square brackets, and nothing else."
_ITS_POSITION = "Counting the clips from 1, answer with that clip's position as a single number, and nothing else."
TEMPLATES = {
    "task1": (
        "This video is {clips} clips played one after another. Each shows one of these actions:\n{options}\n"
        "Which actions appear, and in which order?\n"
        "Answer with their {count} letters from first to last, " + _AS_LIST
    ),
    "task2": (
        "This video is several clips played one after another. Each shows one of these actions:\n{options}\n"
        'Which actions come after "{first}" and before "{second}"? Their number is {count}.\n'
        "Answer with their letters from first to last, " + _AS_LIST
    ),
    "task3": (
        "This video is {clips} clips played one after another, each showing one action.\n"
        "In which clip does each of these actions appear: {actions}?\n"
        "Counting the clips from 1, answer with one position for each action, in the order asked, " + _AS_LIST
    ),
    "task4": (
        "This video is several clips played one after another. The actions in all but one of them belong to the "
        "same category. Which clip is the exception?\n" + _ITS_POSITION
    ),
    "task5": (
        "This video is several clips played one after another. Their actions repeat in a pattern, which one clip "
        "interrupts. Which clip is that?\n" + _ITS_POSITION
    ),
}


def load(folder: Path, videos: Path | None = None) -> Benchmark:
    finder = Finder()
    found = {
        name: finder.file(folder, f"kinetics_jsonl/{name}")
        or finder.file(folder, f"kinetics-dataset/kinetics_jsonl/{name}")
        for name in FILES
    }
    files = {name: path for name, path in found.items() if path}
    if not files:
        raise ApievalError(
            f"{folder} has no kinetics_jsonl/task<N>/. Give --data the authors' kinetics-dataset folder, "
            "or get it: apieval data fetch vector"
        )
    clips = _clips_by_name(videos or folder)

    def build(file: PurePosixPath, index: int, row: InputRow) -> Question:
        segments = tuple(Segment(name, clips.get(folded(name))) for name in row.texts("videos"))
        if len(row.items("class_order")) != len(segments):
            raise RowError("`class_order` and `videos` must be of one length")
        numbers = [str(number) for number in range(1, len(segments) + 1)]
        identity = f"{file.stem}/{row.text('combination_id')}"
        blank = Question(identity, file.stem, "position", "", numbers, None, segments, file.parent.name)
        return _TASKS[file.parent.name](blank, row)

    problems: list[Problem] = []
    questions = [
        question
        for name, path in files.items()
        for question in build_questions(path, read_rows(path, problems), partial(build, PurePosixPath(name)), problems)
    ]
    pinned = not problems and all(
        hashlib.sha256(read_text(path).encode()).hexdigest() == FILES[name] for name, path in files.items()
    )
    return Benchmark(
        name="vector",
        questions=questions,
        templates=TEMPLATES,
        annotations_sha256=annotations_digest(questions),
        folder=folder,
        video_remedy=lambda task: KINETICS_REMEDY,
        revision=REVISION if pinned else UNVERIFIED,
        pinned_revision=REVISION,
        official_counts={PurePosixPath(name).stem: ROWS_A_FILE for name in FILES},
        defaults=DEFAULTS,
        aliases={
            file.stem: [file.parent.name, file.parent.name[-1], file.stem[:-3].lower()]
            for file in map(PurePosixPath, FILES)
        },
        notes=["The means over files are apieval's own: the VECTOR paper reports each file alone."],
        problems=problems,
    )


def _clips_by_name(root: Path) -> dict[str, Path]:
    """Copies of Kinetics differ in their folders, but a clip's file name is unique."""
    clips: dict[str, Path] = {}
    visited = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        subfolders[:] = [] if real in visited else sorted(subfolders)
        visited.add(real)
        for name in names:
            clips.setdefault(folded(name), Path(folder, name))
    return clips


def _classes(row: InputRow) -> list[str]:
    subset = row.get("task_subset")
    if isinstance(subset, dict):
        lettered = {letter.strip().upper(): name for letter, name in subset.items()}
        if sorted(lettered) != list(LETTERS[: len(subset)]):
            raise RowError("`task_subset` must be lettered from A without a gap")
        return [as_text(lettered[letter], "task_subset") for letter in sorted(lettered)]
    if len(classes := row.texts("task_subset")) > len(LETTERS):
        raise RowError(f"`task_subset` may have at most {len(LETTERS)} classes")
    return classes


def _whole_order(question: Question, row: InputRow) -> Question:
    classes = _classes(row)
    gold = [letter_of(name, classes, "class_order") for name in row.texts("class_order")]
    return replace(question, kind="sequence", text="In which order do the actions appear?", options=classes, gold=gold)


def _order_between(question: Question, row: InputRow) -> Question:
    classes = _classes(row)
    order = [letter_of(letter, list(LETTERS[: len(classes)]), "class_order") for letter in row.texts("class_order")]
    after = row.whole_number("qaction1", 0, len(order) - 3)
    before = row.whole_number("qaction2", after + 2, len(order) - 1)
    first, second = (classes[LETTERS.index(order[index])] for index in (after, before))
    return replace(
        question,
        kind="sequence",
        text=f'Which actions come between "{first}" and "{second}"?',
        options=classes,
        gold=order[after + 1 : before],
        fields={"first": first, "second": second},
        asked=[first, second],
    )


def _positions(question: Question, row: InputRow) -> Question:
    actions = row.texts("specified_actions")
    gold = [as_whole_number(place, "niah_locs", 1, len(question.segments)) for place in row.items("niah_locs")]
    if len(gold) != len(actions):
        raise RowError("`niah_locs` and `specified_actions` must be of one length")
    listed = ", ".join(f'"{action}"' for action in actions)
    text = f"In which clip does each action appear: {listed}?"
    return replace(question, kind="positions", text=text, gold=gold, fields={"actions": listed}, asked=actions)


def _odd_clip(text: str, question: Question, row: InputRow) -> Question:
    return replace(question, text=text, gold=[row.whole_number("answer", 1, len(question.segments))])


_TASKS: dict[str, Callable[[Question, InputRow], Question]] = {
    "task1": _whole_order,
    "task2": _order_between,
    "task3": _positions,
    "task4": partial(_odd_clip, "Which clip is of another category than the rest?"),
    "task5": partial(_odd_clip, "Which clip interrupts the pattern?"),
}
