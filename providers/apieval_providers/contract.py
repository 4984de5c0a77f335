"""What passes between the runner and a provider."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]
Size = tuple[int, int]
Outcome = Literal["answered", "truncated", "refused"]
Tier = Literal["standard", "flex", "batch"]


@dataclass(frozen=True)
class ModelOptions:
    """What the user asked for. `None` leaves the choice to the provider."""

    model: str | None = None
    base_url: str | None = None
    server: str | None = None
    effort: str | None = None
    max_output_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    # The frames have been sized for patches of this side, and a server must not size them again.
    patch: int | None = None
    media: str | None = None
    resolution: str | None = None
    audio: bool = False
    constrain: bool = False
    strategy: str = "direct"
    extra_body: Json = field(default_factory=dict)
    tier: Tier = "standard"
    timeout_s: float = 600.0
    key_env: str | None = None
    # As they were written, with ${NAME} for a variable.
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    deployment: str | None = None
    # What a local server said of itself.
    report: Json = field(default_factory=dict)

    @property
    def offers_tools(self) -> bool:
        return self.strategy == "look-closer"


class Unsupported(Exception):
    """A setting cannot be honoured, or a credential is missing. The message says what to do."""


class Unreachable(Unsupported):
    """A local server could not be asked what it is."""


@dataclass(frozen=True)
class Limits:
    """What one request may hold."""

    images: int | None = None
    # Of the media before base64, leaving room for the rest of the body.
    media_bytes: int | None = None
    # How `--media video` travels: the source's own stream, our frames as an MP4, or our frames as a list.
    video: Literal["source", "mp4", "list"] = "mp4"
    # The model moves through a source video as it likes, so any frame may be seen.
    navigates: bool = False
    video_rate: float | None = None
    video_rate_remedy: str = ""
    # The server reads video frames in pairs and drops an odd one.
    paired_frames: bool = False
    # It takes a video that is a list of one frame.
    one_frame_video: bool = True
    # A picture beside the video is shrunk to this longest side and this area.
    picture: tuple[int, int] = (2048, 2048 * 2048)
    # The longest sound beside frames, and the longest that goes as WAV. Longer sound goes as MP3, an eighth as large.
    sound_s: float | None = None
    wav_s: float = float("inf")


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Frames:
    jpegs: Sequence[bytes]
    rate: float
    # The text before each frame. An empty one is left out.
    labels: Sequence[str] | None = None
    # Seconds from the start of what is shown. None: the frames are evenly spread, at `rate`.
    times: Sequence[float] | None = None
    mime: str = "image/jpeg"


@dataclass(frozen=True)
class Video:
    data: bytes
    mime: str
    rate: float
    # The part of `data` that the model may see, where that is not all of it.
    offsets: tuple[float, float] | None = None
    uri: str | None = None


@dataclass(frozen=True)
class Picture:
    """One that stands beside the video, and is none of its frames."""

    jpeg: bytes


@dataclass(frozen=True)
class Sound:
    data: bytes
    format: Literal["wav", "mp3"] = "wav"

    @property
    def mime(self) -> str:
        return "audio/wav" if self.format == "wav" else "audio/mpeg"


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    # A JSON schema.
    parameters: Json


@dataclass(frozen=True)
class ToolCall:
    # Empty where the API gave none. So is the name of a call that the API could not read.
    id: str
    name: str
    # Whatever the model wrote, which should be a JSON object.
    arguments: str


@dataclass(frozen=True)
class ToolUse:
    """The whole of a model's turn in which it called tools."""

    calls: tuple[ToolCall, ...]
    # A JSON list of the messages that repeat it to its own API, with its signed thoughts.
    verbatim: str


@dataclass(frozen=True)
class ToolResult:
    """The turn after a `ToolUse` has one for each call, and nothing else."""

    call: ToolCall
    text: str
    # None makes it an error.
    frames: Frames | None = None


Medium = Frames | Video | Picture | Sound
Part = Text | Medium | ToolUse | ToolResult


class Turn(NamedTuple):
    role: Literal["user", "assistant"]
    parts: Sequence[Part]

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if isinstance(part, Text))


@dataclass(frozen=True)
class AnswerFormat:
    """The replies that constrained decoding allows: one of `symbols`, or a list of `length` of them."""

    symbols: Sequence[str]
    length: int | None = None


@dataclass(frozen=True)
class Request:
    # The model answers the last.
    turns: Sequence[Turn]
    max_output_tokens: int
    answer_format: AnswerFormat | None = None
    # The run will show this same media again.
    media_reused: bool = False
    system: str | None = None
    # Of the model's sampling.
    seed: int | None = None
    tools: Sequence[Tool] = ()
    # The tools stay declared, as the earlier turns need, and the model may not call them.
    must_answer: bool = False
    # Which sample of this request it is. Each derives its own seed from one in `extra_body`.
    repeat: int = 0

    @property
    def text(self) -> str:
        return self._asked[-1].text

    @property
    def _asked(self) -> list[Turn]:
        """The examples and the question, without the tool exchange that may follow."""
        return [turn for turn in self.turns if not any(isinstance(part, ToolUse | ToolResult) for part in turn.parts)]

    @property
    def media(self) -> list[Medium]:
        return [part for turn in self.turns for part in turn.parts if isinstance(part, Medium)]

    @property
    def examples(self) -> list[tuple[str, str]]:
        """The texts of the earlier turns, as pairs of a prompt and its reply."""
        earlier = [turn.text for turn in self._asked[:-1]]
        return list(zip(earlier[::2], earlier[1::2], strict=True))


def asking(text: str, *media: Medium | None, examples: Iterable[Sequence[str]] = ()) -> list[Turn]:
    """The turns of one question: its worked examples, then its media before its text."""
    turns = []
    for prompt, reply in examples:
        turns += [Turn("user", [Text(prompt)]), Turn("assistant", [Text(reply)])]
    return [*turns, Turn("user", [*filter(None, media), Text(text)])]


@dataclass(frozen=True)
class Usage:
    """Totals, then their parts: thinking is inside `output_tokens`, the others inside `input_tokens`."""

    input_tokens: int
    output_tokens: int
    thinking_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    audio_tokens: int = 0


@dataclass(frozen=True)
class Reply:
    outcome: Outcome
    text: str
    model: str | None
    usage: Usage | None
    stop_reason: str | None = None
    thoughts: str | None = None
    tier: Tier = "standard"
    charge_usd: float | None = None
    # Sentences that must stand beside the score.
    warnings: tuple[str, ...] = ()
    # The factor on the listed price that this response shows. None if it does not say.
    surcharge: float | None = None
    tool_use: ToolUse | None = None


class Tokens(NamedTuple):
    """Input tokens for some media. Fewer than `least` means that not all of it arrived."""

    least: int
    likely: int
    most: int


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    text: str


class Headroom(NamedTuple):
    """One rate limit, as a response's headers describe it."""

    unit: Literal["requests", "tokens"]
    limit: float
    remaining: float
    reset_s: float


class Upload(NamedTuple):
    name: str
    uri: str
    ready: bool
    error: str | None = None


class FailureKind(Enum):
    """What a failure means for the run."""

    TRANSIENT = auto()
    THROTTLED = auto()
    UPLOAD_GONE = auto()
    BAD_REQUEST = auto()
    BAD_CONFIG = auto()
    QUOTA = auto()
    # A whole response, paid for, that we cannot read. `Failure.response` holds it.
    UNREADABLE = auto()
    # A batch job, or its file of results, no longer exists.
    GONE = auto()


@dataclass(eq=False)
class Failure(Exception):
    """A step that did not end in the model's outcome."""

    kind: FailureKind
    message: str
    # Nobody knows whether the provider did, and billed, the work.
    uncertain: bool = False
    wait_s: float | None = None
    # Set when the provider billed the attempt and said how much.
    usage: Usage | None = None
    charge_usd: float | None = None
    # A per-minute token quota that was hit. A request larger than it can never succeed.
    token_quota: int | None = None
    # An unreadable response, which a later release may be able to read.
    response: Json | None = None
    # The HTTP status, where the server gave an error.
    status: int | None = None
    # Of the exception that a model's function raised.
    traceback: str | None = None

    def __str__(self) -> str:
        return self.message
