"""Rate limits as servers keep them. `wait` admits a request and returns 0, or says how long until it would."""

import random
from collections import deque


class Bucket:
    def __init__(self, rate, depth):
        self.rate, self._depth, self._level, self._then = rate, depth, depth, None

    def wait(self, now):
        self._level = min(self._depth, self._level + (now - (now if self._then is None else self._then)) * self.rate)
        self._then = now
        if self._level < 1:
            return (1 - self._level) / self.rate
        self._level -= 1
        return 0


class SlidingWindow:
    def __init__(self, count, seconds):
        self.rate, self._seconds, self._admitted = count / seconds, seconds, deque(maxlen=count)

    def wait(self, now):
        if len(self._admitted) == self._admitted.maxlen and now - self._admitted[0] < self._seconds:
            return self._admitted[0] + self._seconds - now
        self._admitted.append(now)
        return 0


class FixedWindow:
    def __init__(self, count, seconds):
        self.rate, self._count, self._seconds, self._window, self._used = count / seconds, count, seconds, None, 0

    def wait(self, now):
        if now // self._seconds != self._window:
            self._window, self._used = now // self._seconds, 0
        self._used += 1
        return 0 if self._used <= self._count else self._seconds - now % self._seconds


class AtRandom:
    """No limit at all: a share of the requests is refused at any pace."""

    def __init__(self, share, seed=0):
        self._share, self._dice = share, random.Random(seed)

    def wait(self, now):
        return float(self._dice.random() < self._share)
