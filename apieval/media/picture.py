"""From a decoded frame to an upright picture, and from that to JPEG."""

import io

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
        width, height = self._stored_size
        plane = self._scaler.reformat(frame, width, height, "rgb24", interpolation="BICUBIC", threads=1).planes[0]
        image = Image.frombytes("RGB", (width, height), memoryview(plane), "raw", "RGB", plane.line_size)
        return image if self._turn is None else image.transpose(self._turn)

    def jpeg(self, frame: VideoFrame) -> bytes:
        return to_jpeg(self.picture(frame))


def to_jpeg(image: Image.Image, quality: int = JPEG_QUALITY) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def letterboxed(jpeg: bytes, size: Size) -> Image.Image:
    image = Image.open(io.BytesIO(jpeg)).convert("RGB")
    return image if image.size == size else ImageOps.pad(image, size, Image.Resampling.BICUBIC, color="black")
