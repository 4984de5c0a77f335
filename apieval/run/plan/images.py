"""Identifying the pictures of the chosen questions, before anything is sent."""

import hashlib
import io
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache

from apieval.core.question import Attachment, Problem, Question
from apieval.media.plan.layout import PICTURE_FORMATS


def with_images(
    questions: Iterable[Question], remembered: Mapping[str, str], problems: dict[str, list[Problem]]
) -> list[Question]:
    """It adds to `problems`. A file that has gone keeps the hash that is `remembered` for its name."""
    read = cache(identified)

    def known(image: Attachment, question: Question) -> Attachment:
        if isinstance(found := read(image), Attachment):
            return found
        problems.setdefault(question.id, []).append(found)
        return image._replace(sha256=remembered.get(image.name, ""))

    return [replace(q, images=tuple(known(image, q) for image in q.images)) if q.images else q for q in questions]


def identified(image: Attachment) -> Attachment | Problem:
    from PIL import Image

    if image.source is None:
        return Problem("Missing pictures", "Each of `images` is looked for where the videos are.", image.name)
    try:
        content = image.source if isinstance(image.source, bytes) else image.source.read_bytes()
        with warnings.catch_warnings(action="ignore"):
            size = Image.open(io.BytesIO(content), formats=PICTURE_FORMATS).size
    except (OSError, ValueError, Image.DecompressionBombError):
        return Problem("Pictures that do not open", f"Save each as one of {', '.join(PICTURE_FORMATS)}.", image.name)
    return image._replace(sha256=hashlib.sha256(content).hexdigest(), size=size)
