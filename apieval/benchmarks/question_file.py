"""A user's own questions, from a file or from Python."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from apieval.benchmarks import prompts
from apieval.benchmarks.finder import Finder, portable
from apieval.benchmarks.rows import InputRow, RowError, build_questions, letter_of
from apieval.core.question import Benchmark, Problem, Question, Segment
from apieval.errors import ApievalError
from apieval.files import digest, parse_records, read_text

MOST_CLIPS = 64
_OPTIONAL = ("id", "task", "start", "end")


def load(path: Path, videos: Path | None = None) -> Benchmark:
    return from_rows(path.stem, path, parse_records(read_text(path), path), (videos or path.parent).absolute())


def from_rows(name: str, source: Path | str, rows: Sequence[tuple[str, Any]], folder: Path) -> Benchmark:
    if not rows:
        raise ApievalError(f"{source} holds no questions.")
    finder = Finder()
    problems: list[Problem] = []
    field_names: set[str] = set()

    def build(index: int, row: InputRow) -> Question:
        field_names.update(row.fields)
        videos = row.texts("video") if isinstance(row.get("video"), list) else [row.text("video")]
        interval, candidates = row.interval(), row.candidates()
        if len(videos) > MOST_CLIPS:
            raise RowError(f"`video` may join at most {MOST_CLIPS} clips")
        if len(videos) > 1 and interval != (None, None):
            raise RowError("`start` and `end` cannot go with several videos; cut the clips beforehand")
        task = row.text("task") if "task" in row else name
        is_sequence = isinstance(row.get("answer"), list)
        return Question(
            id=row.text("id") if "id" in row else f"{task}/{index}",
            task=task,
            kind="sequence" if is_sequence else "choice",
            text=row.text("question"),
            options=candidates,
            gold=[letter_of(item, candidates) for item in row.texts("answer")]
            if is_sequence
            else letter_of(row.text("answer"), candidates),
            segments=tuple(Segment(video, finder.file(folder, video), *interval) for video in map(portable, videos)),
            template="sequence" if is_sequence else "choice",
        )

    questions = build_questions(source, rows, build, problems)
    return Benchmark(
        name=name,
        questions=questions,
        templates=prompts.GENERAL,
        annotations_sha256=annotations_digest(questions),
        folder=folder,
        video_remedy=lambda task: f"A `video` is looked for in {folder}. Mend the path, or give --videos.",
        problems=problems,
        warnings=[*_misspelt(field_names, source), *_tasks_alike(questions, source)],
    )


def annotations_digest(questions: Sequence[Question]) -> str:
    """Of what the annotations say, however they were saved."""
    return digest(
        [
            [q.id, q.text, list(q.options), q.gold, [[s.name, s.start, s.end] for s in q.segments]]
            for q in sorted(questions, key=lambda question: question.id)
        ]
    )


def _misspelt(names: set[str], source: Path | str) -> list[str]:
    warnings = []
    for name in sorted(names.difference(_OPTIONAL))[:1000]:
        meant = [known for known in _OPTIONAL[1:] if name.startswith(known)] or get_close_matches(
            name, _OPTIONAL, 1, 0.75
        )
        if meant and meant[0] not in names:
            warnings.append(f"{source}: the field `{name}` is ignored. If you mean `{meant[0]}`, rename it.")
    return warnings


def _tasks_alike(questions: Sequence[Question], source: Path | str) -> list[str]:
    spellings: dict[str, set[str]] = {}
    for question in questions:
        spellings.setdefault(question.task.casefold(), set()).add(question.task)
    return [
        f"{source}: {' and '.join(sorted(names))} count as separate tasks. If they are one, spell them alike."
        for names in spellings.values()
        if len(names) > 1
    ]
