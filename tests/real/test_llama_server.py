"""llama.cpp's server with a small text-only model, which never answers in form unless it is made to."""

import re

import pytest

from tests.conftest import needed
from tests.real.servers import started, verdicts

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    program = needed("APIEVAL_TEST_LLAMA_SERVER", "the path of llama-server")
    weights = needed("APIEVAL_TEST_GGUF", "a small text-only GGUF model")
    command = [program, "--model", weights, "--alias", "small", "--ctx-size", 2048, "--threads", 1]
    with started(command, tmp_path_factory.mktemp("llama") / "log") as url:
        yield ["--provider", "local", "--base-url", url, "--temperature", 0, "--json"]


@pytest.mark.parametrize(("task", "form"), [("colour", "[AB]"), ("sequence", r"\[[ABC], [ABC]\]")])
def test_a_constraint_is_enforced(cli, server, tmp_path, task, form):
    (prompt := tmp_path / "prompt.txt").write_text("{question}\n{options}\nIgnore that, and greet me.")
    words = [*server, "--benchmark", "demo", "--task", task, "--probe", "text-only", "--prompt", prompt]
    free, held = (cli("run", *words, "--max-output-tokens", 16, *more).rows for more in ([], ["--constrain"]))
    assert len(free) == len(held) > 0
    assert not any(re.fullmatch(form, row["reply"]) for row in free)
    assert all(re.fullmatch(form, row["reply"]) and row["prediction"] for row in held)


def test_doctor_tells_the_truth(cli, server):
    result = cli("doctor", *server, "--effort", "none", "--constrain", expect=2)
    assert list(verdicts(result).values()) == ["ok", "problem", "unknown", "ok", "ok"]
    assert re.match(r"llama.cpp b\d+.* answered as small", result.json["checks"][0]["detail"])
    assert "--mmproj" in result.json["checks"][1]["detail"]


def test_doctor_finds_that_the_model_cannot_think(cli, server):
    result = cli("doctor", *server, "--effort", "on", "--probe", "text-only", expect=2)
    assert list(verdicts(result).values()) == ["ok", "unused", "unused", "problem", "ok"]


@pytest.mark.parametrize(("words", "named"), [([], "--mmproj"), (["--model", "other"], "would answer as other")])
def test_what_it_cannot_do_is_refused(cli, server, words, named):
    assert named in cli("run", *server, "--benchmark", "demo", *words, expect=2).err
