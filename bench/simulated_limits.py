"""The throttle against rate limits, on a pretend clock."""

import heapq
import random
from collections.abc import Callable
from typing import Any

from apieval.client.pace.pacing import FIRST_CONCURRENCY
from apieval.client.pace.throttle import Throttle

SLOTS, REPLY_S, REFUSAL_S, SENDING_S = 32, 0.5, 0.02, 0.003


def simulate(
    limit: Any, count: int, advice: Callable[[float], float | None] = lambda _: None, refusal_s: float = REFUSAL_S
) -> tuple[float, float]:
    """The seconds that `count` answers take, and the share of requests that are refused."""
    throttle, dice, now = Throttle(), random.Random(1), 0.0
    out: list[tuple[float, float, float]] = []
    answered = refused = 0
    while answered < count:
        has_room = len(out) < min(SLOTS, FIRST_CONCURRENCY + answered, count - answered)
        due = throttle.next_at(now) if has_room else float("inf")
        if out and out[0][0] <= max(now, due):
            ends_at, sent_at, wait = heapq.heappop(out)
            now = max(now, ends_at)
            throttle.refused(sent_at, now, advice(wait)) if wait else throttle.answered([], 0)
            answered, refused = answered + (not wait), refused + bool(wait)
        elif due <= now:
            throttle.sent(now)
            wait = limit.wait(now)
            heapq.heappush(out, (now + (refusal_s if wait else REPLY_S * dice.uniform(0.8, 1.2)), now, wait))
            now += SENDING_S
        else:
            now = min(due, now + 1)
    return now, refused / (refused + count)
