"""What usage costs: from genai-prices, or from rates that the user gives."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

from apieval_providers.contract import Json, Tier, Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

CACHE_WRITE_FACTOR = 1.25
# All three makers charge this for keeping a request in one region.
REGIONAL_FACTOR = 1.1
# As a price list: that of whoever makes the model, going by its name.
ANY_MAKER = "*"
# For a model whose faster service has no listed price: the most that it costs on any other.
_DEAREST_FACTORS = {
    ("speed", "fast"): 2.0,
    ("service_tier", "priority"): 2.5,
    ("service_tier", "fast"): 2.5,
    ("service_tier", "ultrafast"): 3.0,
}
_CONTEXTS: dict[Tier, Any] = {"standard": None, "batch": {"processing": "batch"}, "flex": {"service_tier": "flex"}}


@dataclass(frozen=True)
class GivenPrices:
    """Standard-tier USD per million tokens. Cache reads get no discount, since we know of none."""

    input_usd: float
    output_usd: float

    def cost(self, usage: Usage, tier: Tier = "standard", when: datetime | None = None) -> float:
        input_tokens = usage.input_tokens + (CACHE_WRITE_FACTOR - 1) * usage.cache_write_tokens
        standard = (input_tokens * self.input_usd + usage.output_tokens * self.output_usd) / 1e6
        return standard if tier == "standard" else standard / 2

    def record(self, tier: Tier) -> Json:
        share = 1 if tier == "standard" else 0.5
        rates = {"input_mtok": self.input_usd * share, "output_mtok": self.output_usd * share}
        return {"source": "--price", "tier": tier, "usd": rates}


@dataclass(frozen=True)
class ListedPrices:
    model: "ModelInfo"

    def cost(self, usage: Usage, tier: Tier = "standard", when: datetime | None = None) -> float:
        import genai_prices

        # Which of the cached tokens were sound is not reported, so they count as sound and uncached.
        cached = min(usage.cache_read_tokens, usage.input_tokens - usage.audio_tokens)
        counts = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=cached,
            cache_write_tokens=min(usage.cache_write_tokens, usage.input_tokens - cached),
            input_audio_tokens=usage.audio_tokens,
            cache_audio_read_tokens=0,
        )
        return float(self._rates(tier, when).calc_price(counts)["total_price"])

    def record(self, tier: Tier) -> Json:
        import genai_prices
        from genai_prices.types import TieredPrices

        rates: Json = {}
        for name, rate in vars(self._rates(tier, None)).items():
            if isinstance(rate, TieredPrices):
                rates[name] = float(rate.base)
                rates |= {f"{name}_above_{step.start}": float(step.price) for step in rate.tiers}
            elif rate is not None and name.endswith("_mtok"):
                rates[name] = float(rate)
        source = f"genai-prices {genai_prices.__version__}"
        return {"source": source, "priced_as": self.model.id, "tier": tier, "usd": rates}

    def _rates(self, tier: Tier, when: datetime | None) -> "ModelPrice":
        return self.model.get_prices(when or datetime.now(UTC), _CONTEXTS[tier])


Prices = GivenPrices | ListedPrices


def look_up(price_list: str | None, model: str) -> ListedPrices | None:
    if price_list is None:
        return None
    import genai_prices

    if price_list == ANY_MAKER:
        # Gateways put the maker or the route in front, as in openai/gpt-6-luna.
        price_list, model = None, model.rpartition("/")[2]
    try:
        found = genai_prices.calc_price(genai_prices.Usage(input_tokens=0), model, provider_id=price_list)
    except LookupError:
        return None
    return ListedPrices(found.model)


def tier_factor(model: str, fields: Json) -> float:
    """The factor on the standard price for a faster service, if these fields of a request ask for one."""
    factors = [1.0]
    for name, value in fields.items():
        service = (name.replace("serviceTier", "service_tier"), str(value).lower())
        if service in _DEAREST_FACTORS:
            factors.append(_listed_factor(model, *service) or _DEAREST_FACTORS[service])
    return max(factors)


@cache
def _listed_factor(model: str, field: str, service: str) -> float | None:
    import genai_prices

    if not (listed := look_up(ANY_MAKER, model)):
        return None
    sample = genai_prices.Usage(input_tokens=1000, output_tokens=1000)
    contexts: list[Any] = [None, {field: service}]
    rates = (listed.model.get_prices(datetime.now(UTC), context) for context in contexts)
    standard, faster = (rate.calc_price(sample)["total_price"] for rate in rates)
    return float(faster / standard) if 0 < standard < faster else None


def missing_discount(price_list: str | None, model: str, tier: Tier) -> list[str]:
    """A note for the user. A discount that is not listed is not assumed, since a cap could then be passed."""
    listed = look_up(price_list, model) if tier != "standard" else None
    sample = Usage(1000, 1000)
    if listed is None or listed.cost(sample, tier) < listed.cost(sample):
        return []
    return [
        f"No {tier} price is listed for {model}. Without --price, its cost is counted at the standard price, "
        "which may be twice the bill."
    ]


def worst_cost(prices: Prices, bound: Usage, tier: Tier, *, cache_write: bool = False) -> float:
    """The most that `bound` can cost, if it is billed at the dearest rate that could apply before it is done."""
    # A flex request may be served, and billed, as a standard one.
    tier = "standard" if tier == "flex" else tier
    now = datetime.now(UTC)
    done_by = now + timedelta(hours=48 if tier == "batch" else 2)
    usages = [bound, replace(bound, cache_write_tokens=bound.input_tokens)] if cache_write else [bound]
    moments = [now] if done_by.date() == now.date() else [now, done_by]
    return max(prices.cost(usage, tier, when) for usage in usages for when in moments)
