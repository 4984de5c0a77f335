"""A video's subtitles, and the rule by which they are shown."""

from typing import Literal, NamedTuple

SubtitleRule = Literal["block", "interleaved"]


class Cue(NamedTuple):
    # Seconds on the clock of the video file, whatever interval a question uses.
    start: float
    end: float
    text: str


class Subtitles(NamedTuple):
    cues: tuple[Cue, ...]
    # Video-MME's "block" goes before the question. LongVideoBench's "interleaved" goes among the frames.
    rule: SubtitleRule
