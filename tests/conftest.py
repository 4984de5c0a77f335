import gc
import json
import os
import signal
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import certifi
import pytest
from hypothesis import settings

from apieval.cli.main import main
from tests import clips, shortcuts
from tests.fake.core import KEY, PRICE_IN, PRICE_OUT
from tests.fake.server import Fake, running
from tests.processes import IMPATIENCE, Command
from tests.specs import TVBENCH, TVBENCH_COUNTS

pytest_plugins = ["pytester"]
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
PRICE = ["--price", f"{PRICE_IN},{PRICE_OUT}"]
KEYS = ("GEMINI_API_KEY", "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "OPENROUTER_API_KEY")


def pytest_sessionstart():
    # The threshold that the command sets for itself.
    gc.set_threshold(50_000)


def pytest_collection_finish():
    # What has been imported stays for good, so the garbage collector need not look at it again.
    gc.freeze()


def needed(variable, what):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to {what}")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def shared_data():
    return needed("APIEVAL_TEST_DATA", "a folder of real annotations, clips and responses (see docs/contributing.md)")


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell starts its background jobs with SIGINT ignored, and tests send it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def few_certificates(request, tmp_path_factory, monkeypatch):
    """Loading the machine's certificates takes a quarter of a short run. Only real engines download anything."""
    if request.path.parent.name == "real":
        return
    if not (one := tmp_path_factory.getbasetemp() / "one.pem").exists():
        one.write_text("".join(certifi.contents().partition("-----END CERTIFICATE-----\n")[:2]))
    monkeypatch.setenv("SSL_CERT_FILE", str(one))


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    """No test sees the user's keys, addresses or cache. All share what has been decoded, which is keyed by content."""
    for name in list(os.environ):
        if name.startswith(("GOOGLE_", "GEMINI_", "OPENAI_", "ANTHROPIC_", "OPENROUTER_", "LOCAL_API", "VLLM_API")):
            monkeypatch.delenv(name)
    cache = tmp_path / "cache"
    cache.mkdir()
    for part in ("frames", "videos"):
        (common := tmp_path_factory.getbasetemp() / part).mkdir(exist_ok=True)
        (cache / part).symlink_to(common)
    monkeypatch.setenv("APIEVAL_CACHE_DIR", str(cache))
    monkeypatch.setenv("APIEVAL_DATA_DIR", str(tmp_path / "fetched"))
    monkeypatch.chdir(tmp_path)
    for module, name, value in IMPATIENCE:
        monkeypatch.setattr(module, name, value)


@pytest.fixture(autouse=True)
def quick(request, monkeypatch):
    if request.path.parent.name != "real" and not request.node.get_closest_marker("no_shortcuts"):
        shortcuts.take(monkeypatch)


@pytest.fixture(scope="session")
def _fake_server():
    server = Fake()
    with running(server) as server.url:
        yield server


@pytest.fixture
def fake(_fake_server, monkeypatch):
    wait_until(lambda: not _fake_server.in_flight)
    _fake_server.reset()
    _fake_server.crashes.clear()
    for name in KEYS:
        monkeypatch.setenv(name, KEY)
    yield _fake_server
    assert not _fake_server.crashes, _fake_server.crashes[0]


@pytest.fixture(scope="session")
def questions(tmp_path_factory):
    """Twelve questions, each on its own clip. The fake's model gets eight right."""
    return clips.write_questions(tmp_path_factory.mktemp("questions"), 12)


@pytest.fixture(scope="session")
def many_questions(tmp_path_factory):
    return clips.write_questions(tmp_path_factory.mktemp("many"), 120, clips=12)


@pytest.fixture
def tiny_tvbench(monkeypatch, fake):
    """Stands in for the whole benchmark, with one question a task."""
    for name, task in TVBENCH.tasks.items():
        monkeypatch.setitem(TVBENCH.tasks, name, replace(task, count=1))
    for clip, task in enumerate(TVBENCH_COUNTS):
        clips.make(Path(f"TVBench/video/{task}/a.mp4"), clip)
        row = {"video": "a.mp4", "question": "?", "candidates": list("0123"), "answer": str(clip % 4)}
        clips.write_lines(Path(f"TVBench/json/{task}.json"), [[row]])


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def folder(self):
        return Path(self.json["out"])

    @property
    def rows(self):
        return clips.read_lines(self.folder / "ledger.jsonl")


@pytest.fixture
def cli(capsys):
    def call(*words, expect=0):
        capsys.readouterr()
        outcome = Outcome(main([str(word) for word in words]), *capsys.readouterr())
        assert expect is None or outcome.status == expect, outcome.err
        return outcome

    return call


@pytest.fixture
def aimed(fake, questions):
    """The flags that point a command at the fake server."""

    def flags(provider="openai", benchmark=questions):
        return ["--provider", provider, "--base-url", fake.base_url(provider), "--benchmark", benchmark]

    return flags


@pytest.fixture
def run(cli, aimed, questions):
    def call(*words, provider="openai", benchmark=questions, expect=0):
        return cli("run", *aimed(provider, benchmark), "--json", *words, expect=expect)

    return call


@pytest.fixture
def spawn():
    """Starts the command as a process of its own. `prelude` is code for it to run first."""
    started = []

    def start(*words, prelude=""):
        started.append(Command(list(map(str, words)), prelude))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)
