"""Every stored hash and default folder name. A changed one makes users pay again, so tests/pins holds them all."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from apieval.core.config import RunConfig
from apieval.core.fields import SETTINGS
from apieval.files import Json, digest, digest_of_list

if TYPE_CHECKING:
    from apieval.core.call import Call
    from apieval.core.question import Question
    from apieval.core.rows import StepRecord


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# It is in every key, so it stays as it is. A fix to the media code changes the keys of the affected files alone.
MEDIA_VERSION = 1
SOUND_MARK = "sound-"
# These are always hashed, and the list never changes. A newer field counts only when it differs from its default.
_FIRST_FIELDS = _names("""
    benchmark provider model endpoint server weights effort max_output_tokens temperature constrain extra_body media
    fps frames max_frames max_pixels size spacing resolution timestamps audio jpeg_quality strategy probe probe_seed
    prompts custom_prompts
""")
# These shape the prompt, and the prompt itself is in the key. The rate that a rule gives is among the corrections.
_NOT_IN_KEY = _names(
    "benchmark split circular strategy prompts custom_prompts fps_rule span_timestamps without_audio option_label"
)
# These may change with an upgrade or a move, or need the downloaded files. Neither may break a user's test.
NOT_IN_REPLAY_KEY = _names("endpoint media_version sent corrections cues own_seed")


def stored_settings(config: RunConfig) -> Json:
    blank = type(config)()
    return {n: value for n, value in vars(config).items() if n in _FIRST_FIELDS or value != getattr(blank, n)}


def request_settings(config: RunConfig) -> Json:
    return {name: value for name, value in stored_settings(config).items() if name not in _NOT_IN_KEY}


def settings_of_call(settings: Json, call: "Call") -> Json:
    """The frames of a question that asks for times have labels, whatever the others have."""
    is_labelled = settings.get("media") == "frames" and any(segment.timed for segment in call.segments)
    return settings | {"timestamps": True} if is_labelled else settings


def key_fields(settings: Json, sent: Json, call: "Call") -> Json:
    """`settings` are `request_settings`, and `sent` is their spelling in the provider's API."""
    form = call.answer_format
    newer: Json = {
        "corrections": [list(segment.corrections) for segment in call.segments],
        "frame_rates": [segment.rate for segment in call.segments],
        "cues": [segment.subtitles and segment.subtitles.sha256 for segment in call.segments],
        "images": [image.sha256 for image in call.images],
    }
    return (
        settings_of_call(settings, call)
        | {name: values for name, values in newer.items() if any(values)}
        | {
            "max_output_tokens": call.max_output_tokens,
            "sent": sent,
            "media_version": MEDIA_VERSION,
            "video": [segment.sha256 for segment in call.segments],
            "interval": [[segment.start, segment.end] for segment in call.segments],
            "prompt": call.text,
            "answer_format": form and [list(form.symbols), form.length],
            "repeat": call.repeat,
        }
    )


def rate_mark(fps: float | None) -> str:
    """How the rate that --fps-rule gives a clip reaches its key, among the corrections."""
    return f"fps-{fps:g}"


def sound_mark(sha256: str) -> str:
    """How a sound file that stands in for a video's track reaches its key, among the corrections."""
    return f"{SOUND_MARK}{sha256[:16]}"


def cache_key(fields: Json) -> str:
    return digest(fields)


def replay_key(fields: Json) -> str:
    return digest({name: value for name, value in fields.items() if name not in NOT_IN_REPLAY_KEY})


def entry_checksum(key: str, entry: object) -> str:
    return digest([key, entry])


def replies_checksum(steps: Sequence["StepRecord"]) -> str:
    """It ties each reply of a ledger row to its request."""
    return digest([[step["key"], step["status"], step["reply"] or "", step["model"]] for step in steps])[:16]


def folder_name(config: RunConfig, source: str | None) -> str:
    """`source` tells apart two question files of one name."""
    name = re.sub(r"[^\w.-]+", "_", f"{config.benchmark}-{config.model.rstrip('/').rpartition('/')[2]}")[:100]
    if config.without_audio:
        name += "-no-audio"
    return f"{name}-{digest([stored_settings(config), source])[:8]}"


def variant_suffix(label: str) -> str:
    """For a sweep's run whose folder would otherwise be another's too."""
    return digest(label)[:6]


def probe_folder_name(given: Json) -> str:
    benchmark = given.get("benchmark", SETTINGS["benchmark"].default)
    return f"probe-{Path(str(benchmark)).stem}-{study_hash(given)[:8]}"


def study_folder_name(given: Json, benchmarks: Sequence[str]) -> str:
    """For one model on several benchmarks, whose runs and shared cap it holds."""
    model = given.get("model") or given.get("like") or given.get("provider") or ""
    name = re.sub(r"[^\w.-]+", "_", model.rpartition("/")[2])
    return f"study-{name[:100]}-{digest([_shaping(given), sorted(benchmarks)])[:8]}"


def study_hash(given: Json) -> str:
    return digest(_shaping(given))


def _shaping(given: Json) -> Json:
    """Those of a command's settings that can change an answer."""
    found = {}
    for name, value in given.items():
        declared = SETTINGS[name]
        shapes = declared.role in ("asking", "inputs") or name in ("serve", "engine_args", "seed")
        if shapes and value != declared.default:
            found[name] = str(value) if declared.is_path else json.dumps(value) if name == "extra_body" else value
    return found


def annotations_hash(questions: Sequence["Question"]) -> str:
    """Of what the annotations say, however they were saved."""
    return digest_of_list(
        [q.id, q.text, q.options, q.gold, [[s.name, s.start, s.end] for s in q.segments]]
        + [image.name for image in q.images]
        for q in sorted(questions, key=lambda question: question.id)
    )


def subtitles_hash(cues: Sequence[object], rule: str) -> str:
    return digest([cues, rule])


def weights_hash(weights: object, engine_arguments: Sequence[str], named_files: object) -> str:
    return digest([weights, engine_arguments, named_files])[:16]
