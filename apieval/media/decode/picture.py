"""From a decoded frame to an upright picture, and from that to JPEG or to a frame for an encoder."""

import io
from typing import Any

from av import VideoFrame
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from PIL import Image, ImageOps

from apieval.media.plan.clip import NO_CROP, Shape, Size, VideoInfo, same_aspect
from apieval.media.plan.layout import JPEG_QUALITY

# FFmpeg's numbers for colour matrices. It reads an unspecified one as BT.601, which the other two are.
_UNSPECIFIED, _BT_470BG, SMPTE_170M = 2, 5, 6
# FFmpeg's scaler refuses these matrices: VP9's reserved one, BT.2020 with constant luminance, and ICtCp.
_NEAREST_MATRIX = {3: _UNSPECIFIED, 10: 9, 14: 9}
_Y_CG_CO = 8
KNOWN_MATRICES = {*range(10), *_NEAREST_MATRIX}
_TURNS = {90: Image.Transpose.ROTATE_90, 180: Image.Transpose.ROTATE_180, 270: Image.Transpose.ROTATE_270}


class Painter:
    """Makes the pictures of one clip. It keeps its scaler, which costs more to set up than to run."""

    def __init__(self, size: Size, info: VideoInfo) -> None:
        self._info = info
        self._stored_size = size[::-1] if info.rotation % 180 else size
        self._scaler = VideoReformatter()
        self._planar_scaler = VideoReformatter()
        self._yuv_scaler = VideoReformatter()

    def picture(self, frame: VideoFrame) -> Image.Image:
        return self.padded(frame).convert("RGB")

    def yuv(self, frame: VideoFrame) -> VideoFrame:
        """The same as `to_yuv(picture(frame))`, without the steps that this frame does not need."""
        info, size = self._info, self._stored_size
        if info.rotation or info.mirrored or info.crop != NO_CROP or len(info.shapes) > 1:
            return _as_yuv(VideoFrame.from_image(self.picture(frame)), self._yuv_scaler)  # type: ignore[no-untyped-call]
        is_bt_601 = frame.colorspace in (_UNSPECIFIED, _BT_470BG, SMPTE_170M) and frame.color_range != ColorRange.JPEG
        if is_bt_601 and frame.format.name == "yuv420p" and (frame.width, frame.height) == size:
            return frame
        return _as_yuv(self._rgb(frame, size), self._yuv_scaler)

    def padded(self, frame: VideoFrame) -> Image.Image:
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
        plane = self._rgb(frame, size).planes[0]
        pixels: Any = memoryview(plane)
        return Image.frombuffer("RGBX", size, pixels, "raw", "RGBX", plane.line_size, 1)

    def _rgb(self, frame: VideoFrame, size: Size) -> VideoFrame:
        if frame.colorspace == _Y_CG_CO:
            frame = _from_y_cg_co(frame)
        frame.colorspace = _NEAREST_MATRIX.get(frame.colorspace, frame.colorspace)
        if size[0] % 2 and size[0] != frame.width and frame.format.name in ("yuv420p", "yuvj420p"):
            # At an odd width FFmpeg has quick code only for planes. The pixels are the same.
            frame = self._planar_scaler.reformat(frame, *size, "gbrp", interpolation="BICUBIC", threads=1)
        return self._scaler.reformat(frame, *size, "rgb0", interpolation="BICUBIC", threads=1)


def _from_y_cg_co(frame: VideoFrame) -> VideoFrame:
    """No matrix that the scaler knows is near this one, so Pillow applies it."""
    full_range = frame.color_range == ColorRange.JPEG
    frame.colorspace = _UNSPECIFIED
    planar = frame.reformat(format="yuv444p", threads=1)
    frame.colorspace = _Y_CG_CO
    size = frame.width, frame.height
    planes = [Image.frombytes("L", size, bytes(plane), "raw", "L", plane.line_size) for plane in planar.planes]
    luma, chroma, black = (1.0, 1.0, 0) if full_range else (255 / 219, 255 / 224, 16)
    matrix: list[float] = []
    for green, orange in ((-1, 1), (1, 0), (-1, -1)):
        matrix += [luma, green * chroma, orange * chroma, -luma * black - 128 * (green + orange) * chroma]
    return VideoFrame.from_image(Image.merge("RGB", planes).convert("RGB", tuple(matrix)))  # type: ignore[no-untyped-call,no-any-return]


def to_yuv(picture: Image.Image) -> VideoFrame:
    """In BT.601 with limited range, which is what a reader assumes of a video that says nothing."""
    return _as_yuv(VideoFrame.from_image(picture), VideoReformatter())  # type: ignore[no-untyped-call]


def _as_yuv(rgb: VideoFrame, scaler: VideoReformatter) -> VideoFrame:
    return scaler.reformat(
        rgb, format="yuv420p", dst_colorspace=Colorspace.ITU601, dst_color_range=ColorRange.MPEG, threads=1
    )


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


def to_png(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.convert("RGB").save(buffer, "PNG")
    return buffer.getvalue()


def letterboxed(jpeg: bytes, size: Size) -> Image.Image:
    image = Image.open(io.BytesIO(jpeg)).convert("RGB")
    return image if image.size == size else ImageOps.pad(image, size, Image.Resampling.BICUBIC, color="black")
