"""Which call a question makes next. A strategy is a pure function of the question and its steps so far."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

from apieval.answers.judging import judge_prompt, read_verdict
from apieval.answers.marking import KINDS
from apieval.benchmarks import prompts
from apieval.client.model import Model
from apieval.core.call import Call, Step
from apieval.core.config import RunConfig
from apieval.core.question import Question, question_fields
from apieval.core.rows import Row
from apieval.files import Json

# None ends the question.
Strategy = Callable[[Question, Sequence[Step]], Call | None]
# The templates that a strategy needs besides the benchmark's own.
TEMPLATES = {
    "describe-first": {
        "describe": (
            "List what happens in this video, in order. "
            "Write one numbered line for each clip or event, with fewer than ten words on a line."
        ),
        "described": "{prompt}\n\nYour notes on the video:\n{description}\n\n{last_line}",
    }
}


def strategy_for(model: Model, output_limits: Sequence[int]) -> Strategy:
    """`output_limits` are the run's own, then each that `--redo truncated` has added."""
    answering = partial(_with_more_room, partial(_STRATEGIES[model.config.strategy], model.config), output_limits)
    if not model.judge:
        return answering
    return partial(_then_judged, answering, model.judge.config.max_output_tokens, model.judges_unparsed)


def by_model(steps: Sequence[Step]) -> tuple[Sequence[Step], Sequence[Step]]:
    """The steps of the model under test, and the judge's."""
    count = sum(step.call.purpose != "verdict" for step in steps)
    return steps[:count], steps[count:]


def verdict_of(question: Question, answer: Step, judged: Step) -> Json | None:
    """None if it cannot be read."""
    finished = judged.reply.outcome == "answered"
    return read_verdict(judged.reply.text, _as_row(question, answer)) if finished else None


def next_verdict(prompt: str, output_limit: int, question: Question, steps: Sequence[Step]) -> Call | None:
    """An unreadable verdict fails the question for now. A later start finds it stored, and asks once more."""
    answers, verdicts = by_model(steps)
    if verdicts and not (verdicts[-1].cached and verdict_of(question, answers[-1], verdicts[-1]) is None):
        return None
    tries = verdicts[-1].call.repeat + 1 if verdicts else 0
    return Call(question.id, prompt, (), output_limit, repeat=tries, purpose="verdict")


def looks_first(strategy: str) -> bool:
    """Whether it needs the video for a step of its own."""
    return strategy != "direct"


def _direct(config: RunConfig, question: Question, steps: Sequence[Step]) -> Call | None:
    if steps:
        return None
    text = prompts.render(prompts.template_for(question, config.prompts, config.custom_prompts), question)
    form = KINDS[question.kind].constraint(question) if config.constrain else None
    return Call(question.id, text, question.segments, config.max_output_tokens, form)


def _describe_first(config: RunConfig, question: Question, steps: Sequence[Step]) -> Call | None:
    templates = config.prompts | config.custom_prompts
    if not steps:
        text = prompts.fill(templates["describe"], {"clips": str(len(question.segments))})
        return Call(question.id, text, question.segments, config.max_output_tokens, purpose="description")
    description = steps[-1].reply
    if description.outcome != "answered" or steps[-1].call.purpose != "description":
        return None
    call = _direct(config, question, [])
    assert call
    values = {"prompt": call.text, "description": description.text.strip(), "last_line": call.text.splitlines()[-1]}
    return call._replace(text=prompts.fill(templates["described"], values))


def _with_more_room(
    strategy: Strategy, limits: Sequence[int], question: Question, steps: Sequence[Step]
) -> Call | None:
    if steps and steps[-1].reply.outcome == "truncated":
        cut = steps[-1].call
        if higher := [limit for limit in limits if limit > cut.max_output_tokens]:
            return cut._replace(max_output_tokens=higher[0])
    return strategy(question, steps)


def _then_judged(
    strategy: Strategy, output_limit: int, unparsed: bool, question: Question, steps: Sequence[Step]
) -> Call | None:
    answers, _ = by_model(steps)
    if call := strategy(question, answers):
        return call
    prompt = judge_prompt(_as_row(question, answers[-1]), unparsed=unparsed)
    return next_verdict(prompt, output_limit, question, steps) if prompt else None


def _as_row(question: Question, answer: Step) -> Row:
    return cast(Row, {**question_fields(question), "status": answer.reply.outcome, "reply": answer.reply.text})


_STRATEGIES = {"direct": _direct, "describe-first": _describe_first}
