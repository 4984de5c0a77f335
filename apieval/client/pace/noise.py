"""Telling refusals that come at any pace from a rate limit. Pure: the caller brings the clock."""

import math
from collections import deque

# Slowing down has failed to help when this many refusals in a row each came within so many requests of the last.
FUTILE_REFUSALS, SOON = 3, 100
# Refusals are then ignored for this long, unless they come to outnumber the accepted requests by this many.
IGNORE_FOR_S, MOST_EXCESS = 60.0, 16
_MOST_IN_FLIGHT = 4096


class Noise:
    """A busy gateway refuses a share of the requests however slowly they come. The cure is to send them again."""

    def __init__(self) -> None:
        self._until = -math.inf
        self._futile = self._sent_since = self._excess = 0
        self._needed = FUTILE_REFUSALS
        self._uncounted: deque[float] = deque(maxlen=_MOST_IN_FLIGHT)

    def sent(self, now: float) -> None:
        self._sent_since += 1
        self._uncounted.append(now)

    def slowed_in_vain(self, now: float) -> bool:
        """A request was refused although the pace had been lowered. True if it is time to try full pace."""
        self._futile = self._futile + 1 if self._sent_since <= SOON else 0
        self._sent_since = 0
        if self._futile >= self._needed:
            # A trial starts halfway to failing, so that a real limit ends it soon.
            self._until, self._futile, self._excess = now + IGNORE_FOR_S, 0, MOST_EXCESS // 2
        return now < self._until

    def explains(self, sent_at: float, now: float) -> bool:
        """A refusal. If they pile up at full pace there is a limit after all, and the next trial waits longer."""
        # Counted in the order of sending, since the refusals of a burst come back together, with no answer between.
        while self._uncounted and self._uncounted[0] <= sent_at:
            self._uncounted.popleft()
            self._excess = max(0, self._excess - 1)
        self._excess += 2
        if now < self._until and self._excess > MOST_EXCESS:
            self._until, self._needed = now, 10 * self._needed
        return now < self._until
