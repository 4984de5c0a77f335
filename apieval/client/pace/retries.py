"""The only retry layer."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, wait_random_exponential

from apieval_providers.contract import Failure, FailureKind

T = TypeVar("T")
BACKOFF = wait_random_exponential(multiplier=0.5, max=30)
LONGEST_ADVICE_S = 300.0
WORTH_RETRYING = (FailureKind.TRANSIENT, FailureKind.THROTTLED, FailureKind.UPLOAD_GONE, FailureKind.UNREADABLE)


async def with_retries(
    step: Callable[[], Awaitable[T]], attempts: int, on_retry: Callable[[], None] = lambda: None, *, paced: bool = False
) -> T:
    """If `step` is `paced`, it waits out rate limits itself, and they use up no attempts."""
    counted = 0

    def failure_of(state: RetryCallState) -> Failure:
        failure = state.outcome and state.outcome.exception()
        assert isinstance(failure, Failure)
        return failure

    def is_free(state: RetryCallState) -> bool:
        return paced and failure_of(state).kind is FailureKind.THROTTLED

    def spent(state: RetryCallState) -> bool:
        nonlocal counted
        counted += not is_free(state)
        return counted >= attempts

    def pause(state: RetryCallState) -> float:
        advice = min(failure_of(state).wait_s or 0, LONGEST_ADVICE_S)
        # The back-off grows with the attempts that count.
        so_far = RetryCallState(state.retry_object, None, (), {})
        so_far.attempt_number = counted + 1
        return 0 if is_free(state) else advice + BACKOFF(so_far)

    retrying = AsyncRetrying(
        retry=retry_if_exception(lambda error: isinstance(error, Failure) and error.kind in WORTH_RETRYING),
        stop=spent,
        wait=pause,
        sleep=anyio.sleep,
        before_sleep=lambda _: on_retry(),
        reraise=True,
    )

    async def attempt() -> T:
        return await step()

    return await retrying(attempt)
