"""A run's effective settings: everything that can change an answer, with the defaults filled in."""

from dataclasses import dataclass, field, fields

from apieval.files import Json

DEFAULT_FPS, DEFAULT_MAX_FRAMES = 2.0, 512
# The one probe that changes the right answer.
REORDER_CLIPS = "reorder-clips"
# The settings that become a field of another name.
RENAMED = {"base_url": "endpoint", "revision": "weights", "prompt": "custom_prompts", "seed": "probe_seed"}


@dataclass(frozen=True)
class RunConfig:
    """A field that `resolve` does not set takes the setting of its name. A default may never change."""

    benchmark: str
    provider: str
    model: str
    # A hosted model is known by its endpoint; a local one by its server's kind and its weights.
    endpoint: str | None = None
    server: str | None = None
    weights: str | None = None
    effort: str | None = None
    max_output_tokens: int = 0
    temperature: float | None = None
    constrain: bool = False
    extra_body: Json = field(default_factory=dict)
    media: str = "frames"
    fps: float | None = None
    frames: int | None = None
    max_frames: int | None = None
    max_pixels: int | None = None
    size: str | None = None
    spacing: str = "middles"
    resolution: str | None = None
    timestamps: bool = False
    audio: bool = False
    jpeg_quality: int = 90
    strategy: str = "direct"
    probe: str | None = None
    probe_seed: int | None = None
    prompts: dict[str, str] = field(default_factory=dict)
    custom_prompts: dict[str, str] = field(default_factory=dict)
    deployment: str | None = None
    fps_rule: str | None = None
    system: str | None = None
    # Each is a prompt and its reply.
    examples: list[list[str]] | None = None
    subtitles: bool = False
    # None for the benchmark's default one.
    split: str | None = None
    seek: str = "exact"

    @classmethod
    def from_json(cls, values: Json) -> "RunConfig":
        return cls(**{item.name: values[item.name] for item in fields(cls) if item.name in values})

    @property
    def frame_size(self) -> tuple[int, int] | None:
        width, _, height = (self.size or "").partition("x")
        return (int(width), int(height)) if self.size else None

    def differences(self, other: "RunConfig") -> dict[str, str]:
        """For each setting that differs, words that say how `other` has it."""
        flags = {name: flag(setting) for setting, name in RENAMED.items()}
        return {
            name: f"{flags.get(name, flag(name))} is {value}, not {getattr(other, name)}"
            if name not in ("prompts", "custom_prompts", "system", "examples")
            else f"{'the default prompt' if name == 'prompts' else flags.get(name, flag(name))} differs"
            for name, value in vars(self).items()
            if value != getattr(other, name)
        }


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
