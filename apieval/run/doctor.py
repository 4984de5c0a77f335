"""A few tiny requests that show whether a model gets, and obeys, what a run would send."""

import tempfile
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from apieval.benchmarks import registry
from apieval.errors import ApievalError
from apieval.media.catalog import Catalog
from apieval.media.layout import Clip, Facts, Size
from apieval.media.pool import DecoderPool
from apieval.media.preparer import Preparer
from apieval.media.store import FrameStore
from apieval.run import published
from apieval.run.budget import Budget, CapReached
from apieval.run.forecast import input_tokens
from apieval.run.jobs import Call
from apieval.run.observer import Observer
from apieval.run.pricing import open_budget
from apieval.run.retries import with_retries
from apieval.run.settings import Settings
from apieval.run.setup import look_of
from apieval.run.target import Target, open_target
from apieval.scoring.choice import read_choice
from apieval.text import usd
from apieval_providers.base import Provider
from apieval_providers.contract import AnswerFormat, Failure, Frames, Kind, Reply, Request, Unsupported, Usage, Video

# Above the 32 that vLLM keeps by default.
MANY_FRAMES = 40
OUTPUT_LIMIT, THINKING_OUTPUT_LIMIT = 32, 2048
_COLOUR = "What colour is the shape? Answer in one word."
_PUZZLE = "What is 17 times 23, minus 91? Give the number."
# Nothing but a constraint makes a model answer this with one of two odd letters.
_UNRELATED, _ODD_LETTERS = "Name the capital of France.", ("Q", "X")

Verdict = Literal["ok", "problem", "unknown"]


@dataclass(frozen=True)
class Finding:
    check: str
    verdict: Verdict
    detail: str


async def examine(settings: Settings, observer: Observer) -> AsyncIterator[Finding]:
    settings = published.applied(settings, observer).changed(tier="standard")
    if settings.replay or settings.dry_run:
        raise ApievalError("doctor asks a live model. Leave out --replay and --dry-run.")
    # The run's own data is not needed, only what its benchmark fixes.
    demo = replace(registry.load("demo"), defaults=registry.defaults_of(settings.benchmark))
    plain = settings.changed(prompt=None, probe=None, constrain=False, audio=False)
    with tempfile.TemporaryDirectory(prefix="apieval-") as scratch:
        async with open_target(plain, demo, observer) as target, DecoderPool(settings.decode_timeout, 1) as pool:
            target.connect()
            budget = open_budget(Path(scratch), settings, target.provider, needs_prices=True)
            doctor = _Doctor(target, budget, pool, Path(scratch), settings)
            with budget.writing():
                async for finding in doctor.findings():
                    yield finding
            if budget.tariff.prices:
                observer.note(f"These checks cost {usd(budget.own.committed)}.")


class _Doctor:
    def __init__(self, target: Target, budget: Budget, pool: DecoderPool, scratch: Path, settings: Settings) -> None:
        self._target, self._budget, self._pool, self._scratch, self._settings = target, budget, pool, scratch, settings
        self._provider, self._look = target.provider, look_of(target.setup, target.provider)
        # Replies to the same words with no frames, and with a few.
        self._blind: Reply | None = None
        self._few: Reply | None = None

    async def findings(self) -> AsyncIterator[Finding]:
        checks = {
            "key and model": self._answers,
            "pictures arrive": self._pictures,
            "all frames arrive": self._frames,
            "thinking switch": self._thinking,
            "constraint": self._constraint,
        }
        for name, check in checks.items():
            try:
                yield Finding(name, *await check())
            except (Failure, Unsupported) as error:
                unused = name == "constraint" and not self._settings.constrain
                yield Finding(name, "unknown" if unused else "problem", str(error))
                if self._blind is None:
                    return
            except CapReached as reached:
                yield Finding(
                    name, "problem", f"it may cost {usd(reached.needed_usd)}, which --max-cost does not allow"
                )
                return

    async def _answers(self) -> tuple[Verdict, str]:
        self._blind = await self._ask(_COLOUR)
        server = self._target.server
        where = " ".join(filter(None, [server.get("kind"), server.get("version")])) or self._provider.name
        return "ok", f"{where} answered as {self._blind.model}"

    async def _pictures(self) -> tuple[Verdict, str]:
        self._few = await self._ask(_COLOUR, frames=2)
        named = read_choice(self._few.text, ["red", "blue", "green", "yellow"]).prediction == "A"
        said = f"the model called a red shape {self._few.text.strip()[:40]!r}"
        if (added := _added_tokens(self._few, self._blind)) is None:
            return "ok" if named else "unknown", f"{said}; the server counts no tokens"
        if added < 8:
            return "problem", f"2 frames added only {added} tokens, so the model answers blind; {said}"
        return "ok", f"2 frames added {added} tokens; {said}"

    async def _frames(self) -> tuple[Verdict, str]:
        many = min(MANY_FRAMES, self._target.setup.frames or self._target.setup.max_frames or MANY_FRAMES) // 2 * 2
        if self._few is None or (_added_tokens(self._few, self._blind) or 0) < 8:
            return "unknown", "it takes token counts, and pictures that arrive"
        if many <= 2:
            return "ok", "this run sends no more than the 2 frames above"
        # Measured between counts, so that what a server adds once for any media does not blur it.
        some = _added_tokens(await self._ask(_COLOUR, frames=4), self._few) or 0
        rest = some if many == 4 else _added_tokens(await self._ask(_COLOUR, frames=many), self._few) or 0
        arrived = 2 + 2 * rest / some if some > 0 else 2
        if arrived < 0.9 * many:
            return "problem", f"{many} frames took the tokens of {arrived:.0f}: the server drops or shrinks frames"
        return "ok", f"{many} frames took the tokens of {arrived:.0f}, at {some / 2:.0f} a frame"

    async def _thinking(self) -> tuple[Verdict, str]:
        if (effort := self._provider.effort) is None:
            thinks = _thought(await self._ask(_PUZZLE))
            return (
                "unknown",
                f"no --effort was given; by default the model {'thinks' if thinks else 'shows no thinking'}",
            )
        if _thought(await self._ask(_PUZZLE)) == (effort != "none"):
            return "ok", f"with --effort {effort} the model {'did not think' if effort == 'none' else 'thought'}"
        if effort == "none":
            return "problem", "with --effort none the model still thought"
        # A hosted model may rightly find a small puzzle not worth thinking about.
        verdict: Verdict = "problem" if self._provider.server else "unknown"
        return verdict, f"with --effort {effort} the model showed no thinking: it cannot, or the server ignores it"

    async def _constraint(self) -> tuple[Verdict, str]:
        # Making such a provider raises if this server is known to ignore constraints.
        type(self._provider)(replace(self._provider.wish, constrain=True))
        reply = await self._ask(_UNRELATED, form=AnswerFormat(_ODD_LETTERS))
        kept = "".join(character for character in reply.text.replace("answer", "") if character.isalnum())
        if kept in _ODD_LETTERS:
            return "ok", f"allowed only Q or X, the model said {kept}"
        if reply.outcome == "truncated" and not reply.text.strip():
            return "unknown", "the model was still thinking when the check's output limit ran out"
        said = f"allowed only Q or X, the model said {reply.text.strip()[:40]!r}"
        return "problem" if self._settings.constrain else "unknown", f"{said}: --constrain would be ignored"

    async def _ask(self, text: str, frames: int = 0, form: AnswerFormat | None = None) -> Reply:
        provider: Provider = self._provider
        thinks = provider.effort != "none" and (provider.effort or not provider.server)
        budgeted = provider.sent.get("thinking_budget", 0)
        limit = min(provider.max_output_tokens, budgeted + (THINKING_OUTPUT_LIMIT if thinks else OUTPUT_LIMIT))
        media, sizes = await self._media(frames) if frames else (None, ())
        body = provider.body(Request(text, media, limit, form))
        bound = Usage(input_tokens(provider, Call("", {"prompt": text}, form), sizes, 0).most, limit)

        async def attempt() -> Reply:
            reservation = await self._budget.reserve("doctor", bound)
            try:
                reply = provider.read((await provider.send(body))[0])
            except Failure as failure:
                self._budget.failed(reservation, failure)
                if failure.kind is Kind.THROTTLED:
                    failure.wait_s = failure.wait_s or 2
                raise
            self._budget.answered(reservation, reply)
            return reply

        return await with_retries(attempt, min(3, self._settings.attempts))

    async def _media(self, frames: int) -> tuple[Frames | Video | None, Sequence[Size]]:
        """`frames` frames of a red shape, at a rate that the run could send."""
        rate = min(self._look.fps or 2, self._look.max_rate or 2, 2)
        path = self._scratch / f"{frames}.mp4"
        await self._pool.run("draw_red_shape", path, frames, rate)
        catalog = Catalog(self._scratch / "videos")
        sha256 = catalog.hashes([path])[path]
        facts = (await catalog.facts({sha256: path}, self._pool))[sha256]
        assert isinstance(facts, Facts)
        look = replace(self._look, fps=rate, frames=None, max_frames=frames, spacing="middles")
        preparer = Preparer(look, FrameStore(self._scratch / "frames", 1e9), self._pool)
        async with preparer.prepared([Clip(path, sha256, facts, 0, facts.seconds)]) as prepared:
            return prepared.load(), prepared.sizes


def _added_tokens(more: Reply, fewer: Reply | None) -> int | None:
    return more.usage.input_tokens - fewer.usage.input_tokens if fewer and more.usage and fewer.usage else None


def _thought(reply: Reply) -> bool:
    return bool(reply.thoughts or (reply.usage and reply.usage.thinking_tokens))
