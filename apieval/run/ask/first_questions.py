"""The questions that a local server gets first, since their replies show whether every frame arrives."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

from apieval.client.client import ModelClient
from apieval.client.money.budget import CapReached
from apieval.client.server_check import OVERRIDE
from apieval.core.call import Call
from apieval.errors import MediaError
from apieval.run.ask.pending import PendingQuestion
from apieval.scoring.marked_run import MarkedRun
from apieval_providers.contract import Failure
from apieval_providers.local.server import is_over_a_limit


async def ask_first(
    calls: Mapping[PendingQuestion, Call],
    client: ModelClient,
    run: MarkedRun,
    read_videos: Callable[[PendingQuestion], Awaitable[None]],
    on_answer: Callable[[PendingQuestion], None],
    on_failure: Callable[[PendingQuestion, Failure | MediaError], None],
) -> None:
    """A short question, and then the longest. Neither answer is kept until both have passed."""
    if not client.model.provider.self_hosted or client.model.trusted:
        return
    for row, _ in run.rows():
        if (usage := row["usage"]) and not row.get("warnings"):
            client.check.learn(row["prompt"], row["media"], usage["input_tokens"], row["reply"])
    answered: list[PendingQuestion] = []
    try:
        for pending in _short_and_longest(calls, client):
            try:
                # These come before anything is sent, so the question's own turn will meet them again.
                with suppress(MemoryError, OSError, CapReached):
                    await read_videos(pending)
                    call = pending.next_call()
                    assert call
                    pending.steps.append(await client.ask(call, pending.count_attempt))
                    answered.append(pending)
            except MediaError as error:
                on_failure(pending, error)
            except Failure as failure:
                on_failure(pending, failure)
                if is_over_a_limit(failure) and len(calls) > 1 and not client.settings.failed_as_wrong:
                    client.signal.stop("failing", f"The server cannot take {pending.question.id}: {failure} {OVERRIDE}")
    finally:
        for pending in answered:
            if client.check.found_a_fault:
                # One from the cache passed the check when it was given.
                if not (step := pending.steps.pop()).cached:
                    client.forget(step)
            elif not pending.next_call():
                on_answer(pending)


def _short_and_longest(calls: Mapping[PendingQuestion, Call], client: ModelClient) -> list[PendingQuestion]:
    """Only frames of one size can be compared."""
    shown = {pending: sizes for pending, call in calls.items() if (sizes := client.sizes(call))}
    if not shown:
        return []
    longest = max(shown, key=lambda pending: sum(width * height for width, height in shown[pending]))
    size, count = set(shown[longest]), len(shown[longest])
    shorter = [pending for pending, sizes in shown.items() if 1 < len(sizes) < count and set(sizes) == size]
    return [*sorted(shorter, key=lambda pending: len(shown[pending]))[:1], longest]
