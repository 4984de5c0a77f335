"""A request in words, for `show` and for `run --dry-run --show`."""

import json
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from apieval.cli import terminal
from apieval.core.rows import MediaRecord
from apieval.text import plural

if TYPE_CHECKING:
    from apieval.run.preview import Preview

Sections = Iterable[tuple[str, str | None]]
_TIMES_SHOWN = 12


def show_sections(sections: Sections, saved: Sequence[Path]) -> None:
    for title, text in sections:
        if text is not None:
            terminal.show(f"\n{title}\n{textwrap.indent(text or '(empty)', '  ')}")
    if saved:
        names = [path.name for path in saved if path.suffix != ".jpg"]
        frames = [plural(count, "frame")] if (count := len(saved) - len(names)) else []
        terminal.show(f"\nSaved in {saved[0].parent}: {', '.join([*frames, *names])}")


def turns(system: str | None, examples: Sequence[Sequence[str]]) -> Iterator[tuple[str, str | None]]:
    yield "System prompt", system
    for number, (prompt, reply) in enumerate(examples, 1):
        yield f"Example {number}", f"{prompt}\n{reply}"


def sections_of(preview: "Preview") -> Iterator[tuple[str, str | None]]:
    yield "Settings", pairs(preview.settings)
    yield "Video", media_in_words(cast(MediaRecord, preview.media))
    yield from turns(preview.request.system, preview.request.examples)
    subtitles = preview.media.get("subtitles") or ""
    yield "Subtitles among the frames", None if subtitles in preview.request.text else subtitles
    yield "Prompt", preview.request.text


def plain(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def pairs(values: dict[str, Any]) -> str:
    given = {name: value for name, value in values.items() if value is not False and value not in (None, {})}
    given = {name: value for name, value in given.items() if name not in ("system", "examples")}
    return "\n".join(f"{name}: {plain(value)}" for name, value in given.items())


def media_in_words(media: MediaRecord) -> str:
    if media["kind"] == "none":
        return "The model is shown no video."
    size = f"{media['width']}×{media['height']}"
    if not (times := media["times"]):
        return f"Native video of {media['seconds']:g} s and {size}, which the server samples at {media['fps']:g} fps."
    unit = " s of their clips" if media.get("clips") else " s"
    listed = ", ".join(f"{time:g}" for time in times[:_TIMES_SHOWN]) + unit + " and so on" * (len(times) > _TIMES_SHOWN)
    return (
        f"{plural(len(times), 'frame')} of {size}{', joined into a video' * (media['kind'] == 'video')}, at {listed}."
    )
