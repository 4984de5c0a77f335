"""Checks that what earlier releases stored works with this checkout, and that nothing is bought again.

Run it from the repository's root: python -m scripts.check_release [COMMIT...]
Each release is taken from the git history and runs in this environment. The Python examples of its docs run against
this checkout.
"""

import contextlib
import io
import json
import os
import re
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import Counter
from pathlib import Path

from apieval.cli.main import main as today
from tests import clips
from tests.fake.core import KEY
from tests.fake.server import Fake, running
from tests.processes import IMPATIENCE

FIRST, SECOND = "f0f26b2", "3a57502"
QUESTIONS = 12
# Importing the SDKs takes seconds, so a release does it once and forks for each command.
LAUNCHER = """
import json, os, sys
import apieval.cli.run, genai_prices, google.genai, openai.resources
from apieval.cli.main import main

print(apieval.__file__, flush=True)
for line in sys.stdin:
    folder, words = json.loads(line)
    if (child := os.fork()) == 0:
        os.chdir(folder)
        sys.stdout, sys.stderr = open("stdout", "w", 1), open("stderr", "w", 1)
        os._exit(main(words))
    print(child, flush=True)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""
# How the release leaves each run, and the run's flags.
CASES = [
    *((provider, "finished", []) for provider in ("gemini", "openai", "anthropic", "openrouter")),
    ("local", "finished", ["--revision", "step-1", "--strategy", "describe-first"]),
    ("anthropic", "killed", ["--strategy", "describe-first"]),
    ("gemini", "killed", []),
    *((provider, "capped", []) for provider in ("openai", "anthropic")),
    ("anthropic", "capped", ["--tier", "batch"]),
    *((provider, "job out", ["--tier", "batch"]) for provider in ("gemini", "openai", "anthropic")),
]
# The model of these says nothing that the reader can read, so every reply goes to the judge.
JUDGED = ["--model", "gpt-6-luna", "--judge", "openai/gpt-6-luna", "--judge-unparsed", "--system", "Be brief."]
NEWER_CASES = [("openai", how, JUDGED) for how in ("finished", "killed")]


class Release:
    def __init__(self, commit, place):
        archive = subprocess.run(["git", "archive", commit], check=True, stdout=subprocess.PIPE).stdout
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(place, filter="data")
        # Its decoding processes must not find this checkout either.
        environment = os.environ | {"PYTHONPATH": f"{place}{os.pathsep}{place / 'providers'}"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.launcher = subprocess.Popen([sys.executable, "-Pc", LAUNCHER], env=environment, text=True, **pipes)
        assert self.launcher.stdout.readline().startswith(str(place)), "another apieval was imported"

    def start(self, *words):
        print(json.dumps([str(Path.cwd()), words]), file=self.launcher.stdin, flush=True)
        return int(self.launcher.stdout.readline())

    def finish(self, *words, status=0):
        self.start(*words)
        assert int(self.launcher.stdout.readline()) == status, Path("stderr").read_text()
        return json.loads(Path("stdout").read_text())

    def kill_when(self, condition, *words):
        process = self.start(*words)
        deadline = time.monotonic() + 120
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.005)
        os.kill(process, signal.SIGKILL)
        assert int(self.launcher.stdout.readline()) == -signal.SIGKILL and condition(), Path("stderr").read_text()

    def close(self):
        self.launcher.communicate()


def command(*words):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        status = today([*map(str, words), "--json"])
    assert status == 0, err.getvalue()
    return json.loads(out.getvalue())


def leave(release, fake, how, words):
    words = [*words, "--json"]
    if how == "finished":
        release.finish(*words, "--record", "tape.jsonl")
    elif how == "capped":
        worst = release.finish(*words, "--dry-run")["worst_request_usd"]
        release.finish(*words, "--max-cost", str(1.6 * worst), status=3)
        assert fake.served
    elif how == "killed":
        fake.latency = lambda seen: 0.1
        release.kill_when(lambda: len(fake.arrived) > 4, *words, "--concurrency", "1")
        fake.latency = lambda seen: 0
    else:
        fake.polls_to_finish = 10**6
        logs = "runs/*/batches.jsonl"
        release.kill_when(lambda: any('"submitted"' in log.read_text() for log in Path().glob(logs)), *words)
        fake.polls_to_finish = next(iter(fake.jobs.values())).polls_left = 1


def in_riddles(model):
    """Hides the letter of the model's reply from the reader. As the judge, it finds the letter again."""

    def reply(seen):
        if seen.pictures:
            return f"riddle{model(seen)}riddle"
        return re.search("riddle(.)riddle", seen.text)[1]

    return reply


def check_run(release, fake, questions, provider, how, flags):
    """In an empty working folder."""
    fake.reset()
    fake.server = "openrouter" if provider == "openrouter" else "plain"
    if "--judge" in flags:
        fake.model = in_riddles(fake.model)
    words = ["run", "--provider", provider, "--base-url", fake.base_url(provider), "--price", "1,4", *flags]
    words += ["--benchmark", str(questions), "--max-output-tokens", "100", "--cache-dir", "cache"]
    leave(release, fake, how, words)

    [folder] = Path("runs").iterdir()
    assert (command("status", folder, "--offline")["state"] == "finished") == (how == "finished")
    # The folder knows its settings and its price. Release 0.1.0 did not store a local server's address.
    address = ["--base-url", fake.base_url(provider)] if provider == "local" else []
    result = command("run", "--out", folder, *address, "--max-cost", "1", "--cache-dir", "cache")
    assert command(*words)["tasks"] == result["tasks"]
    assert (result["macro"], result["complete"], list(Path("runs").iterdir())) == (66.67, True, [folder])
    assert command("score", folder)["tasks"] == result["tasks"]
    assert "66.67" in json.dumps(command("table", folder))
    assert "q0" in json.dumps(command("show", folder, "q0"))
    command("report", folder)
    assert command(*words, "--out", "from-cache")["tasks"] == result["tasks"]
    if how == "finished":
        replayed = command("run", "--replay", "tape.jsonl", "--benchmark", questions, "--out", "replayed")
        assert replayed["tasks"] == result["tasks"]

    asked = Counter((seen.text, *seen.codes) for seen in fake.served)
    models = 2 if "--judge" in flags else 1
    in_flight = models if how == "killed" else 0
    assert asked.total() - len(asked) <= in_flight, f"bought again: {asked.most_common(3)}"
    assert result["cost_usd"] >= fake.bill - 1e-6


def check_python_examples(docs, fake):
    """In an empty working folder. Those of the contributors' page use private names."""
    fake.reset()
    fake.model = lambda seen: "A"
    clips.make(Path("clips/a.mp4"))
    for page in sorted(set(docs.glob("*.md")) - {docs / "contributing.md"}):
        for file, code in re.findall(
            r"^```python ?(\S*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL
        ):
            if file:
                Path(file).write_text(code)
            else:
                with contextlib.redirect_stdout(io.StringIO()):
                    exec(code, {})
                print("ok", page.name, code.splitlines()[-1].strip(), flush=True)

    for flags in (["--apieval-record"], []):
        subprocess.run([sys.executable, "-m", "pytest", "-q", *flags, "test_colours.py"], check=True)

    # What installing the plug-in's package would leave.
    package = Path("acme_provider-1.0.dist-info")
    package.mkdir()
    (package / "METADATA").write_text("Name: acme-provider\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[apieval.providers]\nacme = acme_provider:Acme\n")
    fake.flags["wants_key"] = True
    words = ["run", "--provider", "acme", "--model", "fake/vlm", "--base-url", fake.base_url("local"), "--price", "1,4"]
    words += ["--benchmark", "demo", "--task", "colour", "--json"]
    printed = subprocess.run([sys.executable, "-m", "apieval", *words], check=True, stdout=subprocess.PIPE).stdout
    assert json.loads(printed)["counts"]["answered"] == 4
    print("ok", "acme_provider.py", flush=True)


def check(commit, fake, scratch):
    questions = clips.write_questions(scratch / "data", QUESTIONS)
    with contextlib.closing(Release(commit, scratch / "release")) as release:
        for case in CASES if commit == FIRST else CASES + NEWER_CASES:
            with contextlib.chdir(tempfile.mkdtemp(dir=scratch)):
                check_run(release, fake, questions, *case)
            print("ok", commit, *case[:2], *case[2], flush=True)
    if commit != FIRST:
        with contextlib.chdir(tempfile.mkdtemp(dir=scratch)):
            check_python_examples(scratch / "release/docs", fake)


def main(commits):
    for module, name, value in IMPATIENCE:
        setattr(module, name, value)
    os.environ.update({f"{name}_API_KEY": KEY for name in ("GOOGLE", "OPENAI", "ANTHROPIC", "OPENROUTER", "ACME")})
    fake = Fake()
    with running(fake) as fake.url:
        for variable, provider in (("GOOGLE_GEMINI", "gemini"), ("OPENAI", "openai"), ("ANTHROPIC", "anthropic")):
            os.environ[f"{variable}_BASE_URL"] = fake.base_url(provider)
        for commit in commits:
            with tempfile.TemporaryDirectory() as scratch:
                os.environ["APIEVAL_CACHE_DIR"] = f"{scratch}/cache"
                check(commit, fake, Path(scratch).resolve())


if __name__ == "__main__":
    main(sys.argv[1:] or [FIRST, SECOND])
