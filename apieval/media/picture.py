"""From a decoded frame to an upright picture, and from that to JPEG."""

import io
from typing import Any

from av import VideoFrame
from av.video.reformatter import VideoReformatter
from PIL import Image, ImageOps

from apieval.media.layout import JPEG_QUALITY, Size

_TURNS = {90: Image.Transpose.ROTATE_90, 180: Image.Transpose.ROTATE_180, 270: Image.Transpose.ROTATE_270}


class Painter:
    """Makes the pictures of one clip. It keeps its scaler, which costs more to set up than to run."""

    def __init__(self, size: Size, rotation: int) -> None:
        self._stored_size = size[::-1] if rotation % 180 else size
        self._turn = _TURNS.get(rotation)
        self._scaler = VideoReformatter()

    def picture(self, frame: VideoFrame) -> Image.Image:
        return self._padded(frame).convert("RGB")

    def jpeg(self, frame: VideoFrame) -> bytes:
        return to_jpeg(self._padded(frame))

    def _padded(self, frame: VideoFrame) -> Image.Image:
        """With four bytes a pixel, Pillow reads FFmpeg's buffer where it lies."""
        width, height = self._stored_size
        plane = self._scaler.reformat(frame, width, height, "rgb0", interpolation="BICUBIC", threads=1).planes[0]
        pixels: Any = memoryview(plane)
        image = Image.frombuffer("RGBX", (width, height), pixels, "raw", "RGBX", plane.line_size, 1)
        return image if self._turn is None else image.transpose(self._turn)


def to_jpeg(image: Image.Image, quality: int = JPEG_QUALITY) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def letterboxed(jpeg: bytes, size: Size) -> Image.Image:
    image = Image.open(io.BytesIO(jpeg)).convert("RGB")
    return image if image.size == size else ImageOps.pad(image, size, Image.Resampling.BICUBIC, color="black")
