"""`--like`: the settings of a published TVBench row, and what the row leaves open."""

import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from apieval.benchmarks import leaderboard
from apieval.benchmarks.leaderboard import Published
from apieval.benchmarks.spec import defaults_of
from apieval.core.config import flag
from apieval.core.observer import Observer
from apieval.core.settings import Settings
from apieval.errors import ApievalError

_HOSTED = {"Gemini": "gemini", "GPT": "openai"}
# The leaderboard names no checkpoints. These follow each publisher's naming on huggingface.co. The first counts.
_CHECKPOINTS = {
    r"(Qwen3-VL-\d+B)": r"Qwen/\1-Instruct",
    r"(Qwen.*)": r"Qwen/\1",
    r"InternVL3\.5(.*)": r"OpenGVLab/InternVL3_5\1",
    r"(GLM.*)": r"zai-org/\1",
    r"(Molmo2.*)": r"allenai/\1",
    r"Gemma4(.*)": r"google/gemma-4\1-it",
    r"PLM(.*)": r"facebook/Perception-LM\1",
}
# A row's value also gives way to these flags of the user's.
_RIVALS = {
    "fps": {"frames"},
    "frames": {"fps", "max_frames"},
    "max_frames": {"frames"},
    "size": {"max_pixels"},
    "max_pixels": {"size"},
}


@dataclass
class Reading:
    published: dict[str, Any] = field(default_factory=dict)
    assumed: dict[str, Any] = field(default_factory=dict)
    server_only: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)


def find(name: str, effort: str | None = None) -> Published:
    """Of two rows for one model, "NAME Thinking" or an effort picks the thinking one."""

    def plain(text: str) -> str:
        return re.sub(r"[^a-z0-9.]", "", text.lower())

    rows = leaderboard.rows()
    if named := [row for row in rows if plain(row.model) == plain(name)]:
        thinks = effort not in (None, "none")
        return next((row for row in named if ("Thinking" in row.setting) == thinks), named[0])
    for row in rows:
        if any(mode in row.setting and plain(row.model + mode) == plain(name) for mode in ("Direct", "Thinking")):
            return row
    close = get_close_matches(name, list(dict.fromkeys(row.model for row in rows)), 4, 0.4)
    hint = f"Did you mean {' or '.join(map(repr, close))}?" if close else f"See {leaderboard.ADDRESS}."
    raise ApievalError(f"--like: no published row is called {name!r}. {hint}")


def read(row: Published) -> Reading:
    reading = Reading()
    for part in row.setting.split("; "):
        _read_part(re.sub(r" \((?!medium)[^)]*\)", "", part), reading)
    known = reading.published
    known["provider"] = _HOSTED.get(row.family, "local")
    if row.family in _HOSTED:
        known["model"] = row.model.lower().replace(" ", "-")
    else:
        reading.assumed["media"] = "video"
        for pattern, checkpoint in _CHECKPOINTS.items():
            if re.fullmatch(pattern, row.model):
                reading.assumed.setdefault("model", re.sub(f"^{pattern}$", checkpoint, row.model))
        if "model" not in reading.assumed:
            reading.unknown.append("the checkpoint (give --model)")
    if not {"fps", "frames"} & (known.keys() | reading.assumed.keys()):
        reading.unknown.append("the frame rate")
        reading.assumed["fps"] = 2.0
    if "effort" not in known:
        reading.unknown.append("whether the model thinks")
    if not re.search(r"Native|native|×|px|pixels", row.setting):
        reading.unknown.append("the frame size")
    reading.unknown.append("the prompt and the output limit")
    return reading


def _read_part(part: str, reading: Reading) -> None:
    known = reading.published
    words: dict[str, dict[str, Any]] = {
        "native video": {"media": "video"},
        "images": {"media": "frames"},
        "HIGH media": {"resolution": "high"},
        "detail=original": {"resolution": "original"},
        "Direct": {"effort": "none"},
        "Thinking": {"effort": "on"},
        "Thinking (medium)": {"effort": "medium"},
        "CC": {"constrain": True},
        "Native images": {},
        "Native/dynamic": {},
        "--": {},
    }
    if part in words:
        known |= words[part]
    elif found := re.fullmatch(r"(?:(\d+) fps|dynamic)?(?:≤(\d+)(?:f| frames))?", part, re.IGNORECASE):
        known |= {"fps": float(found[1])} if found[1] else {}
        known |= {"max_frames": int(found[2])} if found[2] else {}
    elif found := re.fullmatch(r"(\d+)(?:f| uniform frames)", part):
        known["frames"] = int(found[1])
    elif found := re.fullmatch(r"(\d+)–\d+ uniform frames", part):
        reading.assumed["frames"] = int(found[1])
        reading.unknown.append(f"how many of its {part} a clip got")
    elif found := re.fullmatch(r"(\d+)×(\d+)(?:/frame)?", part):
        known["size"] = f"{found[1]}x{found[2]}"
    elif found := re.fullmatch(r"≤(\d+)(?:×\d+|² pixels/frame)", part):
        known["max_pixels"] = int(found[1]) ** 2
    elif found := re.fullmatch(r"≤([\d,]+) px(?:/frame)?", part):
        known["max_pixels"] = int(found[1].replace(",", ""))
    elif part == "full video":
        reading.unknown.append("whether `full video` ignored the intervals, which we never do")
    else:
        reading.server_only.append(part)


def applied(settings: Settings, observer: Observer) -> Settings:
    """`settings` with the row's values wherever the user gave none."""
    if not settings.like:
        return settings
    if "media" in defaults_of(settings.benchmark):
        raise ApievalError(f"--like takes TVBench's published settings, and {settings.benchmark} has its own.")
    row = find(settings.like, settings.effort)
    reading, given = read(row), settings.model_fields_set

    def taken(values: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if not given & {name, *_RIVALS.get(name, ())}}

    def flags(values: dict[str, Any]) -> str:
        return " ".join(flag(name) if value is True else f"{flag(name)} {value}" for name, value in values.items())

    published, assumed = taken(reading.published), taken(reading.assumed)
    lines = {
        "published": flags(published),
        "assumed": flags(assumed),
        "set otherwise by you": flags(
            {n: v for n, v in reading.published.items() if n not in published and getattr(settings, n) != v}
        ),
        "only the server can apply": "; ".join(reading.server_only),
        "unknown": "; ".join(reading.unknown),
    }
    observer.note("\n  ".join([f"Like {row.model} ({row.setting})", *(f"{k}: {v}" for k, v in lines.items() if v)]))
    stand_in = {"model": row.model} if settings.dry_run and not settings.model else {}
    twins = sum(other.model == row.model for other in leaderboard.rows()) > 1
    name = f"{row.model} {'Thinking' if 'Thinking' in row.setting else 'Direct'}" if twins else row.model
    # The settings may be tried on other questions, but the published score is no yardstick for those.
    like = name if settings.benchmark.lower() == leaderboard.BENCHMARK else None
    return settings.changed(**stand_in | assumed | published | {"like": like})
