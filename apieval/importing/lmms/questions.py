"""A task's messages as our questions, and its generation settings as our defaults."""

import re
from pathlib import Path

from apieval.core.fields import Asking
from apieval.core.question import Attachment, Question, Segment
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.importing.lmms.channel import hub_home

KIND = "external"
# What `--model openai` does to a video.
_FRAMES = {
    "media": "frames",
    "spacing": "qwen",
    "patch": 28,
    "min_frame_tokens": 128,
    "max_pixels": 768 * 28**2,
    "image_format": "png",
}
_FRAME_COUNT, _OUTPUT_LIMIT = 10, 1024
# It matters above 300 frames.
_VIDEO_TOKENS = 230_400
# It sends these too, where a task sets them.
_MORE_FIELDS = ("presence_penalty", "frequency_penalty")
# By the first letters of the parts' types.
_ONE_MESSAGE = re.compile("(va?)?i*t")


def defaults_of(generation: Json, asking: Asking) -> Json:
    more = {name: generation[name] for name in _MORE_FIELDS if generation.get(name) is not None}
    # Gemini's tokens do not depend on a frame's size.
    frames = _FRAMES | {"video_tokens": None if asking.provider == "gemini" else _VIDEO_TOKENS}
    return ({} if asking.media == "video" else frames) | {
        "frames": _FRAME_COUNT,
        "max_output_tokens": generation.get("max_new_tokens", _OUTPUT_LIMIT),
        "temperature": generation.get("temperature", 0),
        "top_p": generation.get("top_p"),
        "sampling_seed": generation.get("seed"),
        "extra_body": more or None,
    }


def defaults_in(task: str, questions: list[Json]) -> Json:
    """What the task's messages have, and a run has once for all its questions."""
    every = [question["messages"] for question in questions if "messages" in question]
    systems = set(map(_system_prompt, every))
    if len(systems) > 1:
        raise ApievalError(f"The questions of {task} differ in their system prompts, and a run has only one.")
    has_sound = any(part["type"] == "audio" for messages in every for part in messages[-1]["content"])
    return {name: value for name, value in (("system", next(iter(systems), None)), ("audio", has_sound)) if value}


def _system_prompt(messages: list[Json]) -> str | None:
    first, *_ = messages
    return "".join(part["text"] for part in first["content"]) if first["role"] == "system" else None


def question_id(task: str, number: int) -> str:
    """`number` is the `doc_id` of lmms-eval's logs."""
    return f"{task}/{number}"


def question_of(task: str, number: int, found: Json) -> Question:
    own_id = question_id(task, number)
    if error := found.get("error"):
        # The task names no file, so its own words stand for the video.
        return Question(own_id, task, KIND, "", (), found["target"], (Segment(f"{own_id}: {error}", None),), KIND)
    parts = _parts(own_id, found["messages"])
    videos, sounds, images = ([part for part in parts if part["type"] == kind] for kind in ("video", "audio", "image"))
    sound_file = _file(sounds[0])[1] if sounds else None
    segments = [
        Segment(*_file(part), part.get("start_time"), part.get("end_time"), sound_file=sound_file) for part in videos
    ]
    return Question(
        id=own_id,
        task=task,
        kind=KIND,
        text=parts[-1]["text"],
        options=(),
        gold=found["target"],
        segments=tuple(segments),
        template=KIND,
        images=tuple(Attachment(*_file(part)) for part in images),
    )


def _parts(own_id: str, messages: list[Json]) -> list[Json]:
    messages = messages[1:] if _system_prompt(messages) is not None else messages
    parts: list[Json] = [part for message in messages for part in message["content"]]
    roles, kinds = [message["role"] for message in messages], [part["type"] for part in parts]
    if roles != ["user"]:
        fault = f"has messages of {', '.join(roles)}"
    elif not _ONE_MESSAGE.fullmatch("".join(kind[0] for kind in kinds)):
        fault = f"has the parts {', '.join(kinds[:8])}"
    elif not all(isinstance(part["url"], str) and "://" not in part["url"] for part in parts[:-1]):
        fault = "gives something other than a file"
    else:
        return parts
    raise ApievalError(
        f"The question {own_id} {fault}, so apieval cannot send it as it is. "
        "It sends one message: a video and its sound, pictures, and then a text."
    )


def _file(part: Json) -> tuple[str, Path | None]:
    """With a name that is the same on every machine."""
    path = Path(part["url"]).expanduser().absolute()
    name = path.relative_to(hub_home()) if path.is_relative_to(hub_home()) else Path(*path.parts[-2:])
    return str(name), path if path.is_file() else None
