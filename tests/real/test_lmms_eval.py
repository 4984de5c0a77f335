"""The real lmms-eval, once by its own command and once under apieval, on local data and one loopback model."""

import json
import os
import signal
import subprocess
import zlib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet
import pytest

from tests import clips
from tests.conftest import PRICE, wait_until
from tests.fake.chat import MODEL
from tests.fake.core import KEY
from tests.real.servers import installed

pytestmark = pytest.mark.timeout(1800)

OF_THE_LOGS = [
    *("videomme", "videomme_w_subtitle", "mvbench_action_sequence", "mvbench_moving_count", "vsibench"),
    *("longvideobench_val_v", "longvideobench_val_i", "temporal_grounding_charades"),
    *("tempcompass_multi_choice", "tempcompass_yes_no", "tempcompass_caption_matching"),
]
NOT_BUILT_IN = ["perceptiontest_val_mc", "vitatecs_direction", "timescope"]
TASKS = [*OF_THE_LOGS, *NOT_BUILT_IN]
SIZES = [(64, 48), (96, 54), (64, 96), (640, 360), (1280, 720)]
JUDGE_PATH = "/v1/judge"


def model(seen):
    """Its reply depends on the exact prompt, and is well-formed, so that no task asks its judge."""
    draw = zlib.crc32(seen.text.encode())
    if "yes or no" in seen.text:
        return ("yes", "no")[draw % 2]
    if "stand-in action" in seen.text:
        return f"The event happens in {draw % 20} - {draw % 20 + 12} seconds."
    if "Option 1" in seen.text:
        return f"Option {1 + draw % 2}"
    return "AB"[draw % 2] if "A." in seen.text or "A)" in seen.text or "A:" in seen.text else str(1 + draw % 5)


class LocalData:
    """lmms-eval looks for a data set in the working folder first, and for its videos under HF_HOME."""

    def __init__(self, folder):
        self.folder, self.home = folder, folder / "hub"
        self._configs, self._clips = defaultdict(list), 0

    def add(self, data_set, config, split, rows, video, sizes=SIZES[:3]):
        place = self.folder / data_set
        clips.write_lines(place / f"{config}.jsonl", rows)
        self._configs[data_set].append(
            {"config_name": config, "data_files": [{"split": split, "path": f"{config}.jsonl"}]}
        )
        (place / "README.md").write_text(f"---\nconfigs: {json.dumps(self._configs[data_set])}\n---\n")
        for path in (self.home / video.format(**row) for row in rows):
            if not path.exists():
                self._clips += 1
                clips.make(path, self._clips, 3 + self._clips % 7 * 0.3, size=sizes[self._clips % len(sizes)])


def add_logged_tasks(data, annotations):
    def rows(name):
        if name.endswith(".parquet"):
            return pyarrow.parquet.read_table(annotations / name).to_pylist()
        return (
            clips.read_lines(annotations / name) if name.endswith("l") else json.loads((annotations / name).read_text())
        )

    table = "test-00000-of-00001.parquet"
    videomme = rows(f"videomme/videomme/{table}")
    data.add("lmms-eval/Video-MME", "videomme", "test", videomme, "videomme/data/{videoID}.mp4", SIZES[3:])
    (data.home / "videomme/subtitle").mkdir()
    cue = '1\n00:00:00,500 --> 00:00:02,000\n<font color="white" size=".72c">A made-up {line}</font>\n'
    (data.home / f"videomme/subtitle/{videomme[0]['videoID']}.srt").write_text(cue)
    for name, folder in (("action_sequence", "star/Charades_segment"), ("moving_count", "clevrer/video_validation")):
        data.add(
            "OpenGVLab/MVBench", name, "train", rows(f"mvbench/json/{name}.json"), f"mvbench_video/{folder}/{{video}}"
        )
    for name in ("multi-choice", "yes_no", "caption_matching", "captioning"):
        own = rows(f"tempcompass/{name}/{table}")
        data.add("lmms-eval/TempCompass", name, "test", own, "tempcompass/videos/{video_id}.mp4")
    charades = rows(f"charades_sta/data/{table}")
    data.add("lmms-eval/charades_sta", "default", "test", charades, "charades_sta/Charades_v1_480/{video}")
    data.add(
        "nyu-visionx/VSI-Bench", "full", "test", rows("vsibench/test.jsonl"), "vsibench/{dataset}/{scene_name}.mp4"
    )
    long = [row | {"duration": 3.0} for row in rows("longvideobench/validation-00000-of-00001.parquet")]
    data.add(
        "longvideobench/LongVideoBench", "default", "validation", long, "datasets/longvideobench/videos/{video_path}"
    )
    for row in long:
        start = row["starting_timestamp_for_subtitles"]
        cues = [{"timestamp": [start + 0.5, start + 1.5], "text": "A made-up line."}]
        clips.write_lines(data.home / "datasets/longvideobench/subtitles" / row["subtitle_path"], [cues])


def add_other_tasks(data):
    """Synthetic rows, with each task's columns."""
    perception = [
        {"video_name": f"v{n}", "question": f"Case {n}?", "question_id": n, "options": ["up", "down", "still"]}
        | {"answer_id": n % 3, "area": "physics", "reasoning": "descriptive", "tag": ["motion"]}
        for n in range(5)
    ]
    videos = "perceptiontest_val/videos/{video_name}.mp4"
    data.add("lmms-eval/PerceptionTest_Val", "mc_question_val", "validation", perception, videos)
    captions = [
        {"src_dataset": "made", "video_name": f"{n}.mp4", "aspect": "Direction"}
        | {"caption": f"ball {n} rolls left", "counterfactual": f"ball {n} rolls right"}
        for n in range(5)
    ]
    data.add("lscpku/VITATECS", "Direction", "test", captions, "vitatecs/made/{video_name}")
    needles = [
        {"id": n, "video": f"{n}.mp4", "type": ("QA", "OCR")[n % 2], "length": 60}
        | {"input": f"Needle {n}?\nA. one\nB. two", "answer": "AB"[n // 3]}
        for n in range(5)
    ]
    data.add("Apollo-LMMs/TimeScope", "default", "test", needles, "timescope/{video}")


class Plain(NamedTuple):
    figures: dict
    requests: list


@pytest.fixture(scope="module")
def data(shared_data, tmp_path_factory):
    installed("lmms-eval")
    made = LocalData(tmp_path_factory.mktemp("lmms"))
    add_logged_tasks(made, shared_data / "lmms_eval_logs/annotations")
    add_other_tasks(made)
    return made


@pytest.fixture(scope="module")
def variables(data, _fake_server):
    offline = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
    return offline | {"HF_HOME": str(data.home), "OPENAI_API_URL": _fake_server.url + JUDGE_PATH}


@pytest.fixture(scope="module")
def plain(data, variables, _fake_server):
    python = installed("lmms-eval/bin/python")
    _fake_server.reset()
    _fake_server.model = model
    _fake_server.flags["wants_key"] = True
    arguments = f"model={MODEL},base_url={_fake_server.base_url('chat')},api_key={KEY},max_retries=1"
    command = [python, "-m", "lmms_eval", "--model", "openai", "--model_args", arguments, "--tasks", ",".join(TASKS)]
    own = {name: os.environ[name] for name in ("PATH", "HOME")}
    done = subprocess.run(
        [*command, "--output_path", "logs"], cwd=data.folder, env=own | variables, capture_output=True, text=True
    )
    # It exits with 0 when it fails.
    results = list(data.folder.glob("logs/*/*_results.json"))
    assert results, done.stdout + done.stderr
    figures = {
        task: {
            name.removesuffix(",none"): value
            for name, value in found.items()
            if isinstance(value, int | float) and name.endswith(",none") and "stderr" not in name
        }
        for task, found in json.loads(results[0].read_text())["results"].items()
    }
    assert _fake_server.paths == ["POST /v1/chat/completions"] * len(_fake_server.served), done.stderr[-3000:]
    return Plain(figures, list(_fake_server.served))


@pytest.fixture
def words(data, variables, fake, monkeypatch, tmp_path):
    """The command that runs these tasks."""
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(data.folder)
    fake.model = model

    def command(*tasks):
        benchmarks = ",".join(f"lmms-eval:{task}" for task in tasks)
        server = ["--provider", "chat", "--base-url", fake.base_url("chat"), "--model", MODEL, *PRICE]
        places = ["--lmms-eval", installed("lmms-eval"), "--out", tmp_path / "out"]
        return ["run", "--benchmark", benchmarks, *server, *places, "--json"]

    yield command
    assert f"POST {JUDGE_PATH}" not in fake.paths


def all_but_frame_times(seen):
    [message] = seen.body["messages"]
    generation = [seen.body.get(name) for name in ("temperature", "top_p", "seed", "stop")]
    pictures = [(picture.format, picture.size) for picture in seen.pictures]
    return seen.codes[0].clip, seen.texts, seen.limit, generation, pictures, [p["type"] for p in message["content"]]


def test_the_figures_and_the_requests_are_those_of_a_plain_run(plain, words, cli, fake):
    runs = cli(*words(*TASKS)).json["runs"]
    figures = {run["benchmark"].removeprefix("lmms-eval:"): run["figures"] for run in runs}
    assert figures == plain.figures
    assert all(figures.values())
    for run in runs:
        own, headline = run["figures"][run["headline"]["name"]], run["headline"]["value"]
        assert min(abs(headline - own), abs(headline - 100 * own)) < 0.011
        print(run["benchmark"], run["headline"])
    assert [run["benchmark"] for run in runs if run["headline"]["low"] is None] == ["lmms-eval:vsibench"]

    ours, theirs = (
        sorted(served, key=lambda s: repr(all_but_frame_times(s))) for served in (fake.served, plain.requests)
    )
    assert list(map(all_but_frame_times, ours)) == list(map(all_but_frame_times, theirs))
    repeated = 0
    for our, their in zip(ours, theirs, strict=True):
        for place, (code, other) in enumerate(zip(our.codes, their.codes, strict=True)):
            # lmms-eval sometimes sends an earlier frame again.
            assert other in (code, *their.codes[:place])
            repeated += other != code
        assert len(set(our.codes)) == len(our.codes)
    print(f"{len(ours)} requests, in which lmms-eval repeated {repeated} frames")


def test_a_run_that_is_capped_and_then_killed_buys_nothing_twice(plain, words, cli, spawn, fake):
    command = [*words("vsibench"), "--concurrency", 1]
    assert cli(*command, "--max-cost", 0.017, expect=3).json["stopped"]["cause"] == "cap"
    capped = len(fake.served)
    assert 0 < capped < 7
    assert fake.bill <= 0.017
    fake.latency = lambda seen: 0 if len(fake.served) < capped + 2 else 3
    process = spawn(*command, "--max-cost", 1)
    wait_until(lambda: len(fake.served) == capped + 2, 600)
    os.kill(process.pid, signal.SIGKILL)
    fake.latency = lambda seen: 0
    assert cli(*command).json["figures"] == plain.figures["vsibench"]
    # Ten questions, and the request that was in flight.
    assert len(fake.served) == 11


def test_no_judge_is_reached(words, cli, fake):
    assert "tempcompass_captioning cannot run: it needs a judge" in cli(*words("tempcompass"), expect=2).err
    assert not fake.paths
    fake.model = lambda seen: "It is hard to tell."
    score = cli(*words("tempcompass_multi_choice"), expect=3).json
    assert (score["headline"], score["figures"], score["counts"]["answered"]) == (None, {}, 4)
    assert "asks a judge" in score["notes"][0]


def test_the_docs_count_the_tasks_that_are_accepted(words, cli):
    listed = cli("benchmarks", "--lmms-eval", installed("lmms-eval"), "--json").json["benchmarks"]
    refusals = [one["refusal"] or "" for one in listed]
    loading = sum(not refusal.startswith("it does not load") for refusal in refusals)
    page = " ".join((Path(__file__).parents[2] / "docs/switching.md").read_text().split())
    assert f"Of its {len(listed)} video tasks, {loading} load and {refusals.count('')} are accepted" in page
