"""Holding each reply against what was sent."""

import re
from collections.abc import Iterator

from apieval.client.model import Model, frame_sizes
from apieval.client.money.tariff import is_far_past
from apieval.core.config import RunConfig
from apieval.core.rows import CacheEntry, MediaRecord
from apieval.text import plural
from apieval_providers.contract import Reply
from apieval_providers.local import server as local

# Of what a documented formula gives for all but one frame.
_LEAST_SHARE = 0.85
# Most models take at least this share of what we expect of a frame at its full size.
_FAR_FEWER = 0.25


def contradictions(model: Model, entry: CacheEntry, reply: Reply) -> Iterator[tuple[str, str]]:
    """Each with a name for its kind, so that it is said once."""
    config, usage, media, fields = model.config, reply.usage, entry["media"], entry["fields"]
    text = fields["prompt"] + media.get("subtitles", "")
    tokens = model.tokens(text, bool(fields["answer_format"]), frame_sizes(media), media.get("seconds", 0))
    limit = fields["max_output_tokens"]
    if "thinned_from" in media:
        yield "thinned", "Some clips got fewer frames to fit a request. Rows say so in media.thinned_from."
    if "capped_from" in media:
        yield "capped", capped_warning(config)
    for warning in reply.warnings:
        remedy = f" {local.PARSER_REMEDY}" if warning == local.ONLY_REASONING else ""
        yield re.sub(r"\W+|\d+", " ", warning)[:40], warning + remedy
    # A server may add a date or a revision to the name, or leave off its publisher.
    asked, served = (re.sub(r".*/|@.*", "", name).lower() for name in (config.model, reply.model or ""))
    if served and not (served.startswith(asked) or asked.startswith(served) or asked.endswith("latest")):
        yield "other model", f"{config.model} was asked for, and the server answered as {reply.model}."
    if config.effort == "none" and (reply.thoughts or (usage and usage.thinking_tokens)):
        yield "thinking", "The model thought although --effort is none. The server may ignore that switch."
    if usage is None or reply.outcome == "refused":
        return
    if media["frames"] and usage.input_tokens < max(tokens.least, _fewest_tokens(model, media)):
        yield (
            "too few tokens",
            f"A request with {media['frames']} frames was counted as {usage.input_tokens:,} input tokens, where "
            f"about {tokens.likely:,} were expected. The model may not have seen every frame: try `apieval doctor`.",
        )
    elif shrunk := _shrunk(model, media, usage.input_tokens):
        yield "shrunk", shrunk
    if usage.input_tokens > tokens.most and not config.server:
        yield (
            "too many tokens",
            f"A request was billed {usage.input_tokens:,} input tokens, over our bound of {tokens.most:,}. "
            "The bound has been raised for the requests that follow.",
        )
    if is_far_past(usage.output_tokens, limit):
        yield (
            "output",
            f"A reply took {usage.output_tokens:,} tokens, over the limit of {limit:,}. The server ignores the limit, "
            "so a capped run sends one request at a time.",
        )


def capped_warning(config: RunConfig) -> str:
    wanted = f"--fps-rule {config.fps_rule}" if config.fps_rule else f"--fps {config.fps:g}"
    return (
        f"Some clips get fewer than {wanted}, to stay within --max-frames {config.max_frames}. "
        "Their rows have the real rate in media.fps."
    )


def _shrunk(model: Model, media: MediaRecord, counted: int) -> str | None:
    """A local model's processor may make frames smaller than the ledger says that they were sent."""
    if not model.provider.self_hosted or not (sizes := frame_sizes(media)):
        return None
    family, pixels = model.provider.family, sum(width * height for width, height in sizes)
    said = f"{plural(len(sizes), 'frame')} of {media['width']}x{media['height']} took {counted:,} input tokens"
    if not (family.pixels_a_token and media["kind"] == "video"):
        needed = model.provider.tokens(sizes, 0).likely
        far_fewer = f"{said}, where most models take about {needed:,}. The model sees them smaller than they were sent."
        return far_fewer if counted < _FAR_FEWER * needed else None
    if counted >= _LEAST_SHARE * (needed := pixels // family.pixels_a_token):
        return None
    scale = (counted / needed) ** 0.5
    flag = "--mm-process-config" if model.config.server == "sglang" else "--mm-processor-kwargs"
    return (
        f"{said}, and need {needed:,} at that size. The server shrank them to at most "
        f"{media['width'] * scale:.0f}x{media['height'] * scale:.0f}. Its {flag} sets the budget."
    )


def _fewest_tokens(model: Model, media: MediaRecord) -> float:
    """A server that samples a video itself may take a frame fewer than we count, but not a lower rate."""
    if media["kind"] != "video" or model.provider.limits.video != "source":
        return 0
    return _LEAST_SHARE * model.provider.tokens(frame_sizes(media)[1:], 0).likely
