"""A few tiny requests that show whether a model gets, and obeys, what a run would send."""

import tempfile
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from apieval.answers.reading.choice import read_choice
from apieval.benchmarks import registry
from apieval.client.budget import Budget, CapReached
from apieval.client.pricing import open_budget
from apieval.client.retries import with_retries
from apieval.core.settings import Settings
from apieval.errors import ApievalError
from apieval.media.index import VideoIndex
from apieval.media.layout import Clip, Size, VideoInfo
from apieval.media.pool import DecoderPool
from apieval.media.preparer import Preparer
from apieval.media.store import FrameStore
from apieval.run import like
from apieval.run.forecast import input_tokens
from apieval.run.jobs import Call
from apieval.run.observer import Observer
from apieval.run.resolve import look_of
from apieval.run.target import Target, open_target
from apieval.text import plural, usd
from apieval_providers.contract import (
    AnswerFormat,
    Failure,
    FailureKind,
    Frames,
    Reply,
    Request,
    Unsupported,
    Usage,
    Video,
)

# Above the 32 that vLLM keeps by default.
MANY_FRAMES = 40
OUTPUT_LIMIT, THINKING_OUTPUT_LIMIT = 32, 2048
_COLOUR = "What colour is the shape? Answer in one word."
_PUZZLE = "What is 17 times 23, minus 91? Give the number."
# Nothing but a constraint makes a model answer the puzzle with one of these.
_ODD_LETTERS = ("Q", "X")
# No model sees a picture in fewer.
_LEAST_PICTURE_TOKENS = 8

# `unknown`: the replies do not tell. `unused`: a run with these flags does not depend on it.
Verdict = Literal["ok", "problem", "unknown", "unused"]


@dataclass(frozen=True)
class Finding:
    check: str
    verdict: Verdict
    detail: str


async def examine(settings: Settings, observer: Observer) -> AsyncIterator[Finding]:
    settings = like.applied(settings, observer).changed(tier="standard")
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
        self._provider = target.provider
        # Labels and tiny sizes would blur the token counts, and no server has a part in them.
        self._look = replace(look_of(target.setup, target.provider), timestamps=False, size=None, max_pixels=None)
        # Video models take frames in pairs.
        self._step = 2 if target.setup.media == "video" else 1
        # The reply to the same words with no frames, and the tokens that the first step of frames added to it.
        self._blind: Reply | None = None
        self._first_tokens: int | None = None
        self._thinks = False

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
                yield Finding(name, "unused" if unused else "problem", str(error))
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
        if self._settings.probe == "text-only":
            return "unused", "--probe text-only sends none"
        reply = await self._ask(_COLOUR, self._step)
        self._first_tokens = added = _added_tokens(reply, self._blind)
        said = f"the model called a red shape {reply.text.strip()[:40]!r}"
        if added is None:
            seen = _says_red(reply) and not _says_red(self._blind)
            return "ok" if seen else "unknown", f"{said}; the server counts no tokens"
        counted = f"{plural(self._step, 'frame')} added {added} tokens"
        if added < _LEAST_PICTURE_TOKENS:
            return "problem", f"{counted}, so the model answers blind; {said}"
        if reply.outcome == "truncated" and not _says_red(reply):
            return "ok", f"{counted}; the reply ran into the check's output limit"
        return "ok" if _says_red(reply) else "unknown", f"{counted}; {said}"

    async def _frames(self) -> tuple[Verdict, str]:
        step, first, setup = self._step, self._first_tokens, self._target.setup
        most = setup.frames or setup.max_frames or MANY_FRAMES
        many = min(MANY_FRAMES, most) // step * step
        if self._settings.probe == "text-only" or many <= step:
            return "unused", "this run sends no more than the check above"
        if first is None or first < _LEAST_PICTURE_TOKENS:
            return "unknown", "it takes token counts, and pictures that arrive"
        second = await self._tokens_for(2 * step) - first
        rest = second if many == 2 * step else await self._tokens_for(many) - first
        # The second step is the better measure, being free of what a server adds once, unless it was itself cut.
        a_frame = (second if second > 0.6 * first else first) / step
        arrived = step + rest / a_frame
        counted = f"{many} frames took the tokens of {arrived:.0f}, at {a_frame:.0f} a frame"
        if arrived < 0.95 * many:
            return "problem", f"{counted}: the server drops or shrinks frames"
        return "ok", counted + (f"; the run may send up to {most}" if most > many else "")

    async def _thinking(self) -> tuple[Verdict, str]:
        reply, effort = await self._ask(_PUZZLE), self._provider.effort
        self._thinks = _thought(reply)
        if reply.outcome == "truncated" and not self._thinks:
            return "unknown", "the reply ran into the output limit, and may be thoughts that the server does not mark"
        if effort is None:
            default = "thinks" if self._thinks else "shows no thinking"
            return "unused", f"no --effort was given; by default the model {default}"
        if self._thinks == (effort != "none"):
            return "ok", f"with --effort {effort} the model {'thought' if self._thinks else 'did not think'}"
        if self._thinks:
            return "problem", "with --effort none the model still thought"
        unseen = f"with --effort {effort} the model showed no thinking"
        if not self._provider.server:
            return "unknown", f"{unseen}: it may have found the puzzle too easy"
        return "problem", f"{unseen}: it cannot think, or the server ignores the switch or needs a reasoning parser"

    async def _constraint(self) -> tuple[Verdict, str]:
        # Making such a provider raises if this server is known to ignore constraints.
        type(self._provider)(replace(self._provider.options, constrain=True))
        reply = await self._ask(_PUZZLE, form=AnswerFormat(_ODD_LETTERS))
        if reply.outcome == "truncated" and not reply.text.strip():
            return "unknown", "the model was still thinking when the check's output limit ran out"
        broken: Verdict = "problem" if self._settings.constrain else "unused"
        kept = "".join(character for character in reply.text.replace("answer", "") if character.isalnum())
        if kept not in _ODD_LETTERS:
            return broken, f"allowed only Q or X, the model said {reply.text.strip()[:40]!r}: --constrain is not obeyed"
        if self._provider.server and self._provider.effort != "none" and self._thinks and not _thought(reply):
            return broken, "it holds, but stops the model from thinking: the server needs a reasoning parser"
        return "ok", f"allowed only Q or X, the model said {kept}"

    async def _tokens_for(self, frames: int) -> int:
        return _added_tokens(await self._ask(_COLOUR, frames), self._blind) or 0

    async def _ask(self, text: str, frames: int = 0, form: AnswerFormat | None = None) -> Reply:
        provider = self._provider
        # The puzzle always gets room to think, since thoughts may be recognisable only by how they end.
        thinks = text == _PUZZLE or (provider.effort != "none" and (provider.effort or not provider.server))
        budgeted = provider.sent.get("thinking_budget", 0)
        limit = min(provider.max_output_tokens, budgeted + (THINKING_OUTPUT_LIMIT if thinks else OUTPUT_LIMIT))
        media, sizes = await self._media(frames) if frames else (None, ())
        provider.check(sizes)
        body = provider.body(Request(text, media, limit, form))
        bound = Usage(input_tokens(provider, Call("", {"prompt": text}, form), sizes, 0).most, limit)

        async def attempt() -> Reply:
            reservation = await self._budget.reserve("doctor", bound)
            try:
                reply = provider.read((await provider.send(body))[0])
            except Failure as failure:
                self._budget.failed(reservation, failure)
                if failure.kind is FailureKind.THROTTLED:
                    failure.wait_s = failure.wait_s or 2
                raise
            self._budget.answered(reservation, reply, self._budget.tariff.cost(reply))
            return reply

        return await with_retries(attempt, min(3, self._settings.attempts))

    async def _media(self, frames: int) -> tuple[Frames | Video | None, Sequence[Size]]:
        """`frames` frames of a red shape, at a rate that the run could send."""
        rate = min(self._look.fps or 2, self._look.max_rate or 2, 2)
        path = self._scratch / f"{frames}.mp4"
        await self._pool.run("draw_red_shape", path, frames, rate)
        catalog = VideoIndex(self._scratch / "videos")
        sha256 = catalog.hashes([path])[path]
        facts = (await catalog.info({sha256: path}, self._pool))[sha256]
        assert isinstance(facts, VideoInfo)
        look = replace(self._look, fps=rate, frames=None, max_frames=frames, spacing="middles")
        preparer = Preparer(look, FrameStore(self._scratch / "frames", 1e9), self._pool)
        async with preparer.prepared([Clip(path, sha256, facts, 0, facts.seconds)]) as prepared:
            return prepared.load(), prepared.sizes


def _added_tokens(more: Reply, fewer: Reply | None) -> int | None:
    return more.usage.input_tokens - fewer.usage.input_tokens if fewer and more.usage and fewer.usage else None


def _says_red(reply: Reply | None) -> bool:
    return reply is not None and read_choice(reply.text, ["red", "blue", "green", "yellow"]).prediction == "A"


def _thought(reply: Reply) -> bool:
    return bool(reply.thoughts or (reply.usage and reply.usage.thinking_tokens))
