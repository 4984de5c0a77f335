"""What we know of video files: their content hashes and their facts, both remembered between runs."""

import hashlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import anyio

from apieval.core.identity import MEDIA_VERSION
from apieval.errors import MediaError
from apieval.files import digest, json_line, read_own, write_whole
from apieval.media.layout import VideoInfo
from apieval.media.pool import DecoderPool

_HASHING_THREADS = 4


class VideoIndex:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def hashes(self, paths: Iterable[Path]) -> dict[Path, str]:
        """SHA-256 of each file that can be read."""
        known = {path: self._remembered_hash(path) for path in dict.fromkeys(paths)}
        unknown = [path for path, sha256 in known.items() if sha256 is None]
        with ThreadPoolExecutor(_HASHING_THREADS) as threads:
            known.update(zip(unknown, threads.map(self._hash, unknown), strict=True))
        return {path: sha256 for path, sha256 in known.items() if sha256}

    def _hash_note(self, path: Path) -> Path:
        status = path.stat()
        # The change time catches a file that was replaced by a copy with the old size and date.
        return self._folder / f"{digest([str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns])}.json"

    def _remembered_hash(self, path: Path) -> str | None:
        try:
            return (read_own(self._hash_note(path)) or {}).get("sha256")
        except OSError:
            return None

    def _hash(self, path: Path) -> str | None:
        try:
            note = self._hash_note(path)
            with path.open("rb") as file:
                sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError:
            return None
        write_whole(note, json_line({"sha256": sha256}))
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

        async with anyio.create_task_group() as tasks:
            for _ in range(pool.size):
                tasks.start_soon(work)
        return found

    async def _info(self, sha256: str, path: Path, pool: DecoderPool) -> VideoInfo:
        note = self._folder / f"{sha256}-{MEDIA_VERSION}.json"
        fields = read_own(note)
        if fields and fields.keys() == VideoInfo.__dataclass_fields__.keys():
            fields["size"] = tuple(fields["size"])
            return VideoInfo(**fields)
        info: VideoInfo = await pool.run("inspect", path)
        write_whole(note, json_line(asdict(info)))
        return info
