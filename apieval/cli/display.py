"""A run as a terminal shows it: the forecast, the question whether to go on, and progress."""

import sys
import threading
import time
from datetime import timedelta
from typing import TYPE_CHECKING

from apieval.cli.counter import WorkCounter
from apieval.cli.terminal import complain, say
from apieval.core.observer import Forecast, Observer, Progress
from apieval.errors import ApievalError
from apieval.text import plural, usd

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

ASK_ABOVE_USD = 5.0
PLAIN_LINE_EVERY_S = 10.0


class Display(Observer):
    def __init__(self, *, yes: bool = False, dry_run: bool = False) -> None:
        self._yes, self._dry_run = yes, dry_run
        self._live: Live | None = None
        self._over, self._counter = threading.Event(), WorkCounter()

    def counting(self, work: str, done: int, total: int) -> None:
        self._counter(work, done, total)

    def note(self, message: str) -> None:
        say(message)

    def warn(self, message: str) -> None:
        complain(message, "Warning")

    def forecast(self, forecast: Forecast) -> None:
        if not self._dry_run:
            say("\n".join(forecast_lines(forecast)))
        likely, left = forecast.likely_usd or 0, forecast.left_usd
        if left is not None and likely > left and forecast.requests:
            share = max(0.0, left) / likely
            self.warn(
                f"The cap is unlikely to finish this run: the {usd(max(0, left))} left pays for {share:.0%} of it."
            )
        if left is None and not self._dry_run:
            self.confirm(likely)

    def confirm(self, likely_usd: float) -> None:
        if likely_usd <= ASK_ABOVE_USD or self._yes or not (sys.stdin.isatty() and sys.stderr.isatty()):
            return
        print(
            f"This will likely cost {usd(likely_usd)}, with no cap. Go on? [y/N] ", end="", file=sys.stderr, flush=True
        )
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise ApievalError("Nothing was sent. Set a cap with --max-cost, or add --yes.")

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


def forecast_lines(forecast: Forecast, *, with_tiers: bool = False) -> list[str]:
    to_ask = forecast.questions - forecast.done - forecast.cached
    standing = f"{forecast.done:,} done, {forecast.cached:,} cached, {to_ask:,} to ask"
    lines = [f"{plural(forecast.questions, 'question')}: {standing}."]
    if forecast.unhashed:
        lines.append(
            f"The videos of {plural(forecast.unhashed, 'question')} are new here, and are hashed as the run goes. "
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
        return [*lines, "Cost: unknown, as there is no price for this model. Give one with --price IN,OUT."]
    priced = f", priced as {forecast.priced_as}" if forecast.priced_as else ""
    lines.append(f"Cost: likely {usd(forecast.likely_usd)}, at worst {usd(forecast.worst_usd)}{priced}.")
    if with_tiers and len(forecast.tiers_usd) > 1:
        lines.append("By --tier: " + " | ".join(f"{tier} {usd(cost)}" for tier, cost in forecast.tiers_usd.items()))
        if forecast.tiers_usd.get("flex") == forecast.tiers_usd["standard"]:
            lines.append("No flex price is listed for this model, so flex is counted at the standard one.")
    if forecast.cap_usd is not None:
        lines.append(f"Cap: {usd(forecast.cap_usd)}, of which {usd(max(0.0, forecast.left_usd or 0))} is left.")
    return lines
