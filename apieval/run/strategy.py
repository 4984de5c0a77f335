"""Which call a question makes next. A strategy is a pure function of the question and its steps so far."""

from collections.abc import Callable, Sequence
from functools import partial

from apieval.answers.marking import KINDS
from apieval.benchmarks import prompts
from apieval.core.call import Call, Step
from apieval.core.config import RunConfig
from apieval.core.question import Question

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


def strategy_for(config: RunConfig, output_limits: Sequence[int]) -> Strategy:
    """`output_limits` are the run's own, then each that `--redo truncated` has added."""
    return partial(_with_more_room, partial(_STRATEGIES[config.strategy], config), output_limits)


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


_STRATEGIES = {"direct": _direct, "describe-first": _describe_first}
