"""What is left to do: which questions the ledger or the cache has answered."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from apieval.client.model import Model
from apieval.core.call import Call, Step
from apieval.core.question import Question
from apieval.core.records import CacheEntry, Row, key_of
from apieval.run.pending import PendingQuestion, about, is_about, stored_in
from apieval.run.strategy import strategy_for
from apieval_providers.contract import Reply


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

    def drop(self, ids: Collection[str]) -> None:
        self.questions = {place: question for place, question in self.questions.items() if question.id not in ids}
        for rows in (self.kept, self.free, self.superseded):
            rows[:] = [row for row in rows if row["id"] not in ids]
        self.pending = [pending for pending in self.pending if pending.question.id not in ids]


def make_plan(
    questions: dict[int, Question],
    repeats: int,
    rows: Sequence[Row],
    model: Model,
    output_limits: Sequence[int],
    recall: Callable[[Call], Step | None],
) -> Plan:
    plan, strategy = Plan(questions), strategy_for(model, output_limits)
    history: dict[tuple[str, int], list[Row]] = defaultdict(list)
    for row in rows:
        history[row["id"], row["repeat"]].append(row)

    def recall_from(stored: Mapping[str, tuple[CacheEntry, Reply]], call: Call) -> Step | None:
        # A row keeps only the last of the limits that a truncated call went through.
        higher = [limit for limit in output_limits if limit > call.max_output_tokens and call.purpose != "verdict"]
        for limit in reversed([call.max_output_tokens, *higher] if stored else []):
            if (key := model.key(raised := call._replace(max_output_tokens=limit))) in stored:
                return Step(raised, key, *stored[key])
        return recall(call)

    failed_before: list[PendingQuestion] = []
    for question in questions.values():
        for repeat in range(repeats):
            pending, earlier = PendingQuestion(question, repeat, strategy), history.get((question.id, repeat), [])
            call = pending.follow(partial(recall_from, dict(pair for row in earlier for pair in stored_in(row))))
            last, keys = (earlier[-1], pending.outcome_keys(model)) if earlier else (None, [])
            if last and key_of(last) not in keys:
                plan.outdated.append((question.id, key_of(last)))
            elif last and call:
                plan.superseded.append(last)
            if call:
                (failed_before if last and last["status"] == "failed" else plan.pending).append(pending)
            elif not last or last["status"] == "failed" or (key_of(last), last["reply"]) != (keys[-1], pending.reply):
                plan.free.append(pending.final_row(model))
            elif is_about(last, question):
                plan.kept.append(last)
            else:
                # A corrected gold answer changes no request, only the mark.
                plan.free.append(about(question, last))
    # Questions that fail for good must not stand in the way of the others.
    plan.pending += failed_before
    return plan
