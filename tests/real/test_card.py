"""Qwen3-VL's published settings, against its authors' own library and through vLLM's own front end."""

import json
import random
import subprocess
from pathlib import Path

import pytest

from apieval.media.plan.layout import lay_out
from tests import clips
from tests.benchmarks.card import CARD, write_card
from tests.real.servers import installed
from tests.real.test_vllm import FRONT_END, grid, own_server, seen  # noqa: F401
from tests.settings.test_protocol_settings import QWEN, clip_of

pytestmark = pytest.mark.timeout(1800)
LIKE = ["--like", "Qwen3-VL-8B-Instruct"]
BUDGET = {"fps": 2, "max_frames": 2048, "total_pixels": 224_000 * 32 * 32, "max_pixels": 640 * 32 * 32}


def by_the_library(videos):
    """The count, width and height of frames, for each video's frames, rate and size."""
    command = [installed("vllm/bin/python"), "-I", Path(__file__).with_name("inside_qwen_vl_utils.py")]
    elements = json.dumps([BUDGET | {"facts": facts} for facts in videos])
    return json.loads(subprocess.run(command, input=elements, check=True, stdout=subprocess.PIPE, text=True).stdout)


def served():
    return ["--model", installed("toys/qwen"), "--serve", "vllm", "--engine-env", FRONT_END]


def test_any_clip_gets_the_librarys_count_and_size():
    dice = random.Random(0)
    sizes = [(1280, 720), (1920, 1080), (640, 360), (320, 240), (720, 1280), (854, 480), (64, 48)]
    videos = [(seconds * 25, 25, size) for seconds in (10, 300, 3600) for size in sizes]
    for _ in range(500):
        size = dice.randint(64, 2000), dice.randint(64, 2000)
        videos.append((round(10 ** dice.uniform(0.5, 5.3)), dice.choice([5, 24, 29.97, 60]), size))
    ours = [lay_out([clip_of(frames / rate, size, rate)], QWEN).sizes for frames, rate, size in videos]
    assert [[len(sizes), *sizes[0]] for sizes in ours] == by_the_library(videos)


def test_ten_seconds_five_minutes_and_an_hour_reach_the_model_as_the_library_makes_them(cli, seen):  # noqa: F811
    videos = [(10 * 5, 5, (1280, 720)), (300 * 3, 3, (320, 180)), (3600, 1, (64, 48))]
    for number, (frames, rate, size) in enumerate(videos):
        clips.make(Path(f"{number}.mp4"), 1, frames // rate, rate, size, options={"preset": "ultrafast"})
    asked = [{"video": f"{n}.mp4", "question": "Which?", "candidates": ["x", "y"], "answer": "y"} for n in range(3)]
    clips.write_lines(Path("questions.jsonl"), asked)
    like = Path("like.toml")
    like.write_text(
        '[settings]\nprovider = "local"\nmedia = "video"\neffort = "none"\nfps = 2\nmax_frames = 2048\n'
        'spacing = "qwen"\npatch = 32\nvideo_tokens = 224_000\nframe_tokens = 640\nmin_frame_tokens = 128'
    )
    result = cli("run", "--like", like, *served(), "--benchmark", "questions.jsonl", "--concurrency", 1, "--json")
    wanted = by_the_library(videos)
    assert sorted([row["media"][name] for name in ("frames", "width", "height")] for row in result.rows) == wanted
    assert sorted([2 * pairs, 16 * across, 16 * down] for pairs, down, across in map(grid, seen())) == wanted


def test_one_command_runs_the_whole_card_and_another_gives_its_table(cli, fake, seen, monkeypatch):  # noqa: F811
    write_card()
    monkeypatch.setenv("OPENAI_BASE_URL", fake.base_url("openai"))
    fake.model = lambda seen: "yes"
    result = cli("run", *LIKE, *served(), "--benchmark", "published", "--judge", "gpt-6-luna", "--json")
    runs = result.json["runs"]
    assert (tuple(run["benchmark"] for run in runs), result.err.count("Starting vllm")) == (CARD, 1)
    assert all(run["finished"] and run["published"]["ours"].keys() == run["published"]["scores"].keys() for run in runs)
    assert fake.served
    # Intervals of 4 and 8 s at 2 fps, and 8 s at 4. Enlarged from 64x48 to 448x320, a pair of frames has 140 tokens.
    assert {line["media"][0]["tokens"] for line in seen()} == {4 * 140, 8 * 140, 16 * 140}
    assert [item["kind"] for line in seen() for item in line["media"][1:]] == ["image"]
    (row,) = cli("table", "runs", "--json").json["rows"]
    assert len(row["cells"]) == 7


def test_a_server_with_a_smaller_budget_says_so_and_shrinks_nothing(cli):
    write_card(["videomme"])
    clips.make(next(Path().glob("*/data/def.mkv")), seconds=30, size=(1280, 720), options={"preset": "ultrafast"})
    with own_server("qwen") as aim:
        result = cli("run", *LIKE, *aim, "--model", "mine", "--benchmark", "videomme", "--json", expect=3)
    assert "Raise the server's --max-num-batched-tokens" in result.json["stopped"]["message"]
    assert not Path("seen.jsonl").exists()
