"""A few tiny requests that show whether a model gets, and obeys, what a run would send."""

import math
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from apieval.answers.reading.choice import read_choice
from apieval.benchmarks.load import load
from apieval.client.client import ModelClient
from apieval.client.money.budget import Budget, CapReached
from apieval.client.money.tariff import Tariff
from apieval.client.pace.stop import StopSignal
from apieval.core.call import Call
from apieval.core.observer import Observer, Progress
from apieval.core.question import Segment
from apieval.core.spec import RunSpec
from apieval.errors import ApievalError
from apieval.media.plan.layout import lay_out
from apieval.media.store.videos import Videos
from apieval.run.connect import open_model
from apieval.settings.fields import Settings, flat
from apieval.storage.cache import ResponseCache
from apieval.text import plural, usd
from apieval_providers.contract import AnswerFormat, Failure, Reply, Unsupported
from apieval_providers.local import server as local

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


async def examine(spec: RunSpec, observer: Observer) -> AsyncIterator[Finding]:
    if spec.paths.replay or spec.limits.dry_run:
        raise ApievalError("doctor asks a live model. Leave out --replay and --dry-run.")
    for note in spec.notes:
        observer.note(note)
    # The run's own data is not needed, only what its benchmark has added to the settings.
    demo = load("demo")
    plain = spec.changed(prompt=None, system=None, examples=None, probe=None, constrain=False, audio=False)
    plain = plain.changed(subtitles=False, tier="standard", attempts=min(3, spec.limits.attempts), budget=None)
    # A few tiny requests need no default cap, and so no price.
    plain = replace(plain.with_limits(yes=True), earlier=None)
    settings = flat(plain).changed(probe=spec.asking.probe, constrain=spec.asking.constrain)
    with tempfile.TemporaryDirectory(prefix="apieval-") as name:
        scratch = Path(name)
        async with open_model(plain, demo, observer) as model, Videos.open(scratch, settings.decode_timeout) as videos:
            model.connect()
            config = model.config
            tariff = Tariff(settings, model.provider)
            budget = Budget(scratch, settings, tariff)
            # Labels and tiny sizes would blur the token counts, and no server has a part in them.
            bare = replace(config, timestamps=False, size=None, max_pixels=None, spacing="middles", frames=None)
            bare = replace(
                bare, fps_rule=None, fps=min(config.fps or 2, model.media.max_rate or 2, 2), max_frames=MANY_FRAMES
            )
            parts = (tariff, budget, ResponseCache(scratch), videos, StopSignal(), Progress())
            client = ModelClient(replace(model, config=bare, trusted=True), settings, *parts)
            try:
                with budget.writing():
                    most = config.frames or config.max_frames or MANY_FRAMES
                    async for finding in _Doctor(client, videos, scratch, settings, most).findings():
                        yield finding
            finally:
                await client.close()
            if tariff.prices:
                observer.note(f"These checks cost {usd(budget.own.committed)}.")


class _Doctor:
    def __init__(
        self, client: ModelClient, videos: Videos, scratch: Path, settings: Settings, most_frames: int
    ) -> None:
        self._client, self._videos, self._scratch, self._settings = client, videos, scratch, settings
        self._model, self._provider, self._most_frames = client.model, client.model.provider, most_frames
        self._family = self._provider.family
        # Video models take frames in pairs.
        self._step = 2 if client.model.config.media == "video" else 1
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
        server = self._model.server
        where = " ".join(filter(None, [server.get("kind"), server.get("version")])) or self._provider.name
        family = f", of the family {self._family.title}" if self._family.title else ""
        return "ok", f"{where} answered as {self._blind.model}{family}"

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
        step, first, most = self._step, self._first_tokens, self._most_frames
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
        counted += f"; the run may send up to {most}" if most > many else ""
        if self._step > 1 and (tokens := self._family.video_tokens) and (pixels := self._family.pixels_a_token):
            side = math.isqrt(tokens * pixels // most)
            counted += (
                f"; by default a video gets {tokens:,} tokens, which shrinks {most} frames to {side}x{side} or so"
            )
        return "ok", counted

    async def _thinking(self) -> tuple[Verdict, str]:
        reply, effort = await self._ask(_PUZZLE), self._provider.effort
        self._thinks = _thought(reply)
        if self._provider.self_hosted:
            if local.ONLY_REASONING in reply.warnings:
                return "problem", f"{local.ONLY_REASONING} {local.PARSER_REMEDY}"
            if sign := next((s for s in (local.LOST_MARKERS, local.ESCAPED_NEWLINES) if s in reply.warnings), None):
                return "problem", f"{sign} Restart it with {self._provider.parser_flag}."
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
        segments = (await self._red_shape(frames),) if frames else ()
        call = Call("doctor", text, segments, limit, form)
        return (await self._client.ask(call, lambda: None, waits_out_limits=False)).reply

    async def _red_shape(self, frames: int) -> Segment:
        path = self._scratch / f"{frames}.mp4"
        await self._videos.pool.run("draw_red_shape", path, frames, self._model.config.fps)
        segment = Segment(path.name, path, sha256=self._videos.index.hashes([path])[path])
        await self._videos.inspect([segment])
        self._provider.check(lay_out([self._videos.clip(segment)], self._model.media).sizes)
        return segment


def _added_tokens(more: Reply, fewer: Reply | None) -> int | None:
    return more.usage.input_tokens - fewer.usage.input_tokens if fewer and more.usage and fewer.usage else None


def _says_red(reply: Reply | None) -> bool:
    return reply is not None and read_choice(reply.text, ["red", "blue", "green", "yellow"]).prediction == "A"


def _thought(reply: Reply) -> bool:
    return bool(reply.thoughts or (reply.usage and reply.usage.thinking_tokens))
