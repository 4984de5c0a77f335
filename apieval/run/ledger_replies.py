"""The replies that ledger rows hold. With them a run goes on even if the cache is gone."""

from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from apieval.client.model import Model
from apieval.client.server_check import is_spoiled
from apieval.core.call import Call, Step
from apieval.core.rows import CacheEntry, Row, UsageRecord
from apieval.run.ask.pending import JUDGE
from apieval_providers.contract import Reply, Usage

# A row does not say which try gave its verdict, so this many are looked for.
_VERDICT_TRIES = 8


class LedgerReplies:
    def __init__(self, rows: Iterable[Row], model: Model, output_limits: Sequence[int] = ()) -> None:
        self._stored = dict(pair for row in rows for pair in _stored_in(row))
        self._model, self._limits = model, output_limits
        # Whether it has held back a reply that a server had spoiled.
        self.met_spoiled = False

    def recall(self, call: Call) -> Step | None:
        for made in self._forms_of(call) if self._stored else []:
            if (key := self._model.key(made)) in self._stored:
                step = Step(made, key, *self._stored[key])
                if not is_spoiled(self._model.asked(call), step):
                    return step
                self.met_spoiled = True
        return None

    def _forms_of(self, call: Call) -> list[Call]:
        """A row keeps only the last try of a verdict, and the last limit that a truncated call went through."""
        if call.purpose == "verdict":
            return [call._replace(repeat=call.repeat + later) for later in range(_VERDICT_TRIES)]
        higher = [limit for limit in reversed(self._limits) if limit > call.max_output_tokens]
        return [*(call._replace(max_output_tokens=limit) for limit in higher), call]


def _stored_in(row: Row) -> Iterator[tuple[str, tuple[CacheEntry, Reply]]]:
    if "description_key" in row:
        reply = Reply("answered", row["description"], None, _usage(row["description_usage"]))
        yield row["description_key"], (_entry(row, row["description_cost_usd"]), reply)
    # The first release took an empty response for an answer, even when nothing showed that a model had run.
    wrote = row["reply"] or row["thoughts"] or (row["usage"] and row["usage"]["output_tokens"])
    empty = row["status"] == "answered" and not wrote
    # A question that the judge failed has its answer all the same.
    status = "answered" if "judge" in row else row["status"]
    if status != "failed" and not empty:
        reply = Reply(
            status, row["reply"] or "", row["model"], _usage(row["usage"]), row["stop_reason"], row["thoughts"]
        )
        yield row["key"], (_entry(row, row["cost_usd"]), reply)
    if (judge := row.get("judge")) and judge["reply"] is not None:
        # Whatever was wrong with a reply that gave no verdict, it must give none now either.
        reply = Reply("answered" if judge["verdict"] else "refused", judge["reply"], None, _usage(judge["usage"]))
        yield judge["key"], (_entry(row, judge["cost_usd"], JUDGE), reply)


def _entry(row: Row, cost_usd: float | None, whose: str = "") -> CacheEntry:
    # A judge is shown no frames.
    media = {} if whose else row["media"] or {}
    facts = {"media": media, "tier": row["tier"], "latency_s": row["latency_s"], "cost_usd": cost_usd}
    found = row.get("warnings", {}).items()
    own = {k.removeprefix(whose): text.removeprefix(whose) for k, text in found if k.startswith(JUDGE) == bool(whose)}
    return cast(CacheEntry, facts | {"warnings": own})


def _usage(counts: UsageRecord | None) -> Usage | None:
    return Usage(**counts) if counts else None
