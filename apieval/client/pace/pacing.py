"""When a request may leave: the user's ceilings, the provider's limit, and the memory that bodies take."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from apieval.client.pace.throttle import Throttle
from apieval_providers.contract import Failure, FailureKind

FIRST_CONCURRENCY = 8
# The limiter's memory grows with weight, so large allowances are counted in larger units.
_MOST_UNITS = 10_000
# After so many failures in a row, the silence is the server's, however long our ceilings made it.
_EXCUSED_FAILURES = 10


class Ceiling:
    """So much a minute."""

    def __init__(self, amount: float, flag: str) -> None:
        from pyrate_limiter import Duration, Limiter, Rate

        self._amount, self._flag = amount, flag
        self._unit = math.ceil(amount / _MOST_UNITS)
        # A shard's share can be under one a minute.
        rate = Rate(int(amount / self._unit), Duration.MINUTE) if amount >= 1 else Rate(1, round(60_000 / amount))
        self._most = rate.limit
        self._limiter: Limiter = Limiter(rate)

    async def take(self, amount: int) -> None:
        weight = math.ceil(amount / self._unit)
        if weight > self._most or not await self._limiter.try_acquire_async(weight=weight):
            raise Failure(
                FailureKind.BAD_REQUEST, f"it needs about {amount:,} tokens, more than {self._flag} {self._amount:g}"
            )

    def close(self) -> None:
        self._limiter.close()


class Pacer:
    def __init__(self, rpm: float | None, tpm: float | None) -> None:
        self.throttle = Throttle()
        self._requests = Ceiling(rpm, "--rpm") if rpm else None
        self._tokens = Ceiling(tpm, "--tpm") if tpm else None
        self._held_s = 0.0
        self._held_since: float | None = None

    @property
    def held_s(self) -> float:
        """How long the user's own ceilings have held requests back, in all."""
        return self._held_s + (0 if self._held_since is None else anyio.current_time() - self._held_since)

    async def wait(self, tokens: int) -> float:
        """Returns the time at which the request was let go. Callers take turns."""
        await self._throttled()
        self._held_since = anyio.current_time()
        try:
            if self._tokens:
                await self._tokens.take(tokens)
            if self._requests:
                await self._requests.take(1)
        finally:
            self._held_s, self._held_since = self.held_s, None
        # A refusal may have come while a ceiling held us.
        await self._throttled()
        self.throttle.sent(now := anyio.current_time())
        return now

    async def _throttled(self) -> None:
        while (due := self.throttle.next_at(now := anyio.current_time())) > now:
            await anyio.sleep(min(due - now, 1.0))

    def close(self) -> None:
        for ceiling in filter(None, (self._requests, self._tokens)):
            ceiling.close()


class Slots:
    """Requests in flight. Unless the user gives a number, it starts low and rises with each answer."""

    def __init__(self, given: int | None, default: int) -> None:
        self.most = given or default
        self.limiter = anyio.CapacityLimiter(given or min(default, FIRST_CONCURRENCY))

    def widen(self) -> None:
        self.limiter.total_tokens = min(self.most, self.limiter.total_tokens + 1)


class ByteGate:
    """Bounds the media in memory, first come first served. Anything may pass alone."""

    def __init__(self, limit: int) -> None:
        self._limit, self._held = limit, 0
        self._turn = anyio.Lock(fast_acquire=True)
        self._freed = anyio.Event()

    @asynccontextmanager
    async def holding(self, size: int) -> AsyncIterator[None]:
        async with self._turn:
            while self._held and self._held + size > self._limit:
                self._freed = anyio.Event()
                await self._freed.wait()
            self._held += size
        try:
            yield
        finally:
            self._held -= size
            self._freed.set()


class Silence:
    """How long a server has given no answer. The time that our own ceilings held requests back does not count."""

    def __init__(self, pacer: Pacer) -> None:
        self._pacer = pacer
        self.reason = "no reply has come"
        self.end()

    def end(self) -> None:
        self._since, self._held_before, self._failures = anyio.current_time(), self._pacer.held_s, 0

    def failed(self, reason: str) -> None:
        self.reason = reason
        self._failures += 1

    @property
    def seconds(self) -> float:
        excused = self._pacer.held_s - self._held_before if self._failures < _EXCUSED_FAILURES else 0
        return anyio.current_time() - self._since - excused
