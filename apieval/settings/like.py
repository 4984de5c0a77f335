"""`--like`: the settings of a published TVBench row, and what the row leaves open."""

import json
import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from apieval.benchmarks import leaderboard
from apieval.benchmarks.leaderboard import Published
from apieval.benchmarks.spec import defaults_of
from apieval.core.fields import flag
from apieval.core.spec import Layer, RunSpec
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.settings.merge import merge
from apieval_providers.catalogue import families

_HOSTED = {"Gemini": "gemini", "GPT": "openai"}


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


def protocol_layer(command: Json) -> tuple[Layer, str]:
    """The row's settings, and a note that says how sure each is. `command` has what the user chose."""
    benchmark = command.get("benchmark", leaderboard.BENCHMARK)
    if "media" in defaults_of(benchmark):
        raise ApievalError(f"--like takes TVBench's published settings, and {benchmark} has its own.")
    row, serve = find(command["like"], command.get("effort")), command.get("serve", False)
    reading, family = read(row, serve), families.of_row(row.model)
    if family.unservable and serve and "model" not in command:
        raise ApievalError(
            f"--serve cannot start {row.model}: {family.unservable}. "
            "Start a server for it yourself and give --base-url, or name a checkpoint with --model."
        )
    if "replay" in command:
        # The cassette has what was assumed when it was recorded.
        reading.assumed.clear()
    if command.get("effort", "none") != "none" or "temperature" in command.get("extra_body", {}):
        reading.assumed.pop("temperature", None)
    stand_in = {"model": row.model} if command.get("dry_run") else {}
    layer = Layer("protocol", stand_in | reading.assumed | reading.published)
    sources = merge([layer, Layer("flag", command)]).sources

    def flags(values: Json, *, taken: bool = True) -> str:
        chosen = {name: value for name, value in values.items() if (sources.get(name) == "protocol") == taken}
        differing = {name: value for name, value in chosen.items() if command.get(name) != value}
        return " ".join(flag(name) if value is True else f"{flag(name)} {value}" for name, value in differing.items())

    lines = {
        "published": flags(reading.published),
        "assumed": flags(reading.assumed),
        "set otherwise by you": flags(reading.published, taken=False),
        "only the server can apply": "; ".join(reading.server_only),
        "--serve cannot start it": family.unservable,
        "unknown": "; ".join(reading.unknown),
    }
    said = (f"{title}: {text}" for title, text in lines.items() if text)
    return layer, "\n  ".join([f"Like {row.model} ({row.setting})", *said])


def row_of(spec: RunSpec) -> Published:
    effort = spec.asking.effort if spec.origins.get("effort") != "protocol" else None
    return find(spec.inputs.like or "", effort)


def published_name(spec: RunSpec) -> str | None:
    """What `find` takes for the very row. Its settings may be tried elsewhere, but its score is no yardstick there."""
    if not spec.inputs.like or spec.inputs.benchmark.lower() != leaderboard.BENCHMARK:
        return None
    row = row_of(spec)
    if sum(other.model == row.model for other in leaderboard.rows()) == 1:
        return row.model
    return f"{row.model} {'Thinking' if 'Thinking' in row.setting else 'Direct'}"


def vllm_flags(row: Published) -> dict[str, dict[str, str]]:
    """By the part of the row's setting that they apply, the flags that vLLM needs for native video."""
    family, parts = families.of_row(row.model), read(row).server_only
    flags = {part: dict(family.row_flags.get(part, {})) for part in parts}
    for part in parts:
        if family.pixels_a_token and (found := re.fullmatch(r"≤(\d+)K visual tokens", part)):
            size = {"shortest_edge": 4096, "longest_edge": int(found[1]) * 1000 * family.pixels_a_token}
            flags[part] = {"--mm-processor-kwargs": json.dumps({"size": size}, separators=(",", ":"))}
    return flags
