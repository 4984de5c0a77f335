"""What earlier releases stored, in today's shape. It is applied on reading, so nothing else sees an old one."""

import tomllib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from apieval.core.config import DEFAULT_FPS, DEFAULT_MAX_FRAMES, RENAMED, RunConfig
from apieval.core.question import MACRO, MICRO
from apieval.core.rows import JUDGE, CacheEntry, Row
from apieval.core.spec import RunSpec
from apieval.files import Json

_VECTORS_ORDERS = ("full_sequence_ordering_L", "sub_sequence_ordering_L")
# What the built-in benchmarks chose before run.json recorded it.
_OLD_DEFAULTS: dict[str, Json] = {
    **{name: {"frames": 32} for name in ("activitynet_qa", "egoschema", "mlvu", "nextqa", "videomme", "vsibench")},
    **{name: {"frames": 16} for name in ("mvbench", "tempcompass", "tomato")},
    "charades_sta": {"frames": 32, "media": "frames", "timestamps": True},
    "demo": {"frames": 2},
    "longvideobench": {"frames": 32, "subtitles": True},
    "vector": {"frames": 32, "media": "frames", "spacing": "ends"},
}
# Some APIs then took no more frames than these.
_OLD_IMAGE_LIMITS = (50, 100)
# Their defaults depend on the model, so any value may have been one.
_BY_MODEL = ("endpoint", "server", "media", "resolution", "max_output_tokens")
_NO_SETTINGS = ("benchmark", "prompts", "jpeg_quality")


def record(stored: Json, folder: Path) -> Json:
    if stored["format"] >= 3:
        return stored
    source, judge = stored.get("source") or {}, stored.get("judge")
    chosen = {
        "benchmark": source.get("benchmark") or stored["benchmark"]["name"],
        "data": None if "/" in (source.get("benchmark") or "") else source.get("data"),
        "videos": source.get("videos"),
        "like": stored.get("like"),
        "judge": judge and "{provider}/{model}".format(**judge["settings"]),
        "judge_unparsed": judge and judge["unparsed"],
        **{name: stored.get(name) for name in ("seed", "repeats", "shard", "max_cost", "failed_as_wrong")},
    }
    # The runs of a capped study had its journal beside them.
    if stored.get("max_cost") is not None and (journal := folder.resolve().parent / "budget.jsonl").exists():
        chosen["budget"] = str(journal)
    upgraded: Json = stored | _spec(stored, chosen, "") | {"name": stored.get("name"), "judge": None}
    upgraded["origins"] |= _guessed_origins(stored)
    if not stored["benchmark"].get("metrics"):
        means: list[Json] = [vars(mean) | {"counts": {}} for mean in (MACRO, MICRO)]
        upgraded["benchmark"] = stored["benchmark"] | {"metrics": means}
    upgraded["second_limit"] = _limit_of_redo(upgraded.pop("redo", []))
    if upgraded["second_limit"]:
        upgraded["origins"]["max_output_tokens"] = "flag"
    # Its rows have these, and only for as long as they hold.
    upgraded["warnings"] = [warning for warning in stored["warnings"] if not warning.startswith(JUDGE)]
    # Only a hash of the flags that selected the questions was kept.
    upgraded["selection"]["tasks"] = upgraded.pop("selection_sha256", None)
    if judge:
        upgraded["judge"] = judge | _spec(judge | {"prices": stored["prices"]}, {}, "judge")
    return upgraded


def _guessed_origins(record: Any) -> dict[str, str]:
    """Formats 1 and 2 do not say who chose a setting."""
    stored, defaults = record["settings"], _old_defaults(record)
    plain = vars(RunConfig()) | {"fps": DEFAULT_FPS}
    setting_names = {field: setting for setting, field in RENAMED.items()}
    origins = {}
    for name, value in (plain | {"fps": None} | stored).items():
        if name in defaults:
            cut_to_fit = name in ("frames", "max_frames") and value in _OLD_IMAGE_LIMITS and value < defaults[name]
            kept = value == defaults[name] or str(value) == str(defaults[name]).lower() or cut_to_fit
            origins[name] = "benchmark" if kept else "folder"
        elif name == "max_frames" and value in (*_OLD_IMAGE_LIMITS, DEFAULT_MAX_FRAMES):
            continue
        elif name in plain and name not in (*_BY_MODEL, *_NO_SETTINGS) and value not in (None, plain[name]):
            origins[name] = "folder"
    return {setting_names.get(name, name): origin for name, origin in origins.items()}


def _old_defaults(record: Any) -> Json:
    name = record["benchmark"]["name"]
    source = (record.get("source") or {}).get("benchmark") or name
    defaults = dict(_OLD_DEFAULTS.get(source, {}))
    if source.endswith(".toml") and Path(source).is_file():
        with suppress(OSError, ValueError):
            defaults = dict(tomllib.loads(Path(source).read_text(encoding="utf-8-sig")).get("defaults", {}))
    if "span" in record["settings"].get("prompts", {}):
        defaults.setdefault("timestamps", True)
    if record["settings"].get("media") == "video":
        # It has its own clock.
        defaults.pop("timestamps", None)
    return defaults


def cassette_header(stored: Json) -> Json:
    return {"second_limit": _limit_of_redo(stored.get("redo", []))} | stored


def _limit_of_redo(redo: list[Json]) -> int | None:
    """The flag --redo asked truncated questions again with a higher output limit."""
    return max((step["max_output_tokens"] for step in redo), default=None)


def _spec(stored: Json, chosen: Json, role: str) -> Json:
    """The parts of a `RunSpec`, from what a run or its judge kept of them."""
    settings, server = stored["settings"], stored.get("server") or {}
    chosen = chosen | {"base_url": server.get("replicas") or server.get("address") or settings.get("endpoint")}
    if "command" in server:
        chosen["serve"] = True
    else:
        chosen["revision"] = settings.get("weights")
    prices = [price for price in stored.get("prices", []) if price.get("role", "") == role]
    if prices and prices[-1].get("source") == "--price" and (any(prices[-1]["usd"].values()) or not settings["server"]):
        share = 1 if prices[-1]["tier"] == "standard" else 0.5
        chosen["price"] = ",".join(f"{prices[-1]['usd'][rate] / share:.12f}" for rate in ("input_mtok", "output_mtok"))
    chosen = {name: value for name, value in chosen.items() if value is not None}
    return {**RunSpec().changed(**chosen).to_json(), "origins": dict.fromkeys(chosen, "flag")}


def row(stored: Mapping[str, Any]) -> Row:
    if "steps" in stored:
        return cast(Row, stored)
    upgraded = {"tags": {}, "marking": {}, **stored, "steps": _steps_of_flat_row(stored)}
    if stored["kind"] in ("position", "positions") or stored["task"].startswith(_VECTORS_ORDERS):
        upgraded["marking"] = {"strict": "vector", **stored.get("marking", {})}
    return cast(Row, upgraded)


def entry(stored: Json) -> CacheEntry:
    stored.setdefault("warnings", {})
    return cast(CacheEntry, stored)


def _steps_of_flat_row(flat: Mapping[str, Any]) -> list[Json]:
    """Formats 1 and 2 kept the last answer, the description and the last verdict, each in fields of its own."""
    warnings: dict[str, str] = flat.get("warnings") or {}
    own = {kind: text for kind, text in warnings.items() if not kind.startswith(JUDGE)}
    judges = {kind.removeprefix(JUDGE): text.removeprefix(JUDGE) for kind, text in warnings.items() if kind not in own}
    judge = flat.get("judge")
    steps: list[Json] = []
    if "description_key" in flat:
        steps.append(
            {
                "role": "description",
                "key": flat["description_key"],
                "status": "answered",
                "reply": flat.get("description"),
                "usage": flat.get("description_usage"),
                "cost_usd": flat.get("description_cost_usd"),
                "media": flat.get("media"),
                "warnings": own,
            }
        )
    if flat["status"] != "failed" or judge:
        limit = (flat.get("settings") or {}).get("max_output_tokens")
        # A question that the judge failed has its answer all the same.
        status = "answered" if judge else flat["status"]
        steps.append(
            {"role": "answer", "key": flat["key"], "status": status, "max_output_tokens": limit, "warnings": own}
        )
    if judge and judge["reply"] is not None:
        steps.append(
            {
                "role": "verdict",
                "key": judge["key"],
                # Whatever was wrong with a reply that gave no verdict, it must give none now either.
                "status": "answered" if judge["verdict"] else "refused",
                "reply": judge["reply"],
                "usage": judge["usage"],
                "cost_usd": judge["cost_usd"],
                "warnings": judges,
            }
        )
    return steps
