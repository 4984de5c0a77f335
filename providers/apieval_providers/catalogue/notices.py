"""What a user should know about a hosted model before a run. The API stays the judge of what it serves."""

import re
from datetime import UTC, date, datetime

from apieval_providers.catalogue import prices
from apieval_providers.contract import Tier, Usage

_SNAPSHOT = r"(-\d{4}-?\d\d-?\d\d)?"
# From other people's tables. None: it is gone, on a day that we do not know.
_RETIREMENTS = {
    r"gemini-4-argon.*": date(2026, 12, 15),
    rf"gemini-2\.5-.*|(gpt-5|claude-sonnet-4-5){_SNAPSHOT}": None,
    rf"(gpt-4o|gpt-4\.1){_SNAPSHOT}": date(2027, 1, 14),
}


def retirement(model: str, today: date | None = None) -> list[str]:
    for pattern, day in _RETIREMENTS.items():
        if not re.fullmatch(pattern, model):
            continue
        if day and day > (today or datetime.now(UTC).date()):
            return [f"{model} is due to be retired on {day}. After that, this run cannot be resumed or repeated."]
        return [f"{model} is listed as retired{f' since {day}' if day else ''}. The API may refuse it."]
    return []


def missing_discount(price_list: str | None, model: str, tier: Tier) -> list[str]:
    """A discount that is not listed is not assumed, since a cap could then be passed."""
    listed, sample = prices.look_up(price_list, model) if tier != "standard" else None, Usage(1000, 1000)
    if listed is None or listed.cost(sample, tier) < listed.cost(sample):
        return []
    return [
        f"No {tier} price is listed for {model}. Without --price, its cost is counted at the standard price, "
        "which may be twice the bill."
    ]
