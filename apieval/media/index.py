"""What we know of video files: their content hashes and their facts, both remembered between runs."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anyio

from apieval.core.identity import MEDIA_VERSION
from apieval.errors import ApievalError, MediaError
from apieval.files import Json, digest, json_line, read_own, write_whole
from apieval.media.fingerprint import KNOWN, FileState, hash_of, state_of
from apieval.media.layout import Crop, Shape, VideoInfo
from apieval.media.pool import DecoderPool

_HASHING_THREADS = 4
# Raise this when inspection finds something new. It costs users one more reading of each file, and no answer.
_INFO_VERSION = 2


class VideoIndex:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def hashes(self, paths: Iterable[Path]) -> dict[Path, str]:
        """SHA-256 of each file or folder of frames that can be read."""
        known = {path: self._remembered_hash(path) for path in dict.fromkeys(paths)}
        unknown = [path for path, sha256 in known.items() if sha256 is None]
        with ThreadPoolExecutor(_HASHING_THREADS) as threads:
            known.update(zip(unknown, threads.map(self._hash, unknown), strict=True))
        return {path: sha256 for path, sha256 in known.items() if sha256}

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
        write_whole(self._hash_note(path, state), json_line({"sha256": sha256}))
        return sha256

    async def info(self, files: dict[str, Path], pool: DecoderPool) -> dict[str, VideoInfo | MediaError]:
        """For each content hash, its file's facts or why it has none."""
        found: dict[str, VideoInfo | MediaError] = {}
        waiting = iter(files.items())

        async def work() -> None:
            for sha256, path in waiting:
                try:
                    found[sha256] = await self._info(sha256, path, pool)
                except MediaError as error:
                    found[sha256] = error

        try:
            async with anyio.create_task_group() as tasks:
                for _ in range(pool.size):
                    tasks.start_soon(work)
        except* ApievalError as errors:
            raise errors.exceptions[0] from None
        return found

    async def _info(self, sha256: str, path: Path, pool: DecoderPool) -> VideoInfo:
        note = self._folder / f"{sha256}-{MEDIA_VERSION}.{_INFO_VERSION}.json"
        fields = read_own(note)
        if fields and fields.keys() == VideoInfo.__dataclass_fields__.keys():
            return _from_note(fields)
        info: VideoInfo = await pool.run("inspect", path, sha256)
        write_whole(note, json_line(vars(info)))
        return info


def _from_note(fields: Json) -> VideoInfo:
    """JSON has made lists of the tuples."""
    tuples: Json = {
        "size": tuple(fields["size"]),
        "crop": Crop(*fields["crop"]),
        "shapes": tuple(Shape(*shape) for shape in fields["shapes"]),
        "uneven_times": tuple(fields["uneven_times"]),
        "damaged": tuple(map(tuple, fields["damaged"])),
    }
    return VideoInfo(**fields | tuples)
