"""Tokens and money before they are spent: the likely figure, and the worst case."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from apieval.client.model import Model, coarse
from apieval.client.money.budget import Budget
from apieval.client.money.tariff import Tariff
from apieval.client.showing import options_for
from apieval.core.call import Call
from apieval.core.observer import Forecast
from apieval.core.rows import Row
from apieval.errors import ApievalError
from apieval.media.plan.clip import Size
from apieval.media.plan.layout import Layout, fit_picture, lay_out, seconds_of_sound
from apieval.media.plan.subtitles import nominal_text
from apieval.media.store.saving import KeyframeSaving
from apieval.media.store.videos import Videos, is_unread
from apieval.run.ask.looking import frames_a_call
from apieval.run.ask.pending import PendingQuestion
from apieval.run.ask.strategy import Foreseen
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.repeats import rows_expected
from apieval_providers.contract import Tier, Tokens, Usage

ENOUGH_REPLIES = 3
# In tokens, with thinking.
_LIKELY_VERDICT = 200
_LIKELY_LOOKS = 2


def forecast(
    pending: Sequence[PendingQuestion],
    run: MarkedRun,
    cached: int,
    model: Model,
    videos: Videos,
    tariffs: Sequence[Tariff],
    budget: Budget,
) -> Forecast:
    """`run` has the rows so far, of which `cached` have just come from the cache. The judge's tariff is the last."""
    sample = [m.row for task in run.tasks for q in run.finished_prefix(task) for m in run.marked[q].values()]
    measured = _measured(sample, model) if pending else None
    scale, output = measured or (1, model.likely_output)
    likely: Counter[tuple[Tariff, Usage]] = Counter()
    bounds: Counter[tuple[Tariff, Usage]] = Counter()
    # The bounds of the requests that are sure to be sent.
    firsts: set[tuple[Tariff, Usage]] = set()
    frames = capped = 0
    tokens: Tokens | None = None
    seen: set[str] = set()
    saving = KeyframeSaving(model.media, videos.store)
    for call, unknown_tokens, is_second_try in (foreseen for one in pending for foreseen in _remaining_calls(one)):
        if is_second_try:
            # A second try has the input of the call before it.
            if tokens:
                bounds[tariffs[0], model.bound(tokens.most + unknown_tokens, call)] += 1
            continue
        if call.model == "judge":
            asked, tariff = model.asked(call), tariffs[-1]
            tokens = asked.tokens(call.text, False, [], 0)
            usage = Usage(coarse(tokens.likely), min(_LIKELY_VERDICT, asked.likely_output, call.max_output_tokens))
        elif (key := model.key(call)) not in seen:
            seen.add(key)
            asked, tariff, layout = model, tariffs[0], checked_layout(call, model, videos)
            clips = videos.clips(call.segments)
            cues = nominal_text(call.subtitles, clips, options_for(model, clips))
            sound_s = seconds_of_sound(clips, model.media)
            pictures = [fit_picture(image.size, model.media.picture) for image in call.images]
            tokens = model.tokens(call.text + cues, bool(call.answer_format), layout.sizes, sound_s, pictures)
            sizes = layout.sizes
            if call.looks:
                # The model may have asked for every frame that it is allowed.
                looked_at = _look_sizes(layout, model)
                most = model.tokens(call.text + cues, False, [*sizes, *looked_at], sound_s, pictures).most
                sizes = [*sizes, *looked_at[: len(call.looks) * frames_a_call(model.config)]]
                tokens = model.tokens(call.text + cues, False, sizes, sound_s, pictures)._replace(most=most)
                if unknown_tokens and len(call.looks) > _LIKELY_LOOKS:
                    bounds[tariff, model.bound(most + unknown_tokens, call)] += 1
                    continue
            frames, capped = frames + len(sizes), capped + bool(layout.capped_from)
            if not call.looks:
                saving.add(clips, layout)
            usage = Usage(coarse(tokens.likely * scale), round(min(output, call.max_output_tokens)))
            if sound_s:
                usage = replace(
                    usage, audio_tokens=min(usage.input_tokens, model.provider.sound_tokens(sound_s).likely)
                )
        else:
            tokens = None
            continue
        likely[tariff, usage] += 1
        bound = asked.bound(tokens.most + unknown_tokens, call)
        bounds[tariff, bound] += 1
        if not (call.looks and unknown_tokens):
            firsts.add((tariff, bound))

    def likely_usd(tier: Tier) -> float:
        return sum(t.prices.cost(u, t.tier if t.role else tier) * n for (t, u), n in likely.items() if t.prices)

    tariff, total = tariffs[0], rows_expected(run.record)
    priced = all(each.prices for each in tariffs)
    tiers: dict[str, float] = {tier: likely_usd(tier) for tier in model.provider.tiers if priced}
    is_bounded = priced and not (bounds and model.config.strategy == "agentic")
    worst = {(each, bound): each.worst(bound) or 0.0 for each, bound in bounds}
    return Forecast(
        questions=total,
        done=total - len(pending) - cached,
        cached=cached,
        requests=likely.total(),
        frames=frames,
        input_tokens=sum(usage.input_tokens * count for (_, usage), count in likely.items()),
        output_tokens=sum(usage.output_tokens * count for (_, usage), count in likely.items()),
        from_real_usage=measured is not None,
        likely_usd=tiers.get(tariff.tier),
        worst_usd=sum(worst[bound] * count for bound, count in bounds.items()) if is_bounded else None,
        worst_request_usd=max((worst[bound] for bound in firsts), default=0.0),
        tiers_usd=tiers,
        spent_usd=None if budget.own.unpriced else budget.own.committed,
        cap_usd=budget.cap,
        left_usd=budget.left,
        capped_requests=capped,
        judge_requests=sum(count for (each, _), count in likely.items() if each.role),
        # A run that has answers would buy them again under another setting.
        keyframe_saving_minutes=saving.minutes(videos.pool.size) if len(pending) == total else 0,
        unhashed=sum(any(map(is_unread, one.question.segments)) for one in pending),
        priced_as=tariff.prices.record(tariff.tier).get("priced_as") if tariff.prices else None,
    )


def _look_sizes(layout: Layout, model: Model) -> list[Size]:
    """Of all the frames that the tool may add to a question."""
    return [max(layout.sizes, key=math.prod)] * model.config.look_frames if model.config.look_frames else []


def _remaining_calls(pending: PendingQuestion) -> Iterator[Foreseen]:
    for foreseen in pending.strategy.most(pending.question, pending.steps):
        yield foreseen._replace(call=pending.in_this_repeat(foreseen.call))


def _measured(sample: Sequence[Row], model: Model) -> tuple[float, float] | None:
    """From a fair sample of the run's own rows: real input over expected input, and the mean output."""
    used = [(usage, media, row["prompt"]) for row in sample if (usage := row["usage"]) and (media := row["media"])]
    if len(used) < ENOUGH_REPLIES:
        return None
    expected = sum(model.tokens_with(media, text).likely or 1 for _, media, text in used)
    real = [usage for usage, _, _ in used]
    return sum(u["input_tokens"] for u in real) / expected, sum(u["output_tokens"] for u in real) / len(real)


def checked_layout(call: Call, model: Model, videos: Videos) -> Layout:
    clips, options, provider = len(call.segments), model.media, model.provider
    if (options.frames or options.max_frames) < clips:
        raise ApievalError(f"{call.question_id} joins {clips} clips, and each needs a frame. Allow at least {clips}.")
    layout = lay_out(shown := videos.clips(call.segments), options_for(model, shown))
    most_s = provider.limits.sound_s
    if most_s and layout.form != "source" and (seconds := seconds_of_sound(shown, options)) > most_s:
        raise ApievalError(
            f"{call.question_id} has {seconds:.0f} s of sound, and {provider.model} takes {most_s:.0f} s. "
            "Choose other questions or another model, or add --no-audio."
        )
    if model.config.strategy == "agentic" and layout.form != "source":
        raise ApievalError(
            f"--strategy agentic needs one video file of half a second or more, which {call.question_id} is not. "
            "Choose other questions, or use --strategy look-closer."
        )
    if layout.form == "mp4" and options.max_rate and layout.rate > options.max_rate:
        raise ApievalError(
            f"{call.question_id} would have {layout.rate:g} frames a second, and this video input keeps "
            f"{options.max_rate:g}. {provider.limits.video_rate_remedy}"
        )
    if not any(map(videos.is_assumed, call.segments)):
        provider.check([*layout.sizes, *_look_sizes(layout, model)])
    return layout
