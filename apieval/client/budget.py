"""The cap. Every attempt reserves its worst case on disk before it is sent."""

import contextlib
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path

import anyio
from filelock import FileLock, Timeout

from apieval.files import Json
from apieval.storage.journal import Journal
from apieval.storage.run_folder import now
from apieval_providers.contract import Failure, Reply, Tier, Usage
from apieval_providers.prices import Prices, worst_cost

# How far above an input that broke our bound the new bound lies.
RAISED_MARGIN = 1.25
_POLL_S = 0.1


class CapReached(Exception):
    def __init__(self, needed_usd: float) -> None:
        self.needed_usd = needed_usd


class Tariff:
    """What attempts cost, and what they may cost at worst."""

    def __init__(self, prices: Prices | None, tier: Tier, charges_cache_writes: bool) -> None:
        self.prices, self.tier, self._cache_writes = prices, tier, charges_cache_writes
        # What reports have shown about our bounds. Both start at 1 and only rise.
        self.input_factor = self.charge_factor = 1.0
        # Looking up a price takes as long as sending a request.
        self._listed_worst = lru_cache(4096)(self._look_up_worst)

    def worst(self, bound: Usage) -> float | None:
        if self.prices is None:
            return None
        raised = replace(bound, input_tokens=round(bound.input_tokens * self.input_factor))
        return self._listed_worst(raised, int(time.time() // 60)) * self.charge_factor

    def _look_up_worst(self, bound: Usage, minute: int) -> float:
        """`minute` makes a remembered figure lapse, since rates change by date."""
        assert self.prices
        return worst_cost(self.prices, bound, self.tier, cache_write=self._cache_writes)

    def cost(self, reply: Reply) -> float | None:
        if reply.charge_usd is not None:
            return reply.charge_usd
        return self.prices.cost(reply.usage, reply.tier) if self.prices and reply.usage else None

    def learn(self, bound: Usage, usage: Usage, charged: float | None) -> None:
        if usage.input_tokens > bound.input_tokens * self.input_factor:
            self.input_factor = usage.input_tokens / bound.input_tokens * RAISED_MARGIN
        listed = self.prices.cost(usage) if self.prices and charged else 0
        if listed and charged and charged > listed * self.charge_factor * 1.01:
            self.charge_factor = charged / listed * RAISED_MARGIN


class Budget:
    def __init__(self, own: Path, shared: Path | None, cap: float | None, tariff: Tariff, verified: bool) -> None:
        self.cap, self.tariff = cap, tariff
        self.own = Journal(own)
        self.own.refresh()
        # The journal that the cap is held against.
        self.capped = Journal(shared) if shared and shared.resolve() != own.resolve() else self.own
        self.capped.refresh()
        self._writer = uuid.uuid4().hex[:12]
        self._in_flight: set[str] = set()
        self._changed = anyio.Event()
        # Until one reply has borne out an unverified token formula, a capped run sends one request at a time.
        self.on_trial = cap is not None and not verified
        for line in self.own.lines:
            self._learn(line)

    @property
    def left(self) -> float | None:
        return None if self.cap is None else self.cap - self._committed()

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """While this is held, other runs on a shared journal wait for our reservations rather than give up."""
        if self.capped is self.own:
            yield
            return
        self.capped.path.parent.mkdir(parents=True, exist_ok=True)
        sign = self._sign_of_life(self._writer)
        with sign:
            with self._exclusive():
                known = {(line["id"], line["event"]) for line in self.capped.lines}
                self.capped.write(*(line for line in self.own.lines if (line["id"], line["event"]) not in known))
            try:
                yield
            finally:
                Path(sign.lock_file).unlink(missing_ok=True)

    async def reserve(self, key: str, bound: Usage) -> Json:
        """Waits for room under the cap as long as attempts in flight may yet leave some."""
        while True:
            if not (self.on_trial and self._in_flight):
                with self._exclusive():
                    usd = self.tariff.worst(bound)
                    if self.fits(usd):
                        line = self._reserve(uuid.uuid4().hex, usd, {"key": key, "bound": asdict(bound)})
                        self._in_flight.add(line["id"])
                        return line
                    if not self._in_flight and not self._others_in_flight():
                        raise CapReached(usd or 0.0)
            with anyio.move_on_after(_POLL_S):
                await self._changed.wait()

    def reserve_job(self, job: str, usd: float | None, bound: Usage) -> Json | None:
        """For a batch job, whose reservation outlives this process. None if it does not fit."""
        with self._exclusive():
            return self._reserve(job, usd, {"batch": True, "bound": asdict(bound)}) if self.fits(usd) else None

    def fits(self, usd: float | None) -> bool:
        return self.cap is None or (usd is not None and self._committed() + usd <= self.cap)

    def settle(self, reservation: Json, usd: float | None, usage: Usage | None, charged: bool = False) -> None:
        """With neither a cost nor usage, nobody knows what was billed, and the whole reservation is kept."""
        line = {"event": "settle", "id": reservation["id"], "usd": usd, "bound": reservation["bound"]}
        if usd is None and usage is None:
            line |= {"usd": reservation["usd"], "uncertain": True}
        self._end(line | {"usage": usage and asdict(usage), "charged": charged})

    def answered(self, reservation: Json, reply: Reply, usd: float | None) -> None:
        self.settle(reservation, usd, reply.usage, charged=reply.charge_usd is not None)

    def failed(self, reservation: Json, failure: Failure) -> None:
        """Only the provider's own word that it did no work frees the reservation."""
        if not (failure.usage or failure.uncertain):
            return self.release(reservation)
        prices, usage = self.tariff.prices, failure.usage
        return self.settle(reservation, prices.cost(usage) if prices and usage else None, usage)

    def release(self, reservation: Json) -> None:
        self._end({"event": "release", "id": reservation["id"], "usd": reservation["usd"]})

    def _reserve(self, name: str, usd: float | None, details: Json) -> Json:
        line = {"event": "reserve", "id": name, "usd": usd, "time": now(), "writer": self._writer} | details
        self._write(line, durable=self.cap is not None)
        return line

    def _end(self, line: Json) -> None:
        self._learn(line)
        self._in_flight.discard(line["id"])
        self._changed.set()
        self._changed = anyio.Event()
        with self._exclusive():
            self._write(line | {"time": now()})

    def _learn(self, line: Json) -> None:
        if line["event"] == "settle" and line["usage"]:
            self.on_trial = False
            self.tariff.learn(Usage(**line["bound"]), Usage(**line["usage"]), line["usd"] if line["charged"] else None)

    def _write(self, line: Json, *, durable: bool = False) -> None:
        self.capped.write(line, durable=durable)
        if self.capped is not self.own:
            self.own.write(line)

    def _committed(self) -> float:
        return self.capped.committed + self._priced_now(list(self.capped.unpriced.values()))

    def _priced_now(self, lines: Sequence[Json]) -> float:
        """An unknown price is not zero: what was used before the run had a price counts at today's."""
        if not lines or self.tariff.prices is None:
            return 0.0
        return sum(self.tariff.prices.cost(Usage(**(line.get("usage") or line["bound"]))) for line in lines)

    @contextlib.contextmanager
    def _exclusive(self) -> Iterator[None]:
        if self.capped is self.own:
            yield
            return
        with FileLock(f"{self.capped.path}.lock"):
            self.capped.refresh()
            yield

    def _sign_of_life(self, writer: str) -> FileLock:
        return FileLock(self.capped.path.with_name(f".{self.capped.path.name}.{writer}.lock"))

    def _others_in_flight(self) -> bool:
        if self.capped is self.own:
            return False
        for writer in {line["writer"] for line in self.capped.open.values() if not line.get("batch")} - {self._writer}:
            try:
                with self._sign_of_life(writer).acquire(blocking=False) as sign:
                    Path(sign.lock_file).unlink(missing_ok=True)
            except Timeout:
                return True
        return False
