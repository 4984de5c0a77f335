"""The one set of checks on a server, local or hosted, by its replies. Runs and `doctor` share it.

A fault is evidence that holds for any honest server, and its reply is no answer. Anything less sure is a warning.
Only token counts show whether frames and sound arrive, so each rule leaves room for any tokeniser and any tiling.
"""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from apieval.client.model import Model, frame_sizes, words_of
from apieval.client.money.tariff import is_far_past
from apieval.core.call import Step
from apieval.core.config import RunConfig
from apieval.core.rows import CacheEntry, Loss, MediaRecord
from apieval.media.plan.clip import Size
from apieval.text import plural
from apieval_providers.base import SOUND_CHUNK_S
from apieval_providers.catalogue.names import is_other_model
from apieval_providers.contract import Failure, FailureKind, Reply, Tool, Usage
from apieval_providers.local import server as local
from apieval_providers.wire import thoughts, verdict
from apieval_providers.wire.verdict import is_empty

OVERRIDE = "To go on all the same, add --trust-server."
JUDGES_OVERRIDE = "To go on all the same, name the judge in apieval.toml and give it trust_server = true."
TRUSTED = "The run had --trust-server, so it did not stop for signs that the server spoils answers."
CHECK_QUESTION = "Describe this in one word."
# OpenAI takes no lower one.
LEAST_OUTPUT_LIMIT = 16
# The kinds of warning that stay with a stored reply. The first opens those of faults that --trust-server let pass.
_FAULT = "server fault: "
_EMPTY_TWICE = "empty twice"
_SHRUNK_VIDEO = "shrunk video"
# Of the tokens that more frames must add.
_LEAST_SHARE = 0.95
# A chat template adds up to this many tokens, and a frame of ordinary size at least so many.
_TEMPLATE_TOKENS = 40
_FRAME_TOKENS = 8
# Of what a documented formula gives.
_LEAST_OF_FORMULA = 0.85
# Most models take at least this share of what we expect of a frame at its full size.
_FAR_FEWER = 0.25
# A whole call, in the markers of Qwen, GLM, Hermes, Mistral, Llama or Gemma.
_CALL_AS_TEXT = re.compile(
    r"(<\|?tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>).{0,40}get_frames.{0,40}start.{0,80}end", re.DOTALL
)
_UNPARSED_CALL = (
    "The server passed the model's tool call on as text, so it would count as a wrong answer. "
    "Restart it with a tool parser for this model (--tool-call-parser on vLLM and SGLang)."
)


class Count(NamedTuple):
    """What a request was counted as."""

    sizes: Sequence[Size]
    tokens: int
    text: str
    # Sound or pictures have a share in its tokens.
    is_mixed: bool = False

    @classmethod
    def of(cls, prompt: str, media: MediaRecord, reply: Reply) -> "Count | None":
        if reply.usage is None or reply.outcome == "refused":
            return None
        return cls(frame_sizes(media), reply.usage.input_tokens, prompt + words_of(media), is_mixed(media))

    @property
    def frames(self) -> int:
        return len(self.sizes)

    @property
    def size(self) -> Size | None:
        """None if it cannot be compared: it holds more than frames of one size, or the count cannot be true."""
        covers_its_text = self.tokens >= _bytes(self.text) / 8
        return self.sizes[0] if len(set(self.sizes)) == 1 and covers_its_text and not self.is_mixed else None

    def __str__(self) -> str:
        return f"A request with {plural(self.frames, 'frame')} was counted as {self.tokens:,} input tokens"


def is_mixed(media: MediaRecord) -> bool:
    return "sound" in media or "images" in media


def sound_lengths(longest_s: float) -> tuple[int, int]:
    """Seconds of two sounds whose counts differ on any honest server. Some keep only the first chunk of a sound."""
    return (SOUND_CHUNK_S, SOUND_CHUNK_S + 15) if longest_s > SOUND_CHUNK_S + 1 else (0, 10)


class ServerCheck:
    """It remembers what earlier replies showed."""

    def __init__(self, model: Model) -> None:
        self._model = model
        # By frame size and number, the first such request.
        self._counts: dict[Size, dict[int, Count]] = {}
        # By their text, the requests with no frames. Only `doctor` sends the same text with and without.
        self._bare: dict[str, Count] = {}
        self._answers_arrive = self._calls_arrive = False
        # What declaring the tools was found to add to a count.
        self.tool_tokens: int | None = None
        # The evidence that the server drops them.
        self.drops_tools: str | None = None
        # The model that first answered, which is all that is known of an alias.
        self.served: str | None = None
        self.found_a_fault = False
        self.loss: Loss | None = None
        # The evidence that the server drops sound.
        self.deaf: str | None = None

    def learn(self, count: Count | None, answer: str | None = None) -> None:
        """From a reply that has passed."""
        self._answers_arrive |= bool(answer and answer.strip())
        if count and count.size:
            self._counts.setdefault(count.size, {}).setdefault(count.frames, count)
        elif count and not (count.frames or count.is_mixed or self._bare):
            self._bare[count.text] = count

    def review(self, entry: CacheEntry, reply: Reply) -> Failure | None:
        """Gives the entry its warnings, and returns the fault that spoils the reply, if there is one."""
        model, media = self._model, entry["media"]
        count = Count.of(entry["fields"]["prompt"], media, reply)
        is_later_turn = "looks" in media
        is_first_turn = "tools" in entry["fields"] and not is_later_turn
        if count and count.frames and is_first_turn:
            count = count._replace(tokens=count.tokens - (self.tool_tokens or 0))
        faults = dict(_faults(model, count, reply))
        self._calls_arrive |= bool(reply.tool_use)
        # A parser may fail on a call that the model spoiled, but not from the start.
        if is_first_turn and not self._calls_arrive and _CALL_AS_TEXT.search(reply.text):
            faults["tool calls"] = _UNPARSED_CALL
        entry["warnings"] = dict(_doubts(model, entry, reply))
        if self.served and reply.model != self.served and is_other_model(self.served, reply.model):
            faults.setdefault("other model", f"{self.served} answered at first, and now {reply.model} has.")
        if not faults:
            self.served = self.served or reply.model
        # A model may now and then stop without an answer, but not from the start.
        if local.ONLY_REASONING in reply.warnings and is_empty(reply) and not self._answers_arrive:
            faults["thoughts"] = f"{local.ONLY_REASONING} {local.PARSER_REMEDY}"
        if count and model.provider.self_hosted and "blind" not in faults and (dropped := self.dropped(count)):
            if media["kind"] == "video":
                # The engines that take a video keep all of its frames, and a processor may fit them into a budget.
                if "shrunk" not in entry["warnings"]:
                    entry["warnings"][_SHRUNK_VIDEO] = f"{dropped} The server shrinks or drops the frames of a video."
            else:
                remedy = "Raise the server's context or its limit on images, or lower --max-frames."
                faults["frames"] = f"{dropped} So the server drops frames. {remedy}"
        if self.drops_tools and "tools" in entry["fields"]:
            faults["tools"] = self.drops_tools
        if self.deaf and "sound" in media:
            faults["sound"] = self.deaf
        entry["warnings"] |= {_FAULT + kind: message for kind, message in faults.items()}
        # A server that is trusted is still measured. A later turn's count includes thoughts of unknown length.
        if not faults.keys() & {"blind", "frames"} and not is_later_turn:
            self.learn(count, None if verdict.ANSWER_AS_THOUGHTS in reply.warnings else reply.text)
        if not faults or model.trusted:
            return None
        if faults.keys() == {"other model"}:
            # A gateway may fall back for a single request.
            return Failure(FailureKind.BAD_REQUEST, f"{faults['other model']} {OVERRIDE}")
        self.found_a_fault = True
        if count and count.size and "frames" in faults:
            self.loss = {"size": list(count.size), "tokens": _frame_tokens(count), "time": time.time()}
        return Failure(FailureKind.BAD_CONFIG, f"{next(iter(faults.values()))} {OVERRIDE}")

    def hears(self, lengths: tuple[int, int], usages: Sequence[Usage | None]) -> int | None:
        """The tokens that the longer of two sounds added, or None if the counts do not tell. It may set `deaf`."""
        shorter, longer = usages
        if not (shorter and longer) or shorter.input_tokens < _bytes(CHECK_QUESTION) / 8:
            return None
        added = max(longer.input_tokens - shorter.input_tokens, longer.audio_tokens - shorter.audio_tokens)
        # No encoder makes less than a token of a second.
        if added < lengths[1] - lengths[0]:
            other = f"{lengths[0]} s" if lengths[0] else "none"
            lost = f"the sound, or all of it after {lengths[0]} s" if lengths[0] else "the sound"
            self.deaf = (
                f"A request with {lengths[1]} s of sound was counted as {longer.input_tokens:,} input tokens, and one "
                f"with {other} as {shorter.input_tokens:,}. So the server drops {lost}. Use a model and a server that "
                "take sound, or add --no-audio."
            )
        return added

    def review_tools(self, tools: Sequence[Tool], without: Usage | None, declared: Usage | None) -> None:
        """From the counts of one text, without the tools and with them. It may set `drops_tools`."""
        if not (without and declared) or without.input_tokens < _bytes(CHECK_QUESTION) / 8:
            return
        self.tool_tokens = max(0, declared.input_tokens - without.input_tokens)
        if self.tool_tokens < sum(_bytes(tool.description) for tool in tools) / 8:
            self.drops_tools = (
                f"A request was counted as {declared.input_tokens:,} input tokens with a tool, and as "
                f"{without.input_tokens:,} without. So the server drops `tools`, and the model cannot look closer. "
                "Use a model and a chat template that take tools, or leave out --strategy look-closer."
            )

    def blind(self, count: Count) -> bool:
        bare = self._bare.get(count.text)
        return count.tokens - bare.tokens < _FRAME_TOKENS if bare else _is_blind(self._model, count)

    def dropped(self, count: Count) -> str | None:
        """The evidence, if its further frames have added too little to the count of a request with fewer."""
        if not count.size:
            return None
        if self.loss and tuple(self.loss["size"]) == count.size and _shows(self.loss, count):
            return f"{count}, no more than the server keeps."
        model = self._model
        least = min(_FRAME_TOKENS, _fewest_at_full_size(model, [count.size]))
        for fewer in self._counts.get(count.size, {}).values():
            if fewer.frames >= count.frames:
                continue
            ours, theirs = _unshared_bytes(count.text, fewer.text)
            # Text counts as a token for about four bytes. Only some requests have the examples.
            doubt = (ours + theirs) / 8 + (model.tokens("", False, [], 0).most if model.config.examples else 0)
            added = count.tokens - fewer.tokens - (ours - theirs) / 4 + doubt
            each = self._a_frame(fewer)
            # Some models tile a lone image more finely than one of several.
            if added < _LEAST_SHARE * max(least, each) * (count.frames - fewer.frames) and (each or added > -least):
                return f"{count}, and one with {fewer.frames} of the same size as {fewer.tokens:,}."
        return None

    def _a_frame(self, count: Count) -> float:
        """The tokens that one of its frames took at the least."""
        if count.frames < 2 or not count.size:
            return 0
        alike = [one for one in self._counts[count.size].values() if one.text == count.text]
        if fewer := max((one for one in alike if one.frames < count.frames), key=lambda one: one.frames, default=None):
            return max(0, (count.tokens - fewer.tokens) / (count.frames - fewer.frames))
        if bare := self._bare.get(count.text):
            # The first frames also bring what a server adds once.
            return 0.6 * (count.tokens - bare.tokens) / count.frames
        standing = self._model.tokens("", False, [], 0).most
        return _LEAST_SHARE * (count.tokens - _bytes(count.text) / 2 - standing) / count.frames


def confirm_empty(entry: CacheEntry, reply: Reply) -> None:
    """The second empty reply to a call is the model's own."""
    entry["warnings"][_EMPTY_TWICE] = verdict.ONLY_THOUGHTS if reply.thoughts else verdict.SAID_NOTHING


def has_thought(reply: Reply) -> bool:
    counted = reply.usage and reply.usage.thinking_tokens and verdict.ANSWER_AS_THOUGHTS not in reply.warnings
    return bool(reply.thoughts or counted)


def mixed_thoughts(model: Model, reply: Reply) -> str | None:
    """What shows that a local server does not keep thoughts and the answer apart."""
    if not model.provider.self_hosted or reply.outcome != "answered":
        return None
    remedy = f"Restart it with {model.provider.parser_flag}."
    # A reply from the ledger has only its text to go by.
    if local.LOST_MARKERS in reply.warnings or thoughts.has_lost_its_markers(reply.text):
        return f"{local.LOST_MARKERS} {remedy}"
    if local.ESCAPED_NEWLINES in reply.warnings or reply.text.startswith("\\n"):
        return f"{local.ESCAPED_NEWLINES} {remedy}"
    return None


def other_model(model: Model, reply: Reply) -> str | None:
    config = model.config
    if reply.model and reply.model != config.model and is_other_model(config.model, reply.model, config.deployment):
        return f"{config.model} was asked for, and another model answered: {reply.model}."
    return None


def is_spoiled(model: Model, step: Step, losses: Iterable[Loss]) -> bool:
    """Whether today's checks would not take a stored reply, or the server has since been found to drop frames."""
    entry, reply = step.entry, step.reply
    if is_empty(reply) and _EMPTY_TWICE not in entry["warnings"]:
        return True
    if model.trusted:
        return False
    count = Count.of(step.call.text, entry["media"], reply)
    if any(kind.startswith(_FAULT) for kind in entry["warnings"]) or any(_faults(model, count, reply)):
        return True
    since = [loss for loss in losses if loss["time"] >= (entry.get("received") or 0)]
    return count is not None and entry["media"]["kind"] == "frames" and any(_shows(loss, count) for loss in since)


def stored_warnings(model: Model, entry: CacheEntry, reply: Reply) -> dict[str, str]:
    """Today's warnings for a stored reply, and those that only its own run could know."""
    lasting = (_FAULT, _EMPTY_TWICE, _SHRUNK_VIDEO)
    kept = {kind: text for kind, text in entry["warnings"].items() if kind.startswith(lasting)}
    return kept | dict(_doubts(model, entry, reply))


def _faults(model: Model, count: Count | None, reply: Reply) -> Iterator[tuple[str, str]]:
    """Those that one reply shows by itself, each with the name of its kind."""
    config, is_local = model.config, model.provider.self_hosted
    if mixed := mixed_thoughts(model, reply):
        yield "thoughts", mixed
    # A function counts tokens as it likes, and no server stands between it and its frames.
    if count and not model.is_function and _is_blind(model, count):
        remedy = "Serve a model that takes images, with its projector" if is_local else "Check what the gateway drops"
        yield "blind", f"{count}, hardly more than its text, so the model does not see. {remedy}. Try `apieval doctor`."
    if is_local and config.effort == "none" and has_thought(reply):
        remedy = "Leave out --effort, or serve a chat template that has the switch."
        yield "thinking", f"The model thought although --effort is none, so the server ignores that switch. {remedy}"
    if other := other_model(model, reply):
        yield "other model", other


def _is_blind(model: Model, count: Count) -> bool:
    """A count that does not even cover the text shows nothing."""
    length = _bytes(count.text + (model.config.system or ""))
    text = min(length, 400) / 5 + max(0, length - 400) / 8
    # The frames of a very long video may share a budget.
    any_frames = _TEMPLATE_TOKENS + _FRAME_TOKENS * (count.frames + min(count.frames, 256)) / 2
    longest_text = _TEMPLATE_TOKENS + length / 3
    if not count.frames or not length / 8 <= count.tokens < max(text + any_frames, longest_text):
        return False
    if count.tokens < text + min(any_frames, _fewest_at_full_size(model, count.sizes)):
        return True
    # Beside long subtitles, it takes a model whose frames are known to be far dearer.
    return count.tokens < min(longest_text, text + model.provider.tokens(count.sizes).least / 2)


def _shows(loss: Loss, count: Count) -> bool:
    """With fewer tokens than the server kept, nothing was dropped. With more, it was a sound server."""
    if count.size != tuple(loss["size"]):
        return count.frames > 1
    return abs(_frame_tokens(count) - loss["tokens"]) <= 0.1 * loss["tokens"] + _bytes(count.text) / 8


def _doubts(model: Model, entry: CacheEntry, reply: Reply) -> Iterator[tuple[str, str]]:
    """Each with a name for its kind, so that it is said once."""
    config, usage, media, fields = model.config, reply.usage, entry["media"], entry["fields"]
    if "thinned_from" in media:
        yield "thinned", "Some clips got fewer frames to fit a request. Rows say so in media.thinned_from."
    if config.audio and media.get("audio") is False:
        yield "silent", "Some videos have no sound, and were asked without it. Their rows have media.audio false."
    if "capped_from" in media:
        yield "capped", capped_warning(config)
    for warning in reply.warnings:
        if warning not in (verdict.SAID_NOTHING, verdict.ONLY_THOUGHTS):
            remedy = f" {local.PARSER_REMEDY}" if warning == local.ONLY_REASONING else ""
            yield re.sub(r"\W+|\d+", " ", warning)[:40], warning + remedy
    if reply.model and _is_unfamiliar(config, reply.model):
        yield "other name", f"{config.model} was asked for, and the server answered as {reply.model}."
    if config.effort == "none" and has_thought(reply) and not model.provider.self_hosted:
        yield "thinking", "The model thought although --effort is none. The server may ignore that switch."
    if usage is None or model.is_function or not (count := Count.of(fields["prompt"], media, reply)):
        return
    tokens = model.tokens_with(media, fields["prompt"], bool(fields["answer_format"]))
    if count.frames and count.tokens < max(tokens.least, _fewest_of_native_video(model, media)):
        yield (
            "too few tokens",
            f"{count}, where about {tokens.likely:,} were expected. "
            "The model may not have seen every frame: try `apieval doctor`.",
        )
    elif shrunk := _shrunk(model, media, count):
        yield "shrunk", shrunk
    # The bound of a later turn also covers the earlier ones, and the agentic mode has none.
    if count.tokens > tokens.most and not (config.server or media.keys() & {"looks", "agentic"}):
        yield (
            "too many tokens",
            f"A request was billed {count.tokens:,} input tokens, over our bound of {tokens.most:,}. "
            "The bound has been raised for the requests that follow.",
        )
    if is_far_past(usage.output_tokens, limit := fields["max_output_tokens"]):
        yield (
            "output",
            f"A reply took {usage.output_tokens:,} tokens, over the limit of {limit:,}. The server ignores the limit, "
            "so a capped run sends one request at a time.",
        )


def _is_unfamiliar(config: RunConfig, served: str) -> bool:
    """A server may add a date or a revision to the name, leave off its publisher, or echo the deployment."""
    asked, bare = (re.sub(r".*/|@.*", "", name).lower() for name in (config.model, served))
    return served != config.deployment and not (bare.startswith(asked) or asked.startswith(bare) or "latest" in asked)


def capped_warning(config: RunConfig) -> str:
    wanted = f"--fps-rule {config.fps_rule}" if config.fps_rule else f"--fps {config.fps:g}"
    return (
        f"Some clips get fewer than {wanted}, to stay within --max-frames {config.max_frames}. "
        "Their rows have the real rate in media.fps."
    )


def _shrunk(model: Model, media: MediaRecord, count: Count) -> str | None:
    """A local model's processor may make frames smaller than the ledger says that they were sent."""
    if not model.provider.self_hosted or not count.frames:
        return None
    pixels_a_token = model.provider.family.pixels_a_token
    said = f"{plural(count.frames, 'frame')} of {media['width']}x{media['height']} took {count.tokens:,} input tokens"
    if not (pixels_a_token and media["kind"] == "video"):
        needed = model.provider.tokens(count.sizes).likely
        far_fewer = f"{said}, where most models take about {needed:,}. The model sees them smaller than they were sent."
        return far_fewer if count.tokens < _FAR_FEWER * needed else None
    needed = sum(width * height for width, height in count.sizes) // pixels_a_token
    if count.tokens >= _LEAST_OF_FORMULA * needed:
        return None
    scale = (count.tokens / needed) ** 0.5
    flag = "--mm-process-config" if model.config.server == "sglang" else "--mm-processor-kwargs"
    return (
        f"{said}, and need {needed:,} at that size. The server shrank them to at most "
        f"{media['width'] * scale:.0f}x{media['height'] * scale:.0f}. Its {flag} sets the budget."
    )


def _fewest_of_native_video(model: Model, media: MediaRecord) -> float:
    """A server that samples a video itself may take a frame fewer than we count, but not a lower rate."""
    if media["kind"] != "video" or model.provider.limits.video != "source":
        return 0
    return _LEAST_OF_FORMULA * model.provider.tokens(frame_sizes(media)[1:]).likely


def _fewest_at_full_size(model: Model, sizes: Sequence[Size]) -> float:
    return model.provider.tokens(sizes).likely / 3


def _frame_tokens(count: Count) -> float:
    return count.tokens - _bytes(count.text) / 4


def _unshared_bytes(one: str, other: str) -> tuple[int, int]:
    """Of each text, without the start and the end that they have in common."""
    start = _shared_start(one, other)
    one, other = one[start:], other[start:]
    end = _shared_start(one[::-1], other[::-1])
    return _bytes(one[: len(one) - end]), _bytes(other[: len(other) - end])


def _shared_start(one: str, other: str) -> int:
    differences = (place for place, (ours, theirs) in enumerate(zip(one, other, strict=False)) if ours != theirs)
    return next(differences, min(len(one), len(other)))


def _bytes(text: str) -> int:
    return len(text.encode(errors="replace"))
