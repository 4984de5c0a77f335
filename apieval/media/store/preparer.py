"""Getting a question's media into the frame store, once, and describing it."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import anyio

from apieval.core.identity import MEDIA_VERSION
from apieval.core.question import Attachment
from apieval.core.subtitles import Subtitles
from apieval.errors import MediaError
from apieval.files import Json, digest
from apieval.media.plan.clip import Clip, Size
from apieval.media.plan.clock import Moment, label_times, time_note
from apieval.media.plan.layout import JPEG_QUALITY, Layout, MediaOptions, lay_out, seconds_of_sound, showing_order
from apieval.media.plan.subtitles import goes_in_a_block, nominally_shown, place
from apieval.media.store import frames as store
from apieval.media.store.pool import DecoderPool
from apieval_providers.contract import Frames, Medium, Picture, Sound, Video

# Raise this when earlier entries cannot be trusted. It costs users decoding, and no answer.
_STORE_VERSION = 4


@dataclass(frozen=True)
class Prepared:
    """Media that waits on disk. `record` is the ledger's account of it."""

    record: Json
    picks: Sequence[tuple[Path, int]] = ()
    sizes: Sequence[Size] = ()
    # The text before each frame, which may be empty.
    labels: Sequence[str] | None = None
    video: Json = field(default_factory=dict)
    # The text between the media and the question.
    preface: str = ""
    # Of each frame, as a label would give it.
    times: Sequence[float] | None = None
    # Each reads what follows the video: its sound, and then the question's pictures.
    beside: Sequence[Callable[[], Sound | Picture]] = ()
    # The frames of each tool result. `record` and `sizes` include them.
    looks: Sequence["Prepared"] = ()

    @property
    def size_bytes(self) -> int:
        parts = [self.record, self.record.get("sound", {}), *self.record.get("images", ())]
        return sum(part.get("bytes", 0) for part in parts)

    def load(self, lazily: bool = False, uploaded: Video | None = None) -> list[Medium]:
        """`lazily` leaves each frame on disk until it is used, which must be while it is still prepared."""
        video = [uploaded or self._video(lazily)] if self.picks else []
        return [*video, *(read() for read in self.beside)]

    def load_looks(self, lazily: bool = False) -> list[Frames | None]:
        return [next((one for one in look.load(lazily) if isinstance(one, Frames)), None) for look in self.looks]

    def _video(self, lazily: bool) -> Frames | Video:
        blobs = store.Picked(self.picks) if lazily else store.read_picked(self.picks)
        if self.video:
            return self.as_video(blobs[0])
        return Frames(blobs, self.record["fps"], self.labels, self.times, self.record["format"])

    def as_video(self, data: bytes = b"", uri: str | None = None) -> Video:
        offsets = self.video["offsets"]
        return Video(data, self.video["mime"], self.record["fps"], tuple(offsets) if offsets else None, uri)

    def open_video(self) -> store.BlobFile:
        return store.BlobFile(*self.picks[0])


class Preparer:
    def __init__(self, options: MediaOptions, frame_store: store.FrameStore, pool: DecoderPool) -> None:
        self._options, self._store, self._pool = options, frame_store, pool
        self._making: WeakValueDictionary[Path, anyio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def prepared(
        self, clips: Sequence[Clip], subtitles: Subtitles | None = None, images: Sequence[Attachment] = ()
    ) -> AsyncIterator[Prepared]:
        with ExitStack() as held:
            media = await self._within_limit(clips, images, held)
            yield media if subtitles is None else self._subtitled(media, clips, subtitles)

    def _subtitled(self, media: Prepared, clips: Sequence[Clip], subtitles: Subtitles) -> Prepared:
        if times := media.record.get("times"):
            shown = list(map(Moment, media.record["clips"] or [0] * len(times), times))
        else:
            shown = nominally_shown(clips, self._options)
        placed = place(subtitles, clips, shown, self._options)
        record = media.record | {"subtitles": placed.text}
        if goes_in_a_block(subtitles.rule, self._options):
            return replace(media, record=record, preface="\n\n".join(filter(None, [media.preface, placed.block])))
        *before, after = placed.slots
        time_labels = [[label] for label in media.labels] if media.labels else [[]] * len(before)
        labels = ["\n".join([*lines, *label]) for lines, label in zip(before, time_labels, strict=True)]
        return replace(media, record=record, labels=labels if any(labels) else None, preface="\n".join(after))

    async def _within_limit(self, clips: Sequence[Clip], images: Sequence[Attachment], held: ExitStack) -> Prepared:
        options, layout = self._options, lay_out(clips, self._options)
        wanted = sum(layout.counts)
        media = await self._with_the_rest(clips, images, layout, held)
        while options.max_bytes and media.size_bytes > options.max_bytes:
            video_bytes = media.record.get("bytes", 1)
            room = options.max_bytes - (media.size_bytes - video_bytes)
            fewer = int(sum(layout.counts) * room / video_bytes * 0.98)
            # A rate is nominal and may be lowered. A fixed count may not.
            if options.frames or layout.form != "frames" or fewer < len(clips):
                sizes = f"{media.size_bytes / 1e6:.1f} MB, and a request holds {options.max_bytes / 1e6:.1f} MB"
                raise MediaError(f"its media is {sizes}; use --max-pixels or fewer frames")
            layout = lay_out(clips, options, fewer)
            media = await self._with_the_rest(clips, images, layout, held)
            media.record["thinned_from"] = wanted
        return media

    async def _with_the_rest(
        self, clips: Sequence[Clip], images: Sequence[Attachment], layout: Layout, held: ExitStack
    ) -> Prepared:
        if not clips:
            return await self._as_frames(() if self._options.form == "none" else images, held)
        media = await self._prepare(clips, layout, held)
        if self._options.audio and layout.form not in ("none", "source"):
            media = await self._with_sound(media, clips, layout, held)
        for image in images:
            media = await self._with_picture(media, image, held)
        return media

    async def _with_sound(self, media: Prepared, clips: Sequence[Clip], layout: Layout, held: ExitStack) -> Prepared:
        options = self._options
        if not (seconds := seconds_of_sound(clips, options)):
            return replace(media, record=media.record | {"audio": False})
        form: Any = "wav" if seconds <= options.wav_s else "mp3"
        # Under a probe the sound moves with its frame. Left in its true place, it would tell the true order.
        counts = layout.counts
        order = showing_order(sum(counts), options, " ".join(clip.sha256 for clip in clips))
        if order == list(range(sum(counts))):
            counts, order = [1] * len(clips), list(range(len(clips)))
        identity = [[_identity(clip, [clip.sound_file and clip.sound_file[1]]) for clip in clips], counts, order, form]
        with _named(", ".join(str(clip.path) for clip in clips)):
            entry, meta = await self._entry(held, "soundtrack", identity, clips, counts, order, form)
        sound = {
            "seconds": round(meta["seconds"], 4),
            "format": form,
            "bytes": meta["bytes"][0],
            "sha256": meta["sha256"],
        }
        record = media.record | {"audio": True, "sound": sound}
        return replace(media, record=record, beside=[lambda: Sound(store.read(entry, [0])[0], form)])

    async def _with_picture(self, media: Prepared, image: Attachment, held: ExitStack) -> Prepared:
        limit = self._options.picture
        with _named(image.name):
            entry, meta = await self._entry(held, "picture", [image.sha256, limit], image.source, image.sha256, limit)
        picture = {"size": list(meta["size"]), "bytes": meta["bytes"][0], "sha256": meta["sha256"]}
        record = media.record | {"images": [*media.record.get("images", ()), picture]}
        return replace(media, record=record, beside=[*media.beside, lambda: Picture(store.read(entry, [0])[0])])

    async def _as_frames(self, images: Sequence[Attachment], held: ExitStack) -> Prepared:
        """Pictures with no video are frames that somebody else chose, so all go as they are, with no labels."""
        if not images:
            return Prepared({"kind": "none", "frames": 0})
        how, picks, metas = (self._options.picture, self._options.image_format), [], []
        for image in images:
            with _named(image.name):
                entry, meta = await self._entry(held, "picture", [image.sha256, *how], image.source, image.sha256, *how)
            picks.append((entry, 0))
            metas.append(meta)
        sizes = [(meta["size"][0], meta["size"][1]) for meta in metas]
        record = {
            "kind": "frames",
            "frames": len(images),
            "fps": 1,
            "seconds": len(images),
            "width": sizes[0][0],
            "height": sizes[0][1],
            "times": None,
            "clips": list(range(len(images))),
            "clip_sizes": list(map(list, sizes)),
            "format": f"image/{self._options.image_format}",
            "bytes": sum(meta["bytes"][0] for meta in metas),
            "sha256": digest([meta["sha256"] for meta in metas]),
        }
        return Prepared(record, picks, sizes)

    async def _prepare(self, clips: Sequence[Clip], layout: Layout, held: ExitStack) -> Prepared:
        if layout.form == "none":
            return Prepared({"kind": "none", "frames": 0})
        record: Json = {
            "kind": "frames" if layout.form == "frames" else "video",
            "frames": len(layout.sizes),
            "fps": layout.rate,
            "seconds": round(layout.seconds, 4),
            "width": layout.sizes[0][0],
            "height": layout.sizes[0][1],
        }
        if layout.capped_from:
            record["capped_from"] = layout.capped_from
        if layout.form != "source":
            return await self._from_frames(clips, layout, record, held)
        clip, size, sound = clips[0], layout.sizes[0], self._options.audio
        rate = None if self._options.navigated else layout.rate
        entry, meta = await self._decoded(held, "cut", clip, size, sound, clip.timed and clip.start > 0, rate)
        # The server picks the frames of a source video, so their times are not ours to state.
        record |= {"times": None, "audio": sound and clip.info.has_sound}
        return _video(entry, meta, record, layout)

    async def _from_frames(self, clips: Sequence[Clip], layout: Layout, record: Json, held: ExitStack) -> Prepared:
        frames: list[tuple[tuple[Path, int], float, int, Size, int]] = []
        checksums = []
        for number, (clip, count, size) in enumerate(zip(clips, layout.counts, layout.clip_sizes, strict=True)):
            entry, meta = await self._decoded(held, "extract", clip, *_extraction(self._options, count, size))
            frames += [((entry, i), meta["times"][i], meta["bytes"][i], size, number) for i in range(count)]
            checksums.append(meta["sha256"])
        order = showing_order(len(frames), self._options, " ".join(clip.sha256 for clip in clips))
        picks, times, lengths, sizes, numbers = zip(*(frames[index] for index in order), strict=True)
        record |= {"times": list(times), "clips": list(numbers) if len(clips) > 1 else None}
        content = [checksums, order]
        canvas = layout.sizes[0]
        # In their true order, so that neither the labels nor the note give a probe away.
        moments = [Moment(number, time) for _, time, _, _, number in frames]
        if note := time_note(moments, clips, self._options):
            record["time_note"] = note
        if layout.form == "mp4":
            entry, meta = await self._entry(held, "join", [content, canvas, layout.rate], picks, canvas, layout.rate)
            return replace(_video(entry, meta, record, layout), preface=note)
        record["format"] = f"image/{self._options.image_format}"
        if self._options.image_format == "jpeg":
            record["quality"] = JPEG_QUALITY
        if layout.form == "list" and len(set(sizes)) > 1:
            entry, meta = await self._entry(held, "letterbox", [content, canvas], picks, canvas)
            picks, lengths, sizes = tuple((entry, i) for i in range(len(picks))), meta["bytes"], (canvas,) * len(picks)
        record |= {"width": sizes[0][0], "height": sizes[0][1], "bytes": sum(lengths), "sha256": digest(content)}
        if len(set(sizes)) > 1:
            record["clip_sizes"] = [list(size) for size in layout.clip_sizes]
        seconds = label_times(moments, clips, self._options)[: len(picks)]
        labels = [f"{time:.2f} s" for time in seconds] if self._options.timestamps else None
        return Prepared(record, picks, sizes, labels, preface=note, times=seconds)

    async def _decoded(self, held: ExitStack, job: str, clip: Clip, *how: Any) -> tuple[Path, Json]:
        with _named(clip.path):
            return await self._entry(held, job, _identity(clip, how), clip, *how, self._pool.threads_for_a_job)

    async def _entry(self, held: ExitStack, job: str, identity: Any, *arguments: Any) -> tuple[Path, Json]:
        entry = held.enter_context(self._store.using(_key(job, identity)))
        async with self._making.setdefault(entry, anyio.Lock()):
            if (meta := self._store.find(entry)) is None:
                meta = await self._pool.run(job, self._store.hold(entry), *arguments)
                self._store.share(entry)
                self._store.added(sum(meta["bytes"]))
        return self._store.hold(entry), meta


@contextmanager
def _named(file: object) -> Iterator[None]:
    try:
        yield
    except MediaError as error:
        raise MediaError(f"{file}: {error}") from None


def frames_key(clip: Clip, options: MediaOptions, count: int, size: Size) -> str:
    """Of the store's entry for a clip's frames."""
    return _key("extract", _identity(clip, _extraction(options, count, size)))


def _extraction(options: MediaOptions, count: int, size: Size) -> list[Any]:
    return [count, options.spacing, size, options.seek, options.image_format]


def _identity(clip: Clip, how: Sequence[Any]) -> list[Any]:
    # A folder's length tells its rate, which its hash does not.
    return [clip.sha256, clip.start, clip.end, clip.info.seconds, how]


def _key(job: str, identity: Any) -> str:
    return digest([MEDIA_VERSION, _STORE_VERSION, job, identity])


def _video(entry: Path, meta: Json, record: Json, layout: Layout) -> Prepared:
    record |= {"width": meta["size"][0], "height": meta["size"][1], "format": meta["mime"], "method": meta["method"]}
    record |= {"offsets": meta["offsets"], "bytes": meta["bytes"][0], "sha256": meta["sha256"]}
    return Prepared(record, [(entry, 0)], layout.sizes, video=meta)
