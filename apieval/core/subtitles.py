"""A video's subtitles, and the rule by which they are shown."""

from pathlib import Path
from typing import Literal, NamedTuple

SubtitleRule = Literal["block", "whole", "interleaved"]
# What a template's {subtitles} becomes, until the frames are known and so the cues.
SUBTITLES_FIELD = "⟦subtitles⟧"


class Cue(NamedTuple):
    # Seconds on the clock of the video file, whatever interval a question uses.
    start: float
    end: float
    text: str


class Subtitles(NamedTuple):
    cues: tuple[Cue, ...]
    # Video-MME's "block" goes before the question. LongVideoBench's "interleaved" goes among the frames.
    # Both have only the cues that a frame falls within. Video-MME-v2's "whole" is a block of all cues.
    rule: SubtitleRule
    # Of the cues and the rule. It outlasts them in a run whose subtitle file has gone.
    sha256: str = ""
    # The question's `end`. A cue that is still on show then may say what comes after.
    until: float | None = None


class SubtitleFile(NamedTuple):
    name: str
    # None if the file was not found.
    path: Path | None
    rule: SubtitleRule = "block"
    # Seconds to subtract from each time, and the time at which a cue without an end ends.
    shift: float = 0.0
    duration: float | None = None
