"""Tokens and money before they are spent: the likely figure, and the worst case."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

from apieval.client.budget import Budget
from apieval.client.model import Model, coarse, frame_sizes
from apieval.client.tariff import Tariff
from apieval.core.call import Call, Step
from apieval.core.observer import Forecast
from apieval.core.records import CacheEntry, Row
from apieval.errors import ApievalError
from apieval.media.layout import Layout, lay_out
from apieval.media.videos import Videos
from apieval.run.pending import PendingQuestion
from apieval.scoring.marked_run import MarkedRun
from apieval_providers.contract import Reply, Usage

ENOUGH_REPLIES = 3
# In place of a reply that a later prompt holds: about 100 tokens.
_STAND_IN = Reply("answered", "w" * 500, None, None)


def forecast(
    pending: Sequence[PendingQuestion],
    run: MarkedRun,
    cached: int,
    model: Model,
    videos: Videos,
    tariff: Tariff,
    budget: Budget,
) -> Forecast:
    """`run` has the rows so far, of which `cached` have just come from the cache."""
    sample = [m.row for task in run.tasks for q in run.finished_prefix(task) for m in run.marked[q].values()]
    measured = _measured(sample, model) if pending else None
    scale, output = measured or (1, model.likely_output)
    likely: Counter[Usage] = Counter()
    bounds: Counter[Usage] = Counter()
    frames, capped, seen = 0, 0, set()
    for call, unknown_tokens in (remaining for one in pending for remaining in _remaining_calls(one)):
        if (key := model.key(call)) in seen:
            continue
        seen.add(key)
        layout = _checked_layout(call, model, videos)
        tokens = model.tokens(call.text, bool(call.answer_format), layout.sizes, layout.seconds)
        frames, capped = frames + len(layout.sizes), capped + bool(layout.capped_from)
        likely[Usage(coarse(tokens.likely * scale), round(min(output, call.max_output_tokens)))] += 1
        bounds[model.bound(tokens.most + unknown_tokens, call)] += 1
    prices, total = tariff.prices, len(run.record["order"]) * run.repeats
    tiers: dict[str, float] = (
        {on: sum(prices.cost(u, on) * n for u, n in likely.items()) for on in model.provider.tiers} if prices else {}
    )
    worst = {bound: tariff.worst(bound) or 0.0 for bound in bounds}
    return Forecast(
        questions=total,
        done=total - len(pending) - cached,
        cached=cached,
        requests=len(seen),
        frames=frames,
        input_tokens=sum(usage.input_tokens * count for usage, count in likely.items()),
        output_tokens=sum(usage.output_tokens * count for usage, count in likely.items()),
        from_real_usage=measured is not None,
        likely_usd=tiers.get(tariff.tier),
        worst_usd=sum(worst[bound] * count for bound, count in bounds.items()) if prices else None,
        worst_request_usd=max(worst.values(), default=0.0),
        tiers_usd=tiers,
        spent_usd=None if budget.own.unpriced else budget.own.committed,
        cap_usd=budget.cap,
        left_usd=budget.left,
        capped_requests=capped,
        priced_as=prices.record(tariff.tier).get("priced_as") if prices else None,
    )


def _remaining_calls(pending: PendingQuestion) -> Iterator[tuple[Call, int]]:
    """Each with the input tokens that earlier replies, which have not come yet, may add to it."""
    pending, unknown_tokens = replace(pending, steps=list(pending.steps)), 0
    while call := pending.next_call():
        yield call, unknown_tokens
        pending.steps.append(Step(call, "", cast(CacheEntry, {}), _STAND_IN))
        unknown_tokens += call.max_output_tokens


def _measured(sample: Sequence[Row], model: Model) -> tuple[float, float] | None:
    """From a fair sample of the run's own rows: real input over expected input, and the mean output."""
    used = [(usage, media, row["prompt"]) for row in sample if (usage := row["usage"]) and (media := row["media"])]
    if len(used) < ENOUGH_REPLIES:
        return None
    expected = sum(model.tokens(text, False, frame_sizes(m), m.get("seconds", 0)).likely or 1 for _, m, text in used)
    real = [usage for usage, _, _ in used]
    return sum(u["input_tokens"] for u in real) / expected, sum(u["output_tokens"] for u in real) / len(real)


def _checked_layout(call: Call, model: Model, videos: Videos) -> Layout:
    clips, options, provider = len(call.segments), model.media, model.provider
    if (options.frames or options.max_frames) < clips:
        raise ApievalError(f"{call.question_id} joins {clips} clips, and each needs a frame. Allow at least {clips}.")
    layout = lay_out(videos.clips(call.segments), options)
    if options.audio and layout.form != "source":
        raise ApievalError(f"--audio cannot go with {call.question_id}, whose video is made of frames. Leave it out.")
    if layout.form == "mp4" and options.max_rate and layout.rate > options.max_rate:
        raise ApievalError(
            f"{call.question_id} would have {layout.rate:g} frames a second, and this video input keeps "
            f"{options.max_rate:g}. {provider.limits.video_rate_remedy}"
        )
    provider.check(layout.sizes)
    return layout
