"""What ZIP and tar archives hold, read where they lie: on a server or on disk, whole or in parts."""

import gzip
import io
import lzma
import re
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Any, Literal, NamedTuple

from apieval.errors import ApievalError

# The bytes from one offset up to another.
Read = Callable[[int, int], Iterator[bytes]]
# How a file is got: by itself, out of a ZIP or a tar archive, or only by unpacking its whole archive.
Way = Literal["loose", "stored", "deflated", "tar", "whole"]

PIECE_BYTES = 2**20
# Parts are named as `split` and 7-Zip name them: .part.aa, .part1, .aa, .001.
_ARCHIVE = re.compile(
    r"(.*\.(?:zip|tgz|tar\.gz|tar\.bz2|tar\.xz|tar))(?:[._-]?part[._-]?\w+|[._-]?\d+|[._-]?(?:a[a-z]{1,2}|[b-f][a-z]))?",
    re.IGNORECASE,
)
_DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, lzma.LZMAError),
    *(struct.error, EOFError, UnicodeDecodeError, NotImplementedError),
)
_WAYS: dict[int, Way] = {zipfile.ZIP_STORED: "stored", zipfile.ZIP_DEFLATED: "deflated"}
_LOCAL_HEADER = struct.Struct("<4s22xHH")
# Video does not compress, so an archive that grows more than this is not what we asked for.
_MOST_GROWTH, _GROWTH_ALLOWANCE_BYTES = 20, 2**28
# A tar archive of many small files is quicker to read in long stretches than header by header.
_MANY_MEMBERS, _SMALL_MEMBER_BYTES, _STRETCH_BYTES = 200, 2**17, 2**22


class Damaged(Exception):
    """The bytes are not what they should be. They may be at the next try."""


class Member(NamedTuple):
    # Its place within the data's folder.
    name: str
    size: int
    archive: str
    way: Way
    offset: int = 0
    packed_size: int = 0
    crc: int | None = None


def archives_among(names: Iterable[str]) -> dict[str, list[str]]:
    """Each archive's name, and the files that it is made of, in order."""
    archives: dict[str, list[str]] = {}
    for name in sorted(names, key=lambda name: (len(name), name)):
        if found := _ARCHIVE.fullmatch(name):
            archives.setdefault(found[1], []).append(name)
    return {name: [name] if name in parts else parts for name, parts in archives.items()}


def is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def joined(parts: Sequence[tuple[Read, int]], start: int, stop: int) -> Iterator[bytes]:
    """A range of several parts, each with its size, as if they were one file."""
    for read, size in parts:
        if start < size and stop > 0:
            yield from read(max(0, start), min(size, stop))
        start, stop = start - size, stop - size


class Seekable(io.RawIOBase):
    """A file for `zipfile` and `tarfile`. It reads at least `ahead` bytes at a time."""

    def __init__(self, read: Read, size: int, ahead: int = 0) -> None:
        self._read, self.size, self.ahead = read, size, ahead
        self._position = 0
        self._held, self._held_from = b"", 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            raise OSError("before the start of the archive")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        start = min(self._position, self.size)
        stop = self.size if size < 0 else min(self.size, start + size)
        if start < self._held_from or stop > self._held_from + len(self._held):
            self._held = b"".join(self._read(start, min(self.size, max(stop, start + self.ahead))))
            self._held_from = start
        self._position += stop - start
        return self._held[start - self._held_from : stop - self._held_from]


def index_of(archive: str, file: Seekable, *, in_place: bool) -> list[Member] | None:
    """None if its members cannot be read one by one."""
    with _as_damage():
        if archive.lower().endswith(".tar"):
            return list(_tar_index(archive, file))
        if not is_zip(archive):
            return None
        with zipfile.ZipFile(file) as opened:
            named = _zip_entries(archive, opened, file.size, in_place)
    if any(entry.compress_type not in _WAYS or _is_inner(name, in_place) for name, entry in named.items()):
        return None
    return [
        Member(name, e.file_size, archive, _WAYS[e.compress_type], e.header_offset, e.compress_size, e.CRC)
        for name, e in named.items()
    ]


def data_offset(member: Member, read: Read) -> int:
    """In a ZIP archive, a header of its own comes first."""
    if member.way not in _WAYS.values():
        return member.offset
    with _as_damage():
        signature, *lengths = _LOCAL_HEADER.unpack(b"".join(read(member.offset, member.offset + _LOCAL_HEADER.size)))
    if signature != b"PK\x03\x04":
        raise Damaged("it is not where the archive's index says")
    return member.offset + _LOCAL_HEADER.size + int(sum(lengths))


def inflated(pieces: Iterable[bytes]) -> Iterator[bytes]:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    with _as_damage():
        for piece in pieces:
            yield inflater.decompress(piece, PIECE_BYTES)
            while inflater.unconsumed_tail and not inflater.eof:
                yield inflater.decompress(inflater.unconsumed_tail, PIECE_BYTES)
        yield inflater.flush()


def contents(archive: str, file: Any, size: int, *, in_place: bool) -> Iterator[tuple[Member, Iterator[bytes]]]:
    """Every member of an archive on disk, with its bytes. Unless `in_place`, ZIP files among them are opened too."""
    with _as_damage():
        if is_zip(archive):
            yield from _zip_contents(archive, file, size, in_place)
            return
        unpacked = 0
        # Archives that were joined end to end have zeros between them.
        with tarfile.open(fileobj=file, mode="r:*", ignore_zeros=True) as opened:
            for entry in opened:
                if (name := _tar_name(archive, entry)) and (content := opened.extractfile(entry)):
                    unpacked += entry.size
                    _check_growth(archive, unpacked, size)
                    yield Member(name, entry.size, archive, "whole"), pieces_of(content)


def pieces_of(file: IO[bytes]) -> Iterator[bytes]:
    with _as_damage():
        yield from iter(partial(file.read, PIECE_BYTES), b"")


def place_of(name: str, folder: PurePosixPath, source: str) -> str | None:
    """Within the data's folder. None for clutter, and for anything that would land among our own notes."""
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or "\0" in name:
        raise ApievalError(f"{source} holds {name!r}, which lies outside the data's folder. It was left alone.")
    place = folder / path
    return None if {"__MACOSX", ".DS_Store", ".cache"}.intersection(place.parts) else str(place)


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise Damaged(" ".join(str(error).split())) from None


def _is_inner(name: str, in_place: bool) -> bool:
    return is_zip(name) and not in_place


def _zip_entries(archive: str, opened: zipfile.ZipFile, size: int, in_place: bool) -> Mapping[str, zipfile.ZipInfo]:
    entries = [entry for entry in opened.infolist() if not entry.is_dir()]
    _check_growth(archive, sum(entry.file_size for entry in entries), size)
    for entry in entries:
        if entry.flag_bits & 1 or entry.compress_type not in (*_WAYS, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
            method = "Deflate64" if entry.compress_type == 9 else f"method {entry.compress_type}"
            raise ApievalError(
                f"{archive} is packed with {'a password' if entry.flag_bits & 1 else method}, which Python cannot "
                "unpack. Download it, and unpack it into the data's folder with 7-Zip."
            )
    path = PurePosixPath(archive)
    # Annotations expect a folder named after the archive, whether or not the archive brings it.
    brings_folder = in_place or any(entry.filename.startswith(f"{path.stem}/") for entry in entries)
    folder = path.parent if brings_folder else path.with_suffix("")
    return {name: entry for entry in entries if (name := place_of(entry.filename, folder, archive))}


def _zip_contents(
    archive: str, file: Any, size: int, in_place: bool, depth: int = 3
) -> Iterator[tuple[Member, Iterator[bytes]]]:
    with zipfile.ZipFile(file) as opened:
        for name, entry in _zip_entries(archive, opened, size, in_place).items():
            with opened.open(entry) as content:
                if depth and _is_inner(name, in_place):
                    yield from _zip_contents(name, content, entry.file_size, in_place, depth - 1)
                else:
                    yield Member(name, entry.file_size, archive, "whole"), pieces_of(content)


def _tar_name(archive: str, entry: tarfile.TarInfo) -> str | None:
    # A link could lead a later member out of the folder.
    return place_of(entry.name, PurePosixPath(archive).parent, archive) if entry.isfile() else None


def _tar_index(archive: str, file: Seekable) -> Iterator[Member]:
    """A tar archive has no index, so each header is read in turn."""
    # `tarfile` reads the byte before each header too.
    file.ahead = tarfile.BLOCKSIZE + 1
    start: int | None = 0
    while start is not None:
        file.seek(start)
        with tarfile.open(fileobj=file, mode="r:") as opened:
            for count, entry in enumerate(opened, 1):
                if count == _MANY_MEMBERS and entry.offset - start < count * _SMALL_MEMBER_BYTES:
                    file.ahead = _STRETCH_BYTES
                if name := _tar_name(archive, entry):
                    way: Way = "whole" if entry.issparse() else "tar"
                    yield Member(name, entry.size, archive, way, entry.offset_data, entry.size)
            following = _after_zeros(file, opened.offset)
        # `tarfile` takes a bad header for the archive's end.
        if following == start:
            raise Damaged(f"it has no header at byte {start:,}")
        start = following


def _after_zeros(file: Seekable, offset: int) -> int | None:
    """Where the next of several joined archives starts. Anything else there then shows itself as damage."""
    file.seek(offset)
    while piece := file.read(tarfile.RECORDSIZE):
        if rest := piece.lstrip(b"\0"):
            return (offset + len(piece) - len(rest)) // tarfile.BLOCKSIZE * tarfile.BLOCKSIZE
        offset += len(piece)
    return None


def _check_growth(archive: str, unpacked_bytes: int, packed_bytes: int) -> None:
    if unpacked_bytes > _MOST_GROWTH * packed_bytes + _GROWTH_ALLOWANCE_BYTES:
        raise ApievalError(f"{archive} would unpack to far more than videos do. It was left alone.")
