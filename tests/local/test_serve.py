"""`--serve`, with a stand-in for each engine that passes requests on to the fake server."""

import json
import os
import signal
import subprocess
import sys

import pytest

from apieval.local import launch, watchdog
from tests import clips
from tests.conftest import wait_until
from tests.fake.core import error


def record_of(result):
    return json.loads((result.folder / "run.json").read_text())


@pytest.mark.parametrize("name", ["vllm", "sglang", "transformers"])
def test_the_engine_is_found_started_recorded_and_stopped(serve, engine, name):
    result = serve("--engine-args", "--dtype 'b float'", name=name)
    server, (start,) = record_of(result)["server"], engine.starts
    assert result.json["micro"] == 100
    assert (server["kind"], server["version"], server["command"]) == (name, "9.8.7", [name, *start["words"]])
    assert (engine.value("--host"), start["words"][-2:]) == ("127.0.0.1", ["--dtype", "b float"])
    assert str(engine.weights) in start["words"]
    assert start["variables"]["PATH"].startswith(f"{engine.env}/bin{os.pathsep}")
    wait_until(lambda: not engine.running(), 1)


def test_vllms_flags_fit_the_media(serve, engine, monkeypatch):
    serve("--frames", 6)
    assert json.loads(engine.value("--limit-mm-per-prompt")) == {"image": 6, "video": 0}
    assert "--trust-request-mm-kwargs" not in engine.starts[-1]["words"]
    monkeypatch.setenv("VLLM_MAX_MEDIA_PREPROCESSING_BYTES", "123")
    recorded = record_of(serve("--media", "video"))["server"]["variables"]
    assert json.loads(engine.value("--limit-mm-per-prompt")) == {"image": 0, "video": 1}
    assert "--trust-request-mm-kwargs" in engine.starts[-1]["words"]
    assert recorded == {"VLLM_MAX_MEDIA_REQUEST_DECODE_BYTES": "0", "VLLM_MAX_MEDIA_PREPROCESSING_BYTES": "123"}
    assert recorded.items() <= engine.starts[-1]["variables"].items()


def test_sglang_is_started_to_keep_every_frame_and_a_dry_run_knows_it(serve, engine, fake):
    words = ["--media", "video", "--fps", 8, "--max-frames", 2048]
    told = serve(*words, "--dry-run", name="sglang").err
    assert not engine.starts
    fake.flags |= json.loads(told.partition("--mm-process-config '")[2].partition("'")[0])
    serve(*words, name="sglang")
    assert json.loads(engine.value("--mm-process-config")) == {"video": fake.flags["video"]}
    assert len(fake.served[0].pictures) == 16


@pytest.mark.parametrize(
    ("gpus", "own", "added"),
    [
        (1, "", ""),
        (8, "", "--tensor-parallel-size 8"),
        (8, "--data-parallel-size 8", ""),
        (8, "--data_parallel_size=2", "--tensor-parallel-size 4"),
        (8, "-tp 2", "--data-parallel-size 4"),
        (8, "--tp-size 2 --pp-size 2", "--data-parallel-size 2"),
    ],
)
def test_every_gpu_is_used(serve, gpus, own, added):
    told = serve("--gpus", gpus, f"--engine-args={own} --seed 1", "--dry-run").err
    assert told.partition("--enable-prompt-tokens-details")[2].partition("--host")[0].strip() == added


@pytest.mark.parametrize(
    ("name", "words", "named"),
    [
        ("vllm", ["--gpus", 8, "--engine-args=-tp 3"], "--gpus 8"),
        ("vllm", ["--gpus", 8, "--engine-args=-tp 2 -dp 2"], "--gpus 8"),
        ("transformers", ["--gpus", 2], "vLLM or SGLang"),
        ("vllm", ["--engine-args=--host=localhost"], "loopback"),
        ("vllm", ["--engine-args=--api-key secret"], "VLLM_API_KEY"),
        ("vllm", ["--engine-args=--served_model_name x"], "--model"),
        ("vllm", ["--engine-args=--dtype 'auto"], "Quote it"),
        ("vllm", ["--effort", "on", "--constrain"], "--reasoning-parser"),
        ("vllm", ["--server", "sglang"], "pip install sglang"),
        ("vllm", ["--server", "ollama"], "--base-url"),
        ("transformers", ["--media", "video"], "--media frames"),
        ("transformers", ["--constrain"], "ignores constraints"),
        ("vllm", ["--media", "video", "--timestamps"], "--media frames"),
    ],
)
def test_bad_settings_are_refused_before_the_engine_starts(serve, engine, name, words, named):
    assert named in serve(*words, name=name, expect=2).err
    assert not engine.starts


def test_a_failed_start_shows_the_end_of_the_log(serve):
    told = serve("--engine-args=--crash", expect=2).err
    assert "vllm ended while starting" in told
    assert "part 99.\nCUDA out of memory" in told
    assert "part 0." not in told


def test_an_engine_that_never_answers_is_given_up(serve, monkeypatch):
    monkeypatch.setattr(launch, "START_DEADLINE_S", 0.5)
    assert "did not answer in 0.5 s" in serve("--engine-args=--hang", expect=2).err


def test_the_engine_is_stopped_after_an_error(serve, engine, fake):
    fake.fault = lambda seen: error(404, "The model does not exist.")
    serve(expect=2)
    assert engine.starts
    wait_until(lambda: not engine.running(), 1)


@pytest.mark.parametrize(
    ("moment", "number", "status"),
    [("starting", signal.SIGINT, 130), ("asking", signal.SIGINT, 130), ("asking", signal.SIGKILL, -signal.SIGKILL)],
)
def test_the_engine_is_stopped_however_apieval_ends(spawn, engine, fake, moment, number, status):
    fake.latency = lambda seen: 0.5
    words = ["--engine-args=--hang"] if moment == "starting" else ["--repeats", 50, "--concurrency", 1]
    process = spawn("run", *engine.flags(), *words)
    wait_until(lambda: engine.log.read_text().endswith("\n") if moment == "starting" else fake.arrived)
    assert len(engine.running()) == 2
    process.send_signal(number)
    assert process.wait(30) == status
    wait_until(lambda: not engine.running(), 5)


def test_an_engine_that_ignores_sigterm_is_killed():
    stubborn = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); print(flush=True); time.sleep(60)"
    impatient = f"import sys, {watchdog.__name__} as k; k.GRACE_S = 0.1; print(k.keep(sys.argv[1:]))"
    command = [sys.executable, "-c", impatient, sys.executable, "-c", stubborn]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert int(process.communicate(timeout=30)[0]) == -signal.SIGKILL


def test_answers_are_shared_only_while_the_weights_and_their_loading_are_the_same(serve, engine, fake, tmp_path):
    (template := tmp_path / "chat.jinja").write_text("first")
    words = [f"--engine-args=--chat-template {template}"]
    serve(*words)
    assert serve(*words, "--out", "again").rows[0]["cached"]
    (engine.weights / "model.safetensors").write_text("other")
    serve(*words)
    template.write_text("other")
    serve(*words)
    serve(f"{words[0]} --quantization fp8")
    assert len(fake.served) == 4


def test_a_hub_model_is_known_by_its_commit(serve, fake, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    stored, weights = tmp_path / "hub/models--fake--vlm", []
    for commit in ("a" * 40, "b" * 40):
        clips.write_lines(stored / "snapshots" / commit / "config.json", [{}])
        (stored / "refs").mkdir(exist_ok=True)
        (stored / "refs/main").write_text(commit)
        weights.append(record_of(serve(model="fake/vlm"))["settings"]["weights"])
    assert len(set(weights) - {None}) == 2
    assert record_of(serve("--engine-args=--revision v2", model="fake/vlm"))["settings"]["weights"] is None


def test_weights_that_change_while_loading_are_refused(serve, fake):
    assert "changed while vllm loaded it" in serve("--engine-args=--overwrite", expect=2).err
    assert not fake.arrived


def test_doctor_starts_the_engine_too(cli, engine):
    assert "vllm 9.8.7 answered" in cli("doctor", *engine.flags(), "--frames", 1).out
