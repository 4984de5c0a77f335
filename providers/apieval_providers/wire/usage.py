"""Whether a response's account of its own cost can be believed. None means unknown, never free."""

from dataclasses import replace
from typing import Any

from apieval_providers.contract import Reply, Usage
from apieval_providers.json_values import dig

# No single request comes near these.
_MOST_TOKENS, _MOST_USD = 10**9, 10_000
# No tokeniser packs this many characters into a token over a long text.
_CHARACTERS_A_TOKEN, _SHORT_TEXT = 20, 1000


def counted(
    inputs: list[Any],
    outputs: list[Any],
    *,
    total: Any = None,
    thinking: Any = None,
    cache_read: Any = None,
    cache_write: Any = None,
    audio: Any = None,
) -> Usage | None:
    """`inputs` and `outputs` are the reported counts that add up to each side. One that is left out is None."""
    parts = [thinking, cache_read, cache_write, audio]
    if not all(count is None or _is_count(count) for count in [*inputs, *outputs, total, *parts]):
        return None
    if inputs[0] is None or (total is None and all(count is None for count in outputs)):
        return None
    taken, given = (sum(int(count or 0) for count in side) for side in (inputs, outputs))
    usage = Usage(taken, given, *(int(count or 0) for count in parts))
    if not taken or max(usage.cache_read_tokens, usage.cache_write_tokens, usage.audio_tokens) > taken:
        return None
    if total is not None and total < taken + given:
        return None
    # Some servers count reasoning beside the output, or only in the total.
    beside = usage.thinking_tokens if usage.thinking_tokens > given else 0
    return replace(usage, output_tokens=max(given + beside, int(total or 0) - taken))


def covers(usage: Usage, reply: Reply) -> bool:
    """Whether so few output tokens could have made this reply."""
    if not usage.output_tokens:
        return reply.outcome == "refused" or not (reply.text or reply.thoughts or reply.outcome == "truncated")
    return len(reply.text) <= _SHORT_TEXT + _CHARACTERS_A_TOKEN * usage.output_tokens


def charge(counts: Any, *, free: bool) -> float | None:
    """What a chat response's `usage` says was charged. Only a `free` model can cost nothing."""
    fee = dig(counts, "cost")
    if not _is_amount(fee, _MOST_USD):
        return None
    if not dig(counts, "is_byok"):
        return float(fee) if fee or free else None
    # With the user's own provider key, `cost` is only the router's fee.
    upstream = dig(counts, "cost_details", "upstream_inference_cost")
    return float(fee + upstream) if _is_amount(upstream, _MOST_USD) and upstream else None


def _is_amount(value: Any, most: float) -> bool:
    return type(value) in (int, float) and 0 <= value <= most


def _is_count(value: Any) -> bool:
    return _is_amount(value, _MOST_TOKENS) and value == int(value)
