"""Checks that what an earlier release stored works with this checkout, and that nothing is bought again.

Run it from the repository's root: python -m scripts.check_release [COMMIT]
It installs that commit in a second environment, unless APIEVAL_TEST_RELEASE names one that has it.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests import clips
from tests.fake.core import KEY
from tests.fake.server import Fake, running

FIRST_RELEASE = "f0f26b2"
QUESTIONS = 12


def install(commit, scratch):
    if given := os.environ.get("APIEVAL_TEST_RELEASE"):
        return Path(given)
    subprocess.run(["git", "archive", "--prefix=release/", "-o", scratch / "release.tar.gz", commit], check=True)
    subprocess.run([sys.executable, "-m", "venv", scratch / "env"], check=True)
    subprocess.run([scratch / "env/bin/pip", "install", "-q", scratch / "release.tar.gz"], check=True)
    return scratch / "env"


class Check:
    """One provider and way of stopping, in a folder and cache of its own."""

    def __init__(self, fake, release, folder, provider, flags):
        folder.mkdir()
        fake.reset()
        self.fake, self.folder, self.old = fake, folder, [release / "bin/python", "-m", "apieval"]
        self.words = ["run", "--provider", provider, "--base-url", fake.base_url(provider), "--price", "1,4", *flags]
        self.words += ["--benchmark", folder.parent / "data/questions.jsonl", "--max-output-tokens", "100"]
        self.words += ["--cache-dir", "cache", "--json"]

    def start(self, program, *words):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        # The release must not find this checkout, in its decoding processes either.
        env = os.environ | ({"PYTHONPATH": ""} if program is self.old else {})
        return subprocess.Popen([*program, *words], cwd=self.folder, env=env, text=True, **pipes)

    def finish(self, program, *words, status=0):
        out, err = (process := self.start(program, *words)).communicate()
        assert process.returncode == status, err
        return json.loads(out)

    def kill_when(self, condition, *words):
        process = self.start(self.old, *self.words, *words)
        while not condition():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)
        process.send_signal(signal.SIGKILL)
        process.wait()

    def leave(self, how):
        """Returns how many requests were in flight, and so may be sent again."""
        if how == "finished":
            self.finish(self.old, *self.words, "--record", "tape.jsonl")
        elif how == "capped":
            worst = self.finish(self.old, *self.words, "--dry-run")["worst_request_usd"]
            self.finish(self.old, *self.words, "--max-cost", str(1.6 * worst), status=3)
            assert 0 < len(self.fake.served) < QUESTIONS
        elif how == "killed":
            self.fake.latency = lambda seen: 0.1
            self.kill_when(lambda: len(self.fake.arrived) > 4, "--concurrency", "1")
        else:
            self.fake.polls_to_finish = 10**6
            logs = "runs/*/batches.jsonl"
            self.kill_when(lambda: any('"submitted"' in log.read_text() for log in self.folder.glob(logs)))
            self.fake.polls_to_finish = next(iter(self.fake.jobs.values())).polls_left = 1
        return int(how == "killed")

    def run(self, how):
        in_flight, new = self.leave(how), [sys.executable, "-m", "apieval"]
        result = self.finish(new, *self.words, "--max-cost", "1")
        assert (result["macro"], result["complete"], len(list(self.folder.glob("runs/*")))) == (66.67, True, 1)
        assert self.finish(new, *self.words, "--out", "from-cache")["tasks"] == result["tasks"]
        asked = Counter((seen.text, seen.codes[0].clip) for seen in self.fake.served)
        assert asked.total() - len(asked) <= in_flight, f"bought again: {asked.most_common(3)}"
        assert result["cost_usd"] >= self.fake.bill - 1e-9
        if how == "finished":
            replay = ["run", "--replay", "tape.jsonl", "--benchmark", self.folder.parent / "data/questions.jsonl"]
            assert self.finish(new, *replay, "--out", "replayed", "--json")["tasks"] == result["tasks"]


CASES = [
    *((provider, "finished", []) for provider in ("gemini", "openai", "anthropic", "openrouter")),
    ("local", "finished", ["--revision", "step-1", "--strategy", "describe-first"]),
    ("anthropic", "killed", ["--strategy", "describe-first"]),
    ("gemini", "killed", []),
    *((provider, "capped", []) for provider in ("openai", "anthropic")),
    ("anthropic", "capped", ["--tier", "batch"]),
    *((provider, "job out", ["--tier", "batch"]) for provider in ("gemini", "openai", "anthropic")),
]


def main(scratch, commit=FIRST_RELEASE):
    release, fake = install(commit, scratch), Fake()
    os.environ.update({f"{name}_API_KEY": KEY for name in ("GOOGLE", "OPENAI", "ANTHROPIC", "OPENROUTER")})
    clips.write_questions(scratch / "data", QUESTIONS)
    with running(fake) as fake.url:
        for number, (provider, how, flags) in enumerate(CASES):
            check = Check(fake, release, scratch / str(number), provider, flags)
            fake.server = "openrouter" if provider == "openrouter" else "plain"
            check.run(how)
            print("ok", provider, how, *flags, flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), *sys.argv[1:])
