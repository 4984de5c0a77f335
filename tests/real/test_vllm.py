"""The bodies that we send, read by vLLM's own request model and frame loader. Neither needs a GPU."""

import json
import subprocess
from pathlib import Path

import pytest
from PIL import Image

from tests import clips
from tests.conftest import needed


@pytest.mark.timeout(900)
def test_vllm_keeps_every_frame_and_the_rate_and_knows_every_field(run, fake, tmp_path):
    python = needed("APIEVAL_TEST_VLLM_PYTHON", "the Python of an environment that has vLLM")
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

    subprocess.run([python, "-I", Path(__file__).with_name("inside_vllm.py"), tmp_path], check=True)

    kept = {name: [clips.read(Image.open(p)).time for p in sorted((tmp_path / name).iterdir())] for name in bodies}
    assert kept == times
    assert [len(kept[name]) for name in bodies] == [40, 50, 32]
    common = {"samples_again": False, "ignored_fields": [], "constrained": True}
    assert json.loads((tmp_path / "loaded.json").read_text()) == {
        "letter": common | {"fps": 2, "thinking": False},
        "list": common | {"fps": 2.5, "thinking": True},
        "bare": common | {"fps": 1, "thinking": False},
    }
