"""Commands whose keys, folders, requests, rows and JSON were recorded from the first release.

This file uses only the command line, so that it runs under any release. To record with the Python of an environment
that has a release installed, from the repository's root: python -P -c "import sys; sys.path.append('.');
from tests.pins import cases; cases.record()". The replies are synthetic.
"""

import contextlib
import io
import json
import os
import re
import shutil
import tempfile
import zlib
from pathlib import Path

from apieval.cli.main import main
from tests import clips
from tests.fake.core import KEY
from tests.fake.server import Fake, running

PINS = Path(__file__).with_name("recorded.jsonl")
DEMO_CLIPS = Path(__file__).parents[2] / "apieval/benchmarks/demo/clips"
# An address is part of a hosted model's key. This one is reached through the fake as a proxy, whatever its port.
HOST = "http://provider.test"
PROVIDERS = ("gemini", "openai", "anthropic", "openrouter", "local")
DEMO = "--benchmark demo --task direction,sequence --limit 2"
CASES = [
    *(f"{provider} {DEMO}" for provider in PROVIDERS),
    *(f"{provider} {DEMO} --effort low --constrain --timestamps --media frames" for provider in PROVIDERS),
    *(f"{provider} {DEMO} --strategy describe-first --fps 1" for provider in PROVIDERS),
    *(f"{provider} {DEMO} --tier batch --effort high" for provider in PROVIDERS[:3]),
    *(f"{provider} {DEMO} --tier flex --resolution low" for provider in PROVIDERS[:2]),
    *(
        f"{provider} {DEMO} --probe {probe} --seed 3 --frames 3"
        for provider in ("gemini", "anthropic")
        for probe in ("text-only", "single-frame", "shuffle", "reverse", "rotate-options")
    ),
    f"local {DEMO} --media video --revision step-1 --temperature 0 --size 96x64 --effort none",
    f"""openrouter {DEMO} --media video --fps 1 --extra-body {{"top_k":20}} --max-output-tokens 64""",
    f"openai {DEMO} --repeats 2 --max-pixels 9000 --prompt prompts.toml --seed 7",
    "anthropic --benchmark demo --shard 1/3",
    "gemini --effort medium --audio",
    "openai --limit 3 --max-frames 2",
    "openai --benchmark vector --frames 4",
    "local --benchmark vector --level 2 --task 3,4 --constrain --frames 4",
    "gemini --benchmark vector --task 1 --media video",
    "anthropic --benchmark mine.jsonl --out mine",
]
# These depend on the clock, on the machine, or on the versions of the JPEG and H.264 encoders.
UNSTEADY = {"time", "latency_s", "created", "apieval", "source", "bytes", "reader_version"}


def write_data():
    names = sorted(path.name for path in DEMO_CLIPS.iterdir())
    shutil.copytree(DEMO_CLIPS, "clips")
    Path("prompts.toml").write_text('"*" = "{question} {options}"\nsequence = "Give {count} of {options}"\n')
    choice = {"question": "Which?", "candidates": ["x", "y", "x"], "answer": "x"}
    for task, interval in (("action_count", {}), ("action_sequence", {"start": 0.3, "end": 1.4})):
        shutil.copytree(DEMO_CLIPS, f"TVBench/video/{task}")
        rows = [choice | {"video": name} | interval for name in (names[0], names[1], names[0])]
        clips.write_lines(Path(f"TVBench/json/{task}.json"), [rows])
    clips.write_lines(
        Path("mine.jsonl"),
        [
            choice | {"video": f"clips/{names[2]}", "end": "0:01", "difficulty": "hard"},
            choice | {"video": [f"clips/{names[3]}", f"clips/{names[4]}"], "answer": ["y", "x"], "id": 7, "task": "t"},
        ],
    )
    shutil.copytree(DEMO_CLIPS, "kinetics-dataset/val")
    actions = ["run", "sit", "hop", "eat", "nap"]
    row = {"combination_id": "c", "videos": names[:4], "class_order": actions[:4], "task_subset": actions, "answer": 2}
    row |= {"niah_locs": [4, 1], "specified_actions": ["eat", "run"], "qaction1": 0, "qaction2": 3}
    lettered = {"class_order": list("BADC"), "task_subset": dict(zip("ABCDE", actions, strict=True))}
    for name in (
        "task1/full_sequence_ordering_L1",
        "task2/sub_sequence_ordering_L1",
        "task3/double_event_detection_L2",
        "task4/single_anomaly_L2",
        "task5/discordant_event_position_identification_ABABAB_L1",
    ):
        path = Path(f"kinetics-dataset/kinetics_jsonl/{name}.jsonl")
        clips.write_lines(path, [row | lettered if name.startswith("task2") else row])


def model(seen):
    if "List what happens" in seen.text:
        return "1. A shape."
    if "position" in seen.text:
        return "[4, 1]" if "each action" in seen.text else "2"
    return "[B, A]" if re.search("square brackets|Give", seen.text) else "AB"[zlib.crc32(seen.text.encode()) % 2]


def command(*words):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        status = main([*words, "--json"])
    assert status == 0, err.getvalue()
    return json.loads(out.getvalue())


def steady(value, inside=None):
    if isinstance(value, dict):
        unsteady = UNSTEADY | ({"sha256"} if inside == "media" else set())
        return {name: steady(item, name) for name, item in value.items() if name not in unsteady}
    if isinstance(value, list):
        return [steady(item) for item in value]
    if isinstance(value, float):
        return round(value, 9)
    return re.sub(r"[\w+/]{200,}=*", "<media>", value) if isinstance(value, str) else value


def observe(case, fake):
    """Runs a case in an empty working folder, with HTTP_PROXY pointing at the fake."""
    provider, *flags = case.split()
    write_data()
    fake.model, fake.server = model, {"openrouter": "openrouter", "local": "vllm"}.get(provider, "plain")
    address = HOST if provider in ("gemini", "anthropic") else f"{HOST}/v1"
    words = ["run", "--provider", provider, "--base-url", address, "--price", "1,4", "--concurrency", "1", *flags]
    estimate, result = command(*words, "--dry-run"), command(*words, "--record", "cassette.jsonl")
    folder = Path(result["out"])
    seen = {
        "estimate": estimate,
        "result": result,
        "score": command("score", str(folder)),
        "status": command("status", str(folder)),
        "compare": command("compare", str(folder), str(folder))["macro"],
        "record": json.loads((folder / "run.json").read_text()),
        "rows": sorted(clips.read_lines(folder / "ledger.jsonl"), key=lambda row: (row["id"], row["repeat"])),
        "key_fields": [entry["fields"] for entry in clips.read_lines(Path("cassette.jsonl"))[1:]],
    }
    bodies = [steady(request.body) for request in fake.served]
    return steady(seen) | {"bodies": sorted(bodies, key=lambda body: json.dumps(body, sort_keys=True))}


def record():
    fake, lines = Fake(), []
    with running(fake) as url:
        os.environ.update({f"{name}_API_KEY": KEY for name in ("GOOGLE", "OPENAI", "ANTHROPIC", "OPENROUTER")})
        os.environ.update(http_proxy=url, no_proxy="")
        for case in CASES:
            with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
                os.environ["APIEVAL_CACHE_DIR"] = f"{scratch}/cache"
                fake.reset()
                lines.append({"case": case} | observe(case, fake))
    clips.write_lines(PINS, lines)
