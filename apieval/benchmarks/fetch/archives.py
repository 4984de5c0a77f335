"""Unpacking downloaded archives: ZIP files, and tar files that may come in parts."""

import io
import json
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, Any

from apieval.errors import ApievalError
from apieval.files import read_own, replacing, write_whole

_ARCHIVE = re.compile(r"(.*\.(?:zip|tar))(?:(?<=tar)\.part\.\w+)?", re.IGNORECASE)
_DEEPEST_NESTING = 4
# Video does not compress, so an archive that grows more than this is not what we asked for.
_MOST_GROWTH, _GROWTH_ALLOWANCE_BYTES = 20, 2**28
_CHUNK_BYTES = 2**20


def archives_among(names: Iterable[str]) -> dict[str, list[str]]:
    """Each archive's name, and the files that it is made of."""
    archives: dict[str, list[str]] = {}
    for name in sorted(names):
        if found := _ARCHIVE.fullmatch(name):
            archives.setdefault(found[1], []).append(name)
    return archives


def in_the_way(path: Path) -> ApievalError:
    return ApievalError(f"{path} is not as apieval fetched it, and was left alone. Move it, or give another --data.")


def _note(root: Path, archive: str) -> Path:
    return root / ".cache/apieval/unpacked" / f"{archive}.json"


def is_unpacked(root: Path, archive: str, revision: str) -> bool:
    """Whether all that came out of it is still there. The archive itself may have been deleted to make room."""
    note = read_own(_note(root, archive)) or {}
    return note.get("revision") == revision and all((root / name).exists() for name in note["files"])


def unpack(root: Path, archive: str, parts: Sequence[str], revision: str, *, in_place: bool) -> None:
    """Beside itself. Unless `in_place`, into a folder of its name, and with the ZIP files that come out of it."""
    files: list[Path] = []
    waiting = [(root / archive, [root / part for part in parts])]
    for _ in range(_DEEPEST_NESTING):
        made = [path for whole, pieces in waiting for path in _unpack(whole, pieces, root, in_place)]
        inner = [] if in_place else [path for path in made if path.suffix.lower() == ".zip"]
        files += (path for path in made if path not in inner)
        waiting = [(path, [path]) for path in inner]
    names = [path.relative_to(root).as_posix() for path in files]
    write_whole(_note(root, archive), json.dumps({"revision": revision, "files": names}).encode())


def _unpack(path: Path, parts: Sequence[Path], root: Path, in_place: bool) -> list[Path]:
    try:
        return list(_from_zip(path, root, in_place) if path.suffix.lower() == ".zip" else _from_tar(path, parts, root))
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError) as error:
        what = "its parts" if len(parts) > 1 else "it"
        raise ApievalError(f"{path} is damaged ({error}). Delete {what} and fetch again.") from None


def _from_zip(path: Path, root: Path, in_place: bool) -> Iterator[Path]:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir() and _is_wanted(member.filename)]
        _check_growth(path, sum(member.file_size for member in members), path.stat().st_size)
        # Annotations expect a folder named after the archive, whether or not the archive brings it.
        brings_folder = in_place or any(member.filename.startswith(f"{path.stem}/") for member in members)
        base = path.parent if brings_folder else path.with_suffix("")
        targets = [_target(base, member.filename, path, root) for member in members]
        for member, target in zip(members, targets, strict=True):
            with archive.open(member) as content:
                yield _written(content, member.file_size, target)


def _from_tar(path: Path, parts: Sequence[Path], root: Path) -> Iterator[Path]:
    """The parts are read as one file, since joining them would take their room a second time."""
    packed_bytes, unpacked_bytes = sum(part.stat().st_size for part in parts), 0
    with io.BufferedReader(_Joined(parts), _CHUNK_BYTES) as joined, tarfile.open(fileobj=joined, mode="r:") as archive:
        for member in archive:
            target = _target(path.parent, member.name, path, root)
            # A link could lead a later member out of the folder.
            if member.isfile() and _is_wanted(member.name) and (content := archive.extractfile(member)):
                _check_growth(path, unpacked_bytes := unpacked_bytes + member.size, packed_bytes)
                yield _written(content, member.size, target)


def _is_wanted(name: str) -> bool:
    return not {"__MACOSX", ".DS_Store"}.intersection(PurePosixPath(name).parts)


def _check_growth(path: Path, unpacked_bytes: int, packed_bytes: int) -> None:
    if unpacked_bytes > _MOST_GROWTH * packed_bytes + _GROWTH_ALLOWANCE_BYTES:
        raise ApievalError(f"{path} would unpack to far more than videos do. It was left alone.")


def _target(base: Path, name: str, archive: Path, root: Path) -> Path:
    if PurePosixPath(name).is_absolute() or not (base / name).resolve().is_relative_to(root.resolve()):
        raise ApievalError(f"{archive} holds {name!r}, which lies outside {root}. It was left alone.")
    return base / name


def _written(content: IO[bytes], size_bytes: int, target: Path) -> Path:
    if not target.exists():
        with replacing(target) as scratch, scratch.open("wb") as file:
            shutil.copyfileobj(content, file, _CHUNK_BYTES)
    elif target.stat().st_size != size_bytes:
        raise in_the_way(target)
    return target


class _Joined(io.RawIOBase):
    def __init__(self, parts: Sequence[Path]) -> None:
        self._sizes, self._position = {part: part.stat().st_size for part in parts}, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, sum(self._sizes.values()))[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        offset = self._position
        for part, size in self._sizes.items():
            if offset < size:
                with part.open("rb") as file:
                    file.seek(offset)
                    self._position += (count := file.readinto(buffer))
                return count
            offset -= size
        return 0
