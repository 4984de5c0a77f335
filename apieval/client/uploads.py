"""Videos that are too large to send inline: uploaded once, waited for, and deleted."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import anyio

from apieval.client.pace.pacing import ByteGate
from apieval.client.pace.retries import with_retries
from apieval.core.observer import Progress
from apieval.media.store.preparer import Prepared
from apieval_providers.base import Provider
from apieval_providers.contract import Failure, FailureKind, Upload, Video

READY_DEADLINE_S = 600.0
FIRST_POLL_S, LONGEST_POLL_S = 0.25, 5.0
_DELETE_DEADLINE_S = 20.0
# An upload goes from disk in pieces, and holds about this much at a time.
_UPLOAD_BYTES = 24_000_000


class Uploads:
    def __init__(self, provider: Provider, memory: ByteGate, progress: Progress) -> None:
        self._provider, self._memory, self._progress = provider, memory, progress
        self._files: dict[object, Upload] = {}
        self._turns: dict[object, anyio.Lock] = defaultdict(anyio.Lock)
        self.left_behind: list[str] = []

    async def uploaded(self, name: object, media: Prepared) -> Video:
        """The video with its address in place of its data."""
        async with self._turns[name]:
            if name not in self._files:
                async with self._memory.holding(min(media.size_bytes, _UPLOAD_BYTES)):
                    with media.open_video() as file, self._shown(media.size_bytes):
                        self._files[name] = await self._provider.start_upload(file, media.video["mime"])
            pause = FIRST_POLL_S
            with anyio.move_on_after(READY_DEADLINE_S):
                while not (self._files[name].ready or self._files[name].error):
                    await anyio.sleep(pause)
                    pause = min(LONGEST_POLL_S, pause * 1.5)
                    await self._poll(name)
            if not (upload := self._files[name]).ready:
                late = f"its upload was not ready after {READY_DEADLINE_S:g} s"
                self._files[name] = upload._replace(error=upload.error or late)
                raise Failure(FailureKind.BAD_REQUEST, upload.error or late)
            return media.as_video(uri=upload.uri)

    @contextmanager
    def _shown(self, size_bytes: int) -> Iterator[None]:
        self._progress.uploading_bytes += size_bytes
        try:
            yield
        finally:
            self._progress.uploading_bytes -= size_bytes

    async def _poll(self, name: object) -> None:
        try:
            self._files[name] = await self._provider.poll_upload(self._files[name].name)
        except Failure as failure:
            if failure.kind is FailureKind.UPLOAD_GONE:
                del self._files[name]
            raise

    async def expired(self, name: object, uri: str) -> None:
        """Unless another question has already put a new one in its place."""
        if name in self._files and self._files[name].uri == uri:
            await self.delete(name)

    def hand_over(self) -> list[str]:
        """The remote names, for a batch job that outlives this process and deletes them itself."""
        names = [upload.name for upload in self._files.values()]
        self._files.clear()
        return names

    async def delete(self, name: object) -> None:
        if upload := self._files.pop(name, None):
            await self.delete_remote(upload.name)

    async def delete_remote(self, remote: str) -> None:
        with anyio.move_on_after(_DELETE_DEADLINE_S, shield=True), suppress(Failure):
            await with_retries(lambda: self._delete_once(remote), 3)
            return
        self.left_behind.append(remote)

    async def _delete_once(self, remote: str) -> None:
        try:
            await self._provider.delete_upload(remote)
        except Failure as failure:
            if failure.kind is not FailureKind.UPLOAD_GONE:
                raise

    async def delete_all(self) -> None:
        for name in list(self._files):
            await self.delete(name)
