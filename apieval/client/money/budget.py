"""The cap. Every attempt reserves its worst case on disk before it is sent."""

import contextlib
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from pathlib import Path

import anyio

from apieval.client.money.tariff import Bill, Tariff
from apieval.core.rows import SpendLine, usage_record
from apieval.core.spec import RunSpec
from apieval.files import now
from apieval.storage.journal import Journal
from apieval.storage.locks import Held, Lock
from apieval.storage.run_folder import SPEND
from apieval_providers.contract import Usage

_POLL_S, _LOCK_WAIT_S = 0.1, 30.0
# Where a lock cannot show that a run has died, a journal that is quiet for this long does.
_QUIET_S = 60.0


class CapReached(Exception):
    def __init__(self, needed_usd: float) -> None:
        self.needed_usd = needed_usd


class Budget:
    """One cap for all of a run's models."""

    def __init__(self, out: Path, spec: RunSpec, *tariffs: Tariff) -> None:
        shared = spec.limits.budget
        cap = spec.cap
        self.cap = cap / spec.selection.shard_of[1] if cap and not shared else cap
        self._tariffs = {tariff.role: tariff for tariff in tariffs}
        self.own = Journal((out / SPEND).resolve())
        # The journal that the cap is held against.
        self.capped = Journal(shared.resolve()) if shared and shared.resolve() != self.own.path else self.own
        # Any journal may be another run's --budget, so each is locked and read again before it is written.
        self._locks = {journal: _lock_of(journal.path) for journal in (self.capped, self.own)}
        for journal in self._locks:
            journal.refresh()
        self._writer = uuid.uuid4().hex[:12]
        # The role of each live attempt.
        self._in_flight: dict[str, str] = {}
        self._changed = anyio.Event()
        for line in self.own.lines():
            self._learn(line)

    @property
    def left(self) -> float | None:
        return None if self.cap is None else self.cap - self._committed()

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """While this is held, other runs on a shared journal wait for our reservations rather than give up."""
        self.capped.path.parent.mkdir(parents=True, exist_ok=True)
        sign = self._sign_of_life(self._writer)
        try:
            with Lock(sign).holding():
                with self._exclusive():
                    known = {(line["id"], line["event"]) for line in self.capped.lines()}
                    self.capped.write(*(line for line in self.own.lines() if (line["id"], line["event"]) not in known))
                yield
        finally:
            sign.unlink(missing_ok=True)

    async def reserve(self, tariff: Tariff, key: str, bound: Usage) -> SpendLine:
        """Waits for room under the cap as long as attempts in flight may yet leave some."""
        while True:
            if not (tariff.one_at_a_time and tariff.role in self._in_flight.values()):
                with self._exclusive():
                    if self.fits(usd := tariff.worst(bound)):
                        line = self._reserve(tariff, bound, {"id": uuid.uuid4().hex, "usd": usd, "key": key})
                        self._in_flight[line["id"]] = tariff.role
                        return line
                    if not self._in_flight and not self._others_in_flight():
                        raise CapReached(usd or 0.0)
            with anyio.move_on_after(_POLL_S):
                await self._changed.wait()

    def reserve_job(self, tariff: Tariff, job: str, usd: float, bounds: Sequence[Usage]) -> SpendLine | None:
        """For a batch job, whose reservation outlives this process. None if it does not fit."""
        details: SpendLine = {"id": job, "usd": usd if tariff.prices else None, "batch": True}
        with self._exclusive():
            return self._reserve(tariff, _total(bounds), details) if self.fits(details["usd"]) else None

    def fits(self, usd: float | None) -> bool:
        return self.cap is None or (usd is not None and self._committed() + usd <= self.cap)

    def settle(self, reservation: SpendLine, *bills: Bill) -> None:
        """With nothing to pay, the reservation is released."""
        line: SpendLine = {"event": "release", "id": reservation["id"], "usd": reservation["usd"], "time": now()}
        if paid := [bill for bill in bills if not bill.is_free]:
            costs, usages = [bill.usd for bill in paid], [bill.usage for bill in paid if bill.usage]
            line |= {"event": "settle", "usd": None if None in costs else sum(filter(None, costs), 0.0)}
            line |= {"bound": reservation["bound"], "usage": usage_record(_total(usages)) if usages else None}
            line["charged"] = all(bill.charged for bill in paid)
            if (surcharge := max(bill.surcharge or 1 for bill in paid)) > 1:
                line["surcharge"] = surcharge
            if all(bill.unknown for bill in paid):
                line["uncertain"] = True
            elif unknown_usd := sum(bill.usd or 0.0 for bill in paid if bill.unknown):
                line["unknown_usd"] = unknown_usd
        if "role" in reservation:
            line["role"] = reservation["role"]
        self._learn(line)
        self._in_flight.pop(line["id"], None)
        self._changed.set()
        self._changed = anyio.Event()
        with self._exclusive():
            self._write(line)

    def _reserve(self, tariff: Tariff, bound: Usage, details: SpendLine) -> SpendLine:
        line: SpendLine = {"event": "reserve", **details, "time": now(), "writer": self._writer}
        line["bound"] = usage_record(bound)
        if tariff.role:
            line["role"] = tariff.role
        self._write(line, durable=self.cap is not None)
        return line

    def _learn(self, line: SpendLine) -> None:
        if tariff := self._tariffs.get(line.get("role", "")):
            tariff.learn(line)

    def _write(self, line: SpendLine, *, durable: bool = False) -> None:
        self.capped.write(line, durable=durable)
        if self.capped is not self.own:
            self.own.write(line)

    def _committed(self) -> float:
        """An unknown price is not zero: what was used before the run had a price counts at today's."""
        return self.capped.committed + sum(
            tariff.prices.cost(usage)
            for role, usage in self.capped.unpriced.values()
            if (tariff := self._tariffs.get(role)) and tariff.prices
        )

    @contextlib.contextmanager
    def _exclusive(self) -> Iterator[None]:
        with contextlib.ExitStack() as held:
            # In one order everywhere, so that two runs that name each other's journals cannot block each other.
            for journal in sorted(self._locks, key=lambda journal: journal.path):
                held.enter_context(self._locks[journal].holding(_LOCK_WAIT_S))
                journal.refresh()
            yield

    def _sign_of_life(self, writer: str) -> Path:
        return self.capped.path.with_name(f".{self.capped.path.name}.{writer}.lock")

    def _others_in_flight(self) -> bool:
        for writer in {line["writer"] for line in self.capped.open.values() if not line.get("batch")} - {self._writer}:
            lock = Lock(sign := self._sign_of_life(writer))
            try:
                with lock.holding():
                    sign.unlink(missing_ok=True)
            except Held:
                if not lock.outlives_a_kill or time.time() - self.capped.path.stat().st_mtime < _QUIET_S:
                    return True
        return False


def _lock_of(journal: Path) -> Lock:
    return Lock(Path(f"{journal}.lock"), f"Another apieval has held {journal} for {_LOCK_WAIT_S:g} s.")


def _total(usages: Sequence[Usage]) -> Usage:
    return Usage(*map(sum, zip(*map(astuple, usages), strict=True)))
