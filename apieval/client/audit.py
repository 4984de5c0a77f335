"""Holding each reply against what was sent."""

from collections.abc import Iterator

from apieval.files import Json
from apieval.run.resolve import RunConfig
from apieval_providers.contract import Reply, Tokens


def contradictions(
    setup: RunConfig, row_media: Json, tokens: Tokens, limit: int, reply: Reply
) -> Iterator[tuple[str, str]]:
    """Each with a name for its kind, so that it is said once."""
    usage = reply.usage
    if setup.effort == "none" and (reply.thoughts or (usage and usage.thinking_tokens)):
        yield "thinking", "The model thought although --effort is none. The server may ignore that switch."
    if usage is None or reply.outcome == "refused":
        return
    if row_media["frames"] and usage.input_tokens < tokens.least:
        yield (
            "too few tokens",
            f"A request with {row_media['frames']} frames was counted as {usage.input_tokens:,} input tokens, where "
            f"about {tokens.likely:,} were expected. The model may not have seen every frame: try `apieval doctor`.",
        )
    if usage.input_tokens > tokens.most and not setup.server:
        yield (
            "too many tokens",
            f"A request was billed {usage.input_tokens:,} input tokens, over our bound of {tokens.most:,}. "
            "The bound has been raised for the requests that follow.",
        )
    if usage.output_tokens > limit * 1.05 + 16:
        yield (
            "output",
            f"A reply took {usage.output_tokens:,} tokens, over the limit of {limit:,}. A cap relies on that limit.",
        )
