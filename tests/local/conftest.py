"""A stand-in for each engine, which passes requests on to the fake server."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests import clips
from tests.conftest import wait_until

STAND_IN = """
import http.client, http.server, json, os, pathlib, subprocess, sys, time

# Real engines have workers, which hold the GPUs.
worker = subprocess.Popen(["sleep", "120"])
variables = {name: value for name, value in os.environ.items() if name.startswith(("PATH", "VLLM_MAX"))}
start = {"words": sys.argv[1:], "pids": [os.getpid(), worker.pid], "variables": variables}
with open(os.environ["STAND_IN_STARTS"], "a") as starts:
    print(json.dumps(start), file=starts)
if "--crash" in sys.argv:
    print(*(f"loading part {number}." for number in range(100)), "CUDA out of memory", sep="\\n")
    sys.exit(1)
if "--hang" in sys.argv:
    time.sleep(120)
if "--overwrite" in sys.argv:
    pathlib.Path(sys.argv[2], "model.safetensors").write_text("saved meanwhile")


class Relay(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        status, body = 200, b""
        if self.path != "/health":
            fake = http.client.HTTPConnection(os.environ["STAND_IN_FAKE"])
            fake.request(self.command, self.path, self.rfile.read(int(self.headers.get("content-length", 0))))
            response = fake.getresponse()
            status, body = response.status, response.read()
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET


host, port = (sys.argv[sys.argv.index(flag) + 1] for flag in ("--host", "--port"))
http.server.ThreadingHTTPServer((host, int(port)), Relay).serve_forever()
"""


class Engine:
    """An environment that has one engine, and a folder of weights for it."""

    def __init__(self, folder, fake, question):
        self.env, self.weights, self.log = folder / "engine", folder / "weights", folder / "starts.jsonl"
        self._fake, self._question = fake, question
        for made in (self.env / "bin", self.weights):
            made.mkdir(parents=True)
        (self.env / "bin/python").symlink_to(Path(sys.executable).resolve())
        (self.weights / "model.safetensors").write_text("first")
        self.log.touch()

    def flags(self, name="vllm", model=None):
        program, metadata = self.env / "bin" / name, self.env / f"{name}-9.8.7.dist-info"
        program.write_text(f"#!{self.env}/bin/python{STAND_IN}")
        program.chmod(0o755)
        metadata.mkdir(exist_ok=True)
        (metadata / "METADATA").write_text(f"Name: {name}\nVersion: 9.8.7\n")
        model = str(model or self.weights)
        self._fake.server, self._fake.flags["model"] = name, model
        served = ["--provider", "local", "--model", model, "--serve", "--engine-env", self.env]
        return [*served, "--benchmark", self._question]

    @property
    def starts(self):
        return clips.read_lines(self.log)

    def value(self, flag):
        words = self.starts[-1]["words"]
        return words[words.index(flag) + 1]

    def running(self):
        pids = ",".join(str(pid) for start in self.starts for pid in start["pids"])
        states = subprocess.run(["ps", "-o", "stat=", "-p", pids], capture_output=True, text=True).stdout.split()
        return [state for state in states if not state.startswith("Z")]


@pytest.fixture(scope="module")
def question(tmp_path_factory):
    return clips.write_questions(tmp_path_factory.mktemp("question"), 1)


@pytest.fixture
def engine(tmp_path, fake, question, monkeypatch):
    made = Engine(tmp_path, fake, question)
    monkeypatch.setenv("STAND_IN_STARTS", str(made.log))
    monkeypatch.setenv("STAND_IN_FAKE", fake.url.removeprefix("http://"))
    monkeypatch.setenv("PYTHONPATH", str(made.env))
    # The engine's log is kept after a run.
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    yield made
    wait_until(lambda: not made.running(), 15)


@pytest.fixture
def serve(cli, engine):
    def call(*words, name="vllm", model=None, expect=0):
        return cli("run", *engine.flags(name, model), "--json", *words, expect=expect)

    return call
