"""What is left to do: which questions the ledger or the cache has answered."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from apieval.answers.marking import mark, with_mark
from apieval.client.model import Model
from apieval.core.question import Question, in_groups
from apieval.core.rows import Row, key_of
from apieval.run.ask.pending import PendingQuestion, about, askings, is_about
from apieval.run.ask.strategy import strategy_for
from apieval.run.ledger_replies import LedgerReplies, Stores

_WITHDRAWN = "its stored answer was spoiled or came from other weights, and it has not been asked again yet"


@dataclass
class Plan:
    # By their place in the order of asking.
    questions: dict[int, Question]
    # Outcomes that the ledger has, and those that it is about to get at no cost.
    kept: list[Row] = field(default_factory=list)
    free: list[Row] = field(default_factory=list)
    # The last rows of pending questions, such as failures, which count until they are replaced.
    superseded: list[Row] = field(default_factory=list)
    pending: list[PendingQuestion] = field(default_factory=list)
    # The id and outcome key of ledger rows that answer a request which is no longer the question's.
    outdated: list[tuple[str, str]] = field(default_factory=list)
    # Failed rows that take back stale answers, in case the run stops before it asks again.
    withdrawn: list[Row] = field(default_factory=list)

    def drop(self, unusable: Collection[str]) -> None:
        """These questions, and the rest of their groups."""
        groups = in_groups(list(self.questions.values()))
        ids = {question.id for group in groups if any(one.id in unusable for one in group) for question in group}
        self.questions = {place: question for place, question in self.questions.items() if question.id not in ids}
        for rows in (self.kept, self.free, self.superseded, self.withdrawn):
            rows[:] = [row for row in rows if row["id"] not in ids]
        self.pending = [pending for pending in self.pending if pending.question.id not in ids]


def make_plan(
    questions: dict[int, Question],
    repeats: int,
    rows: Sequence[Row],
    model: Model,
    stores: Stores,
) -> Plan:
    plan, strategy = Plan(questions), strategy_for(model)
    history: dict[tuple[str, int], list[Row]] = defaultdict(list)
    for row in rows:
        history[row["id"], row["repeat"]].append(row)

    failed_before: list[PendingQuestion] = []
    for question in questions.values():
        for pending in askings(question, repeats, strategy, circular=model.config.circular):
            earlier = history.get((question.id, pending.repeat), [])
            ledger = LedgerReplies(earlier, model, stores)
            call = pending.follow(ledger.recall)
            last = earlier[-1] if earlier else None
            keys = pending.outcome_keys(model) if earlier else []
            # A stale row is withdrawn, not listed as outdated: asking again may well lead to the same key.
            if last and call and ledger.met_stale:
                failed = pending.failed_row(model, _WITHDRAWN)
                if last["status"] != "failed" or key_of(last) != key_of(failed):
                    plan.withdrawn.append(last := with_mark(failed, mark(failed)))
                plan.superseded.append(last)
            elif last and (key_of(last) not in keys or (call and last["status"] != "failed")):
                plan.outdated.append((question.id, key_of(last)))
            elif last and call:
                plan.superseded.append(last)
            if call:
                (failed_before if earlier and earlier[-1]["status"] == "failed" else plan.pending).append(pending)
            elif not last or ledger.met_stale or not _is_outcome(last, keys[-1], pending.reply):
                plan.free.append(pending.final_row(model))
            elif is_about(last, pending.question):
                plan.kept.append(last)
            else:
                # A corrected gold answer changes no request, only the mark.
                plan.free.append(about(pending.question, last))
    # Questions that fail for good must not stand in the way of the others.
    plan.pending += failed_before
    return plan


def _is_outcome(row: Row, key: str, reply: str) -> bool:
    return row["status"] != "failed" and (key_of(row), row["reply"]) == (key, reply)
