"""Tokens and money before they are spent: the likely figure, and the bound that reservations use."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from apieval.client.budget import Tariff
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.media.layout import Layout, MediaOptions, Size, lay_out
from apieval.run.jobs import Call, PendingQuestion, Steps
from apieval_providers.base import Provider
from apieval_providers.contract import Tier, Tokens, Usage

# Our guesses, until a run has replies of its own to go by.
LIKELY_OUTPUT = {"none": 20, "minimal": 100, "low": 400, "medium": 1200, "high": 3000, "xhigh": 6000, "max": 10_000}
LIKELY_DESCRIPTION_TOKENS = 100
ENOUGH_REPLIES = 3
_MARGIN, _WRAPPING_TOKENS, _SCHEMA_TOKENS = 1.1, 64, 512


@dataclass(frozen=True)
class Forecast:
    """What is left to ask. Costs are None where no price is known."""

    questions: int
    done: int
    cached: int
    requests: int
    frames: int
    input_tokens: int
    output_tokens: int
    from_real_usage: bool
    likely_usd: float | None
    worst_usd: float | None
    worst_request_usd: float
    # The likely cost on each tier that the provider has.
    tiers_usd: dict[str, float]
    spent_usd: float | None
    cap_usd: float | None
    left_usd: float | None
    priced_as: str | None


def input_tokens(provider: Provider, call: Call, sizes: Sequence[Size], audio_s: float) -> Tokens:
    media = provider.tokens(sizes, audio_s)
    # No tokeniser makes more tokens than bytes.
    text = len(call.text.encode(errors="replace"))
    wrapping = _WRAPPING_TOKENS + (_SCHEMA_TOKENS if call.answer_format else 0)
    return Tokens(media.least + text // 8, media.likely + text // 4, math.ceil(media.most * _MARGIN) + text + wrapping)


def bound_of(tokens: Tokens, job: PendingQuestion, look: MediaOptions) -> Usage:
    most = _coarse(tokens.most)
    # Sound can have a dearer rate, so all input counts as sound when there is any.
    return Usage(most, job.output_limit, audio_tokens=most if look.audio else 0)


def checked_layout(job: PendingQuestion, look: MediaOptions, provider: Provider) -> Layout:
    clips = len(job.clips)
    if (look.frames or look.max_frames) < clips:
        raise ApievalError(f"{job.question.id} joins {clips} clips, and each needs a frame. Allow at least {clips}.")
    layout = lay_out(job.clips, look)
    if look.audio and layout.form != "source":
        raise ApievalError(f"--audio cannot go with {job.question.id}, whose video is made of frames. Leave it out.")
    if layout.form == "mp4" and look.max_rate and layout.rate > look.max_rate:
        raise ApievalError(
            f"{job.question.id} would have {layout.rate:g} frames a second, and this video input keeps "
            f"{look.max_rate:g}. {provider.limits.video_rate_remedy}"
        )
    provider.check(layout.sizes)
    return layout


class Forecaster:
    def __init__(self, provider: Provider, steps: Steps, look: MediaOptions, tariff: Tariff) -> None:
        self._provider, self._steps, self._look, self._tariff = provider, steps, look, tariff

    def likely_output(self) -> int:
        return LIKELY_OUTPUT.get(self._steps.setup.effort or "", LIKELY_OUTPUT["medium"])

    def forecast(
        self, pending: Sequence[PendingQuestion], sample: Sequence[Json], **facts: float | int | None
    ) -> Forecast:
        """`sample` is a fair sample of the run's own rows."""
        used = [row for row in sample if row["usage"]]
        real = len(used) >= ENOUGH_REPLIES
        output = sum(row["usage"]["output_tokens"] for row in used) / len(used) if real else self.likely_output()
        scale = sum(row["usage"]["input_tokens"] for row in used) / sum(map(self._expected, used)) if real else 1
        likely: Counter[Usage] = Counter()
        bounds: Counter[Usage] = Counter()
        frames, seen = 0, set()
        for job in pending:
            layout = checked_layout(job, self._look, self._provider)
            for step, extra in self._remaining_steps(job):
                if (call := self._steps.call(step)).key in seen:
                    continue
                seen.add(call.key)
                tokens = input_tokens(self._provider, call, layout.sizes, layout.seconds * self._look.audio)
                frames += len(layout.sizes)
                likely[Usage(_coarse(tokens.likely * scale), round(min(output, step.output_limit)))] += 1
                bounds[bound_of(tokens._replace(most=tokens.most + extra), step, self._look)] += 1
        prices, tier = self._tariff.prices, self._tariff.tier

        @cache
        def cost(on: Tier) -> float:
            assert prices
            return sum(prices.cost(usage, on) * count for usage, count in likely.items())

        worst = {bound: self._tariff.worst(bound) or 0.0 for bound in bounds}
        return Forecast(
            requests=len(seen),
            frames=frames,
            input_tokens=sum(usage.input_tokens * count for usage, count in likely.items()),
            output_tokens=sum(usage.output_tokens * count for usage, count in likely.items()),
            from_real_usage=real,
            likely_usd=cost(tier) if prices else None,
            worst_usd=sum(worst[bound] * count for bound, count in bounds.items()) if prices else None,
            worst_request_usd=max(worst.values(), default=0.0),
            tiers_usd={on: cost(on) for on in self._provider.tiers} if prices else {},
            priced_as=prices.record(tier).get("priced_as") if prices else None,
            **facts,  # type: ignore[arg-type]
        )

    def _remaining_steps(self, job: PendingQuestion) -> list[tuple[PendingQuestion, int]]:
        """Each with the input tokens that its prompt may have beyond those that we know."""
        if not self._steps.describing(job):
            return [(job, 0)]
        stand_in = {"description": "word " * LIKELY_DESCRIPTION_TOKENS}
        return [(job, 0), (replace(job, described=stand_in), job.output_limit)]

    def _expected(self, row: Json) -> int:
        media = row["media"]
        sizes = [(media["width"], media["height"])] * media["frames"] if media["frames"] else []
        if media.get("clip_sizes"):
            sizes = [tuple(media["clip_sizes"][clip]) for clip in media["clips"]]
        seconds = media.get("seconds", 0) * self._look.audio
        return max(1, self._provider.tokens(sizes, seconds).likely + len(row["prompt"]) // 4)


def _coarse(tokens: float) -> int:
    """Rounded up by under 1%, so that thousands of questions need few price look-ups."""
    step = 1 << max(0, int(tokens).bit_length() - 8)
    return math.ceil(tokens / step) * step
