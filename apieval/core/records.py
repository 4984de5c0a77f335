"""The shape of run.json, as docs/formats.md describes it. A field newer than format 1 is not required."""

from typing import NotRequired, TypedDict

from apieval.core.external import Figures
from apieval.files import Json

# Only a run that holds another tool's replies has this among its settings. It names the tool.
REPLIES_FROM = "replies_from"


class SpecRecord(TypedDict, total=False):
    """The settings that are not in `settings`, by role, and where each setting that somebody chose came from."""

    inputs: Json
    access: Json
    selection: Json
    marking: Json
    limits: Json
    paths: Json
    origins: dict[str, str]
    # What --like named, with the fields of `Protocol`.
    protocol: Json | None
    # The name of its row in a table.
    name: str | None
    # Its model's name in apieval.toml, and the cap that it has there.
    named_model: str | None
    named_cap: float | None


class JudgeRecord(SpecRecord):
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
    group: NotRequired[str]
    reduce: NotRequired[str]
    # For each task, how many of its questions, or of its groups, fall in each stratum that the metric averages.
    counts: dict[str, dict[str, int]]


class BenchmarkRecord(TypedDict):
    name: str
    revision: str
    pinned_revision: str | None
    annotations_sha256: str
    official_counts: bool
    notes: list[str]
    # The first is the headline.
    metrics: list[MetricRecord]
    # False if the right answers are withheld, so that the run has no score.
    labelled: NotRequired[bool]
    # The tool that marks the replies, with its version, if apieval does not.
    marked_by: NotRequired[str]


class Sweep(TypedDict):
    name: str
    runs: int
    varied: list[str]


class RunRecord(SpecRecord, total=False):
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
    # The output limit with which a truncated reply is asked once more.
    second_limit: int | None
    failed_as_wrong: bool
    replay: str | None
    like: str | None
    # The name of the folder that `--like` repeated.
    repeat_of: str | None
    sweep: Sweep | None
    stopped: dict[str, str] | None
    warnings: list[str]
    selected_counts: dict[str, int]
    full_counts: dict[str, int]
    seed: int
    repeats: int
    # With --circular, by id: in how many orders its options are asked, if in several.
    orders: dict[str, int]
    shard: str | None
    merged_from: list[str]
    # What the benchmark's `marked_by` made of the replies.
    figures: Figures | None
    # Each is an id and an `outcome_key`.
    outdated: list[tuple[str, str]]
    # Each is an id, a task and a place in the order of asking.
    order: list[tuple[str, str, int]]
