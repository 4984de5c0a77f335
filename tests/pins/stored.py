"""The commands that left tests/formats/2/project. `record` ran them with release 0.2.0 (3a57502) first on the path."""

import contextlib
import json
import os
import shutil
import tempfile
from pathlib import Path

from tests import clips
from tests.fake.server import Fake, running
from tests.pins import cases

PROJECT = cases.HERE.parent / "formats/2/project"
CLOSED = "--benchmark closed.jsonl --frames 2 --max-cost 5"
# Each leaves runs/<its name>.
COMMANDS = {
    "judged": f"openai {cases.KINDS} --subtitles --judge judge --max-cost 5",
    "described": f"anthropic {cases.KINDS} --strategy describe-first --judge judge --max-cost 5",
    "redone": f"openai {CLOSED} --max-output-tokens 20",
    "imported": "score --predictions closed-replies.jsonl --benchmark closed.jsonl --model Theirs",
    "graded": "score --predictions replies.jsonl --benchmark kinds.jsonl --model Theirs --judge judge --max-cost 5",
    "study": "sweep study.toml",
}
REDO = f"openai {CLOSED} --max-output-tokens 200 --redo truncated --out runs/redone --record redone.cassette"
CASSETTES = {"judged": "kinds.jsonl", "described": "kinds.jsonl", "redone": "closed.jsonl"}


def scores():
    """What the release made of each run."""
    return json.loads((PROJECT / "scores.json").read_text())


def record():
    fake = Fake()
    with running(fake) as url, tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ.update(cases.environment(url), APIEVAL_CACHE_DIR=f"{scratch}/cache")
        cases.write_own_files()
        for name, command in COMMANDS.items():
            cassette = f"--record {name}.cassette" if name in CASSETTES else ""
            cases.perform(f"{command} --out runs/{name} {cassette}", fake)
        cases.perform(REDO, fake)

        found = {}
        for record in sorted(Path("runs").rglob("run.json")):
            score = cases.perform(f"score {record.parent}", fake)
            found[record.parent.as_posix()] = {name: score[name] for name in ("macro", "counts", "cost_usd")}
        shutil.copytree("runs", PROJECT / "runs", ignore=shutil.ignore_patterns("*.lock"))
        shutil.copytree("cache/responses", PROJECT / "cache/responses", ignore=shutil.ignore_patterns("*.lock"))
        for name in CASSETTES:
            header, *entries = clips.read_lines(Path(f"{name}.cassette"))
            clips.write_lines(PROJECT / f"{name}.cassette", [header | {"origin": "synthetic"}, *entries])
        (PROJECT / "scores.json").write_text(json.dumps(found, indent=1) + "\n")
