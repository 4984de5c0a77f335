"""A model with its settings: the key of a call to it, and the tokens that the call may take."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import httpx2

from apieval.answers.kinds.kind import Parser
from apieval.core import identity
from apieval.core.call import Call, Footage, Look
from apieval.core.call import Part as CallPart
from apieval.core.config import DEFAULT_FPS, DEFAULT_MAX_FRAMES, RunConfig
from apieval.core.rows import MediaRecord
from apieval.files import Json, digest
from apieval.media.plan.clip import Size
from apieval.media.plan.layout import MediaOptions, Patches
from apieval.media.plan.subtitles import after_preface
from apieval_providers.base import Provider
from apieval_providers.contract import (
    Frames,
    Medium,
    Part,
    Request,
    Text,
    Tokens,
    ToolResult,
    ToolUse,
    Turn,
    Usage,
    asking,
)
from apieval_providers.function import SEES_QUESTION, Function
from apieval_providers.wire.extra_body import reseeded, seed_of_repeat

# Our guesses, until a run has replies of its own to go by.
_LIKELY_OUTPUT = {"none": 20, "minimal": 100, "low": 400, "medium": 1200, "high": 3000, "xhigh": 6000, "max": 10_000}
_MARGIN, _WRAPPING_TOKENS, _SCHEMA_TOKENS = 1.1, 64, 512
# The likely and the most tokens for declaring a tool, with the instructions that an API or a chat template adds.
_TOOL_TOKENS = 300, 1536
# Of the bytes that a request holds. The first frames cannot be thinned later, so they leave the rest to the looks.
_FIRST_FRAMES_SHARE = 0.75
# A second output limit is four times the first, within these. Today's models take the higher.
_LEAST_SECOND_LIMIT = 16_384
_MOST_SECOND_LIMIT = 64_000


@dataclass(frozen=True)
class Model:
    provider: Provider
    config: RunConfig
    # Effort and media settings in the API's own spelling.
    sent: Json
    # What is known of a local server: its kind and version, and its command if we started it.
    server: Json = field(default_factory=dict)
    http: httpx2.AsyncClient | None = None
    # The model that grades this one's replies, and whether it also reads the choices that the reader cannot.
    judge: "Model | None" = None
    judges_unparsed: bool = False
    # The reader that says which those are.
    parser: Parser = "standard"
    # The same local model at other addresses, and whether --trust-server lets its server's faults pass.
    replicas: Sequence[Provider] = ()
    trusted: bool = False
    # A reply that was cut is asked once more with this output limit. None if somebody chose the first.
    second_limit: int | None = None

    def asked(self, call: Call) -> "Model":
        """The one that a call goes to."""
        return self.judge if self.judge and call.model == "judge" else self

    @property
    def is_function(self) -> bool:
        return isinstance(self.provider, Function)

    @property
    def weights_unknown(self) -> bool:
        """Its answers can then serve no other run."""
        return bool(self.config.server) and not self.config.weights

    @cached_property
    def reported_weights(self) -> str | None:
        """Hashed, since it may be a path and ledgers get passed around."""
        return digest(self.provider.weights)[:16] if self.provider.weights else None

    def connect(self) -> None:
        """Finds the key and loads the SDK. A run that has nothing to send never does."""
        assert self.http
        for provider in (self.provider, *self.replicas):
            provider.connect(self.http)

    @cached_property
    def settings(self) -> Json:
        return identity.request_settings(self.config)

    def key_fields(self, call: Call) -> Json:
        fields = identity.key_fields(self.asked(call).settings, self.asked(call).sent, call)
        if self.asked(call).sent.get(SEES_QUESTION):
            fields["question"] = [call.question_id, call.task, [segment.name for segment in call.segments]]
        extra = self.asked(call).config.extra_body
        if extra and reseeded(extra, call.repeat) != extra:
            # Without this mark, the key is that of a copy of the first repeat.
            fields["own_seed"] = True
        if not call.is_plain:
            fields["turns"] = [[turn.role, *map(_outline, turn.parts)] for turn in call.turns]
        if call.tools:
            fields["tools"] = {"declared": digest([vars(tool) for tool in call.tools]), "usable": call.spare_frames > 0}
        return fields

    def key(self, call: Call) -> str:
        return identity.cache_key(self.key_fields(call))

    @property
    def likely_output(self) -> int:
        return _LIKELY_OUTPUT.get(self.config.effort or "", _LIKELY_OUTPUT["medium"])

    def request(
        self,
        call: Call,
        media: Sequence[Medium],
        preface: str = "",
        reused: bool = False,
        looked_at: Sequence[Frames | None] = (),
    ) -> Request:
        """`looked_at` has the frames of each of the call's looks."""
        results = iter(looked_at)
        # Worked answers would mislead a model that is asked to describe.
        examples = self.config.examples if call.purpose == "answer" else None
        turns = asking("", examples=examples or ())[:-1]
        for turn in call.turns:
            parts: list[Part] = []
            lead_in = ""
            for part in turn.parts:
                if isinstance(part, Footage):
                    parts += media
                    lead_in = preface
                elif isinstance(part, Look):
                    parts.append(ToolResult(part.call, part.text, next(results)))
                elif isinstance(part, ToolUse):
                    parts.append(part)
                else:
                    parts.append(Text(after_preface(lead_in, part.text)))
                    lead_in = ""
            turns.append(Turn(turn.role, parts))
        config = self.config
        return Request(
            turns,
            call.max_output_tokens,
            call.answer_format,
            reused,
            config.system,
            None if config.sampling_seed is None else seed_of_repeat(config.sampling_seed, call.repeat),
            repeat=call.repeat,
            tools=call.tools,
            must_answer=bool(call.tools) and not call.spare_frames,
        )

    @cached_property
    def _standing_texts(self) -> tuple[int, int]:
        """The bytes of the system prompt and the examples, and the most tokens that all such additions can take."""
        config = self.config
        texts = [*filter(None, [config.system]), *(text for example in config.examples or () for text in example)]
        length = sum(len(text.encode(errors="replace")) for text in texts)
        # Any of --extra-body may be text that the model reads.
        extra = len(json.dumps(config.extra_body)) if config.extra_body else 0
        most = length + extra + _WRAPPING_TOKENS * (1 + len(texts) + config.subtitles)
        if self.provider.options.offers_tools:
            return length + 4 * _TOOL_TOKENS[0], most + _TOOL_TOKENS[1]
        return length, most

    def tokens_with(self, media: MediaRecord, prompt: str, constrained: bool = False) -> Tokens:
        pictures = [(one["size"][0], one["size"][1]) for one in media.get("images", ())]
        return self.tokens(prompt + words_of(media), constrained, frame_sizes(media), sound_s(media), pictures)

    def tokens(
        self, text: str, constrained: bool, sizes: Sequence[Size], sound_s: float, pictures: Sequence[Size] = ()
    ) -> Tokens:
        """`text` is the prompt with any subtitles."""
        parts = [self.provider.tokens(sizes), self.provider.sound_tokens(sound_s)]
        if pictures:
            parts.append(self.provider.picture_tokens(pictures))
        media = Tokens(*map(sum, zip(*parts, strict=True)))
        # No tokeniser makes more tokens than bytes.
        length, (standing, most_standing) = len(text.encode(errors="replace")), self._standing_texts
        most = math.ceil(media.most * _MARGIN) + length + most_standing + _SCHEMA_TOKENS * constrained
        return Tokens(media.least + length // 8, media.likely + (length + standing) // 4, most)

    def bound(self, input_tokens: int, call: Call) -> Usage:
        most = coarse(input_tokens + call.exchanged_tokens)
        # Sound can have a dearer rate, so all input counts as sound when there is any.
        return Usage(most, call.max_output_tokens, audio_tokens=most if self.config.audio else 0)

    @cached_property
    def media(self) -> MediaOptions:
        config, limits, video = self.config, self.provider.limits, self.config.media == "video"
        budget = (config.video_tokens, config.frame_tokens, config.min_frame_tokens)
        frames_a_token = 2 if video and (limits.paired_frames or not limits.one_frame_video) else 1
        max_bytes = limits.media_bytes
        if max_bytes and self.provider.options.offers_tools:
            max_bytes = int(_FIRST_FRAMES_SHARE * max_bytes)
        return MediaOptions(
            form="none" if config.probe == "text-only" else limits.video if video else "frames",
            # In the agentic mode, a rate serves only for a guess at the tokens.
            fps=DEFAULT_FPS if config.strategy == "agentic" else config.fps,
            frames=config.frames,
            max_frames=config.max_frames or config.frames or DEFAULT_MAX_FRAMES,
            max_pixels=config.max_pixels,
            size=config.frame_size,
            spacing=config.spacing,
            seek=config.seek,
            timestamps=config.timestamps,
            audio=config.audio,
            probe=config.probe,
            seed=config.probe_seed or 0,
            paired=video and limits.paired_frames,
            navigated=limits.navigates,
            max_rate=limits.video_rate if video else None,
            max_bytes=max_bytes,
            patches=Patches(config.patch, *budget, frames_a_token) if config.patch else None,
            image_format=config.image_format,
            wav_s=limits.wav_s,
            picture=limits.picture,
        )


def second_limit(provider: Provider) -> int | None:
    """For a provider that was left its default output limit. None if it has no room for a higher one."""
    # A function is told no limit, so it would only cut its reply again.
    if isinstance(provider, Function):
        return None
    limit = min(max(4 * provider.max_output_tokens, _LEAST_SECOND_LIMIT), _MOST_SECOND_LIMIT)
    # A server counts the whole limit against its context.
    if isinstance(context := provider.options.report.get("context"), int):
        limit = min(limit, context // 2)
    return limit if limit > provider.max_output_tokens else None


def _outline(part: CallPart) -> list[object]:
    if isinstance(part, ToolUse):
        return ["tool use", digest(part.verbatim)]
    if isinstance(part, Look):
        return ["look", part.text, part.start, part.end, part.frames]
    return ["text", len(part.text)] if isinstance(part, Text) else ["footage", len(part.segments)]


def words_of(media: MediaRecord) -> str:
    """The text that is sent with it."""
    return media.get("subtitles", "") + media.get("time_note", "")


def sound_s(media: MediaRecord) -> float:
    if sound := media.get("sound"):
        return sound["seconds"]
    return media["seconds"] if media.get("audio") else 0.0


def frame_sizes(media: MediaRecord) -> list[Size]:
    if sizes := media.get("clip_sizes"):
        return [(sizes[clip][0], sizes[clip][1]) for clip in media["clips"] or []]
    return [(media["width"], media["height"])] * media["frames"] if media["frames"] else []


def coarse(tokens: float) -> int:
    """Rounded up by under 1%, so that thousands of questions need few price look-ups."""
    step = 1 << max(0, int(tokens).bit_length() - 8)
    return math.ceil(tokens / step) * step
