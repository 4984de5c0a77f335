"""What we know of video files: their content hashes and their facts, both remembered between runs."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import anyio

from apieval.core.identity import MEDIA_VERSION
from apieval.core.observer import Counting
from apieval.errors import ApievalError, MediaError
from apieval.files import Json, digest, json_line, read_own, write_whole
from apieval.media.plan.clip import Crop, Shape, VideoInfo
from apieval.media.store.fingerprint import KNOWN, FileState, hash_of, state_of
from apieval.media.store.pool import DecoderPool

K = TypeVar("K")
V = TypeVar("V")
_HASHING_THREADS = 4
# Raise this when inspection finds something new. It costs users one more reading of each file, and no answer.
_INFO_VERSION = 2


class VideoIndex:
    def __init__(self, folder: Path, *, remembers: bool = True) -> None:
        """Unless it `remembers`, it only reads the folder."""
        self._folder = folder
        self._remembers = remembers

    def _remember(self, note: Path, fields: Json) -> None:
        if self._remembers:
            write_whole(note, json_line(fields))

    def hashes(self, paths: Iterable[Path], counting: Counting = lambda *_: None) -> dict[Path, str]:
        """SHA-256 of each file or folder of frames that can be read."""
        known = {path: self._remembered_hash(path) for path in dict.fromkeys(paths)}
        unknown = [path for path, sha256 in known.items() if sha256 is None]
        threads = ThreadPoolExecutor(_HASHING_THREADS)
        try:
            for done, (path, sha256) in enumerate(zip(unknown, threads.map(self._hash, unknown), strict=True), 1):
                known[path] = sha256
                counting("Hashing videos", done, len(unknown))
        finally:
            threads.shutdown(cancel_futures=True)
        return {path: sha256 for path, sha256 in known.items() if sha256}

    def unseen(self, paths: Iterable[Path]) -> dict[Path, int]:
        """The size of each file that has never been hashed as it is now."""
        sizes = {}
        for path in paths:
            with suppress(OSError):
                if path.is_file() and not self._hash_note(path, state := state_of(path)).exists():
                    sizes[path] = state.size
        return sizes

    def _hash_note(self, path: Path, state: FileState) -> Path:
        version = [state.frames] if state.frames else [state.size, state.modified_ns, state.changed_ns]
        return self._folder / f"{digest([str(path), *version])}.json"

    def _remembered_hash(self, path: Path) -> str | None:
        try:
            state = state_of(path)
        except OSError:
            return None
        sha256: str | None = (read_own(self._hash_note(path, state)) or {}).get("sha256")
        if sha256:
            KNOWN[path] = state, sha256
        return sha256

    def _hash(self, path: Path) -> str | None:
        try:
            state, sha256 = state_of(path), hash_of(path)
            if state_of(path) != state:
                # The hash may be of neither version. The decoder will hash the file again, and say so.
                return sha256
        except OSError:
            return None
        KNOWN[path] = state, sha256
        self._remember(self._hash_note(path, state), {"sha256": sha256})
        return sha256

    async def info(
        self, files: Mapping[str, Path], pool: DecoderPool, counting: Counting = lambda *_: None
    ) -> dict[str, VideoInfo | MediaError]:
        """For each content hash, its file's facts or why it has none."""
        return await _for_each(files, lambda sha256: self._info(sha256, files[sha256], pool), pool, counting)

    async def headers(
        self, paths: Collection[Path], pool: DecoderPool, counting: Counting
    ) -> dict[Path, VideoInfo | MediaError | None]:
        return await _for_each(paths, partial(self._header, pool), pool, counting)

    async def _header(self, pool: DecoderPool, path: Path) -> VideoInfo | None:
        try:
            note = self._folder / f"{digest(['header', str(path), state_of(path)])}.json"
        except OSError:
            return None
        if not (info := _from_note(note)) and (info := await pool.run("read_header", path)):
            self._remember(note, vars(info))
        return info

    def known(self, sha256: str) -> VideoInfo | None:
        return _from_note(self._info_note(sha256))

    def keep(self, sha256: str, info: VideoInfo) -> None:
        self._remember(self._info_note(sha256), vars(info))

    def _info_note(self, sha256: str) -> Path:
        return self._folder / f"{sha256}-{MEDIA_VERSION}.{_INFO_VERSION}.json"

    async def _info(self, sha256: str, path: Path, pool: DecoderPool) -> VideoInfo:
        if known := self.known(sha256):
            return known
        info: VideoInfo = await pool.run("inspect", path, sha256)
        self.keep(sha256, info)
        return info


async def _for_each(
    files: Collection[K], examine: Callable[[K], Awaitable[V]], pool: DecoderPool, counting: Counting
) -> dict[K, V | MediaError]:
    found: dict[K, V | MediaError] = {}
    waiting = iter(files)

    async def work() -> None:
        for file in waiting:
            try:
                found[file] = await examine(file)
            except MediaError as error:
                found[file] = error
            counting("Checking videos", len(found), len(files))

    try:
        async with anyio.create_task_group() as tasks:
            for _ in range(pool.size):
                tasks.start_soon(work)
    except* ApievalError as errors:
        raise errors.exceptions[0] from None
    return found


def _from_note(note: Path) -> VideoInfo | None:
    fields = read_own(note)
    if not fields or fields.keys() != VideoInfo.__dataclass_fields__.keys():
        return None
    # JSON has made lists of the tuples.
    tuples: Json = {
        "size": tuple(fields["size"]),
        "crop": Crop(*fields["crop"]),
        "shapes": tuple(Shape(*shape) for shape in fields["shapes"]),
        "uneven_times": tuple(fields["uneven_times"]),
        "damaged": tuple(map(tuple, fields["damaged"])),
    }
    return VideoInfo(**fields | tuples)
