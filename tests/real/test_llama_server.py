"""llama.cpp's server with SmolVLM2, and with a text-only model that never answers in form unless it is made to."""

import contextlib
import re

import pytest

from tests import clips
from tests.real.servers import installed, started, verdicts

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    program, weights = installed("llama/bin/llama-server"), installed("gguf/text.gguf")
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


@contextlib.contextmanager
def seeing(log, projector, context):
    models = ["--model", installed("gguf/m.gguf"), "--mmproj", installed(f"gguf/{projector}.gguf"), "--alias", "see"]
    with started([installed("llama/bin/llama-server"), *models, "--ctx-size", context, "--threads", 1], log) as url:
        yield url


def ask(cli, *words, expect=0):
    return cli("run", "--provider", "local", "--temperature", 0, "--json", *words, expect=expect)


def test_the_model_names_a_colour(cli, tmp_path):
    with seeing(tmp_path / "log", "p", 2048) as url:
        words = ["--benchmark", "demo", "--task", "colour", "--limit", 2, "--frames", 1, "--max-output-tokens", 16]
        assert ask(cli, "--base-url", url, *words).json["micro"] == 100


def test_the_whole_demo_runs_without_a_false_stop(cli, tmp_path):
    # With its encoder cut to one layer, the model may write until the limit.
    with seeing(tmp_path / "log", "quick", 8192) as url:
        done = ask(cli, "--base-url", url, "--benchmark", "demo", "--max-output-tokens", 8)
    assert (len(done.rows), done.json["stopped"], done.json["counts"]["failed"]) == (12, None, 0)


def test_slots_that_share_a_small_context_are_never_overfilled(cli, tmp_path):
    questions = clips.write_questions(tmp_path / "data", 6, size=(320, 240))
    with seeing(tmp_path / "log", "quick", 512) as url:
        words = ["--base-url", url, "--benchmark", questions, "--max-output-tokens", 8, "--concurrency", 4]
        rows = ask(cli, *words, "--frames", 2).rows
        too_long = ask(cli, *words, "--frames", 4, expect=3)
    assert [row["attempts"] for row in rows] == [1] * 6
    assert min(row["usage"]["input_tokens"] for row in rows) > 512 / 2
    assert "failed to find a memory slot" not in (tmp_path / "log").read_text()
    assert (len(too_long.rows), "--ctx-size" in too_long.json["stopped"]["message"]) == (1, True)


def test_a_reply_that_the_context_cuts_is_not_scored(cli, server, tmp_path):
    (prompt := tmp_path / "prompt.txt").write_text("{question} {options}" + " one" * 1950)
    words = ["--benchmark", "demo", "--limit", 1, "--probe", "text-only", "--prompt", prompt]
    (row,) = cli("run", *server, *words, "--extra-body", '{"ignore_eos": true}', expect=3).rows
    assert (row["status"], "cut by the context" in row["error"]) == ("failed", True)


def test_replicas_share_a_run_and_other_weights_are_refused(cli, server, tmp_path):
    def command(weights):
        model = ["--model", installed(f"gguf/{weights}.gguf"), "--alias", "small", "--ctx-size", 2048, "--threads", 1]
        return [installed("llama/bin/llama-server"), *model]

    words = [*server, "--benchmark", "demo", "--probe", "text-only", "--max-output-tokens", 4]
    with started(command("text"), tmp_path / "log") as twin:
        assert len(cli("run", *words, "--base-url", twin).rows) == 12
    assert 0 < (tmp_path / "log").read_text().count("total time") < 12
    with started(command("m"), tmp_path / "log") as other:
        assert "have different weights" in cli("run", *words, "--base-url", other, expect=2).err
