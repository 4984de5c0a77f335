"""The prices and the cap that a run's settings ask for."""

from pathlib import Path

from apieval.client.budget import Budget, Tariff
from apieval.core.settings import Settings
from apieval.errors import ApievalError
from apieval.storage.run_folder import SPEND
from apieval_providers import prices
from apieval_providers.base import Provider


def open_budget(out: Path, settings: Settings, provider: Provider, *, needs_prices: bool) -> Budget:
    """Prices are slow to load, so a run with nothing to send goes without."""
    found: prices.Prices | None = None
    if settings.price:
        found = prices.GivenPrices(*map(float, settings.price.split(",")))
    elif needs_prices:
        found = prices.look_up(provider.price_list, provider.model)
    if needs_prices and found is None and settings.max_cost is not None:
        raise ApievalError(
            f"No price is known for {provider.model}, so --max-cost cannot be kept. "
            "Check the model's name, or give USD per million tokens as --price IN,OUT."
        )
    cap = settings.max_cost
    if cap and not settings.budget:
        cap /= settings.shard_of[1]
    tariff = Tariff(found, settings.tier, provider.charges_cache_writes)
    return Budget(out / SPEND, settings.budget, cap, tariff, provider.tokens_verified)
