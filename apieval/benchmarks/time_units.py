"""A table's times that count frames or milliseconds, as seconds."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from apieval.answers.marking import KINDS
from apieval.core.cells import NUMBER, InputRow, RowError, as_list, with_point

_FRAMES, _MILLISECONDS = "frames", "milliseconds"
# What a column's name says of its unit.
_NAMED = {
    _FRAMES: re.compile(r"(?<!time)(?<!time[ _-])frame|(?<![a-z])fid\b"),
    _MILLISECONDS: re.compile(r"(?:[^a-z]|start|end|time)(?:ms|msecs?|millis[a-z]*)\)?$"),
}
_FRAME_COUNTS = ("num_frames", "num_frame", "n_frames", "nframes", "frame_count", "total_frames")
# A smaller count may be that of sampled frames.
_FEWEST_FRAMES = 300
# Spans in seconds often end a little after their video.
_OVERRUN = 1.2


class TimeUnits:
    def __init__(
        self, sources: Mapping[str, Sequence[str]], cells: Callable[[str], list[Any]], frame_rate: float | None
    ) -> None:
        """`sources` are each field's columns, and `cells` gives those of a column."""
        self._frame_rate = frame_rate
        self._units = {
            field: unit
            for field in ("start", "end", "answer")
            for unit, pattern in _NAMED.items()
            if sources.get(field) and all(map(pattern.search, sources[field]))
        }
        if "answer" not in self._units and _can_only_be_frames(sources.get("answer", ["answer"]), cells):
            self._units["answer"] = _FRAMES
        self._converted: dict[str, str] = {}

    def make_seconds(self, row: InputRow) -> None:
        cells = row.fields
        for field, unit in self._units.items():
            cell, is_answer = cells.get(field), field == "answer"
            if cell is None or (is_answer and ("candidates" in cells or not KINDS["span"].fits(as_list(cell), []))):
                continue
            rate = self._per_second(row, field, unit)
            if is_answer and (spans := _spans(cell)):
                cells[field] = [[round(count / rate, 3) for count in span] for span in spans]
            elif (count := _number(cell)) is not None:
                cells[field] = count / rate
            else:
                raise RowError(f"`{field}` counts {unit}, so write plain numbers, such as 1250")

    def _per_second(self, row: InputRow, field: str, unit: str) -> float:
        self._converted[field] = unit
        if unit == _MILLISECONDS:
            return 1000
        if column := next((name for name in ("fps", "frame_rate") if name in row), None):
            return row.positive_number(column)
        if self._frame_rate:
            return self._frame_rate
        raise RowError(
            f"`{field}` counts frames. Give their number a second with --column frame_rate=NAME, or as `frame_rate` "
            "in a TOML file. If it counts seconds, rename the column"
        )

    def notes(self) -> Iterator[str]:
        for field, unit in self._converted.items():
            yield f"`{field}` counts {unit}, which are converted to seconds."


def _can_only_be_frames(columns: Sequence[str], cells: Callable[[str], list[Any]]) -> bool:
    """Whether most spans fit the video's count of frames, and as seconds would end far past it."""
    counts = next(filter(None, map(cells, _FRAME_COUNTS)), []) if (rates := cells("fps")) else []
    ends = cells(columns[-1]) if counts else []
    late = 0
    for cell, frames, rate in zip(ends, map(_number, counts), map(_number, rates), strict=False):
        end = _number(cell) if len(columns) == 2 else max((end for _, end in _spans(cell)), default=None)
        if end and frames and rate and frames >= _FEWEST_FRAMES:
            late += _OVERRUN * frames / rate < end <= _OVERRUN * frames
    return 2 * late > len(ends)


def pair(cell: Any) -> tuple[float, float] | None:
    """The two numbers of a cell that holds nothing else."""
    items = as_list(cell)
    if not isinstance(items, list) or len(items) != 2:
        return None
    first, second = map(_number, items)
    return None if first is None or second is None else (first, second)


def _spans(cell: Any) -> list[tuple[float, float]]:
    """A pair of numbers, a list of pairs, or a text such as 30-90."""
    items = as_list(cell)
    if one := pair(items.split("-") if isinstance(items, str) else items):
        return [one]
    found = list(filter(None, map(pair, items))) if isinstance(items, list) else []
    return found if found and len(found) == len(items) else []


def _number(cell: Any) -> float | None:
    text = with_point(str(cell).strip())
    return float(text) if NUMBER.fullmatch(text) else None
