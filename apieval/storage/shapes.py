"""The one check that a stored record or row has the fields that readers rely on, each of its type."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import msgspec

from apieval.answers.marking import KINDS


class _Benchmark(TypedDict):
    name: str
    revision: str
    pinned_revision: str | None
    annotations_sha256: str
    official_counts: bool
    notes: list[str]


class _Settings(TypedDict):
    benchmark: str
    provider: str
    model: str
    weights: NotRequired[str | None]
    endpoint: NotRequired[str | None]
    frames: NotRequired[int | None]
    fps: NotRequired[float | None]


class _Stop(TypedDict):
    cause: str
    message: str


class _Record(TypedDict):
    created: str
    benchmark: _Benchmark
    settings: _Settings
    name: NotRequired[str | None]
    stopped: NotRequired[_Stop | None]
    warnings: list[str]
    selected_counts: dict[str, int]
    full_counts: dict[str, int]
    seed: int
    repeats: int
    orders: NotRequired[dict[str, Annotated[int, msgspec.Meta(gt=0)]]]
    outdated: list[tuple[str, str]]
    order: list[tuple[str, str, int]]


class _Segment(TypedDict):
    name: str
    sha256: str
    start: float | None
    end: float | None


class _Step(TypedDict):
    role: str
    key: str


class _Row(TypedDict):
    id: str
    task: str
    repeat: int
    key: str
    status: Literal["answered", "truncated", "refused", "failed"]
    kind: str
    question: str
    options: list[str]
    gold: Any
    video: str
    segments: list[_Segment]
    reply: str | None
    tags: NotRequired[dict[str, str | list[str]]]
    groups: NotRequired[dict[str, tuple[str, int, int]]]
    cluster: NotRequired[str]
    prompt: NotRequired[str | None]
    thoughts: NotRequired[str | None]
    error: NotRequired[str | None]
    model: NotRequired[str | None]
    media: NotRequired[dict[str, Any] | None]
    steps: NotRequired[list[_Step]]


def record_fault(record: Mapping[str, Any]) -> str | None:
    if fault := _fault(record, _Record):
        return fault
    tasks = {task for _, task, _ in record["order"]}
    known = tasks <= record["selected_counts"].keys() <= record["full_counts"].keys()
    return None if known else "`order` or `selected_counts` names an unknown task"


def row_fault(row: Mapping[str, Any]) -> str | None:
    if fault := _fault(row, _Row):
        return fault
    media = row.get("media")
    if media and media.get("kind") != "none" and not media.keys() >= {"kind", "times", "frames", "fps"}:
        return "`media` lacks a field"
    return None if row["kind"] in KINDS else "`kind` is no kind of answer"


def _fault(value: Mapping[str, Any], shape: type) -> str | None:
    try:
        msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        return str(error)
    return None
