"""Small pictures of single frames, for a report. This runs in a decoding process."""

import io
import math
from collections.abc import Sequence

from PIL import Image

from apieval.media import decode, images
from apieval.media.fingerprint import unchanged
from apieval.media.layout import Clip, Size, fit
from apieval.media.picture import Painter

_QUALITY = 40
# About what that quality gives on real footage, so that the first or second try fits.
_PIXELS_A_BYTE = 12
_FEWEST_PIXELS = 64
# A ledger rounds times to four places, which may put one just before its frame.
_ROUNDING_S = 1e-4


def thumbnails(clip: Clip, moments: Sequence[float], size: Size, most_bytes: int) -> list[bytes]:
    """The frame on show at each of some ascending moments, as WebP."""
    painter = Painter(size, clip.info)
    moments = [moment + _ROUNDING_S for moment in moments]
    with unchanged(clip.path, clip.sha256):
        if clip.info.from_images:
            return images.on_show(clip, moments, size, lambda picture: _within(picture, most_bytes))
        return decode.on_show(clip, moments, lambda frame: _within(painter.picture(frame), most_bytes))


def _within(picture: Image.Image, most_bytes: int) -> bytes:
    pixels = min(math.prod(picture.size), most_bytes * _PIXELS_A_BYTE)
    while True:
        buffer = io.BytesIO()
        picture.resize(fit(picture.size, pixels), Image.Resampling.BICUBIC).save(buffer, "WEBP", quality=_QUALITY)
        if buffer.tell() <= most_bytes or pixels <= _FEWEST_PIXELS:
            return buffer.getvalue()
        pixels = max(_FEWEST_PIXELS, int(0.9 * pixels * most_bytes / buffer.tell()))
