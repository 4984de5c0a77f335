"""Commands whose cache keys, request bodies and default folders were recorded from release 0.2.0 (3a57502).

This file uses only the command line, so that it runs under any release. `record` wrote recorded.jsonl, with that
release first on the path. The questions and replies are synthetic.
"""

import contextlib
import io
import json
import os
import re
import shlex
import shutil
import tempfile
import zlib
from pathlib import Path

from apieval.cli.main import main
from tests import clips
from tests.fake.core import KEY, Said
from tests.fake.server import Fake, running

HERE = Path(__file__).parent
PINS = HERE / "recorded.jsonl"
DEMO_CLIPS = HERE.parents[1] / "apieval/benchmarks/demo/clips"
# An address is part of a hosted model's key. This one is reached through the fake as a proxy, whatever its port.
HOST = "http://provider.test"
PROVIDERS = ("gemini", "openai", "anthropic", "openrouter", "local")
KEYS = [f"{name}_API_KEY" for name in ("GOOGLE", "OPENAI", "ANTHROPIC", "OPENROUTER", "CHAT", "AZURE_OPENAI")]
# For each built-in benchmark, a few questions in the layout of its download. A file without content is clip.mp4.
DOWNLOADS = {line["benchmark"]: line["files"] for line in clips.read_lines(HERE / "benchmarks.jsonl")}

DEMO = "--benchmark demo --task direction,sequence --limit 2"
ONE = "--benchmark demo --task direction --limit 1"
KINDS = "--benchmark kinds.jsonl --frames 2"
# Release 0.1 gave these the same keys and folders.
FIRST = [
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
    f"""openrouter {DEMO} --media video --fps 1 --extra-body '{{"top_k":20}}' --max-output-tokens 64""",
    f"openai {DEMO} --repeats 2 --max-pixels 9000 --prompt prompts.toml --seed 7",
    "anthropic --benchmark demo --shard 1/3",
    "gemini --effort medium --audio",
    "openai --limit 3 --max-frames 2",
    "openai --benchmark vector --frames 4",
    "local --benchmark vector --level 2 --task 3,4 --constrain --frames 4",
    "gemini --benchmark vector --task 1 --media video",
    "anthropic --benchmark mine.jsonl --out mine",
]
SECOND = [
    *(f"{provider} {ONE} --system 'Be brief.' --examples examples.jsonl --frames 2" for provider in PROVIDERS),
    *(f"{provider} {KINDS} --subtitles --judge judge --out kinds" for provider in PROVIDERS),
    f"openai {KINDS} --judge openai/gpt-6-luna --judge-unparsed --out kinds",
    f"gemini {KINDS} --judge judge --tier batch --strategy describe-first --out kinds",
    "gemini --benchmark kinds.jsonl --task span,choice --subtitles --out kinds",
    f"chat {DEMO} --model openai/gpt-6-luna --effort low --constrain --frames 2",
    f"chat {ONE} --model anthropic/claude-haiku-5-5 --deployment lab --temperature 0.5",
    f"azure {DEMO} --model gpt-6-luna --deployment lab-eval --effort low --frames 2",
    f"openai {ONE} --fps-rule 1:4,1 --seek keyframe",
    f"anthropic {ONE} --fps-rule 30:1,2 --timestamps",
    *(
        f"local {DEMO} --server {server} --revision r --frames 2 --constrain --effort none"
        for server in ("sglang", "llama.cpp", "ollama", "plain")
    ),
    f"local {ONE} --server transformers --revision r --frames 2 --effort none",
    f"""local {ONE} --server ollama --revision r --frames 8 --extra-body '{{"top_k":20}}'""",
    "gemini --like 'Gemini 3.8 Flash' --limit 1",
    "openai --benchmark vector --task 1 --level 1 --frames 4 --probe reorder-clips",
    *(f"anthropic --benchmark {name} --data data --frames 2 --judge judge" for name in DOWNLOADS),
    "openai --benchmark videomme --data data --subtitles --frames 4",
    "openai --benchmark charades_sta --data data",
    "gemini --benchmark longvideobench --data data --media video",
    "openai --benchmark egoschema --data data --split full --frames 1",
    "openai --benchmark demo --benchmark tvbench --limit 1 --frames 2 --max-cost 5",
]
CASES = [
    *FIRST,
    *SECOND,
    f"run --model named {ONE}",
    "run --model named --benchmark demo --benchmark tvbench --limit 1",
    "sweep study.toml",
    "sweep tasks.toml",
    f"probe --model named {ONE} --only shuffle,text-only --max-cost 5",
    "score --predictions replies.jsonl --benchmark kinds.jsonl --judge judge --max-cost 5 --out imported",
]

MODELS = f"""
[models.judge]
provider = "anthropic"
base_url = "{HOST}"
price = "1,4"

[models.named]
provider = "openai"
base_url = "{HOST}/v1"
price = "1,4"
effort = "low"
frames = 2
"""
STUDY = """
benchmark = "demo"
task = "direction"
limit = 1
max_cost = 5
run = [{ model = "named", name = "Named" }, { model = "judge" }]
grid = { frames = [1, 2] }
"""
# Its runs differ in nothing that a folder's hash covers.
TASKS = """
model = "named"
benchmark = "demo"
limit = 1
max_cost = 5
grid = { task = ["colour", "direction"] }
"""
# For each kind of answer, a question and the model's reply.
EVERY_KIND = {
    "choice": ({"question": "Which colour?", "candidates": ["red", "blue"], "answer": "red"}, "A"),
    "number": ({"question": "How many shapes?", "answer": 1}, "Two."),
    "span": ({"question": "When is it shown?", "answer": [0, 2]}, "From 0 s to 1.5 s"),
    "text": ({"question": "What is shown?", "answer": "a circle"}, "A round shape."),
}


def write_own_files():
    Path("apieval.toml").write_text(MODELS)
    Path("study.toml").write_text(STUDY)
    Path("tasks.toml").write_text(TASKS)
    shutil.copy(DEMO_CLIPS / "red_circle.mp4", "circle.mp4")
    Path("circle.srt").write_text("1\n00:00:00,200 --> 00:00:01,000\nHere it comes.\n")
    shown = {"video": "circle.mp4", "subtitles": "circle.srt"}
    questions = [row | shown | {"id": kind, "task": kind} for kind, (row, _) in EVERY_KIND.items()]
    clips.write_lines(Path("kinds.jsonl"), questions)
    clips.write_lines(Path("closed.jsonl"), questions[:3])
    replies = [{"id": kind, "reply": reply} for kind, (_, reply) in EVERY_KIND.items()]
    clips.write_lines(Path("replies.jsonl"), replies)
    clips.write_lines(Path("closed-replies.jsonl"), replies[:3])
    clips.write_lines(Path("examples.jsonl"), [{"prompt": "Up or down?", "reply": "A"}])


def write_download(benchmark):
    for name, content in DOWNLOADS[benchmark].items():
        path = Path("data", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            shutil.copy(HERE / "clip.mp4", path)
        elif path.suffix == ".parquet":
            import pyarrow.parquet

            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(content), path)
        else:
            path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())


def write_first_files():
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
    if "Reference answer:" in seen.text:
        return "yes"
    if "List what happens" in seen.text:
        return "1. A shape."
    for row, reply in EVERY_KIND.values():
        if row["question"] in seen.text:
            # Only the count needs more than a low output limit.
            return Said(reply, output_tokens=50 if reply == "Two." else 3)
    if "position" in seen.text:
        return "[4, 1]" if "each action" in seen.text else "2"
    return "[B, A]" if re.search("square brackets|Give", seen.text) else "AB"[zlib.crc32(seen.text.encode()) % 2]


def command_of(case):
    """A case starts with a command, or else with the provider of a run."""
    first, *flags = shlex.split(case)
    if first in ("run", "sweep", "probe", "score"):
        return [first, *flags]
    address = HOST if first in ("gemini", "anthropic", "azure") else f"{HOST}/v1"
    return ["run", "--provider", first, "--base-url", address, "--price", "1,4", *flags]


def perform(case, fake, statuses=(0,)):
    words = command_of(case)
    fake.model = model
    fake.server = {"openrouter": "openrouter", "local": "vllm", "chat": "gateway"}.get(case.split()[0], "plain")
    if "--server" in words:
        fake.server = words[words.index("--server") + 1]
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        status = main([*words, "--json"])
    assert status in statuses, err.getvalue()
    return json.loads(out.getvalue())


def without_media(body):
    """Their bytes depend on the versions of the JPEG and H.264 encoders."""
    return re.sub(r"[\w+/-]{200,}=*", "<media>", json.dumps(body, sort_keys=True))


def keys_in(ledger):
    rows = clips.read_lines(ledger)
    return sorted([row["id"], row["repeat"], row["key"], (row.get("judge") or {}).get("key")] for row in rows)


def observe(case, fake):
    """Runs a case in an empty working folder that holds the cache, with `environment` set."""
    write_own_files()
    write_first_files()
    for benchmark in DOWNLOADS.keys() & case.split():
        write_download(benchmark)
    perform(case, fake)
    return {
        "folders": {ledger.parent.as_posix(): keys_in(ledger) for ledger in Path().rglob("ledger.jsonl")},
        "cache": {
            path.stem: json.loads(path.read_text())["entry"]["fields"] for path in Path().rglob("responses/*/*.json")
        },
        "bodies": [json.loads(body) for body in sorted(without_media(seen.body) for seen in fake.served)],
    }


def environment(url):
    return dict.fromkeys(KEYS, KEY) | {"http_proxy": url, "no_proxy": ""}


def record():
    fake = Fake()
    lines = []
    with running(fake) as url:
        os.environ.update(environment(url))
        for case in CASES:
            with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
                os.environ["APIEVAL_CACHE_DIR"] = f"{scratch}/cache"
                fake.reset()
                lines.append({"case": case} | observe(case, fake))
    clips.write_lines(PINS, lines)
