"""Writes the synthetic cassettes in cassettes/, and the fixtures of a new format version if tests/formats/ lacks them.

Run it from the repository's root: python -m scripts.write_examples
"""

import contextlib
import json
import os
import shutil
import tempfile
from pathlib import Path

import apieval
from apieval.benchmarks.load import BUNDLED
from apieval.storage import run_folder
from tests import clips
from tests.fake.core import KEY
from tests.fake.server import Fake, running

COLOURS = {"red": (224, 16, 16), "blue": (16, 48, 224), "green": (16, 160, 32), "yellow": (245, 216, 0)}
# Each with its reply.
EVERY_KIND = [
    ({"question": "Which colour?", "candidates": ["red", "blue"], "answer": "red", "room": "hall"}, "A"),
    ({"question": "How many shapes?", "answer": 1, "room": "hall"}, "Two."),
    ({"question": "When is it shown?", "answer": [0, 2], "room": "yard"}, "From 0 s to 1.5 s"),
    ({"question": "What is shown?", "answer": "a circle", "room": "yard"}, "A round shape."),
]


def names_the_colour(seen):
    pixel = seen.pictures[0].convert("RGB").getpixel((160, 120))
    colour = min(COLOURS, key=lambda name: sum(abs(a - b) for a, b in zip(COLOURS[name], pixel, strict=True)))
    return f"A synthetic reply. Answer: {'A' if f'(A) {colour}' in seen.text else 'B'}"


def ask(fake, provider, **more):
    fake.server = "openrouter" if provider == "openrouter" else "plain"
    aim = {"provider": provider, "base_url": fake.base_url(provider), "benchmark": "demo"}
    apieval.evaluate_sync(apieval.Settings(**aim | more))
    if cassette := more.get("record"):
        header, *entries = cassette.read_text().splitlines(keepends=True)
        marked = json.dumps(json.loads(header) | {"origin": "synthetic"}, separators=(",", ":"))
        cassette.write_text("".join([f"{marked}\n", *entries]))


def answers_every_kind(seen):
    """And as the judge, accepts everything."""
    return next((reply for row, reply in EVERY_KIND if row["question"] in seen.text and seen.pictures), "yes")


def write_fixtures(fake, place, scratch):
    """They use every kind of answer and a judge. A run stores paths relative to itself, so none names this machine."""
    project = scratch / "project"
    shutil.copytree(BUNDLED / "demo/clips", project / "clips")
    fake.model = answers_every_kind
    with contextlib.chdir(project):
        rows = [row | {"video": "red_circle.mp4"} for row, _ in EVERY_KIND]
        table = clips.write_lines(Path("questions.jsonl"), rows)
        judge = f'provider = "local"\nbase_url = "{fake.base_url("local")}"\nrevision = "synthetic"\n'
        Path("apieval.toml").write_text(f"[models.judge]\n{judge}")
        settings = {"benchmark": table, "videos": "clips", "system": "Be brief.", "frames": 2}
        settings |= {"judge": "judge", "revision": "synthetic", "price": "1,4"}
        ask(fake, "local", **settings, cache_dir="cache", out="run", record=Path("cassette.jsonl"))
    left_out = ("clips", "apieval.toml", "frames", "videos", "*.lock", ".summary")
    shutil.copytree(project, place, ignore=shutil.ignore_patterns(*left_out))


def main(scratch):
    os.environ.update({f"{name}_API_KEY": KEY for name in ("GOOGLE", "OPENAI", "ANTHROPIC", "OPENROUTER")})
    fake = Fake()
    fake.model = names_the_colour
    with running(fake) as fake.url:
        for provider in ("gemini", "openai", "anthropic", "openrouter"):
            places = {"out": scratch / provider, "record": Path(f"cassettes/{provider}.jsonl")}
            ask(fake, provider, task="colour", effort="medium", no_cache=True, **places)
        if not (place := Path(f"tests/formats/{run_folder.FORMAT}")).exists():
            write_fixtures(fake, place, scratch)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
