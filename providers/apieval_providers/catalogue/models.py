"""What hosted models can do. The first pattern that matches counts; the API judges an unknown model's settings."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from apieval_providers.contract import Size, Tokens

_LOW_TO_HIGH = ("low", "medium", "high")
_LOW_TO_MAX = (*_LOW_TO_HIGH, "xhigh", "max")
EVERY_EFFORT = ("none", "minimal", *_LOW_TO_MAX)


@dataclass(frozen=True)
class Gemini:
    efforts: Sequence[str] = EVERY_EFFORT
    thinks_by_budget: bool = False
    obeys_temperature: bool = True
    # Tokens at low, medium and high resolution.
    video_frame: Sequence[int] = (70, 70, 280)
    image: Sequence[int] = (280, 560, 1120)
    # The output tokens after which it pauses: in a stream, and in a batch.
    pauses_at: tuple[int, int] | None = None
    verified: bool = False


def _gemini_2_5(*efforts: str) -> Gemini:
    return Gemini((*efforts, "minimal", *_LOW_TO_HIGH), True, video_frame=(64, 256, 256), image=(64, 256, 2048))


def _gemini_4(*efforts: str) -> Gemini:
    return Gemini((*_LOW_TO_HIGH, *efforts), obeys_temperature=False, pauses_at=(65_536, 32_768))


GEMINI = {
    r"gemini-2\.5-pro": _gemini_2_5(),
    r"gemini-2\.5-flash": _gemini_2_5("none"),
    r"gemini-3\.5-flash-lite": Gemini(("minimal", *_LOW_TO_HIGH), obeys_temperature=False, verified=True),
    r"gemini-3\.[78]-flash(?!-lite)|gemini-3\.1-pro": Gemini(_LOW_TO_HIGH, obeys_temperature=False, verified=True),
    r"gemini-3[.-]": Gemini(EVERY_EFFORT[1:], obeys_temperature=False),
    r"gemini-4-(argon|carbon)": _gemini_4(),
    r"gemini-4-(hydrogen|neon)": _gemini_4("xhigh"),
    r"": Gemini(),
}
# Our choice of budget for models that have no thinking levels.
THINKING_BUDGETS = {"none": 0, "minimal": 512, "low": 1024, "medium": 8192, "high": 24_576}


@dataclass(frozen=True)
class OpenAI:
    efforts: Sequence[str] = EVERY_EFFORT
    best_detail: str = "original"
    # Tokens a 32 px patch, and the most patches at `high` and at `original`.
    per_patch: float = 1.2
    patches: tuple[int, int] = (2500, 30_000)
    # Base tokens and tokens a 512 px tile, on the models that count so.
    tiles: tuple[int, int] | None = None
    cache_options: bool = True
    verified: bool = False


def _tiled(base: int, per_tile: int, efforts: Sequence[str] = ()) -> OpenAI:
    return OpenAI(efforts, "high", tiles=(base, per_tile), cache_options=False, verified=True)


def _small(per_patch: float, efforts: Sequence[str] = EVERY_EFFORT) -> OpenAI:
    return OpenAI(efforts, "high", per_patch, (1536, 1536), cache_options=False)


OPENAI = {
    r"gpt-4o-mini": _tiled(2833, 5667),
    r"gpt-4\.1-mini": _small(1.62, ()),
    r"gpt-4\.1-nano": _small(2.46, ()),
    r"gpt-4o|gpt-4\.1|gpt-4-turbo": _tiled(85, 170),
    r"gpt-5(\.[1-5])?-mini|o4-mini": _small(1.62),
    r"gpt-5(\.[1-5])?-nano": _small(2.46),
    r"gpt-5(\.1)?(-|$)": _tiled(70, 140, EVERY_EFFORT),
    r"gpt-5\.[23]|o[13](-|$)": OpenAI(best_detail="high", cache_options=False),
    r"gpt-5\.[45]": OpenAI(patches=(2500, 10_000), cache_options=False, verified=True),
    r"gpt-5\.6": OpenAI(verified=True),
    r"gpt-6-astra": OpenAI(_LOW_TO_MAX, verified=True),
    r"gpt-6\.[12]-sol|gpt-6\.[23]-astra": OpenAI(_LOW_TO_MAX),
    r"gpt-6[.-]": OpenAI(("none", *_LOW_TO_MAX)),
    r"": OpenAI(),
}
# Whether a model reasons when no effort is given. None: it cannot reason, or we do not know it.
REASONS_BY_DEFAULT = {
    r"gpt-5[\d.]*-chat": None,
    r"gpt-6[.-]|gpt-5\.[56]|gpt-5\.\d-pro|gpt-5(-|$)|o[134](-|$)": True,
    r"gpt-5\.[1-4]": False,
    r"": None,
}
DEAREST_PATCH = 2.46


@dataclass(frozen=True)
class Claude:
    thinks_by_budget: bool = False
    levels: Sequence[str] = _LOW_TO_MAX
    # The `thinking.type` that turns thinking off. None: it always thinks.
    thinking_off: str | None = "disabled"
    obeys_temperature: bool = True
    images: int = 600
    # Larger images are shrunk: the longest side in pixels, and tokens.
    largest: tuple[int, int] = (2576, 4784)
    verified: bool = False


CLAUDE = {
    r"claude-(haiku|sonnet|opus)-4-[015]": Claude(True, _LOW_TO_HIGH, images=100, largest=(1568, 1568), verified=True),
    r"claude-(sonnet|opus)-4-6": Claude(levels=(*_LOW_TO_HIGH, "max"), largest=(1568, 1568), verified=True),
    r"claude-sonnet-5-5": Claude(thinking_off="between_tools", obeys_temperature=False, verified=True),
    r"claude-opus-5-5": Claude(thinking_off=None, obeys_temperature=False, verified=True),
    r"claude-(fable|mythos)-": Claude(thinking_off=None),
    r"claude-opus-4-[78]|claude-(haiku|sonnet|opus)-5": Claude(obeys_temperature=False, verified=True),
    r"": Claude(),
}

_Abilities = TypeVar("_Abilities")


def tokens_of_any_model(sizes: Sequence[Size]) -> Tokens:
    """Most models take a token for about 28 px squared, and some a fixed number."""
    patches = [math.ceil(width / 28) * math.ceil(height / 28) for width, height in sizes]
    least = sum(min(8, count // 8) for count in patches)
    return Tokens(least, sum(patches), sum(max(1200, 2 * count) for count in patches))


def abilities(table: dict[str, _Abilities], model: str) -> _Abilities:
    return next(found for pattern, found in table.items() if re.match(pattern, model))
