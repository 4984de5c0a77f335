"""Numbers and other people's text, made fit to show."""

import re

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """With control characters spelt out, so that a terminal shows them and does not obey them."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def usd(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:,.2f}" if amount >= 1 or amount == 0 else f"${amount:.4f}" if amount >= 1e-3 else f"${amount:.6f}"


def percent(value: float | None) -> str:
    return "--" if value is None else f"{value:.2f}"


def span(low: float | None, high: float | None) -> str:
    return "--" if low is None or high is None else f"{low:.1f} to {high:.1f}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
