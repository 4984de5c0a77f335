"""The questions of `apieval doctor`. Whether a reply shows a fault is for client/checks.py to say."""

import math
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from apieval.answers.reading.choice import read_choice
from apieval.client.checks import Count, has_thought, mixed_thoughts, other_model
from apieval.client.client import ModelClient
from apieval.client.counting import count_sound, count_tools
from apieval.client.money.budget import CapReached
from apieval.core.call import Call, one_turn
from apieval.core.fields import Asking
from apieval.core.question import Segment
from apieval.media.plan.layout import lay_out
from apieval.media.store.videos import Videos
from apieval.run.ask.looking import GET_FRAMES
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

# `unknown`: the replies do not tell. `unused`: a run with these flags does not depend on it.
Verdict = Literal["ok", "problem", "unknown", "unused"]


@dataclass(frozen=True)
class Finding:
    check: str
    verdict: Verdict
    detail: str


class Diagnosis:
    def __init__(self, client: ModelClient, videos: Videos, scratch: Path, asking: Asking, most_frames: int) -> None:
        """`client` trusts its server, so that every question is asked. `asking` is what a run would send."""
        self._client = client
        self._videos = videos
        self._scratch = scratch
        self._text_only = asking.probe == "text-only"
        self._constrain = asking.constrain
        self._audio = asking.audio
        self._most_frames = most_frames
        self._model = client.model
        self._provider = client.model.provider
        self._family = self._provider.family
        # Video models take frames in pairs.
        self._step = 2 if client.model.config.media == "video" else 1
        # The reply to the same words with no frames.
        self._blind: Reply | None = None
        self._pictures_are_counted = False
        # Of the last request.
        self._count: Count | None = None
        self._thinks = False

    async def findings(self) -> AsyncIterator[Finding]:
        checks = {
            "key and model": self._answers,
            "pictures arrive": self._pictures,
            "all frames arrive": self._frames,
            **({"sound arrives": self._sound} if self._audio else {}),
            **({"tools arrive": self._tools} if self._provider.options.offers_tools else {}),
            "thinking switch": self._thinking,
            "constraint": self._constraint,
        }
        for name, check in checks.items():
            try:
                yield Finding(name, *await check())
            except (Failure, Unsupported) as error:
                unused = name == "constraint" and not self._constrain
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
        if fault := other_model(self._model, self._blind):
            return "problem", fault
        server = self._model.server
        where = " ".join(filter(None, [server.get("kind"), server.get("version")])) or self._provider.name
        family = f", of the family {self._family.title}" if self._family.title else ""
        return "ok", f"{where} answered as {self._blind.model}{family}"

    async def _pictures(self) -> tuple[Verdict, str]:
        if self._text_only:
            return "unused", "--probe text-only sends none"
        reply = await self._ask(_COLOUR, self._step)
        said = f"the model called a red shape {reply.text.strip()[:40]!r}"
        if not (self._count and self._blind and self._blind.usage):
            seen = _says_red(reply) and not _says_red(self._blind)
            return "ok" if seen else "unknown", f"{said}; the server counts no tokens"
        counted = f"{plural(self._step, 'frame')} added {self._count.tokens - self._blind.usage.input_tokens} tokens"
        if self._client.check.blind(self._count):
            return "problem", f"{counted}, so the model answers blind; {said}"
        self._pictures_are_counted = True
        if reply.outcome == "truncated" and not _says_red(reply):
            return "ok", f"{counted}; the reply ran into the check's output limit"
        return "ok" if _says_red(reply) else "unknown", f"{counted}; {said}"

    async def _frames(self) -> tuple[Verdict, str]:
        step, most = self._step, self._most_frames
        many = min(MANY_FRAMES, most) // step * step
        if self._text_only or many <= step:
            return "unused", "this run sends no more than the check above"
        if not self._pictures_are_counted:
            return "unknown", "it takes token counts, and pictures that arrive"
        for frames in dict.fromkeys([2 * step, many]):
            await self._ask(_COLOUR, frames)
            if self._count and (dropped := self._client.check.dropped(self._count)):
                return "problem", f"{dropped} The server drops or shrinks frames."
        counted = f"{many} frames added tokens in proportion"
        counted += f"; the run may send up to {most}" if most > many else ""
        if self._step > 1 and (tokens := self._family.video_tokens) and (pixels := self._family.pixels_a_token):
            side = math.isqrt(tokens * pixels // most)
            counted += (
                f"; by default a video gets {tokens:,} tokens, which shrinks {most} frames to {side}x{side} or so"
            )
        return "ok", counted

    async def _sound(self) -> tuple[Verdict, str]:
        check = self._client.check
        added = await count_sound(self._client, 0)
        if check.deaf:
            return "problem", check.deaf
        if added is None:
            return "unknown", "it takes token counts"
        await count_sound(self._client, math.inf)
        if check.deaf:
            return "unknown", f"short sound arrives, but a run on longer videos would stop. {check.deaf}"
        return "ok", f"a short sound added {added} tokens, and a long one is not cut"

    async def _tools(self) -> tuple[Verdict, str]:
        check = self._client.check
        await count_tools(self._client, (GET_FRAMES,))
        if check.drops_tools:
            return "problem", check.drops_tools
        if check.tool_tokens is None:
            return "unknown", "it takes token counts"
        return "ok", f"declaring the tool added {check.tool_tokens} tokens"

    async def _thinking(self) -> tuple[Verdict, str]:
        reply, effort = await self._ask(_PUZZLE), self._provider.effort
        self._thinks = has_thought(reply)
        if local.ONLY_REASONING in reply.warnings:
            return "problem", f"{local.ONLY_REASONING} {local.PARSER_REMEDY}"
        if mixed := mixed_thoughts(self._model, reply):
            return "problem", mixed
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
        broken: Verdict = "problem" if self._constrain else "unused"
        kept = "".join(character for character in reply.text.replace("answer", "") if character.isalnum())
        if kept not in _ODD_LETTERS:
            return broken, f"allowed only Q or X, the model said {reply.text.strip()[:40]!r}: --constrain is not obeyed"
        if self._provider.server and self._provider.effort != "none" and self._thinks and not has_thought(reply):
            return broken, "it holds, but stops the model from thinking: the server needs a reasoning parser"
        return "ok", f"allowed only Q or X, the model said {kept}"

    async def _ask(self, text: str, frames: int = 0, form: AnswerFormat | None = None) -> Reply:
        provider = self._provider
        # The puzzle always gets room to think, since thoughts may be recognisable only by how they end.
        thinks = text == _PUZZLE or (provider.effort != "none" and (provider.effort or not provider.server))
        budgeted = provider.sent.get("thinking_budget", 0)
        limit = min(provider.max_output_tokens, budgeted + (THINKING_OUTPUT_LIMIT if thinks else OUTPUT_LIMIT))
        segments = (await self._red_shape(frames),) if frames else ()
        call = Call("doctor", one_turn(text, segments), limit, form)
        step = await self._client.ask(call, lambda: None, waits_out_limits=False)
        self._count = Count.of(text, step.entry["media"], step.reply)
        return step.reply

    async def _red_shape(self, frames: int) -> Segment:
        path = self._scratch / f"{frames}.mp4"
        await self._videos.pool.run("draw_red_shape", path, frames, self._model.config.fps)
        segment = Segment(path.name, path, sha256=self._videos.index.hashes([path])[path])
        await self._videos.inspect([segment])
        self._provider.check(lay_out([self._videos.clip(segment)], self._model.media).sizes)
        return segment


def _says_red(reply: Reply | None) -> bool:
    return reply is not None and read_choice(reply.text, ["red", "blue", "green", "yellow"]).prediction == "A"
