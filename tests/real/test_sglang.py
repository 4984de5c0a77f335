"""SGLang's flag parser, request parser and frame sampler. Its server does not start without a GPU."""

import json
import subprocess
from pathlib import Path

import pytest

from tests import clips
from tests.real.servers import installed
from tests.real.test_vllm import commands_of_the_rows

pytestmark = pytest.mark.timeout(900)


def test_sglang_takes_our_commands_and_requests_and_keeps_every_frame(cli, run, fake, tmp_path):
    question = clips.write_questions(tmp_path / "data", 1, seconds=20)
    commands = commands_of_the_rows(cli, "sglang", installed("sglang"), ["--benchmark", question])
    fake.server, fake.flags = "sglang", {"video": {"fps": 1000}}
    run("--media", "video", "--effort", "none", "--constrain", provider="local", benchmark=question)
    run("--media", "video", "--effort", "high", "--fps", 5, provider="local", benchmark=question)
    fake.flags = {"model_type": "gemma4"}
    run("--effort", "on", "--frames", 2, provider="local", benchmark=question)
    videos = [[len(seen.video.pictures), seen.rate] for seen in fake.served[:2]]
    given = {"commands": commands, "bodies": [seen.body for seen in fake.served], "videos": videos}
    (path := tmp_path / "exchange.json").write_text(json.dumps(given))

    subprocess.run(
        [installed("sglang/bin/python"), "-I", Path(__file__).with_name("inside_sglang.py"), path], check=True
    )

    found = json.loads(path.read_text())
    assert found["models"] == [words[2] for words in commands]
    # Without the flag that --serve gives, it samples again at 2 fps, as the fake does.
    assert found["kept"] == [[40, 40], [40, 100]]
    common = {
        "ignored_fields": [],
        "counts_in_stream": True,
        "thinking": True,
        "regex": None,
        "skip_special_tokens": True,
    }
    assert found["requests"] == [
        common | {"max_new_tokens": 1024, "thinking": False, "regex": "(A|B|C|D)"},
        common | {"max_new_tokens": 32_768},
        common | {"max_new_tokens": 16_384, "skip_special_tokens": False},
    ]
