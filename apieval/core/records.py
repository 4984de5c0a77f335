"""The shapes of stored data, as docs/formats.md describes them. A field newer than format 1 is not required."""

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


class JudgeRecord(TypedDict):
    settings: Json
    sent: Json
    # It also reads the choices that the reader cannot.
    unparsed: bool


class MetricRecord(TypedDict):
    name: str
    of: str
    mean_over: str | None
    where: dict[str, str]
    weights: dict[str, float]
    # For each task, how many of its questions fall in each group that the metric averages.
    counts: dict[str, dict[str, int]]


class BenchmarkRecord(TypedDict):
    name: str
    revision: str
    pinned_revision: str | None
    annotations_sha256: str
    official_counts: bool
    notes: list[str]
    # The first is the headline.
    metrics: NotRequired[list[MetricRecord]]


class Redo(TypedDict):
    status: str
    max_output_tokens: int
    time: str


class Sweep(TypedDict):
    name: str
    runs: int
    varied: list[str]


class RunRecord(TypedDict, total=False):
    """run.json. `settings` is read through `RunConfig.from_json`."""

    format: int
    apieval: str
    created: str
    benchmark: BenchmarkRecord
    source: dict[str, str | None]
    settings: Json
    sent: Json
    server: Json | None
    judge: JudgeRecord | None
    prices: list[Json]
    max_cost: float | None
    redo: list[Redo]
    failed_as_wrong: bool
    replay: str | None
    like: str | None
    sweep: Sweep | None
    # The name of its row in a table.
    name: str | None
    stopped: dict[str, str] | None
    warnings: list[str]
    selected_counts: dict[str, int]
    full_counts: dict[str, int]
    seed: int
    repeats: int
    shard: str | None
    merged_from: list[str]
    selection_sha256: str
    # Each is an id and an `outcome_key`.
    outdated: list[tuple[str, str]]
    # Each is an id, a task and a place in the order of asking.
    order: list[tuple[str, str, int]]
