"""One question on its way to an outcome, and the ledger row that it ends in."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import cast

from apieval.answers.marking import in_every_order
from apieval.client.model import Model
from apieval.core.call import Call, Step
from apieval.core.identity import replies_checksum, settings_of_call
from apieval.core.question import Question, question_fields
from apieval.core.rows import JUDGE, SHOWN_IN_ROW, Judgement, Row, StepRecord, outcome_key, usage_record, with_steps
from apieval.files import Json, now
from apieval.run.ask.strategy import Strategy, by_model, verdict_of
from apieval_providers.wire.verdict import is_empty

# In the order in which a person would read them.
_FIRST_FIELDS = ("id", "task", "repeat", "key", "status", "reply", "prediction", "gold", "correct", "rule", "error")


@dataclass(eq=False, slots=True)
class PendingQuestion:
    question: Question
    repeat: int
    strategy: Strategy
    steps: list[Step] = field(default_factory=list)
    attempts: int = 0
    # With --circular, `repeat` also counts through this many orders of the options.
    orders: int = 1

    def next_call(self) -> Call | None:
        call = self.strategy.next(self.question, self.steps)
        return call and self.in_this_repeat(call)

    def in_this_repeat(self, call: Call) -> Call:
        # Repeats that gave one reply share its verdict.
        return call._replace(repeat=self.repeat, task=self.question.task) if call.model == "main" else call

    def follow(self, recall: Callable[[Call], Step | None]) -> Call | None:
        """Takes every step that is stored, and returns the first call that is not."""
        while (call := self.next_call()) and (step := recall(call)):
            self.steps.append(step)
        return call

    @property
    def reply(self) -> str:
        return by_model(self.steps)[0][-1].reply.text

    def count_attempt(self) -> None:
        self.attempts += 1

    def outcome_keys(self, model: Model) -> list[str]:
        """Those of the ledger rows that it has led to, or can lead to."""
        answers, verdicts = by_model(self.steps)
        call = self.next_call()
        coming = [model.key(call)] if call else []
        if not verdicts and not (call and call.model == "judge"):
            return [*(step.key for step in answers), *coming]
        return [outcome_key(answers[-1].key, key) for key in (*(step.key for step in verdicts), *coming)]

    def final_row(self, model: Model) -> Row:
        answers, verdicts = by_model(self.steps)
        row = self._row(model, answers[-1].call, answers[-1])
        if verdicts:
            reply = verdicts[-1].reply
            verdict = verdict_of(self.question, answers[-1], verdicts[-1])
            row["judge"] = _judgement(model, verdicts[-1].call, _record(verdicts[-1]), verdict)
            if verdict is None:
                why = "cannot be read" if reply.outcome == "answered" else f"was {reply.outcome}"
                row |= {"status": "failed", "error": f"the judge's verdict {why}"}
        return self._whole(row)

    def failed_row(self, model: Model, error: str) -> Row:
        call = self.next_call()
        assert call
        if call.model == "judge":
            answer = by_model(self.steps)[0][-1]
            row = self._row(model, answer.call, answer)
            row["judge"] = _judgement(model, call, None, None)
        else:
            row = self._row(model, call, None)
        return self._whole(row | {"status": "failed", "error": error})

    def _row(self, model: Model, call: Call, answer: Step | None) -> Json:
        """With the model's last call, and what came of it, in the row's own fields."""
        settings = settings_of_call(model.settings, call) | model.sent
        row: Json = dict.fromkeys([*_FIRST_FIELDS, *SHOWN_IN_ROW])
        row |= {
            "repeat": self.repeat,
            "key": answer.key if answer else model.key(call),
            "settings": settings | {"max_output_tokens": call.max_output_tokens},
            "prompt": call.text,
            "cached": answer is not None and answer.cached,
            "attempts": self.attempts,
        }
        if answer:
            row |= {name: value for name, value in _record(answer).items() if name in SHOWN_IN_ROW}
        return row

    def _whole(self, row: Json) -> Row:
        steps = list(map(_record, self.steps))
        answers, verdicts = by_model(self.steps)
        warnings = {kind: text for step in answers for kind, text in step.entry["warnings"].items()}
        # An empty verdict fails the question, so the warning that it counts as wrong would be false.
        if verdicts and not is_empty(verdicts[-1].reply):
            warnings |= {JUDGE + kind: JUDGE + text for kind, text in verdicts[-1].entry["warnings"].items()}
        if warnings:
            row["warnings"] = warnings
        for step in steps:
            if step["role"] == "description" and step["status"] == "answered":
                row["description"] = (step["reply"] or "").strip()
                row |= {f"description_{name}": dict(step)[name] for name in ("key", "usage", "cost_usd")}
        row["checksum"] = replies_checksum(steps)
        return about(self.question, with_steps(row, steps))


def askings(question: Question, repeats: int, strategy: Strategy, *, circular: bool) -> list[PendingQuestion]:
    """One for each ledger row that the question needs."""
    orders = in_every_order(question) if circular else [question]
    return [PendingQuestion(one, repeat, strategy, orders=len(orders)) for repeat, one in enumerate(orders * repeats)]


def _record(step: Step) -> StepRecord:
    call, key, entry, reply, _ = step
    use = reply.tool_use
    return {
        "role": call.purpose,
        "key": key,
        "max_output_tokens": call.max_output_tokens,
        "status": reply.outcome,
        "reply": reply.text,
        "thoughts": reply.thoughts,
        "stop_reason": reply.stop_reason,
        "model": reply.model,
        "usage": usage_record(reply.usage) if reply.usage else None,
        "media": entry["media"],
        "tier": entry["tier"],
        "cost_usd": entry["cost_usd"],
        "latency_s": entry["latency_s"],
        "warnings": entry["warnings"] or None,
        "weights": entry.get("weights"),
        "received": entry.get("received"),
        "tool_use": {"calls": list(map(asdict, use.calls)), "verbatim": use.verbatim} if use else None,
    }


def _judgement(model: Model, call: Call, step: StepRecord | None, verdict: Json | None) -> Judgement:
    return {
        "model": model.asked(call).config.model,
        "key": model.key(call),
        "prompt": call.text,
        "reply": step["reply"] if step else None,
        "verdict": verdict,
        "usage": step["usage"] if step else None,
        "cost_usd": step["cost_usd"] if step else None,
    }


def is_about(row: Row, question: Question) -> bool:
    return question_fields(question).items() <= row.items()


def about(question: Question, row: Row) -> Row:
    """`row` with the question as it now stands. It gets its mark when it is written."""
    return cast(Row, {**row, **question_fields(question), "time": now()})
