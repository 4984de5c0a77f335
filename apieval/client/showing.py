"""How the frames that a model is shown depend on the clip: --fps-rule, time labels, and a video of one frame."""

import io
import math
import wave
from array import array
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from apieval.client.looks import with_looks
from apieval.client.model import Model
from apieval.core.call import Call
from apieval.core.config import RunConfig
from apieval.core.question import Attachment
from apieval.core.subtitles import Subtitles
from apieval.files import Json, digest
from apieval.media.plan.clip import EPSILON_S, Clip
from apieval.media.plan.layout import SOUND_RATE, MediaOptions
from apieval.media.store.preparer import Prepared, Preparer
from apieval.media.store.videos import Videos
from apieval_providers.contract import Sound

# Of a key's fields, those that only choose the frames and the text beside them, and the output limit.
_NOT_SENT_AS_SUCH = {
    *("fps", "frames", "max_frames", "max_pixels", "size", "spacing", "seek", "timestamps", "jpeg_quality"),
    *("probe", "probe_seed", "corrections", "subtitles", "cues", "max_output_tokens"),
    *("patch", "video_tokens", "frame_tokens", "min_frame_tokens"),
}


def sent_key(fields: Json, media: Prepared) -> str:
    """Equal for identical requests about the same clips, whichever settings led to them."""
    settings = {name: value for name, value in fields.items() if name not in _NOT_SENT_AS_SUCH}
    record = {name: value for name, value in media.record.items() if name not in ("capped_from", "thinned_from")}
    return digest([settings, record, media.labels, media.preface, media.times])


def first_frames(media: Prepared, count: int) -> Prepared:
    """And nothing beside them."""
    record = {name: value for name, value in media.record.items() if name not in ("audio", "sound", "images")}
    record |= {name: record[name][:count] for name in ("times", "clips") if record[name]}
    return replace(
        media,
        record=record | {"frames": count},
        picks=media.picks[:count],
        beside=(),
        sizes=media.sizes[:count],
        labels=media.labels and media.labels[:count],
        times=media.times and media.times[:count],
    )


def only_a_hum(seconds: int) -> Prepared:
    """For a check of whether sound arrives."""
    if not seconds:
        return Prepared({"kind": "none", "frames": 0})
    period = array("h", (round(8000 * math.sin(2 * math.pi * index / 40)) for index in range(40)))
    with wave.open(file := io.BytesIO(), "wb") as output:
        output.setparams((1, period.itemsize, SOUND_RATE, 0, "NONE", ""))
        output.writeframes(period * (seconds * SOUND_RATE // len(period)))
    sound = Sound(file.getvalue())
    record = {"kind": "none", "frames": 0, "audio": True, "sound": {"seconds": seconds, "bytes": len(sound.data)}}
    return Prepared(record, beside=[lambda: sound])


def rates(config: RunConfig) -> list[tuple[float, float]]:
    """Each rate, after the length in seconds up to which it holds."""
    steps = (step.rpartition(":") for step in (config.fps_rule or str(config.fps or 0)).split(","))
    return sorted((float(seconds or "inf"), float(rate)) for seconds, _, rate in steps)


def options_for(model: Model, clips: Sequence[Clip]) -> MediaOptions:
    options = model.media
    if model.config.media == "frames" and any(clip.timed for clip in clips):
        options = replace(options, timestamps=True)
    if not model.config.fps_rule:
        return options
    length = sum(clip.seconds for clip in clips) - EPSILON_S
    return replace(options, fps=next(rate for seconds, rate in rates(model.config) if length <= seconds))


class Showing:
    """A `Preparer` for one model."""

    def __init__(self, model: Model, videos: Videos) -> None:
        self._model, self._videos = model, videos
        self._preparers: dict[MediaOptions, Preparer] = {}
        self._needs_two = model.media.form == "list" and not model.provider.limits.one_frame_video

    @asynccontextmanager
    async def prepared(
        self, clips: Sequence[Clip], subtitles: Subtitles | None = None, images: Sequence[Attachment] = ()
    ) -> AsyncIterator[Prepared]:
        options = options_for(self._model, clips)
        if options not in self._preparers:
            self._preparers[options] = Preparer(options, self._videos.store, self._videos.pool)
        async with self._preparers[options].prepared(clips, subtitles, images) as media:
            yield _twice(media) if self._needs_two and len(media.picks) == 1 else media

    @asynccontextmanager
    async def of_call(self, call: Call) -> AsyncIterator[Prepared]:
        async with self.prepared(self._videos.clips(call.segments), call.subtitles, call.images) as media:
            if call.tools:
                async with with_looks(media, call, self._videos, self._model) as whole:
                    yield whole
            elif self._model.config.strategy == "agentic":
                # Only the server knows which frames the model chose.
                record = {name: value for name, value in media.record.items() if name != "capped_from"}
                yield replace(media, record=record | {"frames": 0, "fps": 0, "agentic": True}, sizes=())
            else:
                yield media


def _twice(media: Prepared) -> Prepared:
    """Qwen's and GLM's processors read a video's frames in pairs, and refuse a single one."""
    doubled = {name: 2 * media.record[name] for name in ("frames", "times", "clips", "bytes") if media.record[name]}
    return replace(media, record=media.record | doubled, picks=[*media.picks] * 2, sizes=[*media.sizes] * 2)
