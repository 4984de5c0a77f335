"""The only retry layer."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_attempt, wait_random_exponential

from apieval_providers.contract import Failure, FailureKind

T = TypeVar("T")
BACKOFF = wait_random_exponential(multiplier=1, max=30)
LONGEST_ADVICE_S = 300.0
WORTH_RETRYING = (FailureKind.TRANSIENT, FailureKind.THROTTLED, FailureKind.UPLOAD_GONE, FailureKind.UNREADABLE)


async def with_retries(
    step: Callable[[], Awaitable[T]], attempts: int, on_retry: Callable[[], None] = lambda: None, *, paced: bool = False
) -> T:
    """If `step` is `paced`, it waits out rate limits itself, and they use up no attempts."""

    async def attempt() -> T:
        while True:
            try:
                return await step()
            except Failure as failure:
                if not (paced and failure.kind is FailureKind.THROTTLED):
                    raise
            on_retry()
            await anyio.lowlevel.checkpoint()

    retrying = AsyncRetrying(
        retry=retry_if_exception(lambda error: isinstance(error, Failure) and error.kind in WORTH_RETRYING),
        stop=stop_after_attempt(attempts),
        wait=_pause,
        sleep=anyio.sleep,
        before_sleep=lambda _: on_retry(),
        reraise=True,
    )
    return await retrying(attempt)


def _pause(state: RetryCallState) -> float:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, Failure)
    return min(failure.wait_s or 0, LONGEST_ADVICE_S) + BACKOFF(state)
