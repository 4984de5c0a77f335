"""Whether a local server shows the model every frame and keeps thoughts apart, by the replies to the run's questions.

Token counts are all that there is to go by, so each rule leaves room for any tokeniser and any way of tiling a frame.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from apieval.client.model import Model, frame_sizes
from apieval.core.call import Step
from apieval.core.rows import CacheEntry, MediaRecord
from apieval.media.plan.layout import Size
from apieval.text import plural
from apieval_providers.contract import Failure, FailureKind, Reply
from apieval_providers.local import server as local
from apieval_providers.wire import thoughts, verdict

OVERRIDE = "To go on all the same, add --trust-server."
JUDGES_OVERRIDE = "To go on all the same, name the judge in apieval.toml and give it trust_server = true."
TRUSTED = "The run had --trust-server, so it did not stop for signs that the server spoils answers."
SPOILED = "the server had spoiled its answer, and it has not been asked again yet"
# The start of the kind of a warning that only --trust-server lets pass.
_FAULT = "server fault: "
_ONE_OFF = "only thoughts"
# Of the tokens that more frames must add.
_LEAST_SHARE = 0.9
# A chat template adds up to this many tokens, and a frame of ordinary size at least so many.
_TEMPLATE_TOKENS, _FRAME_TOKENS = 40, 8


class _Count(NamedTuple):
    frames: int
    tokens: int
    text: str


class ServerCheck:
    def __init__(self, model: Model) -> None:
        self._model = model
        # By frame size and number, what the first such request was counted as.
        self._counts: dict[Size, dict[int, _Count]] = {}
        self._answers_arrive = False
        self.found_a_fault = False

    def learn(self, prompt: str, media: MediaRecord | None, input_tokens: int | None, answer: str | None) -> None:
        """From a reply that has passed."""
        self._answers_arrive |= bool(answer and answer.strip())
        if media and input_tokens and len(set(sizes := frame_sizes(media))) == 1:
            count = _Count(len(sizes), input_tokens, prompt + media.get("subtitles", ""))
            self._counts.setdefault(sizes[0], {}).setdefault(len(sizes), count)

    def judge(self, entry: CacheEntry, reply: Reply) -> None:
        """Raises `Failure` for a reply that the server has spoiled. Otherwise it may add to the entry's warnings."""
        if not self._model.provider.self_hosted:
            return
        prompt, media, warnings = entry["fields"]["prompt"], entry["media"], entry["warnings"]
        tokens = reply.usage.input_tokens if reply.usage and reply.outcome != "refused" else None
        faults = dict(self._mixed_thoughts(reply))
        counted = f"A request with {plural(media['frames'], 'frame')} was counted as {tokens or 0:,} input tokens"
        if tokens and is_blind(self._model, prompt, media, tokens):
            remedy = "Serve a model that takes images, with its projector if it has one, and try `apieval doctor`."
            faults["blind"] = f"{counted}, hardly more than its text, so the model does not see. {remedy}"
        elif tokens and (fewer := self._outdone_by(prompt, media, tokens)):
            counted += f", and one with {fewer.frames} of the same size as {fewer.tokens:,}."
            if media["kind"] == "video":
                # The engines that take a video keep all of its frames, and a processor may fit them into a budget.
                warnings.setdefault("shrunk", f"{counted} The server shrinks or drops the frames of a long video.")
            else:
                remedy = "Raise the server's context or its limit on images, or lower --max-frames."
                faults["frames"] = f"{counted} So the server drops frames. {remedy}"
        if faults and not self._model.trusted:
            self.found_a_fault = True
            raise Failure(FailureKind.BAD_CONFIG, f"{next(iter(faults.values()))} {OVERRIDE}", usage=reply.usage)
        warnings |= {_FAULT + kind: message for kind, message in faults.items()}
        if _has_only_thoughts(reply):
            warnings[_ONE_OFF] = verdict.ONLY_THOUGHTS
        if not faults:
            self.learn(prompt, media, tokens, None if verdict.ANSWER_AS_THOUGHTS in reply.warnings else reply.text)

    def _mixed_thoughts(self, reply: Reply) -> Iterator[tuple[str, str]]:
        for sign in (local.LOST_MARKERS, local.ESCAPED_NEWLINES):
            if sign in reply.warnings:
                yield "thoughts", f"{sign} Restart it with {self._model.provider.parser_flag}."
        # A model may now and then stop without an answer, but not from the start.
        if local.ONLY_REASONING in reply.warnings and _has_only_thoughts(reply) and not self._answers_arrive:
            yield "thoughts", f"{local.ONLY_REASONING} {local.PARSER_REMEDY}"

    def _outdone_by(self, prompt: str, media: MediaRecord, tokens: int) -> _Count | None:
        """A request with fewer frames, to whose count the further frames have added too little."""
        if len(set(sizes := frame_sizes(media))) != 1:
            return None
        model, text = self._model, prompt + media.get("subtitles", "")
        standing, least = model.tokens("", False, [], 0), min(_FRAME_TOKENS, _fewest_at_full_size(model, sizes[:1]))
        for fewer in self._counts.get(sizes[0], {}).values():
            if fewer.frames >= len(sizes):
                continue
            ours, theirs = _bytes(text), _bytes(fewer.text)
            # The texts count as a token for about four bytes. Only some requests have the examples.
            doubt = (text != fewer.text) * (ours + theirs) / 8 + (standing.most if model.config.examples else 0)
            added = tokens - fewer.tokens - (ours - theirs) / 4 + doubt
            # Some models tile a lone image more finely than one of several.
            each = (fewer.tokens - theirs / 2 - standing.most) / fewer.frames if fewer.frames > 1 else 0
            if added < _LEAST_SHARE * max(least, each) * (len(sizes) - fewer.frames) and (each or added > -least):
                return fewer
        return None


def is_blind(model: Model, prompt: str, media: MediaRecord, tokens: int) -> bool:
    """A count that does not even cover the text shows nothing."""
    sizes, length = frame_sizes(media), _bytes(prompt + media.get("subtitles", "") + (model.config.system or ""))
    # The frames of a very long video may share a budget.
    some = _TEMPLATE_TOKENS + _FRAME_TOKENS * (len(sizes) + min(len(sizes), 256)) / 2
    text = min(length, 400) / 5 + max(0, length - 400) / 8
    return length / 8 <= tokens < text + min(some, _fewest_at_full_size(model, sizes)) and bool(sizes)


def is_spoiled(model: Model, step: Step) -> bool:
    """Whether a stored answer is one that the check would have stopped, so that it must be asked again."""
    if not model.provider.self_hosted:
        return False
    reply, media, kinds = step.reply, step.entry["media"], step.entry.get("warnings", {})
    if any(kind.startswith(_FAULT) for kind in kinds):
        return not model.trusted
    # The rest are from the first release, which checked nothing. Its ledger has a reply as it came.
    garbled = thoughts.has_lost_its_markers(reply.text) or reply.text.startswith("\\n")
    swallowed = _has_only_thoughts(reply) and model.config.effort in (None, "none") and _ONE_OFF not in kinds
    if (garbled and reply.outcome == "answered") or swallowed or local.LOST_MARKERS in reply.warnings:
        return True
    counted = reply.usage if media.get("frames") and reply.outcome != "refused" and not model.trusted else None
    return counted is not None and is_blind(model, step.call.text, media, counted.input_tokens)


def _has_only_thoughts(reply: Reply) -> bool:
    return reply.outcome == "answered" and bool(reply.thoughts) and not reply.text.strip()


def _fewest_at_full_size(model: Model, sizes: Sequence[Size]) -> float:
    return model.provider.tokens(sizes, 0).likely / 3


def _bytes(text: str) -> int:
    return len(text.encode(errors="replace"))
