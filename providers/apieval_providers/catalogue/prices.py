"""What usage costs: from genai-prices, or from rates that the user gives."""

import re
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
# Azure's listed prices are Global ones. No reply names a deployment's type, so the dearest region's is counted.
AZURE_FACTOR = 1.21
# What sound costs over text, where the makers' price tables lack it. Gemini 2.5 Flash keeps its rate on Vertex AI.
_UNLISTED_SOUND_FACTORS = {
    "gpt-4o-audio-preview-2024-10-01": 100 / 2.5,
    "gpt-4o-audio": 40 / 2.5,
    "gpt-4o-mini-audio": 10 / 0.15,
    r"gemini-2\.5-flash(?!-lite)": 1 / 0.3,
}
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
    sound_factor: float = 1.0

    def cost(self, usage: Usage, tier: Tier = "standard", when: datetime | None = None) -> float:
        input_tokens = usage.input_tokens + (CACHE_WRITE_FACTOR - 1) * usage.cache_write_tokens
        input_tokens += (self.sound_factor - 1) * usage.audio_tokens
        standard = (input_tokens * self.input_usd + usage.output_tokens * self.output_usd) / 1e6
        return standard if tier == "standard" else standard / 2

    def record(self, tier: Tier) -> Json:
        share = 1 if tier == "standard" else 0.5
        rates = {"input_mtok": self.input_usd * share, "output_mtok": self.output_usd * share}
        return {"source": "--price", "tier": tier, "usd": rates} | _factors(sound_factor=self.sound_factor)


@dataclass(frozen=True)
class ListedPrices:
    model: "ModelInfo"
    region_factor: float = 1.0
    # Sound costs at least this many times as much as text, whatever the list says.
    sound_factor: float = 1.0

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
        rates = self._rates(tier, when)
        usd = float(rates.calc_price(counts)["total_price"])
        if usage.audio_tokens and self.sound_factor > 1:
            as_text, as_sound = _as_text_and_as_sound(rates, usage.audio_tokens)
            usd += max(0, as_text * self.sound_factor - as_sound)
        return usd * self.region_factor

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
        factors = _factors(region_factor=self.region_factor, sound_factor=self.sound_factor)
        return {"source": source, "priced_as": self.model.id, "tier": tier, "usd": rates} | factors

    def _rates(self, tier: Tier, when: datetime | None) -> "ModelPrice":
        return self.model.get_prices(when or datetime.now(UTC), _CONTEXTS[tier])


Prices = GivenPrices | ListedPrices


def _factors(**factors: float) -> Json:
    return {name: factor for name, factor in factors.items() if factor != 1}


def _as_text_and_as_sound(rates: "ModelPrice", tokens: int) -> tuple[float, float]:
    import genai_prices

    text = genai_prices.Usage(input_tokens=tokens)
    sound = genai_prices.Usage(input_tokens=tokens, input_audio_tokens=tokens)
    return float(rates.calc_price(text)["total_price"]), float(rates.calc_price(sound)["total_price"])


def sound_factor(model: str) -> float:
    """What its maker charges for sound over text. A reseller's list and --price have only the rate for text."""
    for name, factor in _UNLISTED_SOUND_FACTORS.items():
        if re.match(name, model.rpartition("/")[2]):
            return factor
    if not (listed := look_up(ANY_MAKER, model)):
        return 1.0
    as_text, as_sound = _as_text_and_as_sound(listed.model.get_prices(datetime.now(UTC)), 1000)
    return as_sound / as_text if 0 < as_text < as_sound else 1.0


def look_up(price_list: str | None, model: str) -> ListedPrices | None:
    if price_list is None:
        return None
    import genai_prices

    at_azure = price_list == "azure" or model.startswith("azure/")
    if price_list == ANY_MAKER:
        # Gateways put the maker or the route in front, as in openai/gpt-6-luna.
        price_list, model = None, model.rpartition("/")[2]
    try:
        found = genai_prices.calc_price(genai_prices.Usage(input_tokens=0), model, provider_id=price_list)
    except LookupError:
        return None
    return ListedPrices(found.model, AZURE_FACTOR if at_azure else 1.0)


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
