"""What one model's attempts cost, and what they may cost at worst."""

import time
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from apieval.core.rows import RequestRecord, SpendLine
from apieval.core.spec import RunSpec
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.text import usd
from apieval_providers.base import Provider
from apieval_providers.catalogue.prices import GivenPrices, Prices, look_up, sound_factor, worst_cost
from apieval_providers.contract import Failure, Reply, Tier, Usage
from apieval_providers.function import Function

# How far above a reply that broke our bound the new bound lies.
RAISED_MARGIN = 1.25
_MOST_CHARACTERS_A_TOKEN = 25
# After this many replies with no usage, sending one request at a time will not verify the bound either.
_NEVER_COUNTS_AFTER = 3


class Bill(NamedTuple):
    """Of one attempt. `usd` is None if there is no price."""

    usd: float | None = 0.0
    usage: Usage | None = None
    # `usd` is what the server said that it charged.
    charged: bool = False
    # Nobody knows what was billed, so `usd` is the worst case.
    unknown: bool = False
    surcharge: float | None = None

    @property
    def is_free(self) -> bool:
        return not (self.usd or self.usage or self.charged or self.unknown)


@dataclass(eq=False)
class Rejected(Failure):
    """A whole reply that is no answer, and is paid for as any other."""

    bill: Bill = field(default_factory=Bill)


class Tariff:
    def __init__(self, spec: RunSpec, provider: Provider, role: str = "", *, needs_prices: bool = True) -> None:
        """Prices are slow to load, so a run with nothing to send goes without."""
        self.role = role
        self.tier = spec.limits.tier
        self.prices: Prices | None = None
        self._provider = provider
        self._capped = spec.cap is not None
        is_free = provider.self_hosted or provider.name == Function.name
        if spec.limits.price:
            self.prices = GivenPrices(*map(float, spec.limits.price.split(",")))
        elif is_free and (role or spec.limits.budget or self._capped):
            # The cap is for the hosted models that it shares one with.
            self.prices = GivenPrices(0, 0)
            self._capped = False
        elif needs_prices:
            self.prices = look_up(provider.price_list, provider.model)
        if self.prices and needs_prices and provider.options.audio and not is_free:
            self.prices = replace(self.prices, sound_factor=sound_factor(provider.model))
        if needs_prices and self.prices is None and self._capped:
            raise ApievalError(_no_price(spec, provider.model, role))
        # A trial job can take a day, so a documented model at its maker's own address is spared one.
        self._bound_unverified = not (self.tier == "batch" and provider.tokens_verified and not spec.access.base_url)
        self._replies_without_usage = 0
        # The server has gone far past the output limit, so nothing bounds its replies.
        self.ignores_limit = False
        # What replies have shown about our bounds. These start at 1 and only rise.
        self._input_factor = self._output_factor = self._charge_factor = 1.0
        self._surcharge: float | None = None
        # Looking up a price takes as long as sending a request.
        self._listed_worst = lru_cache(4096)(self._look_up_worst)
        self._listed_cost = lru_cache(4096)(self._look_up_cost)

    @property
    def one_at_a_time(self) -> bool:
        """Under a cap, only one reply may be out while the bound is in doubt."""
        in_doubt = self._bound_unverified and self._replies_without_usage < _NEVER_COUNTS_AFTER
        return self._capped and (in_doubt or self.ignores_limit)

    def record(self) -> Json:
        assert self.prices
        return self.prices.record(self.tier) | ({"role": self.role} if self.role else {})

    def worst(self, bound: Usage) -> float | None:
        if self.prices is None:
            return None
        factor = max(self._charge_factor, self._surcharge or self._provider.most_surcharge)
        return self._listed_worst(self._raised(bound), _minute()) * factor

    def _raised(self, bound: Usage) -> Usage:
        tokens_in, tokens_out = bound.input_tokens * self._input_factor, bound.output_tokens * self._output_factor
        return replace(bound, input_tokens=round(tokens_in), output_tokens=round(tokens_out))

    def _look_up_worst(self, bound: Usage, minute: int) -> float:
        assert self.prices
        return worst_cost(self.prices, bound, self.tier, cache_write=self._provider.charges_cache_writes)

    def _look_up_cost(self, usage: Usage, tier: Tier, minute: int) -> float:
        assert self.prices
        return self.prices.cost(usage, tier)

    def bill(self, request: RequestRecord, outcome: Reply | Failure, tier: Tier) -> Bill:
        """Only the provider's own word that it did no work makes an attempt free."""
        if isinstance(outcome, Rejected):
            return outcome.bill
        reply = outcome if isinstance(outcome, Reply) else None
        usage = outcome.usage
        if reply and reply.surcharge:
            self._raise_surcharge(reply.surcharge)
        factor = (reply and reply.surcharge) or self._surcharge or self._provider.surcharge
        listed = (
            self._listed_cost(_with_sound(usage, request), tier, _minute()) * factor if self.prices and usage else None
        )
        charge = outcome.charge_usd
        # A charge of nothing, for work that has a price, is a gateway's placeholder.
        is_real = charge or (charge == 0 and reply and not listed)
        # A gateway's figure may also be in another currency, or from a price list that lags.
        least = (listed or 0) if usage else request["worst_usd"]
        if is_real and (self._provider.charges_in_usd or (charge or 0) >= least):
            return Bill(charge, usage, charged=True)
        if usage and _is_credible(usage, request, reply):
            return Bill(listed, usage, surcharge=reply.surcharge if reply else None)
        if isinstance(outcome, Failure) and not (usage or outcome.uncertain):
            return Bill()
        self._replies_without_usage += bool(reply and not usage)
        return Bill(max(request["worst_usd"], listed or 0) if self.prices else None, usage, unknown=True)

    def _raise_surcharge(self, shown: float) -> None:
        self._surcharge = max(self._surcharge or 0, shown, self._provider.surcharge)

    def learn(self, line: SpendLine) -> None:
        """Raises any bound that a settled attempt has disproved."""
        if "surcharge" in line:
            self._raise_surcharge(line["surcharge"])
        counts = line.get("usage")
        charge = line["usd"] if line.get("charged") else None
        if not (counts or charge):
            return
        before = (self._input_factor, self._output_factor, self._charge_factor)
        bound = Usage(**line["bound"])
        usage = Usage(**counts) if counts else bound
        self._input_factor = _covering(self._input_factor, usage.input_tokens, bound.input_tokens)
        self._output_factor = _covering(self._output_factor, usage.output_tokens, bound.output_tokens)
        self.ignores_limit |= is_far_past(usage.output_tokens, bound.output_tokens)
        if charge and self.prices:
            # The margin is for the rounding of a small charge.
            self._charge_factor = _covering(self._charge_factor, charge / 1.01, self.prices.cost(usage))
        self._bound_unverified = before != (self._input_factor, self._output_factor, self._charge_factor)


def _no_price(spec: RunSpec, model: str, role: str) -> str:
    cap = f"the default cap of {usd(spec.cap or 0)}" if spec.has_default_cap else "--max-cost"
    price = f'price = "IN,OUT" for the {role} in apieval.toml' if role else "--price IN,OUT"
    lift = " To run with no cap, add --yes." if spec.has_default_cap else ""
    return (
        f"No price is known for {model}, so {cap} cannot be kept. "
        f"Check the model's name, or give USD per million tokens as {price}.{lift}"
    )


def _minute() -> int:
    """It makes a remembered price lapse, since rates change by date and by the time of day."""
    return int(time.time() // 60)


def is_far_past(output_tokens: int, limit: int) -> bool:
    return output_tokens > limit * 1.05 + 16


def _covering(factor: float, seen: float, expected: float) -> float:
    return seen / expected * RAISED_MARGIN if expected and seen > expected * factor else factor


def _with_sound(usage: Usage, request: RequestRecord) -> Usage:
    """Sound can have a dearer rate, and not every response says how much of its input was sound."""
    return replace(usage, audio_tokens=usage.audio_tokens or min(usage.input_tokens, request.get("sound_tokens", 0)))


def _is_credible(usage: Usage, request: RequestRecord, reply: Reply | None) -> bool:
    """Whether the counts are enough for what was sent and what came back."""
    said = len(reply.text) + len(reply.thoughts or "") if reply else 0
    cut_short = reply and reply.outcome == "truncated" and usage.output_tokens < request["bound"]["output_tokens"] / 10
    enough_output = usage.output_tokens * _MOST_CHARACTERS_A_TOKEN >= said and not cut_short
    return usage.input_tokens >= max(1, request["tokens"][0]) and enough_output
