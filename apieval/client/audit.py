"""Holding each reply against what was sent."""

import re
from collections.abc import Iterator

from apieval.client.model import Model, frame_sizes
from apieval.core.records import CacheEntry
from apieval_providers.contract import Reply


def contradictions(model: Model, entry: CacheEntry, reply: Reply) -> Iterator[tuple[str, str]]:
    """Each with a name for its kind, so that it is said once."""
    config, usage, media, fields = model.config, reply.usage, entry["media"], entry["fields"]
    tokens = model.tokens(fields["prompt"], bool(fields["answer_format"]), frame_sizes(media), media.get("seconds", 0))
    limit = fields["max_output_tokens"]
    if "thinned_from" in media:
        yield "thinned", "Some clips got fewer frames to fit a request. Rows say so in media.thinned_from."
    # A server may add a date or a revision to the name, or leave off its publisher.
    asked, served = (re.sub(r".*/|@.*", "", name).lower() for name in (config.model, reply.model or ""))
    if served and not (served.startswith(asked) or asked.startswith(served) or asked.endswith("latest")):
        yield "other model", f"{config.model} was asked for, and the server answered as {reply.model}."
    if config.effort == "none" and (reply.thoughts or (usage and usage.thinking_tokens)):
        yield "thinking", "The model thought although --effort is none. The server may ignore that switch."
    if usage is None or reply.outcome == "refused":
        return
    if media["frames"] and usage.input_tokens < tokens.least:
        yield (
            "too few tokens",
            f"A request with {media['frames']} frames was counted as {usage.input_tokens:,} input tokens, where "
            f"about {tokens.likely:,} were expected. The model may not have seen every frame: try `apieval doctor`.",
        )
    if usage.input_tokens > tokens.most and not config.server:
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
