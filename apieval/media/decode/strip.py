"""Small pictures of single frames, for a report. This runs in a decoding process."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from apieval.media.decode import frames as decode
from apieval.media.decode import images
from apieval.media.decode.picture import Painter
from apieval.media.plan.clip import Clip, Size
from apieval.media.plan.layout import fit
from apieval.media.store import frames as store
from apieval.media.store.fingerprint import unchanged

_QUALITY = 40
# WebP's default effort takes twice as long, for files a twentieth smaller.
_EFFORT = 2
# About what that quality gives on real footage, so that the first or second try fits.
_PIXELS_A_BYTE = 7
_FEWEST_PIXELS = 64
# A JPEG is far quicker to read at a half, quarter or eighth of its size, which is worth this much of a side.
_DRAFT_SHARE = 0.85
# A ledger rounds times to four places, which may put one just before its frame.
_ROUNDING_S = 1e-4


def thumbnails(
    clip: Clip, moments: Sequence[float], size: Size, most_bytes: int, stored: Sequence[tuple[Path, int]] = ()
) -> list[bytes]:
    """The frame on show at each of some ascending moments, as WebP. `stored` has them all in the store, or none."""
    shrink = _Shrinker(size, most_bytes)
    if stored:
        return [shrink(Image.open(io.BytesIO(jpeg))) for jpeg in store.read_picked(stored)]
    painter = Painter(size, clip.info)
    moments = [moment + _ROUNDING_S for moment in moments]
    with unchanged(clip.path, clip.sha256):
        if clip.info.from_images:
            return images.on_show(clip, moments, size, shrink)
        return decode.on_show(clip, moments, lambda frame: shrink(painter.picture(frame)))


class _Shrinker:
    """A clip's frames are alike, so each starts at the size at which the one before it fitted."""

    def __init__(self, size: Size, most_bytes: int) -> None:
        self._size, self._most_bytes = size, most_bytes
        self._pixels = min(math.prod(size), most_bytes * _PIXELS_A_BYTE)

    def __call__(self, picture: Image.Image) -> bytes:
        width, height = fit(self._size, self._pixels)
        picture.draft("RGB", (math.ceil(width * _DRAFT_SHARE), math.ceil(height * _DRAFT_SHARE)))
        while True:
            pixels, buffer = min(self._pixels, math.prod(picture.size)), io.BytesIO()
            small = picture.resize(fit(self._size, pixels), Image.Resampling.BICUBIC)
            small.save(buffer, "WEBP", quality=_QUALITY, method=_EFFORT)
            if buffer.tell() <= self._most_bytes or pixels <= _FEWEST_PIXELS:
                return buffer.getvalue()
            self._pixels = max(_FEWEST_PIXELS, int(0.85 * pixels * self._most_bytes / buffer.tell()))
