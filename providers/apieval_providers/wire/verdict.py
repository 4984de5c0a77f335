"""Whether a whole response is the model's answer, an outage, or a sign of a server's bad set-up."""

import re
from dataclasses import replace

from apieval_providers.contract import Failure, FailureKind, Reply
from apieval_providers.wire.thoughts import split_thoughts
from apieval_providers.wire.usage import covers

_PARSER = "Check the server's reasoning parser (--reasoning-parser on vLLM and SGLang) and chat template."
ANSWER_AS_THOUGHTS = f"The server filed some answers as reasoning, and they were read from there. {_PARSER}"
ONLY_THOUGHTS = f"Some replies ended normally with reasoning but no answer, and count as wrong. {_PARSER}"
SAID_NOTHING = "Some replies were empty although output tokens were billed, and count as wrong."

_SYMBOL = r"(?:[A-Z]|\d{1,3})"
# Only letters or numbers, perhaps announced, or one option in full. Anything freer may be a thought.
_PLAIN_ANSWER = re.compile(
    rf"""\W*(?i:(?:the\s)?(?:(?:final|correct|best)\s)?(?:answer|option)(?:\sis)?\W+)?
    (?:{_SYMBOL}(?:\W+{_SYMBOL})*\W*|[A-Z][.)]\ [^.?\n]+\.?)""",
    re.VERBOSE,
)
_LONGEST_PLAIN_ANSWER = 120


def outage(what: str) -> Failure:
    return Failure(FailureKind.TRANSIENT, what, uncertain=True)


def empty() -> Failure:
    return outage("an empty response, with no sign that a model finished")


def unreadable(what: str) -> Failure:
    return Failure(FailureKind.UNREADABLE, f"a response that apieval cannot read ({what})", uncertain=True)


def called_a_tool() -> Failure:
    said = "the model called a tool, and this run offers none. Take any `tools` out of --extra-body or the gateway"
    return Failure(FailureKind.UNREADABLE, said, uncertain=True)


def is_empty(reply: Reply) -> bool:
    return reply.outcome == "answered" and not reply.text.strip() and not reply.tool_use


def judged(reply: Reply) -> Reply:
    """`reply` as the API gave it, with its thoughts set apart and its doubts said. Raises if no model answered."""
    if reply.usage and not covers(reply.usage, reply):
        reply = replace(reply, usage=None)
    filed = (reply.thoughts or "").strip()
    # A server without a reasoning parser leaves the thoughts in the text.
    text, inline = split_thoughts(reply.text)
    reply = replace(reply, text=text, thoughts=((reply.thoughts or "") + inline).strip() or None)
    if not is_empty(reply):
        return reply
    # A model that chooses to say nothing still stops, and is billed a token for that.
    if reply.stop_reason is None or not (reply.thoughts or (reply.usage and reply.usage.output_tokens)):
        raise empty()
    if not inline and len(filed) <= _LONGEST_PLAIN_ANSWER and _PLAIN_ANSWER.fullmatch(filed):
        return replace(reply, text=filed, thoughts=None, warnings=(*reply.warnings, ANSWER_AS_THOUGHTS))
    return replace(reply, warnings=(*reply.warnings, ONLY_THOUGHTS if reply.thoughts else SAID_NOTHING))
