"""Writes the synthetic cassettes in cassettes/, and the fixtures of a new format version if tests/formats/ lacks them.

Run it from the repository's root: python -m scripts.write_examples
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import apieval
from apieval.storage import run_folder
from tests.fake.core import KEY
from tests.fake.server import Fake, running

COLOURS = {"red": (224, 16, 16), "blue": (16, 48, 224), "green": (16, 160, 32), "yellow": (245, 216, 0)}


def names_the_colour(seen):
    pixel = seen.pictures[0].convert("RGB").getpixel((160, 120))
    colour = min(COLOURS, key=lambda name: sum(abs(a - b) for a, b in zip(COLOURS[name], pixel, strict=True)))
    return f"A synthetic reply. Answer: {'A' if f'(A) {colour}' in seen.text else 'B'}"


def ask(fake, provider, **more):
    fake.server = "openrouter" if provider == "openrouter" else "plain"
    aim = {"provider": provider, "base_url": fake.base_url(provider), "benchmark": "demo"}
    apieval.evaluate_sync(apieval.Settings(**aim, **more))
    if cassette := more.get("record"):
        header, *entries = cassette.read_text().splitlines(keepends=True)
        marked = json.dumps(json.loads(header) | {"origin": "synthetic"}, separators=(",", ":"))
        cassette.write_text("".join([f"{marked}\n", *entries]))


def write_fixtures(fake, place, scratch):
    shared = {"task": "colour,sequence", "price": "1,4", "max_cost": 1, "cache_dir": scratch / "fixtures"}
    ask(fake, "local", **shared, revision="synthetic", out=place / "run", record=place / "cassette.jsonl")
    shutil.copytree(scratch / "fixtures/responses", place / "cache/responses")
    ask(fake, "anthropic", **shared, tier="batch", out=place / "batch-run")
    for lock in place.rglob(".lock"):
        lock.unlink()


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
