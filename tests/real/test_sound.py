"""Sound through `transformers serve`, to an untrained model. That model takes no frames, so this tests the client."""

import subprocess
from pathlib import Path

import pytest

from tests import clips
from tests.conftest import needed
from tests.real.servers import started, verdicts

pytestmark = pytest.mark.timeout(1200)
TEXT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BRIEFLY = ["--provider", "local", "--audio", "--frames", 2, "--max-output-tokens", 16, "--json"]
# Qwen2-Audio's.
TOKENS_A_SECOND = 25


@pytest.fixture(scope="module")
def programs():
    return needed("APIEVAL_TEST_ENGINE_ENV", "a Python environment that has `transformers serve` and librosa") / "bin"


@pytest.fixture(scope="module")
def listener(programs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("listener")
    subprocess.run([programs / "python", Path(__file__).with_name("make_listener.py"), folder], check=True)
    return folder


@pytest.fixture(scope="module")
def server(programs, tmp_path_factory):
    command = [programs / "transformers", "serve", "--device", "cpu", "--dtype", "float32"]
    with started(command, tmp_path_factory.mktemp("transformers") / "log") as url:
        yield ["--base-url", url, *BRIEFLY]


@pytest.fixture
def cuts():
    clips.make(Path("a.mp4"), seconds=6, sound="tone")
    row = {"video": "a.mp4", "question": "What is heard?", "candidates": ["a tone", "rain"], "answer": "a tone"}
    return ["--benchmark", clips.write_lines(Path("cuts.jsonl"), [row | {"id": end, "end": end} for end in (1, 4)])]


def test_the_sound_of_each_cut_reaches_the_model(cli, server, listener, cuts):
    # The server leaves out the frames, which would otherwise stop the run.
    result = cli("run", *server, "--model", listener, *cuts, "--trust-server")
    tokens = {row["id"]: row["usage"]["input_tokens"] for row in result.rows}
    assert tokens["4"] - tokens["1"] == 3 * TOKENS_A_SECOND
    assert "drops the sound" not in result.err


def test_doctor_finds_that_the_model_keeps_only_30_seconds(cli, server, listener):
    result = cli("doctor", *server, "--model", listener, expect=2)
    (check,) = [check for check in result.json["checks"] if check["check"] == "sound arrives"]
    assert check["detail"].startswith("short sound arrives") and "all of it after 30 s" in check["detail"]


def test_a_server_that_drops_the_sound_in_silence_is_caught(cli, server, cuts):
    result = cli("run", *server, "--model", TEXT_MODEL, *cuts, expect=2)
    assert "the server drops the sound" in result.err
    assert verdicts(cli("doctor", *server, "--model", TEXT_MODEL, expect=2))["sound arrives"] == "problem"
