"""Telling refusals that come at any pace from a rate limit. Pure: the caller brings the clock."""

import math

# Slowing down has failed to help when this many refusals in a row each came within so many requests of the last.
FUTILE_REFUSALS, SOON = 5, 100
# Refusals are then ignored for this long, unless they come to outnumber the accepted requests by this many.
IGNORE_FOR_S, MOST_EXCESS = 60.0, 16


class Noise:
    """A busy gateway refuses a share of the requests however slowly they come. The cure is to send them again."""

    def __init__(self) -> None:
        self._until = -math.inf
        self._futile = self._sent_since = self._excess = 0
        self._needed = FUTILE_REFUSALS

    def sent(self) -> None:
        self._sent_since += 1
        self._excess = max(0, self._excess - 1)

    def slowed_in_vain(self, now: float) -> bool:
        """A request was refused although the pace had been lowered. True if it is time to try full pace."""
        self._futile = self._futile + 1 if self._sent_since <= SOON else 0
        self._sent_since = 0
        if self._futile >= self._needed:
            # A trial starts close to failing, so that a real limit ends it soon.
            self._until, self._futile, self._excess = now + IGNORE_FOR_S, 0, MOST_EXCESS * 3 // 4
        return now < self._until

    def explains(self, now: float) -> bool:
        """A refusal. If they pile up at full pace there is a limit after all, and the next trial waits longer."""
        self._excess += 2
        if now < self._until and self._excess > MOST_EXCESS:
            self._until, self._needed = now, 10 * self._needed
        return now < self._until
