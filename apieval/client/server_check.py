"""Whether a local server shows the model every frame and keeps thoughts apart, by the replies to the run's questions.

Token counts are all that there is to go by, so each rule leaves room for any tokeniser and any way of tiling a frame.
"""

from collections.abc import Iterator

from apieval.client.model import Model, frame_sizes
from apieval.core.call import Step
from apieval.core.records import CacheEntry, MediaRecord
from apieval.media.layout import Size
from apieval_providers import local, thoughts, verdict
from apieval_providers.contract import Failure, FailureKind, Reply, Usage

OVERRIDE = "To go on all the same, add --trust-server."
TRUSTED = "The run had --trust-server, so it did not stop for signs that the server spoils answers."
# The start of the kind of a warning that only --trust-server lets pass.
_FAULT = "server fault: "
_ONE_OFF = "only thoughts"
# Of what a reply with fewer frames of the same size leads us to expect.
_LEAST_SHARE = 0.9
# A chat template adds up to this many tokens.
_TEMPLATE_TOKENS = 40


class ServerCheck:
    def __init__(self, model: Model, trusted: bool) -> None:
        self._model, self._trusted = model, trusted
        # By frame size and count, the fewest tokens that such frames are known to take.
        self._least: dict[Size, dict[int, float]] = {}
        self._answers_arrive = False
        self.found_a_fault = False

    def note(self, prompt: str, media: MediaRecord | None, usage: Usage | None, answer: str | None) -> None:
        """Learns from a reply that has passed."""
        self._answers_arrive |= bool(answer and answer.strip())
        if media and usage and len(set(sizes := frame_sizes(media))) == 1:
            least = usage.input_tokens - _text_tokens(self._model, prompt)[1]
            self._least.setdefault(sizes[0], {}).setdefault(len(sizes), least)

    def judge(self, entry: CacheEntry, reply: Reply) -> None:
        """Raises `Failure` for a reply that the server has spoiled. Otherwise adds to the entry's warnings."""
        provider = self._model.provider
        if not isinstance(provider, local.Local):
            return
        faults = dict(self._faults(provider, entry, reply))
        if faults and not self._trusted:
            self.found_a_fault = True
            raise Failure(FailureKind.BAD_CONFIG, f"{next(iter(faults.values()))} {OVERRIDE}", usage=reply.usage)
        entry["warnings"] |= {_FAULT + kind: message for kind, message in faults.items()}
        if local.ONLY_REASONING in reply.warnings or (reply.thoughts and not reply.text.strip()):
            entry["warnings"] |= {_ONE_OFF: verdict.ONLY_THOUGHTS} if reply.outcome == "answered" else {}
        if not faults:
            answer = None if verdict.ANSWER_AS_THOUGHTS in reply.warnings else reply.text
            self.note(entry["fields"]["prompt"], entry["media"], reply.usage, answer)

    def _faults(self, provider: local.Local, entry: CacheEntry, reply: Reply) -> Iterator[tuple[str, str]]:
        prompt, media, usage = entry["fields"]["prompt"], entry["media"], reply.usage
        for sign in (local.LOST_MARKERS, local.ESCAPED_NEWLINES):
            if sign in reply.warnings:
                yield "thoughts", f"{sign} Restart it with {provider.parser_flag}."
        # A model may now and then stop without an answer, but not every time.
        if local.ONLY_REASONING in reply.warnings and not reply.text.strip() and not self._answers_arrive:
            yield "thoughts", f"{local.ONLY_REASONING} {local.PARSER_REMEDY}"
        if not usage or reply.outcome == "refused":
            return
        counted = f"A request with {media['frames']} frames was counted as {usage.input_tokens:,} input tokens"
        if is_blind(self._model, prompt, media, usage):
            remedy = "Serve a model that takes images, with its projector if it has one, and check with `apieval doctor`."
            yield "blind", f"{counted}, hardly more than its text, so the model does not see them. {remedy}"
        elif kept := self._frames_kept(prompt, media, usage):
            remedy = "Raise the server's context or its limit on frames, or lower --max-frames."
            yield "frames", f"{counted}, as many as about {kept} of them take, so the server drops frames. {remedy}"

    def _frames_kept(self, prompt: str, media: MediaRecord, usage: Usage) -> int | None:
        """None unless it is clearly fewer than were sent."""
        sizes = frame_sizes(media)
        # A processor may shrink a long video's frames to fit a budget, and these engines are known to keep them all.
        if len(set(sizes)) != 1 or media["kind"] == "video":
            return None
        a_frame = max((least / n for n, least in self._least.get(sizes[0], {}).items() if n < len(sizes)), default=0)
        most = usage.input_tokens - _text_tokens(self._model, prompt)[0]
        return max(1, round(most / a_frame)) if a_frame > 0 and most < _LEAST_SHARE * a_frame * len(sizes) else None


def is_blind(model: Model, prompt: str, media: MediaRecord, usage: Usage) -> bool:
    frames = media["frames"]
    # A real frame takes more than 8 tokens, unless it is tiny or one of very many that share a budget.
    fewest = min(model.provider.tokens(frame_sizes(media), 0).likely / 3, _TEMPLATE_TOKENS + 4 * (frames + min(frames, 256)))
    return bool(frames) and usage.input_tokens - _text_tokens(model, prompt)[0] < fewest


def is_spoiled(model: Model, step: Step, trusted: bool) -> bool:
    """Whether a stored answer is one that the check would have stopped, so that it must be asked again."""
    if not isinstance(model.provider, local.Local):
        return False
    reply, kinds = step.reply, step.entry.get("warnings", {})
    if any(kind.startswith(_FAULT) for kind in kinds):
        return not trusted
    # The rest are from the first release, which checked nothing.
    if reply.outcome == "answered":
        swallowed = reply.thoughts and not reply.text.strip() and model.config.effort in (None, "none")
        garbled = thoughts.has_lost_its_markers(reply.text) or reply.text.startswith("\\n")
        if garbled or local.LOST_MARKERS in reply.warnings or (swallowed and _ONE_OFF not in kinds):
            return True
    media = step.entry["media"]
    return not trusted and bool(reply.usage and media.get("frames") and is_blind(model, step.call.text, media, reply.usage))


def _text_tokens(model: Model, prompt: str) -> tuple[float, float]:
    """The fewest and the most tokens of all that is not frames. The most counts a system prompt and the like."""
    length = len(prompt.encode(errors="replace"))
    beside = model.tokens("", False, [], 0).most
    return min(length, 400) / 5 + max(0, length - 400) / 8, length / 2 + beside
