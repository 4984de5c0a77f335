"""Ollama at its default context, with SmolVLM2 and with a text-only model."""

import io
import json
import os
import subprocess

import httpx2
import pytest

from apieval_providers.contract import Frames, ModelOptions, Request, asking
from apieval_providers.local.server import Local
from tests import clips
from tests.real.servers import free_port, installed, started, verdicts

pytestmark = pytest.mark.timeout(1200)
TEMPLATE = '''TEMPLATE """<|im_start|>{{ range .Messages }}User:{{ .Content }}<end_of_utterance>
{{ end }}Assistant:"""
PARAMETER stop <end_of_utterance>
PARAMETER num_thread 1
'''
FILES = {"see": ["m", "p"], "quick": ["m", "quick"], "text": ["text"]}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    program, home, port = installed("ollama/bin/ollama"), tmp_path_factory.mktemp("ollama"), free_port()
    env = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1", "HOME": str(home)}
    with started([program, "serve"], home / "log", env, port, "/api/version") as address:
        for name, files in FILES.items():
            (home / "Modelfile").write_text("".join(f"FROM {installed(f'gguf/{f}.gguf')}\n" for f in files) + TEMPLATE)
            subprocess.run([program, "create", name], cwd=home, env=os.environ | env, check=True, capture_output=True)
        yield address


@pytest.fixture
def ask(cli, url, tmp_path):
    question = clips.write_questions(tmp_path / "data", 1, seconds=10, size=(320, 240))

    def call(model, *words, expect=0, command="run"):
        aim = ["--provider", "local", "--base-url", url, "--model", model, "--benchmark", question]
        return cli(command, *aim, "--temperature", 0, "--max-output-tokens", 8, "--json", *words, expect=expect)

    return call


def rendered(url, server, frames):
    """What the model would be given, by Ollama's own account."""
    clips.draw(0, 0, (320, 240)).save(jpeg := io.BytesIO(), "JPEG")
    media = Frames([jpeg.getvalue()] * frames, 1, [f"{index} s" for index in range(frames)])
    request = Request(asking("Which?", media, examples=[("Why?", "B")]), 8, system="Be brief.")
    body = json.loads(Local(ModelOptions("quick", server=server)).body(request)) | {"_debug_render_only": True}
    body = {name: value for name, value in body.items() if name != "stream_options"} | {"stream": False}
    path = url.replace("/v1", "/api/chat") if server == "ollama" else f"{url}/chat/completions"
    return httpx2.post(path, json=body, timeout=300, trust_env=False).json()["_debug_info"]


def test_its_own_api_gives_the_same_prompt_and_keeps_the_frames_that_the_other_drops(url):
    assert rendered(url, "ollama", 3) == rendered(url, "plain", 3)
    assert [rendered(url, server, 20)["image_count"] for server in ("plain", "ollama")] == [5, 20]


def test_every_frame_reaches_the_model(ask):
    (two,), (twenty,) = (ask("quick", "--frames", count).rows for count in (2, 20))
    assert 130 < (twenty["usage"]["input_tokens"] - two["usage"]["input_tokens"]) / 18 < 140


def test_a_prompt_that_passes_the_context_gets_a_larger_one_or_is_refused(ask, tmp_path):
    # Each digit is a token, so this is longer than it looks.
    (prompt := tmp_path / "prompt.txt").write_text("{question} {options} " + "7" * 4200)
    words = ["--probe", "text-only", "--prompt", prompt]
    (row,) = ask("text", *words).rows
    assert (row["attempts"], row["usage"]["input_tokens"] > 4200) == (2, True)
    (row,) = ask("text", *words, "--extra-body", '{"options": {"num_ctx": 1024}}', expect=3).rows
    assert "Raise num_ctx" in row["error"]


def test_a_reply_that_the_context_cuts_is_not_scored(ask, tmp_path):
    (prompt := tmp_path / "prompt.txt").write_text("{question} {options} " + "7" * 256)
    words = ["--probe", "text-only", "--prompt", prompt]
    taken = ask("text", *words).rows[0]["usage"]["input_tokens"]
    prompt.write_text("{question} {options} " + "7" * (256 + 510 - taken))
    (row,) = ask("text", *words, "--extra-body", '{"num_ctx": 512, "stop": ["never"]}', expect=3).rows
    assert "Raise num_ctx" in row["error"]


def test_a_text_only_model_is_not_scored_blind(ask):
    assert "without vision" in ask("text", "--frames", 4, expect=2).err
    assert "does not see" in ask("text", "--frames", 4, "--server", "plain", expect=2).err
    assert "does not see" in " ".join(ask("text", "--frames", 4, "--trust-server").json["notes"])


def test_frames_that_its_openai_api_drops_stop_the_run(ask, tmp_path):
    questions = clips.write_questions(tmp_path / "two", 2, size=(320, 240))
    clips.make(tmp_path / "two/0.mp4", seconds=1, size=(320, 240))
    clips.make(tmp_path / "two/1.mp4", seconds=10, size=(320, 240))
    (tmp_path / "data").rename(tmp_path / "unused")
    questions.parent.rename(tmp_path / "data")
    assert "drops frames" in ask("quick", "--server", "plain", expect=2).err


def test_the_model_names_a_colour_under_a_constraint(cli, url):
    words = ["--benchmark", "demo", "--task", "colour", "--limit", 2, "--frames", 1, "--temperature", 0, "--constrain"]
    rows = cli("run", "--provider", "local", "--base-url", url, "--model", "see", *words, "--json").rows
    assert [json.loads(row["reply"])["answer"] for row in rows] == [row["gold"] for row in rows]


def test_doctor_tells_the_truth(ask):
    found = verdicts(ask("quick", "--frames", 6, "--effort", "none", "--constrain", command="doctor", expect=None))
    assert (found["key and model"], found["all frames arrive"]) == ("ok", "ok")
    assert "does not support thinking" in ask("quick", "--frames", 1, "--effort", "low", expect=2).err
