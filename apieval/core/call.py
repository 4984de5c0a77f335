"""A call to a model, and a step: a call with its reply."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from apieval.core.question import Attachment, Segment
from apieval.core.rows import CacheEntry, Role
from apieval.core.subtitles import Subtitles
from apieval_providers.contract import AnswerFormat, Reply, Text


class Footage(NamedTuple):
    """Clips that are shown as one video. The client turns them into frames or a video file."""

    segments: tuple[Segment, ...]
    # Pictures that follow it.
    images: tuple[Attachment, ...] = ()


class Turn(NamedTuple):
    role: Literal["user", "assistant"]
    parts: tuple[Text | Footage, ...]


class Call(NamedTuple):
    question_id: str
    turns: tuple[Turn, ...]
    max_output_tokens: int
    answer_format: AnswerFormat | None = None
    repeat: int = 0
    purpose: Role = "answer"
    model: Literal["main", "judge"] = "main"
    # The question's. Only a model that is a function sees it.
    task: str = ""

    @property
    def parts(self) -> list[Text | Footage]:
        return [part for turn in self.turns for part in turn.parts]

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def segments(self) -> tuple[Segment, ...]:
        return tuple(segment for part in self.parts if isinstance(part, Footage) for segment in part.segments)

    @property
    def images(self) -> tuple[Attachment, ...]:
        return tuple(image for part in self.parts if isinstance(part, Footage) for image in part.images)

    @property
    def shown(self) -> tuple[object, ...]:
        """Equal for calls that show the same media. A file may not have been hashed yet."""
        return tuple((s.path, s.start, s.end, s.rate, s.timed) for s in self.segments)

    @property
    def subtitles(self) -> Subtitles | None:
        return self.segments[0].subtitles if self.segments else None

    @property
    def is_plain(self) -> bool:
        """Whether its text, its segments and its images say all of it."""
        return self.turns == one_turn(self.text, self.segments, self.images)


def one_turn(text: str, segments: Sequence[Segment] = (), images: Sequence[Attachment] = ()) -> tuple[Turn, ...]:
    """Any video and pictures, and then the text."""
    footage = (Footage(tuple(segments), tuple(images)),) if segments else ()
    return (Turn("user", (*footage, Text(text))),)


class Step(NamedTuple):
    call: Call
    key: str
    entry: CacheEntry
    reply: Reply
    cached: bool = True
