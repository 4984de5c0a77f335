"""How a player turns, mirrors, crops and stretches the stored pictures."""

import math
import re
import struct

import av
from av import VideoFrame
from av.sidedata.sidedata import Type

from apieval.errors import MediaError
from apieval.media.decode.bitstream import Bitstream
from apieval.media.decode.timeline import Source, ffmpeg_log
from apieval.media.plan.clip import NO_CROP, Crop, Shape, same_aspect

_CROP = re.compile(r"^ {6}Frame [Cc]ropping: (\d+)/(\d+)/(\d+)/(\d+)$", re.MULTILINE)
# Where a keyframe's bytes do not tell a change of size, one keyframe in this many seconds is decoded.
_LOOK_EVERY_S = 5


def orientation(frame: VideoFrame) -> tuple[int, bool]:
    """Degrees to turn anticlockwise, and whether to swap left and right before that."""
    matrix = frame.side_data.get(Type.DISPLAYMATRIX)
    if matrix is None:
        return 0, False
    a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix))
    mirrored = a * d < b * c
    degrees = math.degrees(math.atan2(b, -a) if mirrored else math.atan2(-b, a))
    skewed = abs(a * c + b * d) > 0.02 * math.hypot(a, b) * math.hypot(c, d)
    if skewed or abs(degrees - 90 * round(degrees / 90)) > 1:
        raise MediaError("a player shows it tilted or skewed, which apieval cannot do. Re-encode it as it should look")
    return round(degrees / 90) % 4 * 90, mirrored


def container_crop(source: Source) -> Crop:
    """MP4's clean aperture or Matroska's pixel crop. PyAV shows it only in FFmpeg's description of the file."""
    with ffmpeg_log(av.logging.INFO):
        description = source.container.dumps_format()  # type: ignore[attr-defined]
    of_stream = re.search(rf"^  Stream #0:{source.stream.index}\b.*\n(?:    .*\n)*", description, re.MULTILINE)
    found = _CROP.search(of_stream[0]) if of_stream else None
    return Crop(*map(int, found.groups())) if found else NO_CROP


class ShapeWatch:
    """Finds changes of size in mid-stream, by decoding only the keyframes that may bring one."""

    def __init__(self, source: Source, bitstream: Bitstream, first: VideoFrame) -> None:
        self._source, self._bitstream = source, bitstream
        self._coded_aspect = source.stream.codec_context.sample_aspect_ratio or 1
        self._aspect = source.stream.sample_aspect_ratio or 1
        self._header: bytes | int | None = None
        self.shapes = [Shape(0.0, first.width, first.height, float(self._aspect))]

    def see(self, keyframe: "av.Packet[av.VideoStream]", moment: float) -> None:
        header: bytes | int | None = self._bitstream.size_header(memoryview(keyframe))
        header = int(moment // _LOOK_EVERY_S) if header is None else header
        before, self._header = self._header, header
        if not keyframe.has_sidedata("new_extradata") and before in (None, header):
            return
        decoder = self._source.stream.codec_context
        decoder.flush_buffers()
        try:
            frames = decoder.decode(keyframe) + decoder.decode(None)
        except av.FFmpegError:
            # Damage is judged elsewhere.
            return
        if frames and not frames[0].is_corrupt:
            coded = decoder.sample_aspect_ratio or 1
            aspect = self._aspect if coded == self._coded_aspect else coded
            self._add(Shape(moment, frames[0].width, frames[0].height, float(aspect)))

    def _add(self, shape: Shape) -> None:
        if any(seen.stored == shape.stored and not same_aspect(seen, shape) for seen in self.shapes):
            raise MediaError(f"its pixels change shape at {shape.since:.2f} s. Re-encode it with square pixels")
        if shape.stored != self.shapes[-1].stored:
            self.shapes.append(shape)
