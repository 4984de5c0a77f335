"""A made-up benchmark on the stand-in hub."""

import json
import random
import zipfile
from pathlib import Path

from tests.fake.hub import zipped

COMMIT = "a" * 40
SPEC = f"""
folder = "data"
annotations = "questions.json"
video_folder = "videos"
{{more}}
[source]
host = "huggingface"
repository = "lab/bench"
revision = "{COMMIT}"
gigabytes = 2
unpack_in_place = true
"""


def noise(count, size=20_000):
    return {f"videos/{n}.mp4": random.Random(n).randbytes(size) for n in range(count)}


def in_zips(files, count):
    names = list(files)
    return {
        f"chunk_{n:02}.zip": zipped({name: files[name] for name in names[n::count]}, zipfile.ZIP_DEFLATED)
        for n in range(count)
    }


def publish(hub, videos, files, more="", each=1, **columns):
    """Writes bench.toml. The answer to a question on video n is n modulo four."""
    rows = [
        {"id": f"q{n}-{k}", "video": name.removeprefix("videos/"), "question": f"Question {n}-{k}?"}
        | {"candidates": list("0123"), "answer": str(n % 4), **columns}
        for n, name in enumerate(videos)
        for k in range(each)
    ]
    hub.__init__(COMMIT, {"questions.json": json.dumps(rows).encode(), **files})
    Path("bench.toml").write_text(SPEC.format(more=f'answers = "text"\n{more}'))


def on_disk(pattern="videos/**/*"):
    return {p.relative_to("data").as_posix(): p.read_bytes() for p in Path("data").glob(pattern) if p.is_file()}
