"""One question on its way to an outcome, and the ledger row that it ends in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import cast

from apieval.answers.marking import mark, with_mark
from apieval.client.model import Model
from apieval.core.call import Call, Step
from apieval.core.question import Question, Segment
from apieval.core.records import CacheEntry, QuestionFields, Row, SegmentRecord, UsageRecord, usage_record
from apieval.files import now
from apieval.run.strategy import Strategy
from apieval_providers.contract import Reply, Usage

_BLANK: Row = dict.fromkeys(  # type: ignore[assignment]
    [
        "id",
        "task",
        "repeat",
        "key",
        "status",
        "reply",
        "prediction",
        "gold",
        "correct",
        "rule",
        "error",
        "settings",
        "media",
        "model",
        "usage",
        "tier",
        "cost_usd",
        "latency_s",
        "stop_reason",
        "thoughts",
    ]
)


@dataclass(eq=False)
class PendingQuestion:
    question: Question
    repeat: int
    strategy: Strategy
    steps: list[Step] = field(default_factory=list)
    attempts: int = 0

    def next_call(self) -> Call | None:
        call = self.strategy(self.question, self.steps)
        return call and call._replace(repeat=self.repeat)

    def follow(self, recall: Callable[[Call], Step | None]) -> Call | None:
        """Takes every step that is stored, and returns the first call that is not."""
        while (call := self.next_call()) and (step := recall(call)):
            self.steps.append(step)
        return call

    def count_attempt(self) -> None:
        self.attempts += 1

    def answered_row(self, model: Model) -> Row:
        call, key, entry, reply, cached = self.steps[-1]
        row = self._row(model, call, key)
        row |= {
            "status": reply.outcome,
            "reply": reply.text,
            "thoughts": reply.thoughts,
            "stop_reason": reply.stop_reason,
            "media": entry["media"],
            "model": reply.model,
            "usage": usage_record(reply.usage) if reply.usage else None,
            "tier": entry["tier"],
            "cost_usd": entry["cost_usd"],
            "cached": cached,
            "latency_s": entry["latency_s"],
        }
        return marked_row(row, self.question)

    def failed_row(self, model: Model, error: str) -> Row:
        call = self.next_call()
        assert call
        return marked_row(self._row(model, call, model.key(call)) | {"status": "failed", "error": error}, self.question)

    def _row(self, model: Model, call: Call, key: str) -> Row:
        row = _BLANK | {"repeat": self.repeat, "key": key, "cached": False, "attempts": self.attempts}
        row |= {"settings": model.settings | model.sent | {"max_output_tokens": call.max_output_tokens}}
        row["prompt"] = call.text
        if warnings := {kind: text for step in self.steps for kind, text in step.entry.get("warnings", {}).items()}:
            row["warnings"] = warnings
        for step in self.steps:
            if step.call.purpose == "description" and step.reply.outcome == "answered":
                row |= {"description": step.reply.text.strip(), "description_key": step.key}
                row["description_usage"] = usage_record(step.reply.usage) if step.reply.usage else None
                row["description_cost_usd"] = step.entry["cost_usd"]
        return row


def stored_in(row: Row) -> Iterator[tuple[str, tuple[CacheEntry, Reply]]]:
    """By key, the replies that a row holds. With them a run goes on even if the cache is gone."""

    def entry(cost_usd: float | None) -> CacheEntry:
        facts = {"media": row["media"] or {}, "tier": row["tier"], "latency_s": row["latency_s"], "cost_usd": cost_usd}
        return cast(CacheEntry, facts | {"warnings": row.get("warnings", {})})

    def usage(counts: UsageRecord | None) -> Usage | None:
        return Usage(**counts) if counts else None

    if "description_key" in row:
        reply = Reply("answered", row["description"], None, usage(row["description_usage"]))
        yield row["description_key"], (entry(row["description_cost_usd"]), reply)
    # The first release took an empty response for an answer, even when nothing showed that a model had run.
    wrote = row["reply"] or row["thoughts"] or (row["usage"] and row["usage"]["output_tokens"])
    empty = row["status"] == "answered" and not wrote
    if (status := row["status"]) != "failed" and not empty:
        reply = Reply(
            status, row["reply"] or "", row["model"], usage(row["usage"]), row["stop_reason"], row["thoughts"]
        )
        yield row["key"], (entry(row["cost_usd"]), reply)


def question_fields(question: Question) -> QuestionFields:
    return {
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


def _segment_record(segment: Segment) -> SegmentRecord:
    record = SegmentRecord(name=segment.name, sha256=segment.sha256, start=segment.start, end=segment.end)
    if segment.corrections:
        record["corrections"] = list(segment.corrections)
    if segment.rate:
        record["rate"] = segment.rate
    return record


def is_about(row: Row, question: Question) -> bool:
    return question_fields(question).items() <= {"tags": {}, "marking": {}, **row}.items()


def marked_row(row: Row, question: Question) -> Row:
    """`row`, marked against the question as it now stands."""
    row = cast(Row, {**row, **question_fields(question), "time": now()})
    return with_mark(row, mark(row))
