"""What a server gets first, since the replies show whether every frame and the sound arrive."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, suppress

import anyio

from apieval.client.checks import OVERRIDE, Count, is_mixed
from apieval.client.client import ModelClient
from apieval.client.counting import count_fewer_frames, count_sound, count_tools
from apieval.client.model import frame_sizes, words_of
from apieval.client.money.budget import CapReached
from apieval.client.money.tariff import Rejected
from apieval.core.call import Call
from apieval.errors import MediaError
from apieval.run.ask.pending import PendingQuestion
from apieval.scoring.marked_run import MarkedRun
from apieval_providers.contract import Failure, FailureKind
from apieval_providers.local.server import is_over_a_limit

# In its block, a question's videos are on disk and hashed.
ReadVideos = Callable[[PendingQuestion], AbstractAsyncContextManager[object]]


async def ask_first(
    calls: Mapping[PendingQuestion, Call],
    client: ModelClient,
    run: MarkedRun,
    read_videos: ReadVideos,
    on_answer: Callable[[PendingQuestion], None],
    on_failure: Callable[[PendingQuestion, Failure | MediaError], None],
) -> None:
    """A short question, or else a check with fewer frames, and then the longest. No answer counts until both pass."""
    model = client.model
    if model.provider.may_drop_parts:
        await _check_tools(calls, client)
    has_sound = model.provider.may_drop_parts and await _check_sound(calls, client)
    # Through a gateway, the tokens of sound would hide that no frame arrives.
    if not (model.provider.self_hosted or has_sound) or model.trusted:
        return
    for row, _ in run.rows():
        usage, media = row["usage"], row["media"]
        # A row's count includes its tool exchange, which says too little of its frames.
        if usage and media and not (row.get("warnings") or model.provider.options.offers_tools):
            text = row["prompt"] + words_of(media)
            client.check.learn(Count(frame_sizes(media), usage["input_tokens"], text, is_mixed(media)), row["reply"])
    first = _short_and_longest(calls, client)
    if has_sound or any(calls[pending].images for pending in first):
        first = first[-1:]
    answered: list[PendingQuestion] = []
    try:
        for pending in first:
            try:
                # These come before anything is sent, so the question's own turn will meet them again.
                with suppress(MemoryError, OSError, CapReached):
                    async with read_videos(pending):
                        call = pending.next_call()
                        assert call
                        if pending is first[-1] and not answered:
                            await _require(count_fewer_frames(client, call), client)
                        pending.steps.append(await client.ask(call, pending.count_attempt))
                    answered.append(pending)
            except MediaError as error:
                on_failure(pending, error)
            except Failure as failure:
                on_failure(pending, failure)
                if is_over_a_limit(failure) and len(calls) > 1 and not client.spec.marking.failed_as_wrong:
                    client.signal.stop("failing", f"The server cannot take {pending.question.id}: {failure} {OVERRIDE}")
    finally:
        for pending in answered:
            if client.check.found_a_fault:
                # One from the cache passed the check when it was given.
                if not (step := pending.steps.pop()).cached:
                    client.forget(step)
            elif not pending.next_call():
                on_answer(pending)


async def _check_sound(calls: Mapping[PendingQuestion, Call], client: ModelClient) -> bool:
    """Whether there is any to send. It stops the run if the server drops it."""
    longest_s = max(map(client.sound_s, calls.values()), default=0) if client.model.config.audio else 0
    if not longest_s:
        return False
    await _require(count_sound(client, longest_s), client)
    if client.check.deaf and not client.model.trusted:
        client.signal.stop("setup", f"{client.check.deaf} {OVERRIDE}")
        await anyio.lowlevel.checkpoint()
    return True


async def _check_tools(calls: Mapping[PendingQuestion, Call], client: ModelClient) -> None:
    """It stops the run if the server drops them."""
    if tools := next((call.tools for call in calls.values() if call.tools), None):
        await _require(count_tools(client, tools), client)
    if client.check.drops_tools and not client.model.trusted:
        client.signal.stop("setup", f"{client.check.drops_tools} {OVERRIDE}")
        await anyio.lowlevel.checkpoint()


async def _require(check: Awaitable[object], client: ModelClient) -> None:
    """A check that gets no answer stops the run, and the next sitting makes it again."""
    try:
        await check
    except Failure as failure:
        if failure.kind is FailureKind.QUOTA or client.check.found_a_fault:
            raise
        # A server that refuses what it was sent does not drop that in silence, and the questions will meet the same.
        is_refusal = failure.kind in (FailureKind.BAD_REQUEST, FailureKind.BAD_CONFIG)
        if not client.model.trusted and (isinstance(failure, Rejected) or not is_refusal):
            reason = failure.message.removesuffix(OVERRIDE).strip()
            said = f"A request that checks the server failed: {reason}\nRepeat the command to try again. {OVERRIDE}"
            client.signal.stop("failing", said)
            await anyio.lowlevel.checkpoint()


def _short_and_longest(calls: Mapping[PendingQuestion, Call], client: ModelClient) -> list[PendingQuestion]:
    """Only frames of one size can be compared."""
    shown = {pending: sizes for pending, call in calls.items() if (sizes := client.sizes(call))}
    if not shown:
        return []
    longest = max(shown, key=lambda pending: sum(width * height for width, height in shown[pending]))
    size, count = set(shown[longest]), len(shown[longest])
    shorter = [pending for pending, sizes in shown.items() if 1 < len(sizes) < count and set(sizes) == size]
    return [*sorted(shorter, key=lambda pending: len(shown[pending]))[:1], longest]
