"""`--like`: the settings of a published TVBench row, and what the row leaves open."""

import json
import re
import shlex
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from apieval.benchmarks import leaderboard
from apieval.benchmarks.leaderboard import Published
from apieval.benchmarks.spec import defaults_of
from apieval.core.config import flag
from apieval.core.observer import Observer
from apieval.errors import ApievalError
from apieval.local import engines
from apieval.settings.fields import Settings
from apieval_providers.catalogue import families

_HOSTED = {"Gemini": "gemini", "GPT": "openai"}
# A row's value also gives way to these flags of the user's.
_RIVALS = {
    "fps": {"frames", "fps_rule"},
    "fps_rule": {"frames", "fps"},
    "frames": {"fps", "fps_rule", "max_frames"},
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


def read(row: Published, serve: bool = False) -> Reading:
    reading = Reading()
    for part in row.setting.split("; "):
        _read_part(re.sub(r" \((?!medium)[^)]*\)", "", part), reading)
    known = reading.published
    known["provider"] = _HOSTED.get(row.family, "local")
    if row.family in _HOSTED:
        known["model"] = row.model.lower().replace(" ", "-")
    else:
        family = families.of_row(row.model)
        reading.assumed["media"] = family.media
        if (checkpoint := family.checkpoints.get(row.model)) and (serve or not family.only_to_serve):
            reading.assumed["model"] = checkpoint
        else:
            reading.unknown.append(f"the checkpoint ({f'probably {checkpoint}' if checkpoint else 'give --model'})")
        if family.fps_rule and row.setting.startswith("dynamic"):
            reading.assumed["fps_rule"] = family.fps_rule
        # TVBench's own code decodes greedily, which makes a model that thinks repeat itself.
        if known.get("effort") == "none":
            reading.assumed["temperature"] = 0
        else:
            reading.unknown.append("the temperature")
    if not {"fps", "fps_rule", "frames"} & (known.keys() | reading.assumed.keys()):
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
    reading, given, family = read(row, settings.serve), settings.model_fields_set, families.of_row(row.model)
    if family.unservable and settings.serve and not settings.model:
        raise ApievalError(
            f"--serve cannot start {row.model}: {family.unservable}. "
            "Start a server for it yourself and give --base-url, or name a checkpoint with --model."
        )
    if (
        settings.replay
        or settings.effort not in (None, "none")
        or "temperature" in json.loads(settings.extra_body or "{}")
    ):
        reading.assumed.pop("temperature", None)
    if settings.replay:
        # A cassette has its own, and may be older than this rule.
        reading.assumed.pop("fps_rule", None)

    def taken(values: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if not given & {name, *_RIVALS.get(name, ())}}

    def flags(values: dict[str, Any]) -> str:
        return " ".join(flag(name) if value is True else f"{flag(name)} {value}" for name, value in values.items())

    published, assumed = taken(reading.published), taken(reading.assumed)
    started_with = _engine_words(settings, row, reading.server_only, assumed.get("media", settings.media))
    lines = {
        "published": flags(published),
        "assumed": flags(assumed),
        "set otherwise by you": flags(
            {n: v for n, v in reading.published.items() if n not in published and getattr(settings, n) != v}
        ),
        "applied by the engine": "; ".join(f"{part} ({shlex.join(words)})" for part, words in started_with.items()),
        "only the server can apply": "; ".join(part for part in reading.server_only if part not in started_with),
        "--serve cannot start it": family.unservable,
        "unknown": "; ".join(reading.unknown),
    }
    observer.note("\n  ".join([f"Like {row.model} ({row.setting})", *(f"{k}: {v}" for k, v in lines.items() if v)]))
    stand_in = {"model": row.model} if settings.dry_run and not settings.model else {}
    twins = sum(other.model == row.model for other in leaderboard.rows()) > 1
    name = f"{row.model} {'Thinking' if 'Thinking' in row.setting else 'Direct'}" if twins else row.model
    # The settings may be tried on other questions, but the published score is no yardstick for those.
    like = name if settings.benchmark.lower() == leaderboard.BENCHMARK else None
    if started_with:
        ours = shlex.join(word for words in started_with.values() for word in words)
        published["engine_args"] = f"{ours} {settings.engine_args or ''}".strip()
        # The user's name for the weights stands in for the engine's arguments too, and these change the answers.
        published["revision"] = settings.revision and f"{settings.revision} ({'; '.join(started_with)})"
    return settings.changed(**stand_in | assumed | published | {"like": like})


def _engine_words(settings: Settings, row: Published, parts: list[str], media: str | None) -> dict[str, list[str]]:
    """By the part of the row's setting that they apply, the words that --serve adds to vLLM's command."""
    if not (parts and settings.serve and media == "video" and engines.find_engine(settings)[0] == "vllm"):
        return {}
    family, options = families.of_row(row.model), engines.engine_options(settings)
    flags = {part: family.row_flags.get(part, {}) for part in parts}
    for part in parts:
        if family.pixels_a_token and (found := re.fullmatch(r"≤(\d+)K visual tokens", part)):
            size = {"shortest_edge": 4096, "longest_edge": int(found[1]) * 1000 * family.pixels_a_token}
            flags[part] = {"--mm-processor-kwargs": json.dumps({"size": size}, separators=(",", ":"))}
    return {part: words for part in parts if (words := engines.words_of(flags[part], options))}
