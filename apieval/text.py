"""Numbers and other people's text, made fit to show."""

import math
import re

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """With control characters spelt out, so that a terminal shows them and does not obey them."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def usd(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:,.2f}" if amount >= 1 or amount == 0 else f"${amount:.4f}" if amount >= 1e-3 else f"${amount:.6f}"


def spent(total_usd: float | None, unknown_usd: float) -> str:
    """The total includes the worst case of the requests whose bill is unknown."""
    known_usd = total_usd and max(0.0, round(total_usd - unknown_usd, 9))
    more = f", and up to {usd(unknown_usd)} more for requests whose bill is unknown" if unknown_usd > 1e-9 else ""
    return f"Spent {usd(known_usd)}{more}"


def p_value(value: float) -> str:
    """Rounded down, so that 0.0496 does not read as 0.050 beside an interval that excludes 0."""
    if math.isnan(value):
        return "--"
    return "<0.001" if value < 0.001 else f"{math.floor(value * 1000 + 1e-9) / 1000:.3f}"


def percent(value: float | None) -> str:
    return "--" if value is None or math.isnan(value) else f"{value:.2f}"


def span(low: float | None, high: float | None) -> str:
    return "--" if low is None or high is None or math.isnan(low) else f"{low:.1f} to {high:.1f}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def natural_order(text: str) -> list[tuple[float, str]]:
    """So that step-200 comes before step-1000."""
    parts = re.split(r"((?:^-)?\d+(?:\.\d+)?)", text.casefold())
    return [(float(part), "") if place % 2 else (-1, part) for place, part in enumerate(parts)]
