"""While every request fails, one at a time probes the server, so that an outage does not use up the cap."""

import anyio

# One or two requests that keep failing may be at fault themselves.
_FAILING_REQUESTS = 3


class Outage:
    def __init__(self) -> None:
        # The keys of the requests that have failed since the last answer.
        self._failing: set[str] = set()
        self._prober: str | None = None
        self._changed = anyio.Event()

    def admits(self, key: str) -> bool:
        """Makes the request the prober, if one is wanted."""
        if len(self._failing) < _FAILING_REQUESTS:
            return True
        self._prober = self._prober or key
        return self._prober == key

    async def wait_for_turn(self, key: str) -> None:
        while not self.admits(key):
            await self._changed.wait()

    def failed(self, key: str, may_be_billed: bool) -> None:
        """A prober whose attempts may cost money keeps its turn, so that its growing pauses hold back the others."""
        self._failing.add(key)
        if not may_be_billed:
            self.leave(key)

    def answered(self) -> None:
        self._failing.clear()
        if self._prober:
            self.leave(self._prober)

    def leave(self, key: str) -> None:
        if self._prober == key:
            self._prober = None
            self._changed.set()
            self._changed = anyio.Event()
