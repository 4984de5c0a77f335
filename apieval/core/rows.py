"""The shapes of ledger rows, cache entries and spend lines, as docs/formats.md describes them."""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired, TypedDict, cast

from apieval.files import Json
from apieval_providers.contract import Outcome, Usage

# The statuses that are the model's own. The other one is `failed`.
OUTCOMES = ("answered", "truncated", "refused")


class UsageRecord(TypedDict):
    input_tokens: int
    output_tokens: int
    thinking_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    audio_tokens: int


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


class SegmentRecord(TypedDict):
    name: str
    sha256: str
    start: float | None
    end: float | None
    corrections: NotRequired[list[str]]
    rate: NotRequired[float]
    subtitles_sha256: NotRequired[str]


class CacheEntry(TypedDict):
    id: str
    # What the key is the hash of, and the provider's raw response.
    fields: Json
    response: Json
    media: MediaRecord
    cost_usd: float | None
    latency_s: float | None
    tier: str
    # What the reply showed to be amiss, by kind.
    warnings: NotRequired[dict[str, str]]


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
    tags: NotRequired[dict[str, str]]
    marking: NotRequired[Json]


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


class Row(QuestionFields, total=False):
    """A line of the ledger. Rows from another tool's replies have only the status and the reply."""

    repeat: int
    key: str
    status: Outcome | Literal["failed"]
    reply: str | None
    thoughts: str | None
    stop_reason: str | None
    error: str | None
    prediction: Any
    correct: bool | None
    rule: str | None
    reader_version: int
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


def outcome_key(key: str, judge_key: str | None) -> str:
    """What an outcome rests on: the model's call, and the judge's if there was one."""
    return f"{key}+{judge_key}" if judge_key else key


def key_of(row: Row) -> str:
    return outcome_key(row["key"], row["judge"]["key"] if "judge" in row else None)
