import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

from apieval.core.config import DEFAULT_FPS, DEFAULT_MAX_FRAMES, RENAMED, RunConfig
from apieval.files import Json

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


def guessed_origins(record: Any) -> dict[str, str]:
    """Formats 1 and 2 do not say who chose a setting."""
    stored, defaults = record["settings"], _old_defaults(record)
    plain = vars(RunConfig("", "", "")) | {"fps": DEFAULT_FPS}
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
