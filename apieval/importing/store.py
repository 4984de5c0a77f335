"""Another tool's replies as a store that answers a run. Only a judge is ever asked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import cast

from apieval.client.model import Model
from apieval.core.call import Call, Step
from apieval.core.config import RunConfig
from apieval.core.observer import Observer
from apieval.core.question import Benchmark, Question
from apieval.core.records import RunRecord
from apieval.core.rows import CacheEntry, Row
from apieval.core.spec import RunSpec
from apieval.errors import ApievalError
from apieval.files import Json, digest
from apieval.importing.replies import ImportedReplies
from apieval.run.plan.remaining import Plan
from apieval.run.replay import ReplyStore
from apieval.storage import run_folder
from apieval.text import plural
from apieval_providers.contract import ModelOptions, Reply
from apieval_providers.function import Function

# By question id. A string says why the tool has no reply.
Replies = Mapping[str, Reply | str]


class _UnknownPrompts(dict[str, str]):
    def __missing__(self, name: str) -> str:
        return ""


@dataclass(frozen=True)
class _TheirModel(Model):
    """Its requests are unknown, so a reply is known by its own text."""

    replies: Replies = field(default_factory=dict)

    @cached_property
    def settings(self) -> Json:
        return {}

    def key(self, call: Call) -> str:
        if self.asked(call) is not self:
            return super().key(call)
        reply = self.replies.get(call.question_id)
        return digest([call.question_id, reply.text if isinstance(reply, Reply) else None])


class Imported(ReplyStore):
    def __init__(self, read: ImportedReplies, out: Path, observer: Observer) -> None:
        """The replies that `out` has already stay, unless these change them."""
        self._read = read
        self._replies = _with_earlier(read, out, observer)
        # Every question of a task that the files touch counts, so leaving out the hard ones cannot raise a score.
        self._tasks = {question.task for question in read.benchmark.questions if question.id in self._replies}
        self.notes = [
            f"These replies come from {read.tool}. apieval has not seen what the model was shown.",
            *read.benchmark.warnings,
            *read.notes,
        ]

    def model(self, spec: RunSpec, benchmark: Benchmark) -> Model:
        known = {"benchmark": benchmark.name, "split": benchmark.split, "model": self._read.model, "media": None}
        blank = {"prompts": _UnknownPrompts(), "replies_from": self._read.tool}
        config = RunConfig.from_json(known | blank | self._read.settings)
        return _TheirModel(Function(ModelOptions(model=config.model)), config, {}, replies=self._replies)

    def recall(self, model: Model, call: Call) -> Step | None:
        if not isinstance(reply := self._replies.get(call.question_id), Reply):
            return None
        entry = cast(CacheEntry, dict.fromkeys(["media", "tier", "cost_usd", "latency_s"]) | {"warnings": {}})
        return Step(call, model.key(call), entry, reply, cached=False)

    def covers(self, question: Question) -> bool:
        return question.task in self._tasks

    def settle(self, plan: Plan, model: Model) -> None:
        recorded = {row["id"] for row in plan.superseded}
        for pending in plan.pending:
            reason = self._replies.get(pending.question.id)
            if isinstance(reason, str) and pending.question.id not in recorded:
                plan.free.append(pending.failed_row(model, reason))
        plan.pending = [pending for pending in plan.pending if pending.steps]


def stored_model(record: RunRecord, rows: Iterable[Row]) -> Model:
    """The one whose imported replies a folder has."""
    # A ledger's steps are looked up under some output limit. These keys are the same under any.
    config = RunConfig.from_json(record["settings"] | {"prompts": _UnknownPrompts(), "max_output_tokens": 1})
    replies = {row["id"]: _reply_of(row) for row in rows}
    return _TheirModel(Function(ModelOptions(model=config.model)), config, {}, replies=replies)


def _with_earlier(read: ImportedReplies, out: Path, observer: Observer) -> Replies:
    record = run_folder.read_record(out) if out.is_dir() else None
    if not (record and record["settings"].get("replies_from")):
        return read.replies
    earlier = {row["id"]: _reply_of(row) for row in run_folder.Run(out).rows}
    changed = sum(name in earlier and _text(earlier[name]) != _text(reply) for name, reply in read.replies.items())
    config = RunConfig.from_json(record["settings"])
    # With the same replies, another --model only renames the run.
    is_another = config.model != read.model and (changed or earlier.keys() - read.replies.keys())
    if is_another or (config.benchmark, config.split) != (read.benchmark.name, read.benchmark.split):
        benchmark = " ".join(filter(None, [config.benchmark, config.split]))
        raise ApievalError(
            f"{out} holds the replies of {config.model} on {benchmark}. Give another --out, or that name as --model."
        )
    # Where the replies stay the same, the folder only learns its variant.
    if config.variant != read.settings.get("variant") and (changed or config.variant):
        raise ApievalError(f"{out} holds replies to another variant of {config.benchmark}. Give another --out.")
    if changed:
        observer.warn(f"These predictions take the place of {plural(changed, 'answer')} that {out} had.")
    return earlier | read.replies


def _reply_of(row: Row) -> Reply | str:
    if row["reply"] is None:
        return row["error"] or ""
    # A question that the judge failed has its answer all the same.
    outcome = "answered" if row["status"] == "failed" else row["status"]
    return Reply(outcome, row["reply"], None, None, thoughts=row["thoughts"])


def _text(reply: Reply | str) -> str | None:
    return reply.text if isinstance(reply, Reply) else None
