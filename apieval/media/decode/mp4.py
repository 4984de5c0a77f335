"""The parts of an MP4 or QuickTime header that FFmpeg does not report."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

_NORMAL_SPEED = 0x10000


class Edit(NamedTuple):
    empty: bool
    normal_speed: bool


class Header(NamedTuple):
    edits: list[Edit]
    fragmented: bool
    # The length that a fragmented file announces, or 0.
    announced_s: float
    ends_within_fragment: bool


class _Box(NamedTuple):
    kind: bytes
    start: int
    end: int


def read_header(path: Path, track_number: int) -> Header:
    whole = _Box(b"", 0, path.stat().st_size)
    with path.open("rb") as file:
        top = list(_children(file, whole))
        movie = next((box for box in top if box.kind == b"moov"), _Box(b"moov", 0, 0))
        tracks = [box for box in _children(file, movie) if box.kind == b"trak"]
        edits = _edits(_content(file, tracks[track_number], b"edts", b"elst")) if track_number < len(tracks) else []
        general, extension = _content(file, movie, b"mvhd"), _content(file, movie, b"mvex", b"mehd")
    fragmented = any(box.kind == b"moof" for box in top)
    ticks_a_second = int.from_bytes(general[20:24] if general[:1] == b"\1" else general[12:16])
    announced_s = int.from_bytes(extension[4:12]) / ticks_a_second if ticks_a_second else 0
    cut = fragmented and top[-1].kind in (b"moof", b"mdat") and top[-1].end > whole.end
    return Header(edits, fragmented, announced_s, cut)


def _edits(table: bytes) -> list[Edit]:
    row = struct.Struct(">Qqi" if table[:1] == b"\1" else ">Iii")
    count = min(int.from_bytes(table[4:8]), len(table[8:]) // row.size)
    rows = row.iter_unpack(table[8 : 8 + count * row.size])
    return [Edit(start == -1, speed == _NORMAL_SPEED) for length, start, speed in rows if length]


def _content(file: BinaryIO, box: _Box, *kinds: bytes) -> bytes:
    for kind in kinds:
        box = next((child for child in _children(file, box) if child.kind == kind), _Box(kind, 0, 0))
    file.seek(box.start)
    return file.read(min(box.end - box.start, 2**20))


def _children(file: BinaryIO, parent: _Box) -> Iterator[_Box]:
    at = parent.start
    while at + 8 <= parent.end:
        file.seek(at)
        head = file.read(16)
        size, head_size = int.from_bytes(head[:4]), 8
        if size == 1:
            size, head_size = int.from_bytes(head[8:]), 16
        size = size or parent.end - at
        if size < head_size:
            return
        yield _Box(head[4:8], at + head_size, at + size)
        at += size
