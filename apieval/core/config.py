"""A run's effective settings: everything that can change an answer, with the defaults filled in."""

from dataclasses import dataclass, field, fields
from typing import Literal

from apieval.core.fields import Asking, flag
from apieval.files import Json

DEFAULT_FPS, DEFAULT_MAX_FRAMES = 2.0, 512
# The one probe that changes the right answer.
REORDER_CLIPS = "reorder-clips"
# The settings that become a field of another name.
RENAMED = {"base_url": "endpoint", "revision": "weights", "prompt": "custom_prompts", "seed": "probe_seed"}


@dataclass(frozen=True, kw_only=True)
class RunConfig(Asking):
    """It adds what `resolve` takes from the inputs and the provider. A default may never change."""

    benchmark: str = ""
    provider: str = ""
    model: str = ""
    max_output_tokens: int = 0
    media: Literal["frames", "video"] = "frames"
    # A hosted model is known by its endpoint; a local one by its server's kind and its weights.
    endpoint: str | None = None
    weights: str | None = None
    jpeg_quality: int = 90
    probe_seed: int | None = None
    prompts: dict[str, str] = field(default_factory=dict)
    custom_prompts: dict[str, str] = field(default_factory=dict)
    # Each is a prompt and its reply.
    examples: list[list[str]] | None = None
    # The tool that got the replies, if apieval did not.
    replies_from: str | None = None
    # Questions that ask for times get labels, and the others do not.
    span_timestamps: bool = False
    # Its benchmark has sound by default, and the run has none.
    without_audio: bool = False
    # That tool's name for the way in which it asked, such as w_subtitle.
    variant: str | None = None

    @classmethod
    def from_json(cls, values: Json) -> "RunConfig":
        return cls(**{item.name: values[item.name] for item in fields(cls) if item.name in values})

    @property
    def frame_size(self) -> tuple[int, int] | None:
        width, _, height = (self.size or "").partition("x")
        return (int(width), int(height)) if self.size else None

    def differences(self, other: "RunConfig") -> dict[str, str]:
        """For each setting that differs, words that say how `other` has it."""
        flags = {name: flag(setting) for setting, name in RENAMED.items()} | {"span_timestamps": "--timestamps"}
        return {
            name: f"{flags.get(name, flag(name))} is {value}, not {getattr(other, name)}"
            if name not in ("prompts", "custom_prompts", "system", "examples")
            else f"{'the default prompt' if name == 'prompts' else flags.get(name, flag(name))} differs"
            for name, value in vars(self).items()
            if value != getattr(other, name) and name != "without_audio"
        }


def is_blind(asking: Asking) -> bool:
    """Whether nothing that is sent depends on a video. Subtitles do, since they go with its frames."""
    return asking.probe == "text-only" and not asking.subtitles
