"""SmolVLM-256M behind `transformers serve`. A frame takes it about five CPU seconds."""

import json
import shlex

import pytest

from apieval.cli.demo import ENGINE_ARGUMENTS, MODEL
from tests import clips
from tests.conftest import needed
from tests.real.servers import started, verdicts

pytestmark = pytest.mark.timeout(1200)
BRIEFLY = ["--temperature", 0, "--max-output-tokens", 256, "--concurrency", 1, "--json"]
PAIRS = [
    {"kinetics_pool.mp4": "a swimming pool", "cartoon.gif": "a cartoon"},
    {"ucf101_makeup.avi": "a woman putting on make-up", "big_buck_bunny_30s.webm": "grass and a stream"},
]


@pytest.fixture(scope="module")
def engine_env():
    return needed("APIEVAL_TEST_ENGINE_ENV", "a Python environment that has `transformers serve`")


@pytest.fixture(scope="module")
def server(engine_env, tmp_path_factory):
    command = [engine_env / "bin/transformers", "serve", MODEL, *shlex.split(ENGINE_ARGUMENTS)]
    with started(command, tmp_path_factory.mktemp("transformers") / "log") as url:
        yield ["--provider", "local", "--base-url", url, *BRIEFLY]


def test_the_model_that_we_start_gets_the_colours_right(cli, engine_env):
    serve = ["--serve", "transformers", "--engine-env", engine_env, f"--engine-args={ENGINE_ARGUMENTS}"]
    colours = ["--benchmark", "demo", "--task", "colour", "--frames", 1]
    result = cli("run", "--provider", "local", "--model", MODEL, *serve, *colours, *BRIEFLY)
    assert (result.json["tasks"]["colour"]["correct"], result.json["micro"]) == (4, 100)
    record = json.loads((result.folder / "run.json").read_text())
    assert record["server"]["version"].startswith("5.")
    assert record["settings"]["weights"]


def test_doctor_tells_the_truth(cli, server):
    result = cli("doctor", *server, "--frames", 3, "--effort", "on", "--constrain", expect=2)
    assert "transformers answered as" in result.json["checks"][0]["detail"]
    # The model cannot think.
    assert list(verdicts(result).values()) == ["ok", "ok", "ok", "problem", "problem"]


def test_the_server_does_ignore_a_constraint(cli, server):
    result = cli("doctor", *server, "--server", "plain", "--probe", "text-only", "--constrain", expect=2)
    assert "not obeyed" in result.json["checks"][-1]["detail"]


def test_the_model_answers_about_real_clips(cli, shared_data, server, tmp_path):
    videos = [path.name for path in sorted((shared_data / "clips").iterdir()) if path.suffix != ".md"]
    # A model this small manages two options. Each pair is asked of two clips, so a blind model fails.
    subjects = {name: subject for pair in PAIRS for name, subject in pair.items()}
    rows = [
        {"id": name, "video": name, "question": "What is shown?", "candidates": candidates}
        | {"answer": subjects.get(name, candidates[0])}
        for name in videos
        for candidates in [list(next((pair for pair in PAIRS if name in pair), PAIRS[0]).values())]
    ]
    questions = ["--benchmark", clips.write_lines(tmp_path / "real.jsonl", rows), "--videos", shared_data / "clips"]
    result = cli("run", *server, *questions, "--frames", 1)
    assert [row["status"] for row in result.rows] == ["answered"] * len(videos)
    assert {row["id"] for row in result.rows if row["correct"]} >= subjects.keys()
