"""The shapes of ledger rows, cache entries and spend lines, as docs/formats.md describes them."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise, starmap
from typing import Any, Literal, NotRequired, TypedDict, cast

from apieval.files import Json
from apieval_providers.contract import Outcome, Usage

# The statuses that are the model's own. The other one is `failed`.
OUTCOMES = ("answered", "truncated", "refused")
# It opens what is said of the judge, and not of the model under test.
JUDGE = "The judge: "
# What a step is for.
Role = Literal["answer", "description", "verdict"]


class UsageRecord(TypedDict):
    input_tokens: int
    output_tokens: int
    thinking_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    audio_tokens: int


class SoundRecord(TypedDict):
    seconds: float
    format: str
    bytes: int
    sha256: str


class PictureRecord(TypedDict):
    size: list[int]
    bytes: int
    sha256: str


class LookRecord(TypedDict):
    """A tool call and its result."""

    # The model's turn that made it, counted from 1.
    turn: int
    tool: str
    arguments: str
    result: str
    frames: int


class MediaRecord(TypedDict, total=False):
    kind: str
    frames: int
    fps: float
    seconds: float
    width: int
    height: int
    times: list[float] | None
    clips: list[int] | None
    clip_sizes: list[list[int]]
    thinned_from: int
    capped_from: int
    # The lines that were shown.
    subtitles: str
    # The words that gave the true times of a joined video's frames.
    time_note: str
    # Their frames are the last of `times`.
    looks: list[LookRecord]
    # The model chose what to see of a native video, so `frames` and `fps` are 0.
    agentic: bool
    # Whether it had sound: as `sound`, a file of its own, or else as a native video's track.
    audio: bool
    sound: SoundRecord
    images: list[PictureRecord]


class SegmentRecord(TypedDict):
    name: str
    sha256: str
    start: float | None
    end: float | None
    corrections: NotRequired[list[str]]
    rate: NotRequired[float]
    subtitles_sha256: NotRequired[str]


class AttachmentRecord(TypedDict):
    name: str
    sha256: str


class CacheEntry(TypedDict):
    # What the key is the hash of, and the provider's raw response. An entry that a ledger row gives has neither.
    id: NotRequired[str]
    fields: NotRequired[Json]
    response: NotRequired[Json]
    media: MediaRecord
    cost_usd: float | None
    latency_s: float | None
    tier: str
    # What the reply showed to be amiss, by kind.
    warnings: dict[str, str]
    # From a local server: a hash of what it reported of its weights, and when it replied, in Unix time.
    weights: NotRequired[str | None]
    received: NotRequired[float | None]


class Loss(TypedDict):
    """A server was found to drop frames: at this frame size, they never took more than these tokens."""

    size: list[int]
    tokens: float
    time: float


class RequestRecord(TypedDict):
    """What must be known of a request to take in its response, which for a batch job may be in another process."""

    id: str
    key: str
    fields: Json
    media: MediaRecord
    # The least, likely and most input tokens.
    tokens: Sequence[int]
    bound: UsageRecord
    worst_usd: float
    # The hash of what is sent, whichever settings led to it.
    sent_key: NotRequired[str]
    # How many of the likely tokens are sound.
    sound_tokens: NotRequired[int]
    # Only its token count is wanted, so its reply is not kept.
    is_check: NotRequired[bool]


class SpendLine(TypedDict, total=False):
    format: int
    event: Literal["reserve", "settle", "release"]
    id: str
    usd: float | None
    time: str
    key: str
    writer: str
    batch: bool
    # Which of the run's models it was for, if not the one under test.
    role: str
    bound: UsageRecord
    usage: UsageRecord | None
    # `usd` is what the server said that it charged; `usd` is a worst case, kept because nobody knows the bill.
    charged: bool
    uncertain: bool
    # The part of a batch job's `usd` that is such a worst case.
    unknown_usd: float
    # The factor on the listed price, where a reply showed one above 1.
    surcharge: float


def usage_record(usage: Usage) -> UsageRecord:
    return cast(UsageRecord, dict(vars(usage)))


class QuestionFields(TypedDict):
    id: str
    task: str
    kind: str
    question: str
    options: list[str]
    asked: list[str]
    gold: Any
    video: str
    segments: list[SegmentRecord]
    tags: NotRequired[dict[str, str | list[str]]]
    # Only where a metric scores groups. By tag: the group's name, the question's place in it, and its size.
    groups: NotRequired[dict[str, list[Any]]]
    cluster: NotRequired[str]
    marking: NotRequired[Json]
    images: NotRequired[list[AttachmentRecord]]


class Judgement(TypedDict):
    """What a second model made of a reply."""

    model: str
    key: str
    prompt: str
    # Both are None if the judge gave none. The verdict is the reply as the row's kind of answer reads it.
    reply: str | None
    verdict: Any
    usage: UsageRecord | None
    cost_usd: float | None


class StepRecord(TypedDict):
    """One call of a question with its reply: all that is needed to take the question up again."""

    role: Role
    key: str
    max_output_tokens: int | None
    status: Outcome
    reply: str | None
    thoughts: str | None
    stop_reason: str | None
    model: str | None
    usage: UsageRecord | None
    media: MediaRecord | None
    tier: str | None
    cost_usd: float | None
    latency_s: float | None
    warnings: dict[str, str] | None
    weights: str | None
    received: float | None
    # Of a turn that called tools: `calls`, and the turn `verbatim`, which later turns send back.
    tool_use: Json | None


# The fields of the model's last step that a row also has as its own.
SHOWN_IN_ROW = (
    "status",
    "reply",
    "thoughts",
    "stop_reason",
    "model",
    "usage",
    "media",
    "tier",
    "cost_usd",
    "latency_s",
)


class Row(QuestionFields, total=False):
    """A line of the ledger. Rows from another tool's replies have only the status and the reply."""

    repeat: int
    key: str
    status: Outcome | Literal["failed"]
    reply: str | None
    thoughts: str | None
    stop_reason: str | None
    error: str | None
    # Of the exception that a model's function raised.
    traceback: str
    prediction: Any
    correct: bool | None
    rule: str | None
    reader_version: int
    # Of the replies in its steps. Rows of formats 1 and 2 have none.
    checksum: str
    settings: Json
    prompt: str
    media: MediaRecord | None
    model: str | None
    usage: UsageRecord | None
    tier: str | None
    cost_usd: float | None
    latency_s: float | None
    cached: bool
    attempts: int
    time: str
    warnings: dict[str, str]
    description: str
    description_key: str
    description_usage: UsageRecord | None
    description_cost_usd: float | None
    judge: Judgement
    # Written by `with_steps`, and read through `steps_of`.
    steps: list[Json]


def with_steps(row: Json, steps: Sequence[StepRecord]) -> Row:
    """A step leaves out its empty fields, and the one with the row's key leaves out what the row says already."""
    stored = []
    for step in steps:
        known = _known_of(step["key"], row)
        stored.append({name: value for name, value in step.items() if value != known.get(name)})
    return cast(Row, row | {"steps": stored})


def steps_of(row: Row) -> list[StepRecord]:
    blank = dict.fromkeys(StepRecord.__annotations__)
    return [cast(StepRecord, blank | _known_of(step["key"], row) | step) for step in row.get("steps", ())]


def _known_of(key: str, row: Mapping[str, Any]) -> Json:
    return {name: row.get(name) for name in SHOWN_IN_ROW} if key == row["key"] else {}


def split_looks(media: MediaRecord) -> tuple[MediaRecord, list[tuple[LookRecord, MediaRecord]]]:
    """The frames that came with the question, and each tool call with the frames that it got."""
    if not (looks := media.get("looks")):
        return media, []

    def part(start: int, stop: int) -> MediaRecord:
        times, clips = media["times"] or [], media["clips"]
        return media | {"frames": stop - start, "times": times[start:stop], "clips": clips and clips[start:stop]}

    counts = [look["frames"] for look in looks]
    first, *later = starmap(part, pairwise(accumulate([0, media["frames"] - sum(counts), *counts])))
    return first, list(zip(looks, later, strict=True))


def outcome_key(key: str, judge_key: str | None) -> str:
    """What an outcome rests on: the model's call, and the judge's if there was one."""
    return f"{key}+{judge_key}" if judge_key else key


def key_of(row: Row) -> str:
    return outcome_key(row["key"], row["judge"]["key"] if "judge" in row else None)
