"""What `probe` and `sweep` share: forecasting several runs together, then doing them in turn."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from apieval.cli.counter import WorkCounter
from apieval.cli.display import Display
from apieval.cli.main import INCOMPLETE, OK
from apieval.cli.outcome import exit_status
from apieval.cli.signals import run_interruptibly
from apieval.cli.terminal import complain, say, show_json, show_table
from apieval.client.pace.stop import StopSignal
from apieval.core.observer import Observer
from apieval.core.records import Sweep
from apieval.errors import ApievalError
from apieval.report.text.table import Table
from apieval.run.evaluate import Result, evaluate
from apieval.run.series import kept_apart, run_in_turn
from apieval.settings.fields import Settings
from apieval.text import usd


class _Quiet(Observer):
    def __init__(self) -> None:
        self._counter = WorkCounter()

    def counting(self, work: str, done: int, total: int) -> None:
        self._counter(work, done, total)

    def warn(self, message: str) -> None:
        """Each run gives its own warnings when its turn comes."""


def carry_out(
    every: Sequence[Settings],
    labels: Sequence[str],
    root: Path,
    yes: bool,
    json: bool,
    sweep: Sweep | None = None,
    row_names: Sequence[str | None] = (),
) -> list[Result]:
    """No results after a dry run. Every run's settings are checked before the first is paid for."""

    async def forecast(_: StopSignal) -> list[Result]:
        results = []
        for settings, name in zip(every, labels, strict=True):
            try:
                results.append(await evaluate(settings.changed(dry_run=True), _Quiet(), root=root))
            except ApievalError as error:
                raise ApievalError(f"{name}: {error}") from None
        return results

    async def ask(signal: StopSignal) -> list[Result]:
        return [
            result async for result in run_in_turn(every, labels, root, Display(yes=True), signal, sweep, row_names)
        ]

    planned = run_interruptibly(forecast)
    if list(every) != (every := kept_apart(every, labels, [result.out for result in planned])):
        planned = run_interruptibly(forecast)
    forecasts = [result.forecast for result in planned]
    priced = all(found.likely_usd is not None or not found.requests for found in forecasts)
    likely = sum(found.likely_usd or 0 for found in forecasts)
    if every[0].dry_run and json:
        show_json({"runs": [{"name": name} | asdict(found) for name, found in zip(labels, forecasts, strict=True)]})
    elif every[0].dry_run:
        rows = [
            [name, f"{f.requests:,}", usd(f.likely_usd), usd(f.worst_usd)]
            for name, f in zip(labels, forecasts, strict=True)
        ]
        total = ["all", f"{sum(found.requests for found in forecasts):,}", usd(likely if priced else None), ""]
        show_table(Table(["run", "requests", "likely", "at worst"], rows, [total]))
    else:
        say(f"{len(every)} runs in {root}. Likely cost: {usd(likely if priced else None)}.")
    if (left := forecasts[0].left_usd) is not None and likely > left:
        complain(f"The {usd(max(0, left))} left under the cap is unlikely to finish them all.", "Warning")
    if every[0].dry_run:
        return []
    if left is None:
        Display(yes=yes).confirm(likely)
    results = run_interruptibly(ask)
    for result, name in zip(results, labels, strict=False):
        if result.stopped and not result.stopped.is_success:
            complain(f"{name}: {result.stopped.message}", "Stopped")
    if series_status(results, len(every)) != OK:
        capped = results[-1].stopped and results[-1].stopped.cause == "cap"
        say(f"Not every run is finished. The same command{' with a higher --max-cost' if capped else ''} goes on.")
    return results


def series_status(results: Sequence[Result], wanted: int) -> int:
    worst = max(map(exit_status, results), key=[0, 3, 2, 130].index, default=OK)
    return worst or (INCOMPLETE if 0 < len(results) < wanted else OK)
