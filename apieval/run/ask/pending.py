"""One question on its way to an outcome, and the ledger row that it ends in."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast

from apieval.client.model import Model
from apieval.core.call import Call, Step
from apieval.core.question import Question, question_fields
from apieval.core.rows import Judgement, Row, outcome_key, usage_record
from apieval.files import now
from apieval.run.ask.strategy import Strategy, by_model, verdict_of

# It opens what is said of the judge, and not of the model under test.
JUDGE = "The judge: "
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


@dataclass(eq=False, slots=True)
class PendingQuestion:
    question: Question
    repeat: int
    strategy: Strategy
    steps: list[Step] = field(default_factory=list)
    attempts: int = 0

    def next_call(self) -> Call | None:
        call = self.strategy(self.question, self.steps)
        # Repeats that gave one reply share its verdict.
        return call._replace(repeat=self.repeat) if call and call.purpose != "verdict" else call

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
        if not verdicts and not (call and call.purpose == "verdict"):
            return [*(step.key for step in answers), *([model.key(call)] if call else [])]
        keys = [*(step.key for step in verdicts), *([model.key(call)] if call else [])]
        return [outcome_key(answers[-1].key, key) for key in keys]

    def final_row(self, model: Model) -> Row:
        answers, verdicts = by_model(self.steps)
        row = self._answered(model, answers[-1])
        if verdicts:
            call, _, entry, reply, _ = verdicts[-1]
            row["judge"] = _judgement(model, call) | {"reply": reply.text, "cost_usd": entry["cost_usd"]}
            row["judge"]["usage"] = usage_record(reply.usage) if reply.usage else None
            row["judge"]["verdict"] = verdict = verdict_of(self.question, answers[-1], verdicts[-1])
            if verdict is None:
                why = "cannot be read" if reply.outcome == "answered" else f"was {reply.outcome}"
                row |= {"status": "failed", "error": f"the judge's verdict {why}"}
        return about(self.question, row)

    def failed_row(self, model: Model, error: str) -> Row:
        call = self.next_call()
        assert call
        if call.purpose == "verdict":
            row = self._answered(model, by_model(self.steps)[0][-1]) | {"judge": _judgement(model, call)}
        else:
            row = self._row(model, call, model.key(call))
        return about(self.question, row | {"status": "failed", "error": error})

    def _answered(self, model: Model, step: Step) -> Row:
        call, key, entry, reply, cached = step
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
        return row

    def _row(self, model: Model, call: Call, key: str) -> Row:
        row = _BLANK | {"repeat": self.repeat, "key": key, "cached": False, "attempts": self.attempts}
        row |= {"settings": model.settings | model.sent | {"max_output_tokens": call.max_output_tokens}}
        row["prompt"] = call.text
        for step in self.steps:
            whose = JUDGE * (step.call.purpose == "verdict")
            for kind, text in step.entry.get("warnings", {}).items():
                row.setdefault("warnings", {})[whose + kind] = whose + text
            if step.call.purpose == "description" and step.reply.outcome == "answered":
                row |= {"description": step.reply.text.strip(), "description_key": step.key}
                row["description_usage"] = usage_record(step.reply.usage) if step.reply.usage else None
                row["description_cost_usd"] = step.entry["cost_usd"]
        return row


def _judgement(model: Model, call: Call) -> Judgement:
    asked = {"model": model.asked(call).config.model, "key": model.key(call), "prompt": call.text}
    return cast(Judgement, asked | dict.fromkeys(["reply", "verdict", "usage", "cost_usd"]))


def is_about(row: Row, question: Question) -> bool:
    return question_fields(question).items() <= {"tags": {}, "marking": {}, **row}.items()


def about(question: Question, row: Row) -> Row:
    """`row` with the question as it now stands. It gets its mark when it is written."""
    return cast(Row, {**row, **question_fields(question), "time": now()})
