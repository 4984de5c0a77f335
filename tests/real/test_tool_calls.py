"""--strategy look-closer on a real llama-server. No small model both sees and calls tools, so two share the work."""

import contextlib
import json
from pathlib import Path

import httpx2
import pytest

from apieval.media.store.preparer import Prepared
from tests import clips
from tests.real.servers import installed, started

pytestmark = pytest.mark.timeout(900)
TEMPLATE = "gguf/llama_cpp_python-0.3.36/vendor/llama.cpp/models/templates/Qwen-Qwen2.5-7B-Instruct.jinja"
CALL = '<tool_call>\n{"name": "get_frames", "arguments": {"start": 3, "end": 9}}\n</tool_call>'


@contextlib.contextmanager
def serving(*, sees, takes_tools):
    words = ["--model", installed("gguf/m.gguf" if sees else "gguf/text.gguf"), "--alias", "small", "--jinja"]
    words += ["--mmproj", installed("gguf/quick.gguf")] if sees else []
    words += ["--chat-template-file", installed(TEMPLATE)] if takes_tools else []
    with started([installed("llama/bin/llama-server"), *words, "--ctx-size", 4096, "--threads", 1], Path("log")) as url:
        yield url


@pytest.fixture
def ask(cli, tmp_path):
    questions = clips.write_questions(tmp_path / "data", 1, seconds=12)
    Path("prompt.json").write_text(json.dumps({"look_closer": f"Call get_frames. Reply with only this:\n{CALL}"}))
    words = ["--provider", "local", "--benchmark", questions, "--prompt", "prompt.json", "--temperature", 0, "--json"]
    words += ["--strategy", "look-closer", "--frames", 2, "--max-turns", 2, "--look-frames", 2]
    return lambda *more, expect=0: cli("run", *words, "--max-output-tokens", 80, *more, expect=expect)


def test_a_tool_call_is_carried_out_and_its_frames_reach_a_model(cli, ask):
    # SmolLM2 makes the call. It takes no frames, so they are decoded and left out of its requests.
    with serving(sees=False, takes_tools=True) as url, pytest.MonkeyPatch.context() as patch:
        patch.setattr(Prepared, "load", lambda *_, **__: [])
        done = ask("--base-url", url, "--trust-server")
    (row,) = done.rows
    assert len(row["steps"]) == 2
    look = row["media"]["looks"][0]
    assert (look["tool"], json.loads(look["arguments"])) == ("get_frames", {"start": 3, "end": 9})
    assert row["media"]["times"] == [3, 9, 4.5, 7.5]
    # SmolVLM2 then gets the second request whole. Each of its four frames takes two tiles of 64 tokens.
    cli("show", done.folder, "q0", "--save", "saved")
    body = json.loads(Path("saved/request.json").read_text()) | {"max_tokens": 1, "stream": False}
    with serving(sees=True, takes_tools=True) as url:
        response = httpx2.post(f"{url}/chat/completions", json=body, timeout=600, trust_env=False)
    assert response.json()["usage"]["prompt_tokens"] > row["usage"]["input_tokens"] + 4 * 128


def test_a_chat_template_that_drops_tools_stops_the_run(ask):
    with serving(sees=True, takes_tools=False) as url:
        stopped = ask("--base-url", url, expect=2)
    assert ("drops `tools`" in stopped.err, stopped.json["counts"]["answered"]) == (True, 0)
