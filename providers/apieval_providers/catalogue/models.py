"""What hosted models can do. The facts are in models.toml, and the API judges an unknown model's settings."""

import math
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import ClassVar, Self

from apieval_providers.contract import Json, Size, Tokens

# Our choice of budget for models that have no thinking levels.
THINKING_BUDGETS = {"none": 0, "minimal": 512, "low": 1024, "medium": 8192, "high": 24_576}
DEAREST_PATCH = 2.46


@cache
def tables(name: str) -> Json:
    """The catalogue's file NAME.toml."""
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


@dataclass(frozen=True)
class _Row:
    table: ClassVar[str]
    names: str = ""

    @classmethod
    def of(cls, model: str) -> Self:
        return cls(**next((row for row in tables("models")[cls.table] if re.match(row["names"], model)), {}))


@dataclass(frozen=True)
class Abilities(_Row):
    efforts: Sequence[str] = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
    thinks_by_budget: bool = False
    obeys_temperature: bool = True
    # Its token formula is documented for this very model.
    verified: bool = False


@dataclass(frozen=True)
class Gemini(Abilities):
    table = "gemini"
    # Tokens at low, medium and high resolution.
    video_frame: Sequence[int] = (70, 70, 280)
    image: Sequence[int] = (280, 560, 1120)
    # The output tokens after which it pauses: in a stream, and in a batch.
    pauses_at: Sequence[int] | None = None


@dataclass(frozen=True)
class OpenAI(Abilities):
    table = "openai"
    best_detail: str = "original"
    # Tokens a 32 px patch, and the most patches at `high` and at `original`.
    per_patch: float = 1.2
    patches: Sequence[int] = (2500, 30_000)
    # Base tokens and tokens a 512 px tile, on the models that count so.
    tiles: Sequence[int] | None = None
    cache_options: bool = True


@dataclass(frozen=True)
class OpenAIReasoning(_Row):
    """When a model is known to reason."""

    table = "openai_reasoning"
    when_asked: bool = False
    by_default: bool = False


@dataclass(frozen=True)
class Claude(Abilities):
    table = "claude"
    efforts: Sequence[str] = ("none", "low", "medium", "high", "xhigh", "max")
    # The `thinking.type` for --effort none.
    thinking_off: str = "disabled"
    images: int = 600
    # Larger images are shrunk: the longest side in pixels, and tokens.
    largest: Sequence[int] = (2576, 4784)


def hears(model: str) -> bool:
    """False only for a hosted model that is known to take no sound."""
    return not re.match(tables("models")["deaf"], model)


def tokens_of_any_model(sizes: Sequence[Size]) -> Tokens:
    """Most models take a token for about 28 px squared, and some a fixed number."""
    patches = [math.ceil(width / 28) * math.ceil(height / 28) for width, height in sizes]
    least = sum(min(8, count // 8) for count in patches)
    return Tokens(least, sum(patches), sum(max(1200, 2 * count) for count in patches))
