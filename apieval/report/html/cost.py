"""Score against cost, laid out in percent of a chart's width and height."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from apieval.report.html.entries import Entry
from apieval.report.study.charts import cost_dots


class Dot(NamedTuple):
    entry: Entry
    # For 1,000 answers.
    usd: float
    x: float
    y: float
    y_low: float
    y_high: float


class Tick(NamedTuple):
    label: str
    place: float


class CostChart(NamedTuple):
    dots: list[Dot]
    x_ticks: list[Tick]
    y_ticks: list[Tick]


def cost_chart(entries: Sequence[Entry]) -> CostChart | None:
    """None unless two unprobed runs have a score and a price."""
    plain = {entry.name: entry for entry in entries if not entry.settings.probe}
    dots = cost_dots({name: entry.cell for name, entry in plain.items()})
    priced = [(plain[dot.series], float(dot.at), dot.score) for dot in dots]
    if len(priced) < 2:
        return None
    # A margin this wide always holds two round prices.
    cheapest, dearest = min(usd for _, usd, _ in priced) / 2.3, max(usd for _, usd, _ in priced) * 2.3
    bottom = 10 * math.floor(min(score.low for *_, score in priced) / 10)
    top = max(bottom + 10, 10 * math.ceil(max(score.high for *_, score in priced) / 10))
    across, down = _scale(math.log(cheapest), math.log(dearest)), _scale(top, bottom)
    return CostChart(
        dots=[
            Dot(entry, usd, across(math.log(usd)), down(score.value), down(score.low), down(score.high))
            for entry, usd, score in sorted(priced, key=lambda one: one[1])
        ],
        x_ticks=[Tick(f"${usd:,g}", across(math.log(usd))) for usd in _round_prices(cheapest, dearest)],
        y_ticks=[Tick(str(tick), down(tick)) for tick in range(bottom, top + 1, 5 if top - bottom <= 30 else 10)],
    )


def _scale(start: float, end: float) -> Callable[[float], float]:
    return lambda value: 100 * (value - start) / (end - start)


def _round_prices(low: float, high: float) -> list[float]:
    # A phone has room for about four.
    steps = (1, 2, 5) if high / low < 15 else (1, 3) if high / low < 100 else (1,)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    return [price for power in powers for step in steps if low <= (price := step * 10.0**power) <= high]
