"""Reading a whole file once, to learn what a player would show of it or why it cannot be shown."""

from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, pairwise
from pathlib import Path

import av
from av import VideoFrame

from apieval.errors import MediaError
from apieval.media.decode import damage, geometry, images, mp4
from apieval.media.decode.completeness import require_whole
from apieval.media.decode.picture import KNOWN_MATRICES, Painter
from apieval.media.decode.timeline import REORDER_DEPTH, SEEKABLE_FORMATS, Source, Timeline
from apieval.media.plan.clip import SLOWEST_GAP_S, VideoInfo, as_bits

# A steady file may start this late, or pause this long, as one does that was cut between its B-frames.
_HICCUP_S = 0.5
_MOST_DRIFT_FRAMES = 3


def inspect(path: Path) -> VideoInfo:
    if path.is_dir():
        return images.inspect_folder(path)
    return _inspect_image(path) if images.is_one_image(path) else _inspect_video(path)


def _inspect_image(path: Path) -> VideoInfo:
    """The first release showed images through FFmpeg. Those that it shows rightly keep their bytes and their keys."""
    info = images.inspect_image(path)
    with suppress(MediaError, av.FFmpegError), Source(path) as source:
        as_video, first = _inspect_video(path), _first_frame(source)
        if first and images.looks_like(path, Painter(as_video.size, as_video).picture(first)):
            return replace(as_video, still=as_video.frames == 1)
    return info


def _inspect_video(path: Path) -> VideoInfo:
    with Source(path) as source:
        is_mp4 = source.container.format.name.startswith("mov,")
        header = mp4.read_header(path, source.stream.index) if is_mp4 else None
        spliced = header is not None and _is_spliced(header)
        indexed_frames = len(source.stream.index_entries)
        first = _first_frame(source)
        has_b_frames = source.stream.codec_context.has_b_frames
        watch = geometry.ShapeWatch(source, source.bitstream, first) if first else None
        timeline = source.whole_timeline(watch.see if watch else None)
        require_whole(source, timeline, header, indexed_frames)
        if first is None or watch is None or not timeline.stamps:
            raise MediaError("no frame of it can be decoded")
        if first.colorspace not in KNOWN_MATRICES:
            raise MediaError(f"its colours use matrix {first.colorspace} of ITU-T H.273. Re-encode it as BT.709")
        rotation, mirrored = geometry.orientation(first)
        crop = geometry.container_crop(source)
        if any(min(crop.applied_to(shape.stored)) < 1 for shape in watch.shapes):
            raise MediaError("its header crops away the whole picture. Re-encode it as it should look")
        width, height = crop.applied_to((first.width, first.height))
        shown_width = max(1, round(width * (source.stream.sample_aspect_ratio or 1)))
        seconds = timeline.seconds(timeline.stamps[-1] + timeline.last_frame_ticks)
        return VideoInfo(
            seconds=seconds,
            frames=len(timeline.stamps),
            size=(height, shown_width) if rotation % 180 else (shown_width, height),
            rotation=rotation,
            stretched=shown_width != width,
            codec=source.stream.codec_context.codec.canonical_name,
            has_sound=source.sound is not None,
            later_picture_track=source.later_picture_track,
            later_sound_track=source.sound is not None and source.sound is not source.container.streams.audio[0],
            orderly=timeline.stamped
            and not (spliced or timeline.restamped)
            and source.container.format.name.startswith(SEEKABLE_FORMATS)
            and len(set(timeline.stamps)) == len(timeline.stamps)
            # B-frames under stamps that never go back: a copy of an AVI, whose stamps are its decoding order.
            and not (has_b_frames and not timeline.reordered and _reorders(source)),
            mirrored=mirrored,
            crop=crop,
            shapes=tuple(watch.shapes),
            uneven_times=() if _is_steady(timeline, seconds) else tuple(timeline.times),
            damaged=tuple(damage.found_without_decoding(timeline, seconds)),
            spliced=spliced,
            restamped=timeline.restamped,
            keyframes=len(timeline.keyframe_times),
            needs_later_frames=as_bits(timeline.needs_later_frames),
        )


def _is_spliced(header: mp4.Header) -> bool:
    """Whether the edit list joins several pieces. Raises for one that FFmpeg would play wrongly."""
    pieces = [edit for edit in header.edits if not edit.empty]
    if any(edit.empty and not before.empty for before, edit in pairwise(header.edits)):
        feature = "leaves the screen blank after a piece"
    elif not all(piece.normal_speed for piece in pieces):
        feature = "changes the speed"
    elif header.fragmented and len(pieces) > 1:
        feature = "joins pieces of a fragmented file"
    else:
        return len(pieces) > 1
    raise MediaError(f"its edit list {feature}, which apieval cannot show. Export it again from a video editor")


def _first_frame(source: Source) -> VideoFrame | None:
    hidden = False
    for packet in chain(source.packets(), [None]):
        decoder = source.stream.codec_context
        # Frames that an edit list hides give no picture, but the first one shown is built on them.
        hidden = hidden or packet is None or packet.is_discard
        try:
            # Draining at once gives the first picture without decoding the ones that it would wait for.
            if frames := decoder.decode(packet) or ([] if hidden else decoder.decode(None)):
                return frames[0]
        except av.InvalidDataError:
            continue
        if not hidden:
            decoder.flush_buffers()
    return None


def _reorders(source: Source) -> bool:
    decoded = (frame.pts or 0 for packet in source.packets() for frame in source.stream.decode(packet))
    return any(later < earlier for earlier, later in pairwise(islice(decoded, 4 * REORDER_DEPTH)))


def _is_steady(timeline: Timeline, seconds: float) -> bool:
    times = timeline.times
    mean_gap = (seconds - times[0]) / len(times)
    longest_gap = max(later - earlier for earlier, later in pairwise([*times, seconds]))
    drift = max(abs(time - times[0] - index * mean_gap) for index, time in enumerate(times))
    return (
        mean_gap <= SLOWEST_GAP_S
        and max(times[0], longest_gap) <= max(_HICCUP_S, 1.5 * timeline.usual_gap_s)
        and drift <= _MOST_DRIFT_FRAMES * mean_gap
    )
