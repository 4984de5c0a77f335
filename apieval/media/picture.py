"""From a decoded frame to an upright picture, and from that to JPEG."""

import io
from typing import Any

from av import VideoFrame
from av.video.reformatter import VideoReformatter
from PIL import Image, ImageOps

from apieval.media.layout import JPEG_QUALITY, NO_CROP, Shape, Size, VideoInfo, same_aspect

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
        shapes, window = self._info.shapes, self._stored_size
        shape = next((shape for shape in shapes if shape.stored == (frame.width, frame.height)), None)
        return with_bars(self._cropped(frame, inner_size(shape, shapes[0], window) if shape else window), window)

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


def inner_size(shape: Shape, first: Shape, window: Size) -> Size:
    """A picture of another shape than the video's first fills only part of the window, as in a player."""
    wider = 1 if same_aspect(shape, first) else shape.aspect / first.aspect
    return max(1, round(window[0] * min(1, wider))), max(1, round(window[1] / max(1, wider)))


def with_bars(inner: Image.Image, size: Size) -> Image.Image:
    if inner.size == size:
        return inner
    window = Image.new(inner.mode, size)
    window.paste(inner, ((size[0] - inner.width) // 2, (size[1] - inner.height) // 2))
    return window


def to_jpeg(image: Image.Image, quality: int = JPEG_QUALITY) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def letterboxed(jpeg: bytes, size: Size) -> Image.Image:
    image = Image.open(io.BytesIO(jpeg)).convert("RGB")
    return image if image.size == size else ImageOps.pad(image, size, Image.Resampling.BICUBIC, color="black")
