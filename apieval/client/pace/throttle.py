"""Finding a rate limit that nobody told us, from refusals and headers. Pure: the caller brings the clock."""

import math
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from apieval.client.pace.noise import Noise
from apieval_providers.contract import Headroom

FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.25, 30.0
# With no advice, a pause that proves too short grows by the first factor. A server that stayed shut for long will
# do so again, so the next spell of refusals starts from the second factor of the pause that ended this one.
PAUSE_GROWTH, PAUSE_KEPT = 1.5, 0.15
SLOWEST_RATE = 1 / 60
# After a refusal the rate drops by this, and is back after about this many seconds and requests.
BACK_OFF, RECOVERY_S, RECOVERY_REQUESTS = 0.9, 30.0, 30
# A rate found from a short watch may be far too low, so it recovers sooner, but no sooner than this many pauses.
PAUSES_APART = 20
# Until the first refusal at a paced rate, each request raises the rate by a share within these bounds.
# The fewer requests the first guess rests on, the larger the share.
QUICK_GROWTH = (0.02, 0.3)
MEASURE_OVER_S = (2.0, 60.0)
# Pauses lower what is measured, so the new rate may lie this far above it.
OVER_MEASURED = 1.7
# Some refusals come at any rate, and slowing down cures none of them. So the rate stays above this share of the best
# that was measured, unless more than the second share of requests is refused, which shows that the limit has fallen.
FLOOR, TOO_MANY_REFUSED = 0.5, 0.4
_MEMORY = 0.95
LOW_HEADROOM = 0.1


class _Refusal(NamedTuple):
    time: float
    accepted: int


class Throttle:
    def __init__(self) -> None:
        self._noise = Noise()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._base: float | None = None
        self._first_sent: float | None = None
        self._last_sent = self._paused_until = self._header_gap = 0.0
        self._refused_at = self._resumed_at = -math.inf
        self._accepted = self._since_refusal = 0
        self._refusals: deque[_Refusal] = deque()
        self._searching = True
        self._blind_pause = FIRST_PAUSE_S
        self._best_measured = self._share_refused = 0.0

    def rate(self, now: float) -> float | None:
        """Requests a second, or None before any refusal."""
        if self._base is None:
            return None
        if self._searching:
            least, most = QUICK_GROWTH
            growth = min(most, max(least, 1 / max(1, self._refusals[-1].accepted)))
            return float(self._base * (1 + growth) ** min(self._since_refusal, 1000))
        watched_s = self._refusals[-1].time - self._refusals[0].time
        recovery_s = min(RECOVERY_S, max(1.0, watched_s, PAUSES_APART * (self._paused_until - self._refused_at)))
        recovery = min(max(0.0, now - self._paused_until) / recovery_s, self._since_refusal / RECOVERY_REQUESTS)
        return self._base * (1 + (1 / BACK_OFF - 1) * recovery**3)

    def next_at(self, now: float) -> float:
        rate = self.rate(now)
        return max(self._paused_until, self._last_sent + max(self._header_gap, 1 / rate if rate else 0))

    def sent(self, now: float) -> None:
        if self._first_sent is None:
            self._first_sent = now
        if self._refusals and not self._since_refusal:
            self._resumed_at = now
        # Counting from when it was due keeps late wake-ups from lowering the rate.
        due = self.next_at(now)
        self._last_sent = due if 0 <= now - due < 0.02 else now
        self._noise.sent(now)
        self._accepted += 1
        self._since_refusal += 1
        self._share_refused *= _MEMORY

    def answered(self, limits: Iterable[Headroom], tokens: int) -> None:
        """Near the end of an allowance, keeps to the rate at which the headers say it refills."""
        self._header_gap = 0.0
        for unit, limit, remaining, reset_s in limits:
            cost = tokens if unit == "tokens" else 1
            if remaining < max(cost, limit * LOW_HEADROOM) and remaining < limit:
                self._header_gap = max(self._header_gap, min(LONGEST_PAUSE_S, cost * reset_s / (limit - remaining)))

    def refused(self, sent_at: float, now: float, wait_s: float | None) -> None:
        self._accepted = max(0, self._accepted - 1)
        if wait_s is None and self._noise.explains(sent_at, now):
            return
        rate = self.rate(now)
        # Neither says anything new about the rate: a request that left before the last refusal came back,
        # nor the first one after a pause, which shows only that the pause was too short.
        was_pause = wait_s is None or wait_s * (rate or 0) >= 1
        stale, too_soon = sent_at <= self._refused_at, was_pause and sent_at <= self._resumed_at
        self._share_refused += 0 if too_soon else 1 - _MEMORY
        if not stale:
            pause = self._blind_pause * (PAUSE_GROWTH if too_soon else PAUSE_KEPT)
            self._blind_pause = min(LONGEST_PAUSE_S, max(FIRST_PAUSE_S, pause))
            self._refused_at, self._since_refusal = now, 0
        self._paused_until = max(self._paused_until, now + (self._blind_pause if wait_s is None else wait_s))
        if stale or too_soon:
            self._refusals[-1] = self._refusals[-1]._replace(accepted=self._accepted)
        else:
            self._searching = rate is None
            self._base = rate and self._lowered(rate, now)
            self._refusals.append(_Refusal(now, self._accepted))
            if wait_s is None and self._noise.slowed_in_vain(now):
                self._start_afresh()
                return
        if self._searching:
            self._base = self._first_guess()

    def _first_guess(self) -> float:
        if not self._accepted:
            # A server that has been shut from the start has shown nothing of its limit.
            return 1.0
        return self._accepted / max(FIRST_PAUSE_S, self._paused_until - (self._first_sent or 0.0))

    def _lowered(self, rate: float, now: float) -> float:
        shortest, longest = MEASURE_OVER_S
        while len(self._refusals) > 1 and now - self._refusals[1].time >= longest:
            self._refusals.popleft()
        # The allowance was empty at both refusals, so what got through between them is the limit itself.
        earlier = self._refusals[0]
        if now - earlier.time < shortest:
            return max(SLOWEST_RATE, rate * BACK_OFF)
        measured = max(1, self._accepted - earlier.accepted) / (now - earlier.time)
        self._best_measured = max(
            measured, self._best_measured * (1 if self._share_refused < TOO_MANY_REFUSED else 0.5)
        )
        floor = max(SLOWEST_RATE, FLOOR * self._best_measured)
        return max(floor, BACK_OFF * measured, min(BACK_OFF * rate, OVER_MEASURED * measured))
