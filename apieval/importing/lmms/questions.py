"""A task's messages as our questions, and its generation settings as our defaults."""

import re
from pathlib import Path

from apieval.core.question import Attachment, Question, Segment
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.importing.lmms.channel import hub_home

KIND = "external"
# What `--model openai` does to a video.
_FRAMES = {
    "media": "frames",
    "frames": 10,
    "spacing": "ends",
    "patch": 28,
    "min_pixels": 100_352,
    "max_pixels": 602_112,
    "image_format": "png",
}
_OUTPUT_LIMIT = 1024
# It sends these too, where a task sets them.
_MORE_FIELDS = ("seed", "presence_penalty", "frequency_penalty")
# By the first letters of the parts' types.
_ONE_MESSAGE = re.compile("(v?i*|i*v)a?t")


def defaults_of(generation: Json) -> Json:
    more = {name: generation[name] for name in _MORE_FIELDS if generation.get(name) is not None}
    return _FRAMES | {
        "max_output_tokens": generation.get("max_new_tokens", _OUTPUT_LIMIT),
        "temperature": generation.get("temperature", 0),
        "top_p": generation.get("top_p"),
        "extra_body": more or None,
    }


def question_id(task: str, number: int) -> str:
    """`number` is the `doc_id` of lmms-eval's logs."""
    return f"{task}/{number}"


def question_of(task: str, number: int, found: Json) -> Question:
    own_id = question_id(task, number)
    if error := found.get("error"):
        # The task names no file, so its own words stand for the video.
        return Question(own_id, task, KIND, "", (), found["target"], (Segment(f"{own_id}: {error}", None),), KIND)
    parts = _parts(own_id, found["messages"])
    videos, images = ([part for part in parts if part["type"] == kind] for kind in ("video", "image"))
    return Question(
        id=own_id,
        task=task,
        kind=KIND,
        text=parts[-1]["text"],
        options=(),
        gold=found["target"],
        segments=tuple(Segment(*_file(part), part.get("start_time"), part.get("end_time")) for part in videos),
        template=KIND,
        images=tuple(Attachment(*_file(part)) for part in images),
    )


def _parts(own_id: str, messages: list[Json]) -> list[Json]:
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
        "It sends one message: a video, pictures and sound, and then a text."
    )


def _file(part: Json) -> tuple[str, Path | None]:
    """With a name that is the same on every machine."""
    path = Path(part["url"]).expanduser().absolute()
    name = path.relative_to(hub_home()) if path.is_relative_to(hub_home()) else Path(*path.parts[-2:])
    return str(name), path if path.is_file() else None
