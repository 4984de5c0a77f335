"""Reading subtitle files: SRT, WebVTT, LongVideoBench's two forms of JSON, and Video-MME-v2's lines of words."""

import html
import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from apieval.core.cells import NUMBER, InputRow, RowError, shown
from apieval.core.subtitles import Cue
from apieval.errors import ApievalError
from apieval.files import parse_records, read_text

LARGEST_BYTES = 8 * 2**20
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]?\d(?:[.,]\d{1,9})?)")
# Settings, such as a position, may follow the end.
_TIMING = re.compile(r"(\S{1,30}?)\s{0,9}-->\s*(\S+)(?:\s.*)?")
# Wider than `_TIMING`, so that a mistyped line is reported and does not pass for speech.
_MEANT_AS_TIMING = re.compile(
    r"-?\d+:\S{1,30}\s{0,9}[-–—]{1,3} ?>|\S{0,30}\s{0,9}-->\s*\d+:\d|\d+:[\d:]{2,9}[.,]\d{3}\W{1,9}\d+:\d"
)
_VTT_ASIDE = re.compile(r"(?:NOTE|STYLE|REGION)(?:\s|$)")
_LINE_BREAK = re.compile(r"<br ?/?>|\\N", re.IGNORECASE)
# Only known tags, since speech may hold "x<y".
_FORMATTING = re.compile(
    r"</?(?:[biusc]|em|strong|ruby|rt|v|lang|font|span)(?:\.[\w.-]{1,200})? ?>|<(?:v|lang|font|span)[ .][^<>]{0,500}>"
    r"|<[\d:]{4,12}\.\d{3}>|\{\\[^{}]{0,500}\}|\{/?[biu]\}|[\0\ufeff\ud800-\udfff]",
    re.IGNORECASE,
)

# Cues that are no further apart than this follow each other without a break.
_TOUCHING_S = 0.05


class _Block(NamedTuple):
    """A cue as the file has it."""

    start: float
    end: float
    lines: list[str]


def read_cues(path: Path, shift: float = 0.0, duration: float | None = None) -> tuple[Cue, ...]:
    """In order of time. A cue without an end lasts until `duration`. Then `shift` is subtracted from every time."""
    text = read_text(path, LARGEST_BYTES)
    if not text.strip():
        raise ApievalError(f"{path} is empty. Get it again, or delete it if the video has no speech.")
    if path.suffix.lower() == ".json":
        found = list(_from_json(text, path, duration))
    elif path.suffix.lower() == ".jsonl":
        found = _as_phrases(_from_json(text, path, duration))
    else:
        found = _each_line_once(list(_from_lines(text, path)))
    cues = (Cue(round(start - shift, 6), round(end - shift, 6), _plain(said)) for start, end, said in found)
    return tuple(sorted((cue for cue in cues if cue.text), key=lambda cue: cue.start))


def _plain(text: str) -> str:
    return " ".join(html.unescape(_FORMATTING.sub("", _LINE_BREAK.sub(" ", text))).split())


def _as_phrases(words: Iterator[Cue]) -> list[Cue]:
    """A phrase ends at a pause, and at a shorter one after a sentence."""
    phrases: list[Cue] = []
    for word in words:
        pause_s = 0.1 if phrases and phrases[-1].text.endswith((".", "?", "!")) else 0.5
        if phrases and round(word.start - phrases[-1].end, 6) <= pause_s:
            phrases[-1] = Cue(phrases[-1].start, word.end, f"{phrases[-1].text} {word.text}")
        else:
            phrases.append(word)
    return phrases


def _each_line_once(blocks: Sequence[_Block]) -> list[Cue]:
    """In rolling captions, a cue repeats the line before it. That line is kept once, for as long as it is on screen."""
    repeats = [0, *(_repeated_lines(before, block) for before, block in pairwise(blocks))][: len(blocks)]
    # Speech repeats itself too, but seldom.
    carried_on = sum(0 < count < len(block.lines) for count, block in zip(repeats, blocks, strict=True))
    is_rolling = carried_on > 0 and 2 * sum(map(bool, repeats)) >= len(blocks)
    cues: list[Cue] = []
    for count, (start, end, lines) in zip(repeats, blocks, strict=True):
        if is_rolling and count:
            cues[-1] = cues[-1]._replace(end=max(end, cues[-1].end))
            lines = lines[count:]
        if lines:
            cues.append(Cue(start, end, " ".join(lines)))
    return cues


def _repeated_lines(before: _Block, block: _Block) -> int:
    """How many of a cue's first lines are the last ones of the cue before."""
    if not before.start <= block.start <= before.end + _TOUCHING_S:
        return 0
    last, first = list(map(_plain, before.lines[-3:])), list(map(_plain, block.lines[:3]))
    return next((count for count in range(len(first), 0, -1) if last[-count:] == first[:count]), 0)


def _from_lines(text: str, path: Path) -> Iterator[_Block]:
    lines = [line.strip(" \t\ufeff") for line in text.split("\n")]
    is_vtt = text.lstrip()[:6].upper() == "WEBVTT"
    timings = [index for index, line in enumerate(lines) if _MEANT_AS_TIMING.match(line)]
    opening = [(index, line) for index, line in enumerate(lines[: timings[0] if timings else None]) if line]
    numbered = bool(opening) and opening[0][1].isdecimal()
    if not is_vtt and (stray := opening[numbered:] if timings or len(opening) > 1 else opening):
        raise _not_a_timing(path, *stray[0])
    for index, stop in pairwise([*timings, len(lines)]):
        timing = _TIMING.fullmatch(lines[index])
        start, end = map(_clock_seconds, timing.groups()) if timing else (None, None)
        if start is None or end is None:
            raise _not_a_timing(path, index, lines[index])
        body, more_follow = lines[index + 1 : stop], stop < len(lines)
        said = _vtt_speech(body, more_follow) if is_vtt else _srt_speech(body, more_follow and numbered)
        yield _Block(start, end, [line for part in said for line in part.split("\n") if line])


def _srt_speech(lines: list[str], number_follows: bool) -> list[str]:
    said = [line for line in lines if line]
    return said[:-1] if number_follows and said and said[-1].isdecimal() else said


def _vtt_speech(lines: list[str], more_follow: bool) -> list[str]:
    first, *later = "\n".join(["", *lines]).split("\n\n")
    if more_follow and later and lines[-1]:
        # It names the next cue.
        later.pop()
    return [first, *(block for block in later if not _VTT_ASIDE.match(block.lstrip()))]


def _not_a_timing(path: Path, index: int, line: str) -> ApievalError:
    return ApievalError(
        f"{path}, line {index + 1}: expected times such as 00:01:02,500 --> 00:01:04,000, found {shown(line)}. "
        "Correct the line, or save the subtitles as SRT or WebVTT."
    )


def _from_json(text: str, path: Path, duration: float | None) -> Iterator[Cue]:
    for place, value in parse_records(text, path):
        try:
            yield _json_cue(InputRow(value), duration)
        except RowError as error:
            raise ApievalError(
                f"{path}, {place}: {error}. Give each cue `start`, `end` and `line`, or `timestamp` and `text`."
            ) from None


def _json_cue(row: InputRow, duration: float | None) -> Cue:
    row.fields = {name.removesuffix("_time"): cell for name, cell in row.fields.items()}
    times = row.items("timestamp") if "timestamp" in row else [row.get("start"), row.fields.get("end")]
    if len(times) > 2:
        raise RowError(f"`timestamp` has {len(times)} items, not a start and an end")
    start, end = [*times, None][:2]
    if (end is None or end != end) and (end := duration) is None:
        raise RowError("the cue has no end, and the video's duration is not given")
    # A blank cue has neither text. One with a field of another name may hide its text there.
    if "line" not in row and "text" not in row and row.fields.keys() <= {"timestamp", "start", "end"}:
        return Cue(_seconds(start), _seconds(end), "")
    return Cue(_seconds(start), _seconds(end), row.text("line" if "line" in row else "text"))


def _seconds(value: Any) -> float:
    text = str(value).strip()
    seconds = float(text) if len(text) <= 40 and NUMBER.fullmatch(text) else _clock_seconds(text)
    if seconds is None or not math.isfinite(seconds):
        raise RowError(f"{shown(value)} is not a time such as 1.5 or 00:00:01.500")
    return seconds


def _clock_seconds(text: str) -> float | None:
    if not (clock := _CLOCK.fullmatch(text)):
        return None
    return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
