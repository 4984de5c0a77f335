"""What one model's attempts cost, and what they may cost at worst."""

import time
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from apieval.core.records import RequestRecord, SpendLine
from apieval.core.settings import Settings
from apieval.errors import ApievalError
from apieval_providers.base import Provider
from apieval_providers.contract import Failure, Reply, Tier, Usage
from apieval_providers.prices import GivenPrices, Prices, look_up, worst_cost

# How far above an input that broke our bound the new bound lies.
RAISED_MARGIN = 1.25


class Bill(NamedTuple):
    """Of one attempt. `usd` is None if there is no price."""

    usd: float | None = 0.0
    usage: Usage | None = None
    # `usd` is what the server said that it charged.
    charged: bool = False
    # Nobody knows what was billed, so `usd` is the worst case.
    unknown: bool = False

    @property
    def is_free(self) -> bool:
        return not (self.usd or self.usage or self.charged or self.unknown)


class Tariff:
    def __init__(self, settings: Settings, provider: Provider, role: str = "", *, needs_prices: bool = True) -> None:
        """Prices are slow to load, so a run with nothing to send goes without."""
        self.role, self.tier, self._cache_writes = role, settings.tier, provider.charges_cache_writes
        self.prices: Prices | None = None
        if settings.price:
            self.prices = GivenPrices(*map(float, settings.price.split(",")))
        elif needs_prices:
            self.prices = look_up(provider.price_list, provider.model)
        if needs_prices and self.prices is None and settings.max_cost is not None:
            raise ApievalError(
                f"No price is known for {provider.model}, so --max-cost cannot be kept. "
                "Check the model's name, or give USD per million tokens as --price IN,OUT."
            )
        # Until one reply has borne out an unverified token formula, a capped run sends one request at a time.
        self.bound_unverified = settings.max_cost is not None and not provider.tokens_verified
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

    def bill(self, request: RequestRecord, outcome: Reply | Failure, tier: Tier) -> Bill:
        """Only the provider's own word that it did no work makes an attempt free."""
        if isinstance(outcome, Reply) and outcome.charge_usd is not None:
            return Bill(outcome.charge_usd, outcome.usage, charged=True)
        if outcome.usage:
            return Bill(self.prices.cost(outcome.usage, tier) if self.prices else None, outcome.usage)
        if isinstance(outcome, Failure) and not outcome.uncertain:
            return Bill()
        return Bill(request["worst_usd"] if self.prices else None, unknown=True)

    def learn(self, line: SpendLine) -> None:
        if not (counts := line.get("usage")):
            return
        self.bound_unverified = False
        bound, usage, charged = Usage(**line["bound"]), Usage(**counts), line["usd"] if line["charged"] else None
        if usage.input_tokens > bound.input_tokens * self.input_factor:
            self.input_factor = usage.input_tokens / bound.input_tokens * RAISED_MARGIN
        listed = self.prices.cost(usage) if self.prices and charged else 0
        if listed and charged and charged > listed * self.charge_factor * 1.01:
            self.charge_factor = charged / listed * RAISED_MARGIN
