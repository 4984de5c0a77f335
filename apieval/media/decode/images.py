"""Image files as a viewer shows them: one alone, or a folder of them. This runs in a decoding process."""

import io
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from PIL import Image, ImageChops, ImageOps, UnidentifiedImageError

from apieval.errors import MediaError
from apieval.media.decode.picture import inner_size, with_bars
from apieval.media.plan.clip import Clip, Shape, Size, VideoInfo, frame_times, inside
from apieval.media.plan.layout import PICTURE_FORMATS, Spacing, fit_picture, nominal_frames
from apieval.media.store.fingerprint import frame_files, is_picture_name

T = TypeVar("T")
MOST_PIXELS = 80_000_000
# As long as FFmpeg makes one image last.
IMAGE_S = 0.04
# Two sound decoders differ by far less than this, in the mean colour of a patch.
_PATCHES, _SAME_COLOUR = (8, 8), 10
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF")
_KINDS = "JPEG, PNG, WebP, BMP or TIFF"
_TOO_LARGE = f"has over {MOST_PIXELS // 10**6} million pixels. Save it at a smaller size"


def is_one_image(path: Path) -> bool:
    """An animation is a video, and so is a video with a picture's name."""
    if not is_picture_name(path.name):
        return False
    with _faults_of("it"):
        try:
            with Image.open(path, formats=_FORMATS) as image:
                return not (image.format in ("PNG", "WEBP") and getattr(image, "is_animated", False))
        except UnidentifiedImageError:
            return False


def inspect_image(path: Path) -> VideoInfo:
    with _faults_of("it"):
        return _info(IMAGE_S, 1, _upright(path).size, still=True)


def looks_like(path: Path, other: Image.Image) -> bool:
    """Whether a picture that was decoded without transparency or a colour profile shows the image as a viewer does."""
    with _faults_of("it"):
        image = _upright(path)
        if image.size != other.size or _is_see_through(image) or _ink_profile(image):
            return False
        patches = [picture.resize(_PATCHES, Image.Resampling.BOX) for picture in (_as_rgb(image), other)]
    return sum(ImageChops.difference(*patches).tobytes()) <= _SAME_COLOUR * 3 * math.prod(_PATCHES)


def inspect_folder(path: Path) -> VideoInfo:
    """At one frame a second, since the rate is each question's own. Only the first frame is read."""
    if not (files := frame_files(path)):
        raise MediaError(f"the folder holds no {_KINDS} files. Name the folder that the frames lie in directly")
    with _faults_of(f"its frame {files[0].name}"):
        return _info(len(files), len(files), _upright(Path(files[0])).size, still=False)


def _info(seconds: float, frames: int, size: Size, *, still: bool) -> VideoInfo:
    return VideoInfo(seconds, frames, size, 0, False, "", True, False, from_images=True, still=still)


def sample(
    clip: Clip, count: int, spacing: Spacing, size: Size, keep: Callable[[Image.Image], T]
) -> list[tuple[float, T]]:
    """The time and `keep(picture)` of each chosen frame."""
    chosen, times = nominal_frames(clip, count, spacing), frame_times(clip.info)
    return [(times[index], kept) for index, kept in zip(chosen, _painted(clip, chosen, size, keep), strict=True)]


def on_show(clip: Clip, moments: Sequence[float], size: Size, keep: Callable[[Image.Image], T]) -> list[T]:
    times = frame_times(clip.info)
    return _painted(clip, [inside(times, moment, moment)[0] for moment in moments], size, keep)


def _painted(clip: Clip, chosen: Sequence[int], size: Size, keep: Callable[[Image.Image], T]) -> list[T]:
    files = [clip.path] if clip.info.still else frame_files(clip.path)
    kept: dict[int, T] = {}
    for index in dict.fromkeys(chosen):
        with _faults_of("it" if clip.info.still else f"its frame {files[index].name}"):
            picture = _as_rgb(_upright(Path(files[index])))
        inner = inner_size(Shape(0, *picture.size, 1), Shape(0, *clip.info.size, 1), size)
        kept[index] = keep(with_bars(picture.resize(inner, Image.Resampling.BICUBIC), size))
    return [kept[index] for index in chosen]


@contextmanager
def _faults_of(subject: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except MemoryError:
        raise
    except Image.DecompressionBombError:
        raise MediaError(f"{subject} {_TOO_LARGE}") from None
    except UnidentifiedImageError:
        raise MediaError(f"{subject} is not a {_KINDS} picture. Download or copy it again") from None
    except Exception as error:
        # Pillow's readers raise errors of many types for a damaged file.
        why = getattr(error, "strerror", None) or error
        raise MediaError(f"{subject} is damaged or cannot be read ({why}). Download or copy it again") from None


def beside_the_video(content: bytes, limit: tuple[int, int]) -> Image.Image:
    with _faults_of("it"):
        picture = _as_rgb(_upright(content))
    return picture.resize(fit_picture(picture.size, limit), Image.Resampling.LANCZOS)


def _upright(source: Path | bytes) -> Image.Image:
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        image = Image.open(file, formats=PICTURE_FORMATS)
        if image.width * image.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        ImageOps.exif_transpose(image, in_place=True)
    return image


def _is_see_through(image: Image.Image) -> bool:
    return image.has_transparency_data and image.convert("RGBA").getchannel("A").getextrema() != (255, 255)


def _ink_profile(image: Image.Image) -> bytes | None:
    return (image.info.get("icc_profile") or None) if image.mode == "CMYK" else None


def _as_rgb(image: Image.Image) -> Image.Image:
    if profile := _ink_profile(image):
        from PIL import ImageCms

        screen = ImageCms.createProfile("sRGB")
        image = ImageCms.profileToProfile(image, io.BytesIO(profile), screen, outputMode="RGB") or image
    elif image.mode.startswith(("I", "F")):
        # Pillow would clip deep greys to white, not scale them.
        scale = 255 if image.mode == "F" else 255 / 65535
        image = image.convert("F").point(lambda value: value * scale + 0.5).convert("L")
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    picture = image.convert("RGB")
    # A comment in the file would be copied into the JPEG that the model gets.
    picture.info.clear()
    return picture
