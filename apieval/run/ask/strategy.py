"""Which call a question makes next. A strategy is a pure function of the question and its steps so far."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

from apieval.answers.judging import judge_prompt, read_verdict
from apieval.answers.kinds.kind import Parser
from apieval.answers.marking import KINDS
from apieval.benchmarks import prompts
from apieval.client.model import Model
from apieval.core.call import Call, Step, one_turn
from apieval.core.config import RunConfig
from apieval.core.external import is_external
from apieval.core.question import Question, question_fields
from apieval.core.rows import CacheEntry, Row
from apieval.files import Json
from apieval.run.ask import looking
from apieval_providers.contract import Reply, ToolCall, ToolUse, Usage

# In place of a reply that has not come: one of about 100 tokens, and one that the output limit cut.
_USUAL = Reply("answered", "w" * 500, None, None)
_CUT = Reply("truncated", "", None, None)
# A call that gets no frames, after which the model has the most turns and frames left.
_CALLS = Reply("answered", "", None, Usage(0, 100), tool_use=ToolUse((ToolCall("", "", ""),), "[]"))
_NO_ENTRY = CacheEntry(media={}, cost_usd=None, latency_s=None, tier="standard", warnings={})


class Foreseen(NamedTuple):
    call: Call
    # The input tokens that earlier replies, which have not come yet, may add to it.
    unknown_tokens: int = 0
    # It is the call before it again, with a higher output limit.
    is_second_try: bool = False


class Strategy(ABC):
    @abstractmethod
    def next(self, question: Question, steps: Sequence[Step]) -> Call | None:
        """None ends the question."""

    def most(self, question: Question, steps: Sequence[Step] = ()) -> Iterator[Foreseen]:
        """The calls that may follow at worst. A strategy whose calls depend on what a reply says must override this."""
        unknown_tokens = 0
        while call := self.next(question, steps):
            yield Foreseen(call, unknown_tokens)
            if again := self.next(question, [*steps, Step(call, "", _NO_ENTRY, _CUT, cached=False)]):
                yield Foreseen(again, unknown_tokens, is_second_try=True)
            steps = [*steps, Step(call, "", _NO_ENTRY, _CALLS if call.spare_frames else _USUAL, cached=False)]
            written = (again or call).max_output_tokens
            unknown_tokens += looking.most_exchanged(written) if call.spare_frames else written


@dataclass(frozen=True)
class _Direct(Strategy):
    config: RunConfig

    def next(self, question: Question, steps: Sequence[Step]) -> Call | None:
        return None if steps else _asking(self.config, question)


@dataclass(frozen=True)
class _DescribeFirst(Strategy):
    config: RunConfig

    def next(self, question: Question, steps: Sequence[Step]) -> Call | None:
        config = self.config
        templates = config.prompts | config.custom_prompts
        if not steps:
            text = prompts.fill(templates["describe"], {"clips": str(len(question.segments))})
            return Call(question.id, one_turn(text, question.segments), config.max_output_tokens, purpose="description")
        description = steps[-1].reply
        if description.outcome != "answered" or steps[-1].call.purpose != "description":
            return None
        call = _asking(config, question)
        values = {"prompt": call.text, "description": description.text.strip(), "last_line": call.text.splitlines()[-1]}
        return call._replace(
            turns=one_turn(prompts.fill(templates["described"], values), question.segments, question.images)
        )


@dataclass(frozen=True)
class _LookCloser(Strategy):
    config: RunConfig

    def next(self, question: Question, steps: Sequence[Step]) -> Call | None:
        config = self.config
        call = _asking(config, question)
        values = {"prompt": call.text, "turns": str((config.max_turns or 0) - 1), "frames": str(config.look_frames)}
        values["share"] = str(looking.frames_a_call(config))
        text = prompts.fill((config.prompts | config.custom_prompts)["look_closer"], values)
        first = call._replace(turns=one_turn(text, question.segments, question.images))
        return looking.next_turn(first, steps, config)


@dataclass(frozen=True)
class _WithMoreRoom(Strategy):
    """A reply that our own default limit cut says nothing of the model."""

    inner: Strategy
    second_limit: int
    # Another tool's task marks a cut reply, and its limit is meant for the answer alone, which thinking can use up.
    only_if_empty: bool

    def next(self, question: Question, steps: Sequence[Step]) -> Call | None:
        if steps and self.only_if_empty and steps[-1].reply.text.strip():
            return self.inner.next(question, steps)
        if steps and steps[-1].reply.outcome == "truncated" and steps[-1].call.max_output_tokens < self.second_limit:
            return steps[-1].call._replace(max_output_tokens=self.second_limit)
        return self.inner.next(question, steps)


@dataclass(frozen=True)
class _Judged(Strategy):
    inner: Strategy
    output_limit: int
    unparsed: bool
    parser: Parser

    def next(self, question: Question, steps: Sequence[Step]) -> Call | None:
        answers, verdicts = by_model(steps)
        if call := self.inner.next(question, answers):
            return call
        # An unreadable verdict fails the question for now. A later start finds it stored, and asks once more.
        if verdicts and not (verdicts[-1].cached and verdict_of(question, answers[-1], verdicts[-1]) is None):
            return None
        if not (prompt := judge_prompt(_as_row(question, answers[-1]), unparsed=self.unparsed, parser=self.parser)):
            return None
        tries = len(verdicts)
        return Call(question.id, one_turn(prompt), self.output_limit, repeat=tries, purpose="verdict", model="judge")


def strategy_for(model: Model) -> Strategy:
    config = model.config
    # The agentic mode is one call, in which the server does the looking.
    own = {"describe-first": _DescribeFirst(config), "look-closer": _LookCloser(config)}
    strategy = own.get(config.strategy, _Direct(config))
    if model.second_limit:
        strategy = _WithMoreRoom(strategy, model.second_limit, is_external(config.benchmark))
    if model.judge:
        strategy = _Judged(strategy, model.judge.config.max_output_tokens, model.judges_unparsed, model.parser)
    return strategy


def by_model(steps: Sequence[Step]) -> tuple[Sequence[Step], Sequence[Step]]:
    """The steps of the model under test, and the judge's."""
    count = sum(step.call.model == "main" for step in steps)
    return steps[:count], steps[count:]


def verdict_of(question: Question, answer: Step, judged: Step) -> Json | None:
    """None if it cannot be read."""
    finished = judged.reply.outcome == "answered"
    return read_verdict(judged.reply.text, _as_row(question, answer)) if finished else None


def _asking(config: RunConfig, question: Question) -> Call:
    template = prompts.template_for(question, config.prompts, config.custom_prompts)
    text = prompts.render(template, question, config.option_label)
    form = KINDS[question.kind].constraint(question) if config.constrain else None
    return Call(question.id, one_turn(text, question.segments, question.images), config.max_output_tokens, form)


def _as_row(question: Question, answer: Step) -> Row:
    return cast(Row, {**question_fields(question), "status": answer.reply.outcome, "reply": answer.reply.text})
