"""Draws the demo's clips and writes its questions. New clips need a new cassette: see docs/contributing.md."""

import json
from pathlib import Path

import av
from PIL import Image, ImageDraw

FOLDER = Path(__file__).parents[1] / "apieval/benchmarks/demo"
SIZE, RATE, FRAMES, RADIUS = (320, 240), 8, 16, 45
PAINT = {"red": "#e01010", "blue": "#1030e0", "green": "#10a020", "yellow": "#f5d800"}


def picture(colour, shape, x=160):
    image = Image.new("RGB", SIZE, "white")
    draw = ImageDraw.Draw(image)
    (draw.ellipse if shape == "circle" else draw.rectangle)(
        (x - RADIUS, 120 - RADIUS, x + RADIUS, 120 + RADIUS), fill=PAINT[colour]
    )
    return image


def clip(name, pictures):
    path = FOLDER / "clips" / f"{name}.mp4"
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as output:
        stream = output.add_stream("libx264", rate=RATE, width=SIZE[0], height=SIZE[1], pix_fmt="yuv420p")
        for image in pictures:
            output.mux(stream.encode(av.VideoFrame.from_image(image)))
        output.mux(stream.encode(None))
    return f"clips/{name}.mp4"


def still(colour, shape):
    return clip(f"{colour}_{shape}", [picture(colour, shape)] * FRAMES)


def questions():
    """Each task has every answer under every letter equally often, so a blind model gets half."""
    shapes = [("red", "circle"), ("blue", "square"), ("green", "square"), ("yellow", "circle")]
    pairs = [["red", "blue"], ["red", "blue"], ["green", "yellow"], ["green", "yellow"]]
    for (colour, shape), pair in zip(shapes, pairs, strict=True):
        yield "colour", still(colour, shape), "What colour is the shape?", pair, colour
    for colour, shape in shapes[:2]:
        yield "shape", still(colour, shape), "What shape is shown?", ["circle", "square"], shape
    for first, second in (("red", "blue"), ("blue", "red")):
        halves = [picture(colour, "circle") for colour in (first, second) for _ in range(FRAMES // 2)]
        yield "order", clip(f"{first}_then_{second}", halves), "Which colour appears first?", ["red", "blue"], first
    for way, step in (("left", -1), ("right", 1)):
        path = [picture("green", "circle", 160 + step * 14 * (index - FRAMES // 2)) for index in range(FRAMES)]
        yield "direction", clip(f"moving_{way}", path), "Which way does the circle move?", ["left", "right"], way
    for shown in ([shapes[2], shapes[0]], [shapes[1], shapes[2]]):
        videos, colours = [still(*shape) for shape in shown], [colour for colour, _ in shown]
        yield "sequence", videos, "In which order do the colours appear?", ["red", "green", "blue"], colours


if __name__ == "__main__":
    names = ("task", "video", "question", "candidates", "answer")
    lines = [json.dumps(dict(zip(names, row, strict=True))) + "\n" for row in questions()]
    (FOLDER / "questions.jsonl").write_text("".join(lines))
