"""vLLM's own flag parser, API server, media loaders, processors and reasoning parsers, with a scripted reply.

The models are toys: each has its family's real config and processor classes, and no weights.
"""

import contextlib
import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from apieval.benchmarks import leaderboard
from apieval.settings import protocols
from apieval_providers.catalogue import families
from tests import clips
from tests.real.servers import installed, started, verdicts

pytestmark = pytest.mark.timeout(900)
FRONT_END = Path(__file__).with_name("vllm_front_end")
TRUSTING = "--engine-args=--trust-remote-code"


@pytest.fixture(autouse=True)
def seen(tmp_path, monkeypatch):
    """Gives what has reached the model."""
    monkeypatch.setenv("STUB_PYTHON", str(installed("vllm/bin/python")))
    monkeypatch.setenv("STUB_LOG", str(log := tmp_path / "seen.jsonl"))
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    return lambda: clips.read_lines(log)


@pytest.fixture
def question(tmp_path):
    """One whose answer is B, as the script's is."""

    def make(seconds=10, size=(320, 240)):
        clips.make(tmp_path / "clip.mp4", seconds=seconds, size=size, options={"preset": "ultrafast"})
        row = {"video": "clip.mp4", "question": "Which?", "candidates": ["x", "y"], "answer": "y"}
        return ["--benchmark", clips.write_lines(tmp_path / "question.jsonl", [row]), "--json"]

    return make


@pytest.fixture
def serve(cli):
    def call(row, toy, *words, command="run", expect=0):
        aim = ["--like", row, "--model", installed(f"toys/{toy}"), "--serve", "vllm", "--engine-env", FRONT_END]
        return cli(command, *aim, *words, expect=expect)

    return call


@contextlib.contextmanager
def own_server(toy, *flags):
    command = [FRONT_END / "vllm", "serve", installed(f"toys/{toy}"), "--served-model-name", "mine", *flags]
    with started([*command, "--trust-request-mm-kwargs"], Path("log")) as url:
        yield ["--provider", "local", "--base-url", url, "--media", "video"]


def grid(line):
    return line["media"][0]["video_grid_thw"]


def test_a_rows_token_budget_keeps_qwens_frames_at_their_size(serve, question, seen):
    (row,) = serve("Qwen3-VL-4B", "qwen", *question(20, (448, 448))).rows
    # Frames go in pairs and patches have 16 pixels. That is 15,680 tokens, and the default budget is 12,288.
    assert (grid(seen()[0]), row["correct"], "warnings" in row) == ([80, 28, 28], True, False)


def test_one_engine_serves_every_probe_and_takes_a_single_frame(serve, question, seen):
    result = serve("Qwen3.5-27B Thinking", "qwen3_5", "--constrain", *question(), command="probe")
    assert result.err.count("Starting vllm") == 1
    assert [line["media"] and grid(line)[0] for line in seen()[:3]] == [10, [], 1]
    (row,) = clips.read_lines(Path(result.json["runs"][0], "ledger.jsonl"))
    assert (row["reply"].strip(), row["thoughts"][:8]) == ("B", "At first")


def test_glm_gets_six_frames_a_second_of_a_short_clip_greedily(serve, question, seen):
    assert serve("GLM-4.6V", "glm", *question()).json["micro"] == 100
    assert (grid(seen()[0])[0], seen()[0]["temperature"]) == (30, 0)


def test_gemma_gets_sixty_frames_and_is_scored_on_its_answer(serve, question, seen):
    (row,) = serve("Gemma4-31B Thinking", "gemma", *question(60)).rows
    assert (row["reply"], row["thoughts"][:8]) == ("B", "At first")
    assert seen()[0]["prompt"].count("<|image>") == 60


def test_internvl_starts_once_its_code_is_allowed(serve, question, seen):
    assert "--trust-remote-code" in serve("InternVL3.5-8B", "internvl", *question(), expect=2).err
    assert serve("InternVL3.5-8B", "internvl", *question(), TRUSTING).json["micro"] == 100
    assert seen()[0]["media"][0]["tokens"] == 16 * 256


def test_eagle_gets_images(serve, question, seen):
    assert serve("Eagle2.5-8B", "eagle", *question(3, (448, 448)), TRUSTING).json["micro"] == 100
    assert [(item["kind"], item["tokens"]) for item in seen()[0]["media"]] == [("image", 256)] * 6


def test_video_r1_gets_its_thirty_two_frames(serve, question, seen):
    (row,) = serve("Video-R1", "video-r1", *question(20)).rows
    assert (grid(seen()[0])[0], row["reply"]) == (16, "B")


def test_minicpm_gets_a_frame_a_second(serve, question, seen):
    assert serve("MiniCPM-V-4.7-35B-A3B", "minicpm", *question()).json["micro"] == 100
    assert seen()[0]["prompt"].count("<image>") == 10


def test_plm_takes_no_video_as_its_row_says(serve, question):
    assert "takes no video. Use --media frames." in serve("PLM-8B", "plm", *question(), expect=2).err


def test_gemmas_thoughts_are_kept_apart_on_a_server_without_its_flags(cli, question):
    with own_server("gemma") as aim:
        aim += ["--effort", "on"]
        (row,) = cli("run", *aim, *question()).rows
        assert (row["reply"], row["thoughts"][:8]) == ("B", "At first")
        stripped = ["--extra-body", '{"skip_special_tokens": true}']
        assert "--reasoning-parser gemma4" in cli("run", *aim, *question(), *stripped, expect=2).err
        (row,) = cli("run", *aim, *question(40), "--fps", 1, expect=3).rows
        assert "Raise the server's --max-num-batched-tokens" in row["error"]


def test_a_parser_that_swallows_answers_and_a_budget_that_shrinks_frames_are_named(cli, question, seen, monkeypatch):
    monkeypatch.setenv("STUB_ANSWER", "It turns left, so the answer is B")
    # As in the checkpoints that cannot think, the template opens no thoughts.
    Path("plain.jinja").write_text(installed("toys/qwen/chat_template.jinja").read_text().partition("{{ '<think>")[0])
    with own_server("qwen", "--reasoning-parser", "qwen3", "--chat-template", "plain.jinja") as aim:
        assert "Give --effort none" in cli("run", *aim, *question(), expect=2).err
        assert verdicts(cli("doctor", *aim, "--json", expect=2))["thinking switch"] == "problem"
        result = cli("run", *aim, "--effort", "none", *question(30, (1280, 720)))
    assert (result.json["micro"], grid(seen()[-1])) == (100, [30, 480 // 16, 832 // 16])
    assert "The server shrank them" in " ".join(result.json["notes"])


def commands_of_the_rows(cli, engine, engine_env, question):
    """For each row that --serve can start, the words after the program."""
    commands = []
    for row in protocols.from_source(leaderboard.ADDRESS):
        if (family := families.of_checkpoint(row.model)).title and not row.unservable:
            media = [] if engine == "vllm" or family.sglang_video else ["--media", "frames"]
            aim = ["--like", row.title, "--serve", engine, "--engine-env", engine_env, "--gpus", 2, *media]
            told = cli("run", *aim, *[TRUSTING] * family.remote_code, *question, "--dry-run").err
            commands.append(shlex.split(told.partition("A real run starts: ")[2].splitlines()[0])[1:])
    assert len(commands) == 31
    return commands


def test_vllm_keeps_every_frame_and_the_rate_and_knows_every_field_and_flag(cli, run, fake, question, tmp_path):
    commands = commands_of_the_rows(cli, "vllm", FRONT_END, question())
    (tmp_path / "commands.json").write_text(json.dumps(commands))
    letter = clips.write_questions(tmp_path / "data", 1, seconds=20)
    sequence = clips.write_lines(letter.with_name("list.jsonl"), [clips.read_lines(letter)[0] | {"answer": ["1", "0"]}])
    fake.server, bodies, times = "vllm", {}, {}
    for name, questions, words in [
        ("letter", letter, ["--effort", "none"]),
        ("list", sequence, ["--effort", "high", "--frames", 50]),
    ]:
        (row,) = run("--media", "video", "--constrain", *words, provider="local", benchmark=questions).rows
        bodies[name], times[name] = fake.served[-1].body, row["media"]["times"]
    # Without our settings it must lose frames, as the fake does, or this test would show nothing.
    bodies["bare"] = {name: value for name, value in bodies["letter"].items() if name != "media_io_kwargs"}
    times["bare"] = times["letter"][:32]
    (tmp_path / "bodies.json").write_text(json.dumps(bodies))

    inside = [installed("vllm/bin/python"), "-I", Path(__file__).with_name("inside_vllm.py"), tmp_path]
    subprocess.run(inside, check=True, env=os.environ | {"VLLM_TARGET_DEVICE": "cpu", "HF_HUB_OFFLINE": "1"})

    assert json.loads((tmp_path / "parsed.json").read_text()) == [words[1] for words in commands]
    kept = {name: [clips.read(Image.open(p)).time for p in sorted((tmp_path / name).iterdir())] for name in bodies}
    assert kept == times
    assert [len(kept[name]) for name in bodies] == [40, 50, 32]
    common = {"samples_again": False, "ignored_fields": [], "constrained": True}
    assert json.loads((tmp_path / "loaded.json").read_text()) == {
        "letter": common | {"fps": 2, "thinking": False},
        "list": common | {"fps": 2.5, "thinking": True},
        "bare": common | {"fps": 1, "thinking": False},
    }


def test_apieval_reaches_openai_from_vllms_environment(fake, aimed):
    words = [installed("vllm/bin/apieval"), "run", *aimed(), "--out", "run", "--json"]
    assert json.loads(subprocess.run(words, check=True, capture_output=True).stdout)["counts"]["answered"] == 12
