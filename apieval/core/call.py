"""A call to a model, and a step: a call with its reply."""

from typing import Literal, NamedTuple

from apieval.core.question import Segment
from apieval.core.rows import CacheEntry
from apieval.core.subtitles import Subtitles
from apieval_providers.contract import AnswerFormat, Reply


class Call(NamedTuple):
    question_id: str
    text: str
    segments: tuple[Segment, ...]
    max_output_tokens: int
    answer_format: AnswerFormat | None = None
    repeat: int = 0
    purpose: Literal["answer", "description", "verdict"] = "answer"

    @property
    def shown(self) -> tuple[object, ...]:
        """Equal for calls that show the same media. A file may not have been hashed yet."""
        return tuple((s.path, s.start, s.end, s.rate, s.timed) for s in self.segments)

    @property
    def subtitles(self) -> Subtitles | None:
        return self.segments[0].subtitles if self.segments else None


class Step(NamedTuple):
    call: Call
    key: str
    entry: CacheEntry
    reply: Reply
    cached: bool = True
