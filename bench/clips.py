"""The clips: H.264 as a video site would serve it, of a drawn scene or of the user's footage."""

import math
import random
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
from PIL import Image, ImageChops, ImageDraw, ImageOps


class Shape(NamedTuple):
    name: str
    size: tuple[int, int]
    seconds: int
    bits_a_second: int
    rate: int = 30
    # Frames from one keyframe to the next. By default x264 chooses.
    keyframe_gap: int | None = None
    # A steady pan over a texture, in place of the scene. It is cheap to decode, which leaves little to save.
    panning: bool = False


SD = Shape("480p", (640, 480), 10, 1_200_000)
HD = Shape("1080p", (1920, 1080), 10, 5_000_000)
SHORT = Shape("short", (320, 240), 4, 300_000, rate=10)
TINY = Shape("tiny", (160, 120), 1, 100_000)
# Three groups of pictures, which 72 copies make half an hour of.
LONG_PIECE = Shape("vga-piece", (640, 480), 25, 800_000, keyframe_gap=250)
LONG_S = 1800
# Heavy, with keyframes so close that checking it decodes little.
HEAVY_PIECE = Shape("heavy-piece", (640, 480), 2, 6_000_000, keyframe_gap=10)
PANNING = Shape("panning-vga", (640, 480), 15, 0, panning=True)
AVI = Shape("720p", (1280, 720), 5, 4_000_000)
_MOVERS = 6
_MARGIN = 0.15


def encode(path: Path, shape: Shape, footage: Path | None) -> None:
    """With x264's own choice of B-frames."""
    if shape.panning:
        _write(path, "mp4", "libx264", {"preset": "veryfast"}, shape, _panning(shape))
        return
    options = {"preset": "faster"} | ({"g": str(shape.keyframe_gap), "sc_threshold": "0"} if shape.keyframe_gap else {})
    _write(path, "mp4", "libx264", options, shape, _filmed(footage, shape) if footage else _drawn(shape))


def encode_avi(path: Path, shape: Shape) -> None:
    """MPEG-4 part 2, as older data sets have it. No server takes that as it is."""
    _write(path, "avi", "mpeg4", {}, shape, _drawn(shape))


def _write(
    path: Path, container: str, codec: str, options: dict[str, str], shape: Shape, frames: Iterator[Image.Image]
) -> None:
    with av.open(str(path), "w", format=container) as output:
        stream = output.add_stream(codec, rate=shape.rate, options=options)
        (stream.width, stream.height), stream.bit_rate = shape.size, shape.bits_a_second
        # High definition is BT.709, which JPEG is not. Smaller clips and AVI files mostly say nothing.
        matrix = "ITU709" if shape.size[1] >= 720 and container == "mp4" else None
        if matrix:
            stream.codec_context.colorspace = 1
        for index, picture in enumerate(islice(frames, shape.seconds * shape.rate)):
            frame = av.VideoFrame.from_image(picture)
            frame = frame.reformat(format="yuv420p", dst_colorspace=matrix, dst_color_range="MPEG")
            frame.pts = index
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))


def copy(source: Path, path: Path, times: int = 1) -> None:
    """The same pictures, `times` over, in a file with a hash of its own, so that no tool can share work on it."""
    with av.open(str(source)) as original, av.open(str(path), "w", format="mp4") as output:
        output.metadata["title"] = path.stem
        video = original.streams.video[0]
        stream = output.add_stream_from_template(video)
        for turn in range(times):
            original.seek(0)
            for packet in original.demux(video):
                if packet.size:
                    packet.pts += turn * video.duration
                    packet.dts += turn * video.duration
                    packet.stream = stream
                    output.mux(packet)


def _filmed(footage: Path, shape: Shape) -> Iterator[Image.Image]:
    while True:
        with av.open(str(footage)) as container:
            yield from (ImageOps.fit(frame.to_image(), shape.size) for frame in container.decode(video=0))


def _drawn(shape: Shape) -> Iterator[Image.Image]:
    """A hand-held camera's view of a textured ground, with things that move across it, and sensor noise."""
    dice = random.Random(0)
    width, height = shape.size
    spare = round(width * _MARGIN), round(height * _MARGIN)
    ground = _texture((width + 2 * spare[0], height + 2 * spare[1]), dice)
    grain = _noise(ground.size, dice).point(lambda value: value // 48).convert("RGB")
    side = height // 3
    outline = Image.new("L", (side, side))
    ImageDraw.Draw(outline).ellipse((0, 0, side, side), 255)
    movers = [(_texture((side, side), dice), dice.uniform(0.4, 1.4), dice.uniform(0, math.tau)) for _ in range(_MOVERS)]
    for index in range(shape.seconds * shape.rate):
        time = index / shape.rate
        left = spare[0] * (1 + 0.9 * math.sin(0.7 * time) + 0.03 * math.sin(9 * time))
        top = spare[1] * (1 + 0.9 * math.cos(0.5 * time) + 0.03 * math.sin(13 * time))
        picture = ground.resize(shape.size, Image.Resampling.BILINEAR, (left, top, left + width, top + height))
        for skin, speed, phase in movers:
            across, down = math.sin(speed * time + phase), math.cos(0.7 * speed * time + 2 * phase)
            place = round((width - side) * (1 + across) / 2), round((height - side) * (1 + down) / 2)
            picture.paste(skin.rotate(25 * speed * time), place, outline)
        x, y = dice.randrange(2 * spare[0]), dice.randrange(2 * spare[1])
        yield ImageChops.add(picture, grain.crop((x, y, x + width, y + height)))


def _panning(shape: Shape) -> Iterator[Image.Image]:
    (width, height), count = shape.size, shape.seconds * shape.rate
    ground = _texture((width + 2 * count, height + count), random.Random(0))
    return (ground.crop((2 * index, index, 2 * index + width, index + height)) for index in range(count))


def _texture(size: tuple[int, int], dice: random.Random) -> Image.Image:
    """Detail at every scale, weaker as it gets finer, as in a photograph."""

    def layers(finest: int) -> Image.Image:
        total = Image.new("L", size, 128)
        for cell in (2**power for power in range(finest, 8)):
            layer = _noise((size[0] // cell + 2, size[1] // cell + 2), dice).resize(size, Image.Resampling.BICUBIC)
            total = Image.blend(total, layer, 0.3)
        return total

    planes = ImageOps.autocontrast(layers(1)), layers(4), layers(4)
    return Image.merge("YCbCr", planes).convert("RGB")


def _noise(size: tuple[int, int], dice: random.Random) -> Image.Image:
    return Image.frombytes("L", size, dice.randbytes(math.prod(size)))
