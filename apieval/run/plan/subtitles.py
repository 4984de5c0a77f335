"""Reading the subtitles of the chosen questions, before anything is sent."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from apieval.benchmarks.subtitles import read_cues
from apieval.core.identity import subtitles_hash
from apieval.core.question import Problem, Question
from apieval.core.rows import SegmentRecord
from apieval.core.subtitles import SubtitleFile, Subtitles
from apieval.errors import ApievalError

Earlier = Mapping[tuple[str, float | None, float | None], SegmentRecord]
_REMEDY = "Get or correct those files, or add --no-subtitles."


def with_subtitles(
    questions: dict[int, Question], earlier: Earlier, problems: dict[str, list[Problem]]
) -> dict[int, Question]:
    """It adds to `problems`. A file that has gone keeps the hash that the ledger has for it."""
    read = cache(_read)

    def subtitled(question: Question) -> Question:
        first, *others = question.segments
        if not (file := first.subtitle_file):
            return question
        if isinstance(found := read(file), Problem):
            problems.setdefault(question.id, []).append(found)
            known = earlier.get((first.name, first.start, first.end))
            found = Subtitles((), file.rule, known.get("subtitles_sha256", "") if known else "")
        # Where the row's own duration ends the video, nothing is being kept from the model.
        found = found._replace(until=None if first.end == file.duration else first.end)
        return replace(question, segments=(first._replace(subtitles=found), *others))

    return {place: subtitled(question) for place, question in questions.items()}


def _read(file: SubtitleFile) -> Subtitles | Problem:
    if file.path is None:
        return Problem("Missing subtitles", _REMEDY, file.name)
    try:
        cues = read_cues(file.path, file.shift, file.duration)
    except ApievalError as error:
        return Problem("Unreadable subtitles", _REMEDY, str(error))
    return Subtitles(cues, file.rule, subtitles_hash(cues, file.rule))
