"""A call to a model, and a step: a call with its reply."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from apieval.core.question import Attachment, Segment
from apieval.core.rows import CacheEntry, Role
from apieval.core.subtitles import Subtitles
from apieval_providers.contract import AnswerFormat, Reply, Text, Tool, ToolCall, ToolUse


class Footage(NamedTuple):
    """Clips that are shown as one video. The client turns them into frames or a video file."""

    segments: tuple[Segment, ...]
    # Pictures that follow it. Without clips, they are the frames.
    images: tuple[Attachment, ...] = ()


class Look(NamedTuple):
    """The result of a tool call: a text, and frames from a span of the call's footage unless it is an error."""

    call: ToolCall
    text: str
    # On the question's clock.
    start: float = 0
    end: float = 0
    frames: int = 0


Part = Text | Footage | ToolUse | Look


class Turn(NamedTuple):
    role: Literal["user", "assistant"]
    parts: tuple[Part, ...]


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
    tools: tuple[Tool, ...] = ()
    # The frames that its reply may ask for. With none, the model must answer.
    spare_frames: int = 0
    # The most input tokens that its earlier tool calls and their results' texts take.
    exchanged_tokens: int = 0

    @property
    def parts(self) -> list[Part]:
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
    def looks(self) -> list[Look]:
        return [part for part in self.parts if isinstance(part, Look)]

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
    footage = (Footage(tuple(segments), tuple(images)),) if segments or images else ()
    return (Turn("user", (*footage, Text(text))),)


class Step(NamedTuple):
    call: Call
    key: str
    entry: CacheEntry
    reply: Reply
    cached: bool = True
