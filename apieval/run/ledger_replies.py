"""The steps that a question's ledger rows hold. With them a run goes on even if the cache is gone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from apieval.client.model import Model
from apieval.client.stored import serves_limit
from apieval.core.call import Call, Step
from apieval.core.rows import CacheEntry, Row, StepRecord, steps_of
from apieval_providers.contract import Reply, ToolCall, ToolUse, Usage


class Stores(Protocol):
    """Where a run's other replies are."""

    def stored(self, call: Call) -> Step | None: ...

    def is_stale(self, step: Step) -> bool: ...


class LedgerReplies:
    def __init__(self, rows: Sequence[Row], model: Model, stores: Stores) -> None:
        self._history = [steps_of(row) for row in reversed(rows)]
        self._model = model
        self._stores = stores
        # Whether it has held back a step that must be asked again.
        self.met_stale = False

    def recall(self, call: Call) -> Step | None:
        """From the newest row that has it, or else from the stores."""
        for step in self._serving(call):
            if not self._stores.is_stale(step):
                return step
            self.met_stale = True
        return self._stores.stored(call)

    def _serving(self, call: Call) -> Iterator[Step]:
        if not self._history:
            return
        limits = {stored["max_output_tokens"] for steps in self._history for stored in steps} | {call.max_output_tokens}
        forms = [call._replace(max_output_tokens=limit) for limit in limits if limit]
        by_key = {self._model.key(form): form for form in forms}
        for steps in self._history:
            found = [as_step(by_key[stored["key"]], stored) for stored in steps if stored["key"] in by_key]
            yield from (step for step in found if serves_limit(step, call))
            # A folder's limit is never lowered, so this is a second try whose first the row does not hold.
            if len(found) == 1 and found[0].call.max_output_tokens > call.max_output_tokens:
                yield found[0]


def as_step(call: Call, stored: StepRecord) -> Step:
    usage = Usage(**stored["usage"]) if stored["usage"] else None
    reply = Reply(
        stored["status"], stored["reply"] or "", stored["model"], usage, stored["stop_reason"], stored["thoughts"]
    )
    if use := stored["tool_use"]:
        reply = replace(reply, tool_use=ToolUse(tuple(ToolCall(**one) for one in use["calls"]), use["verbatim"]))
    entry = CacheEntry(
        media=stored["media"] or {"kind": "none", "frames": 0},
        cost_usd=stored["cost_usd"],
        latency_s=stored["latency_s"],
        tier=stored["tier"] or "standard",
        warnings=stored["warnings"] or {},
        weights=stored["weights"],
        received=stored["received"],
    )
    return Step(call, stored["key"], entry, reply)
