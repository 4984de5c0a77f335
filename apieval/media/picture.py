"""From a decoded frame to an upright picture, and from that to JPEG."""

import io
from typing import Any

from av import VideoFrame
from av.video.reformatter import VideoReformatter
from PIL import Image, ImageOps

from apieval.media.layout import JPEG_QUALITY, NO_CROP, Size, VideoInfo, same_aspect

_TURNS = {90: Image.Transpose.ROTATE_90, 180: Image.Transpose.ROTATE_180, 270: Image.Transpose.ROTATE_270}


class Painter:
    """Makes the pictures of one clip. It keeps its scaler, which costs more to set up than to run."""

    def __init__(self, size: Size, info: VideoInfo) -> None:
        self._info = info
        self._stored_size = size[::-1] if info.rotation % 180 else size
        self._scaler = VideoReformatter()

    def picture(self, frame: VideoFrame) -> Image.Image:
        return self._padded(frame).convert("RGB")

    def jpeg(self, frame: VideoFrame) -> bytes:
        return to_jpeg(self._padded(frame))

    def _padded(self, frame: VideoFrame) -> Image.Image:
        image = self._in_window(frame)
        if self._info.mirrored:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return image.transpose(_TURNS[self._info.rotation]) if self._info.rotation else image

    def _in_window(self, frame: VideoFrame) -> Image.Image:
        """A picture of another shape than the file's first gets black bars, as in a player's window."""
        shapes, (width, height) = self._info.shapes, self._stored_size
        shape = next((shape for shape in shapes if shape.stored == (frame.width, frame.height)), None)
        if shape is None or same_aspect(shape, shapes[0]):
            return self._cropped(frame, self._stored_size)
        wider = shape.aspect / shapes[0].aspect
        inner = self._cropped(frame, (max(1, round(width * min(1, wider))), max(1, round(height / max(1, wider)))))
        window = Image.new("RGBX", self._stored_size)
        window.paste(inner, ((width - inner.width) // 2, (height - inner.height) // 2))
        return window

    def _cropped(self, frame: VideoFrame, size: Size) -> Image.Image:
        crop = self._info.crop
        if crop == NO_CROP:
            return self._scaled(frame, size)
        whole = self._scaled(frame, (frame.width, frame.height))
        kept = whole.crop((crop.left, crop.top, frame.width - crop.right, frame.height - crop.bottom))
        return kept.resize(size, Image.Resampling.BICUBIC)

    def _scaled(self, frame: VideoFrame, size: Size) -> Image.Image:
        """With four bytes a pixel, Pillow reads FFmpeg's buffer where it lies."""
        plane = self._scaler.reformat(frame, *size, "rgb0", interpolation="BICUBIC", threads=1).planes[0]
        pixels: Any = memoryview(plane)
        return Image.frombuffer("RGBX", size, pixels, "raw", "RGBX", plane.line_size, 1)


def to_jpeg(image: Image.Image, quality: int = JPEG_QUALITY) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def letterboxed(jpeg: bytes, size: Size) -> Image.Image:
    image = Image.open(io.BytesIO(jpeg)).convert("RGB")
    return image if image.size == size else ImageOps.pad(image, size, Image.Resampling.BICUBIC, color="black")
