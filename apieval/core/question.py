"""A question, and a benchmark as a list of them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple, cast

from apieval.core.groups import Membership, linked
from apieval.core.records import BenchmarkRecord, MetricRecord
from apieval.core.rows import QuestionFields, SegmentRecord
from apieval.core.subtitles import SubtitleFile, Subtitles
from apieval.errors import ApievalError

LETTERS = ascii_uppercase
UNVERIFIED = "unverified"
# The pinned revision of a benchmark for which nobody knows the commit that published scores use.
NO_PIN = "unknown"
_EXAMPLES_A_GROUP = 5
# These can stand where a tag's name does: the first anywhere, and the second as a metric's `group`.
TASK, VIDEO = "task", "video"
# A tag with several values is a list.
Tags = Mapping[str, str | list[str]]


def values_of(tag: str, task: str, tags: Tags) -> list[str]:
    """A question's values of one tag."""
    values = task if tag == TASK else tags.get(tag, [])
    return [values] if isinstance(values, str) else values


class Attachment(NamedTuple):
    """A picture that goes with a video."""

    # Its identity in its benchmark.
    name: str
    # The file, or its content. None if it was not found.
    source: Path | bytes | None
    # Planning fills these in. An estimate assumes this size for a file that is not there.
    sha256: str = ""
    size: tuple[int, int] = (1024, 1024)


class Segment(NamedTuple):
    # The video's identity in its benchmark, the same on every machine.
    name: str
    # None if the file was not found.
    path: Path | None
    start: float | None = None
    end: float | None = None
    # Of the file's content. Planning fills it in.
    sha256: str = ""
    # The fixes by which it is shown otherwise than the first release showed it. Planning fills these in too.
    corrections: tuple[str, ...] = ()
    # Frames a second, if the path is a folder of frames.
    rate: float | None = None
    subtitle_file: SubtitleFile | None = None
    # Planning reads them from that file, if the run shows subtitles.
    subtitles: Subtitles | None = None
    # The question depends on when things happen, so the model must be told the times. Planning fills it in.
    timed: bool = False
    # It is used if the video has no sound of its own.
    sound_file: Path | None = None


@dataclass(frozen=True, slots=True)
class Question:
    id: str
    task: str
    # The name of its `AnswerKind`.
    kind: str
    text: str
    # The candidates, lettered in this order. For positions, the numbers of the clips.
    options: Sequence[str]
    gold: Any
    segments: tuple[Segment, ...]
    # The name of its default prompt, and more values that a prompt may use.
    template: str
    fields: Mapping[str, str] = field(default_factory=dict)
    # The actions that the question names: those whose positions are wanted, or that a sequence lies between.
    asked: Sequence[str] = ()
    tags: Tags = field(default_factory=dict)
    # Options for its kind's marking, such as a tolerance. They change no request.
    marking: Mapping[str, Any] = field(default_factory=dict)
    # Pictures that are shown beside the video.
    images: tuple[Attachment, ...] = ()
    # By the tag that a metric has as its `group`.
    groups: Mapping[str, Membership] = field(default_factory=dict)
    # Where groups link videos, the one that stands for them all.
    linked_video: str = ""

    @property
    def video(self) -> str:
        return " + ".join(one.name for one in self.segments or self.images[:1])

    @property
    def cluster(self) -> str:
        """Questions of one cluster are asked together, share a shard, and count as dependent in an interval."""
        return self.linked_video or self.video

    @property
    def group_names(self) -> list[tuple[str, str]]:
        return [(tag, name) for tag, (name, _, _) in self.groups.items()]


def in_groups(questions: Sequence[Question]) -> list[list[Question]]:
    """The smallest sets that part no group. A question in no group stands alone."""
    return linked(questions, lambda question: question.group_names)


def question_fields(question: Question) -> QuestionFields:
    fields: QuestionFields = {
        "id": question.id,
        "task": question.task,
        "kind": question.kind,
        "question": question.text,
        "options": list(question.options),
        "asked": list(question.asked),
        "gold": question.gold,
        "video": question.video,
        "segments": list(map(_segment_record, question.segments)),
        "tags": dict(question.tags),
        "marking": dict(question.marking),
    }
    if question.linked_video:
        fields["groups"] = {tag: list(membership) for tag, membership in question.groups.items()}
        fields["cluster"] = question.cluster
    if question.images:
        fields["images"] = [{"name": image.name, "sha256": image.sha256} for image in question.images]
    return fields


def _segment_record(segment: Segment) -> SegmentRecord:
    record = SegmentRecord(name=segment.name, sha256=segment.sha256, start=segment.start, end=segment.end)
    if segment.corrections:
        record["corrections"] = list(segment.corrections)
    if segment.rate:
        record["rate"] = segment.rate
    if segment.subtitles:
        record["subtitles_sha256"] = segment.subtitles.sha256
    return record


@dataclass(frozen=True)
class Metric:
    name: str
    # A mark's value, or one of its extras.
    of: str = "value"
    # None takes the mean over questions. "task" or a tag's name takes the mean of those strata's means.
    mean_over: str | None = None
    # The tags, or the task, that a question must have to count.
    where: Mapping[str, str] = field(default_factory=dict)
    # With `mean_over`, the strata that weigh other than 1.
    weights: Mapping[str, float] = field(default_factory=dict)
    # "video" or a tag. Questions with one value of it count as one, which has the task and tags of the first.
    group: str | None = None
    # A name in `groups.REDUCERS`: how a group's values become one.
    reduce: str = "mean"

    def stratum_of(self, task: str, tags: Tags) -> str | None:
        """None for a question that does not count."""
        if any(value not in values_of(tag, task, tags) for tag, value in self.where.items()):
            return None
        return next(iter(values_of(self.mean_over or TASK, task, tags)), None)


MACRO, MICRO = Metric("macro", mean_over="task"), Metric("micro")


class Problem(NamedTuple):
    """Something wrong with the data. Those of one `group` share a remedy and are reported together."""

    group: str
    remedy: str
    example: str


@dataclass(frozen=True)
class Benchmark:
    name: str
    questions: Sequence[Question]
    templates: Mapping[str, str]
    annotations_sha256: str
    # Where the data is, and what to tell a user who lacks a video of some task.
    folder: Path
    video_remedy: Callable[[str], str]
    # The first is the headline.
    metrics: Sequence[Metric]
    revision: str = UNVERIFIED
    # The revision that published scores use.
    pinned_revision: str | None = None
    official_counts: Mapping[str, int] | None = None
    # Settings that the benchmark's authors fix.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    # Other names that `--task` may call a task by, in lower case.
    aliases: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # What must be said beside any score.
    notes: Sequence[str] = ()
    problems: Sequence[Problem] = ()
    warnings: Sequence[str] = ()
    # None for the default one.
    split: str | None = None
    # If not, every question's `gold` is None.
    labelled: bool = True
    # The tool that marks the replies, with its version, if apieval does not.
    marked_by: str | None = None
    # For a benchmark whose tasks have no official counts.
    official_total: int | None = None

    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(question.task for question in self.questions))

    def record(self) -> BenchmarkRecord:
        """What a run keeps of it."""
        record: BenchmarkRecord = {
            "name": self.name,
            "revision": self.revision,
            "pinned_revision": self.pinned_revision,
            "annotations_sha256": self.annotations_sha256,
            "official_counts": self.count_warning() is None,
            "notes": list(self.notes),
            "metrics": [self._metric_record(metric) for metric in self.metrics],
        }
        if not self.labelled:
            record["labelled"] = False
        if self.marked_by:
            record["marked_by"] = self.marked_by
        return record

    def _metric_record(self, metric: Metric) -> MetricRecord:
        counts: dict[str, dict[str, int]] = {}
        questions = self.questions
        if tag := metric.group:
            questions = [question for question in questions if tag in question.groups and not question.groups[tag][1]]
        for (task, stratum), count in Counter((q.task, metric.stratum_of(q.task, q.tags)) for q in questions).items():
            if stratum is not None:
                counts.setdefault(task, {})[stratum] = count
        fields = {name: value for name, value in vars(metric).items() if tag or name not in ("group", "reduce")}
        return cast(MetricRecord, fields | {"counts": counts})

    def count_warning(self) -> str | None:
        """Says how the data differs from the official counts. Such data can never give a complete result."""
        counts = self.counts
        differing = [
            f"{task} has {counts.get(task, 0)}, not {count}"
            for task, count in (self.official_counts or {}).items()
            if counts.get(task, 0) != count
        ]
        if self.official_total not in (None, len(self.questions)):
            differing.append(f"there are {len(self.questions)}, not {self.official_total}")
        if not differing:
            return None
        return f"These are not the official question counts, so no run is complete: {'; '.join(differing)}."


def describe(problems: Sequence[Problem]) -> str:
    groups: dict[tuple[str, str], dict[str, None]] = {}
    for problem in problems:
        groups.setdefault((problem.group, problem.remedy), {})[problem.example] = None
    lines = []
    for (group, remedy), examples in groups.items():
        lines.append(f"{group} ({len(examples)}):")
        lines += [f"    {example}" for example in list(examples)[:_EXAMPLES_A_GROUP]]
        if len(examples) > _EXAMPLES_A_GROUP:
            lines.append(f"    and {len(examples) - _EXAMPLES_A_GROUP} more")
        lines.append(f"  {remedy}")
    return "\n".join(lines)


def raise_problems(problems: Sequence[Problem], advice: str = "") -> None:
    if problems:
        raise ApievalError(f"The data has problems, so nothing was sent.\n{describe(problems)}\n{advice}".rstrip())


def require_id(question_id: str, ids: Sequence[str]) -> None:
    if question_id not in ids:
        close = [one for one in ids if one.rpartition("/")[2] == question_id][:3] or get_close_matches(question_id, ids)
        hint = f"Did you mean {' or '.join(close)}?" if close else f"Its ids look like {', '.join(ids[:3])}."
        raise ApievalError(f"This run has no question {question_id}. {hint}")
