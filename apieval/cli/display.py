"""A run as a terminal shows it: the forecast, the question whether to go on, progress and Ctrl-C."""

import asyncio
import signal
import sys
import threading
import time
from collections.abc import Awaitable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from apieval.cli.terminal import WorkCounter, complain, say
from apieval.core.observer import Forecast, Observer, Progress
from apieval.core.spec import DEFAULT_CAP_USD
from apieval.errors import ApievalError
from apieval.run.context import Context
from apieval.text import plural, usd

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

PLAIN_LINE_EVERY_S = 10.0
T = TypeVar("T")


def run_interruptibly(work: Awaitable[T], context: Context) -> T:
    """Ctrl-C and SIGTERM end it gently the first time, and at once the second."""
    stop = context.signal

    async def main() -> T:
        loop = asyncio.get_running_loop()

        def interrupt() -> None:
            stop.interrupt()
            if not stop.aborted:
                say("Sending nothing new, and waiting for the replies in flight. Interrupt again to leave at once.")

        def on_signal(*_: object) -> None:
            if not stop.asking:
                raise KeyboardInterrupt
            loop.call_soon_threadsafe(interrupt)

        for number in earlier:
            signal.signal(number, on_signal)
        return await work

    earlier = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        return asyncio.run(main())
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


class Display(Observer):
    def __init__(self, *, dry_run: bool = False, quiet: bool = False) -> None:
        """A dry run prints its estimate as its result, and a `quiet` one has nothing to ask."""
        self._shows_estimate = not (dry_run or quiet)
        self._live: Live | None = None
        self._over, self._counter = threading.Event(), WorkCounter()

    def counting(self, work: str, done: int, total: int) -> None:
        self._counter(work, done, total)

    def note(self, message: str) -> None:
        say(message)

    def warn(self, message: str) -> None:
        complain(message, "Warning")

    def forecast(self, forecast: Forecast) -> None:
        if self._shows_estimate:
            say("\n".join(forecast_lines(forecast)))
        if forecast.passes_cap:
            left = max(0.0, forecast.left_usd or 0)
            share = left / forecast.likely_usd if forecast.likely_usd else 0
            self.warn(f"The cap is unlikely to finish this run: the {usd(left)} left pays for {share:.0%} of it.")

    def study_forecast(self, total: Forecast, runs: int, root: Path) -> None:
        say(f"{plural(runs, 'run')} in {root}. Likely cost: {usd(total.likely_usd)}.")
        if total.passes_cap:
            self.warn(f"The {usd(max(0, total.left_usd or 0))} left under the cap is unlikely to finish them all.")

    def lifts_cap(self, forecast: Forecast) -> bool:
        default = f"With no --max-cost, the cap is {usd(DEFAULT_CAP_USD)}."
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            say(f"{default} Give a higher one, or --yes to spend without a cap.")
            return False
        question = f"{default} This will likely cost {usd(forecast.likely_usd)}. Go on with no cap? [y/N] "
        print(question, end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise ApievalError("Nothing was sent. Set a cap with --max-cost, or add --yes.")
        return True

    def agrees_to_fetch(self, offer: str) -> bool:
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            return False
        say(offer)
        print("Download it as the run goes? [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    def start(self, progress: Progress) -> None:
        self._progress, self._started = progress, time.monotonic()
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.live import Live

            self._live = Live(get_renderable=self._bar, console=Console(stderr=True), redirect_stdout=False)
            self._live.start()
        else:
            self._over = threading.Event()
            threading.Thread(target=self._print_lines, args=[self._over], daemon=True).start()

    def finish(self) -> None:
        self._over.set()
        self._progress.activity = ""
        if self._live:
            self._live.stop()
        else:
            say(self._line())

    def _print_lines(self, over: threading.Event) -> None:
        last = None
        while not over.wait(PLAIN_LINE_EVERY_S):
            # A batch job can be out for a day, and a log needs no line for every ten seconds of that.
            if last != (last := repr(self._progress)):
                say(self._line())

    def _bar(self) -> "RenderableType":
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        row = Table.grid(padding=(0, 1))
        row.add_row(ProgressBar(self._progress.total, self._progress.done, width=12), Text(self._line()))
        return row

    def _line(self) -> str:
        progress = self._progress
        parts = [f"{progress.done:,}/{progress.total:,}"]
        if progress.scored and progress.labelled:
            parts.append(f"{100 * progress.points / progress.scored:.1f}% right")
        if progress.spent_usd is not None:
            parts.append(f"{usd(progress.spent_usd)} spent")
        parts.append(f"{progress.retries} {'retry' if progress.retries == 1 else 'retries'}")
        if progress.failed:
            parts.append(f"{progress.failed} failed")
        if progress.uploading_bytes:
            parts.append(f"uploading {progress.uploading_bytes / 1e6:,.0f} MB")
        asked, elapsed = progress.done - progress.free, time.monotonic() - self._started
        if self._over.is_set():
            parts.append(f"took {timedelta(seconds=round(elapsed))}")
        elif progress.activity:
            parts.append(progress.activity)
        elif asked:
            parts.append(f"{timedelta(seconds=round(elapsed / asked * (progress.total - progress.done)))} left")
        return ", ".join(parts)


def forecast_lines(forecast: Forecast, *, dry_run: bool = False) -> list[str]:
    to_ask = forecast.questions - forecast.done - forecast.cached
    standing = f"{forecast.done:,} done, {forecast.cached:,} cached, {to_ask:,} to ask"
    lines = [f"{plural(forecast.questions, 'question')}: {standing}."]
    if forecast.unhashed:
        lines.append(
            f"The videos of {plural(forecast.unhashed, 'question')} are new here, and are read as the run goes. "
            "Answers that the cache has for them are not counted yet."
        )
    if not forecast.requests:
        return lines
    basis = "from this run's usage" if forecast.from_real_usage else "a guess"
    lines.append(
        f"{plural(forecast.requests, 'request')} with {plural(forecast.frames, 'frame')}: about "
        f"{forecast.input_tokens:,} tokens in and {forecast.output_tokens:,} out ({basis})."
    )
    if forecast.judge_requests:
        lines.append(f"That includes up to {plural(forecast.judge_requests, 'request')} to the judge.")
    if forecast.capped_requests:
        lines.append(f"--max-frames lowers the frame rate of {plural(forecast.capped_requests, 'request')}.")
    if minutes := forecast.keyframe_saving_minutes:
        lines.append(
            f"--seek keyframe would save about {minutes:,} minutes of decoding, by showing nearby frames instead."
        )
    if forecast.likely_usd is None:
        return [*lines, "Cost: this model has no known price. Unless it is free, give one with --price IN,OUT."]
    priced = f", priced as {forecast.priced_as}" if forecast.priced_as else ""
    worst = "with no upper bound" if forecast.worst_usd is None else f"at worst {usd(forecast.worst_usd)}"
    lines.append(f"Cost: likely {usd(forecast.likely_usd)}, {worst}{priced}.")
    if dry_run and len(forecast.tiers_usd) > 1:
        lines.append("By --tier: " + " | ".join(f"{tier} {usd(cost)}" for tier, cost in forecast.tiers_usd.items()))
        if forecast.tiers_usd.get("flex") == forecast.tiers_usd["standard"]:
            lines.append("No flex price is listed for this model, so flex is counted at the standard one.")
    if forecast.cap_usd is not None:
        lines.append(f"Cap: {usd(forecast.cap_usd)}, of which {usd(max(0.0, forecast.left_usd or 0))} is left.")
    elif dry_run and forecast.likely_usd > DEFAULT_CAP_USD:
        lines.append(f"With no --max-cost or --yes, a run stops at {usd(DEFAULT_CAP_USD)}.")
    return lines
