"""`run --fetch`: getting each video when its question's turn comes, and deleting it when room is needed."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path

import anyio

from apieval.benchmarks.fetch import annotations
from apieval.benchmarks.fetch.catalogue import NOTES
from apieval.benchmarks.fetch.download import Download, needs_whole, size_in_words
from apieval.core.config import is_blind
from apieval.core.observer import Observer
from apieval.core.question import Benchmark, Question, Segment
from apieval.core.spec import RunSpec
from apieval.errors import ApievalError, DownloadFailed
from apieval.media.store.index import VideoIndex
from apieval.media.store.videos import Videos
from apieval.run.plan.fetching import downloadable, folder_of, located, open_download, terms_of
from apieval.storage.locks import Lock

_DOWNLOADS_AT_ONCE = 4
# The first question has the line to itself for this long after its video, so that a bad key costs no more.
_HEAD_START_S = 5
# A run that may stop early fetches for no more questions than it can have in flight.
_USUAL_CONCURRENCY = 32


class Supply:
    def __init__(self, spec: RunSpec, download: Download, benchmark: Benchmark, observer: Observer) -> None:
        self.benchmark = benchmark
        self._spec, self._download, self._observer = spec, download, observer
        self._limit = spec.paths.max_disk and spec.paths.max_disk * 1e9
        # What is known of a deleted video must outlast a pruned cache.
        self._facts = VideoIndex(download.folder / NOTES / "videos")
        # The sizes of the videos that may be deleted, the longest unused first, and how many questions use each.
        self._taken = dict(download.fetched_for_now()) if self._limit else {}
        self._users: Counter[Path] = Counter()
        self._freed = anyio.Event()
        self._turn = anyio.Lock()
        self._getting: dict[Path, anyio.Lock] = defaultdict(anyio.Lock)
        self._threads = anyio.CapacityLimiter(_DOWNLOADS_AT_ONCE)
        most = (spec.limits.concurrency or _USUAL_CONCURRENCY) * (spec.limits.batch_size or 1)
        self._holders = anyio.CapacityLimiter(most + 1 if spec.selection.may_stop_early else float("inf"))
        self._first_done: anyio.Event | None = None

    def absent(self, questions: Iterable[Question]) -> list[Path]:
        # A sound file comes first, so that a video which is there never seems to lack its sound.
        segments = (segment for question in questions for segment in question.segments)
        paths = dict.fromkeys(path for segment in segments for path in (segment.sound_file, segment.path))
        return [path for path in paths if path and not path.exists()]

    def recognise(self, paths: Iterable[Path], videos: Videos) -> dict[Path, str]:
        """The hash of each absent video that was read before. `videos` then knows it as if it were there."""
        hashes = {path: self._download.note_of(path).get("sha256") for path in paths}
        return {path: sha256 for path, sha256 in hashes.items() if sha256 and videos.recall(sha256, self._facts)}

    def remember(self, segments: Iterable[Segment], videos: Videos) -> None:
        for segment in segments:
            if segment.path and self._download.is_untouched(segment.path) and videos.opens(segment):
                videos.share(segment.sha256, self._facts)
                if self._download.note_of(segment.path).get("sha256") != segment.sha256:
                    self._download.amend_note(segment.path, sha256=segment.sha256)

    def get_subtitles(self, questions: Iterable[Question]) -> None:
        """They are part of the keys, so they come before the first request."""
        files = (segment.subtitle_file for question in questions for segment in question.segments)
        self._download.get_all({file.path: None for file in files if file and file.path}, self._observer.counting)

    def get_at_once(self, questions: Iterable[Question]) -> None:
        if self._limit:
            raise ApievalError("Batch jobs and --record need all videos at once. Leave out --max-disk.")
        self._download.get_all(self.absent(questions), self._observer.counting)

    def announce(self, questions: Collection[Question]) -> None:
        """States the size of what these questions need, and refuses what cannot fit."""
        download, paths = self._download, self.absent(questions)
        size = download.size_of(paths)
        room = min(size, self._limit or size)
        if self._spec.limits.dry_run or self._spec.selection.may_stop_early:
            room = 0
        download.require_room(size, int(room), " With --max-disk, videos are deleted after use.")
        if not (self._limit and paths):
            return
        if whole := next((m.archive for path in paths for m in download.lacking(path) if m.way == "whole"), None):
            raise needs_whole(whole)
        largest = max(questions, key=self._size_of)
        if self._size_of(largest) > self._limit:
            raise ApievalError(
                f"{largest.id} alone needs {size_in_words(self._size_of(largest))} of video. Raise --max-disk."
            )

    @asynccontextmanager
    async def holding(self, question: Question) -> AsyncIterator[None]:
        """Its videos are on disk throughout the block."""
        paths = {segment.path for segment in question.segments if segment.path}
        async with self._holders:
            async with self._turn:
                await self._make_room(paths)
                self._users.update(paths)
            is_first = False
            try:
                if absent := self.absent([question]):
                    is_first = await self._wait_for_the_first()
                    for path in absent:
                        await self._get(path)
                yield
            finally:
                self._users.subtract(paths)
                self._freed.set()
                if is_first and self._first_done:
                    self._first_done.set()

    async def _wait_for_the_first(self) -> bool:
        """Whether this is the first."""
        if self._first_done is None:
            self._first_done = anyio.Event()
            return True
        while not self._first_done.is_set():
            is_downloading = self._threads.borrowed_tokens
            with anyio.move_on_after(_HEAD_START_S):
                await self._first_done.wait()
            if not is_downloading:
                self._first_done.set()
        return False

    async def _get(self, path: Path) -> None:
        get = partial(self._download.get, path, for_now=bool(self._limit))
        async with self._getting[path]:
            try:
                await anyio.to_thread.run_sync(get, abandon_on_cancel=True, limiter=self._threads)
            except ApievalError as error:
                raise DownloadFailed(str(error)) from None

    async def _make_room(self, paths: Collection[Path]) -> None:
        if not self._limit:
            return
        for path in paths:
            if size := self._taken.pop(path, 0) or self._download.size_of([path]):
                self._taken[path] = size
        while sum(self._taken.values()) > self._limit:
            others = [path for path in self._taken if path not in paths]
            if unused := next((path for path in others if not self._users[path]), None):
                del self._taken[unused]
                self._download.delete(unused)
            elif others:
                self._freed = anyio.Event()
                await self._freed.wait()
            else:
                break

    def _size_of(self, question: Question) -> int:
        paths = {segment.path for segment in question.segments if segment.path}
        return sum(self._taken.get(path) or self._download.size_of([path]) for path in paths)


@contextmanager
def open_supply(spec: RunSpec, observer: Observer) -> Iterator[Supply]:
    description = downloadable(spec.inputs.benchmark)
    assert description.source
    if description.source.host == "github":
        raise ApievalError(f"apieval cannot fetch the videos of {description.name}. Leave out --fetch.")
    observer.note(terms_of(description))
    folder = folder_of(description, spec)
    with ExitStack() as held:
        download = held.enter_context(open_download(description, folder, None, observer.note))
        annotations.get_split(description.of_split(spec.asking.split), download, None)
        if spec.paths.max_disk and not spec.limits.dry_run:
            busy = f"Another run with --max-disk is using {folder}. Wait for it, or give this one its own --data."
            held.enter_context(Lock(folder / NOTES / "max-disk.lock", busy).holding())
            download.drop_partial_files()
        may_unpack = not (spec.limits.dry_run or is_blind(spec.asking))
        benchmark = located(spec, download, subtitles=spec.asking.subtitles, may_unpack=may_unpack)
        yield Supply(spec, download, benchmark, observer)
