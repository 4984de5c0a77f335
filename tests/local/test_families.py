"""What a family of models needs reaches the engine's command and the requests, and a series keeps its engine."""

import json
import shlex
from pathlib import Path

import pytest

from apieval.benchmarks import leaderboard
from apieval.settings import protocols
from apieval_providers.catalogue import families
from apieval_providers.wire import thoughts
from tests import clips
from tests.benchmarks.card import write_card

OPEN_ROWS = [row for row in protocols.from_source(leaderboard.ADDRESS) if row.settings["provider"] == "local"]


@pytest.fixture
def planned(cli, engine, question):
    """What a dry run says, and the words of the command that it would start."""

    def call(*words, name="vllm", expect=0):
        engine.flags(name)
        aim = ["--serve", name, "--engine-env", engine.env, "--benchmark", question, "--dry-run"]
        told = cli("run", *aim, *words, expect=expect).err
        return told, shlex.split(told.partition("A real run starts: ")[2].partition("\n")[0])

    return call


def test_the_table_fits_the_leaderboard_and_itself():
    assert all(row.unservable or families.of_checkpoint(row.model).title for row in OPEN_ROWS)
    assert all(family.thoughts in thoughts.FAMILIES for family in families.families().values())


def test_every_open_row_gives_a_command_or_says_why_not(planned):
    refused = 0
    for row in OPEN_ROWS:
        family = families.of_checkpoint(row.model)
        told, command = planned("--like", row.title, expect=2 if row.unservable else 0)
        refused += f"--serve cannot start {row.name}: {row.unservable}" in told
        assert row.unservable or command[2] == row.model
        assert "--trust-remote-code" not in command
        assert ("--trust-remote-code" in told) == family.remote_code
    assert (len(OPEN_ROWS), refused) == (43, 12)


@pytest.mark.parametrize(
    ("words", "added"),
    [
        ("--like Qwen3.5-27B", ""),
        ("--like Qwen3.5-27B --effort on", ""),
        ("--like Qwen3.5-27B --effort on --constrain", "--reasoning-parser qwen3"),
        ("--like Gemma4-31B", "--max-num-batched-tokens 8192 --reasoning-parser gemma4"),
        (
            "--like Gemma4-31B --engine-args=--max_num_batched_tokens=1",
            "--reasoning-parser gemma4 --max_num_batched_tokens=1",
        ),
        ("--like Nemotron-Nano-12B-v2-VL", "--video-pruning-rate 0.5"),
        ("--like Qwen3-VL-4B", '--mm-processor-kwargs {"size":{"shortest_edge":4096,"longest_edge":163840000}}'),
        ("--provider local --model Qwen/Qwen3-VL-4B-Instruct --media video", ""),
        (
            "--like Qwen3-VL-2B-Instruct",
            '--mm-processor-kwargs {"videos_kwargs":{"size":{"shortest_edge":4096,"longest_edge":458752000}}}',
        ),
        ("--provider local --model openbmb/MiniCPM-V-4.7-35B-A3B --media video", "--reasoning-parser minicpmv"),
    ],
)
def test_the_flags_that_a_family_adds(planned, words, added):
    _, command = planned(*words.split())
    host = command.index("--host")
    assert " ".join(command[command.index("--trust-request-mm-kwargs") + 1 : host] + command[host + 4 :]) == added


def test_a_folder_is_known_by_its_config_before_its_name(tmp_path):
    clips.write_lines(tmp_path / "gemma-4/step-1/config.json", [{"model_type": "qwen3_5_moe"}])
    clips.write_lines(tmp_path / "InternVL3_5-8B/config.json", [{"model_type": "internvl"}])
    assert families.of_checkpoint("gemma-4/step-1").reasoning_parser == "qwen3"
    assert families.of_checkpoint("InternVL3_5-8B") is families.of_checkpoint("x/InternVL3_5-8B-HF") is families.UNKNOWN


def test_a_publishers_code_is_run_only_when_the_user_says_so(serve, engine):
    assert "--engine-args=--trust-remote-code" in serve(model="allenai/Molmo2-4B", expect=2).err
    assert not engine.starts
    serve("--engine-args=--trust-remote-code", model="allenai/Molmo2-4B")


def test_sglang_is_not_started_for_a_video_that_it_would_sample_again(planned):
    assert "--media frames" in planned("--like", "GLM-4.6V", name="sglang", expect=2)[0]


def test_a_rows_budget_changes_the_key_also_under_the_users_name_for_the_weights(serve, fake):
    words = ["--revision", "v1", "--media", "video", "--fps", 8, "--max-frames", 2048, "--max-pixels", 448**2]
    keys = {serve(*words, *like).rows[0]["key"] for like in ([], ["--like", "Qwen3-VL-4B"])}
    assert len(keys) == len(fake.served) == 2


def test_a_reports_runs_share_an_engine_with_room_for_its_pictures(cli, engine, fake):
    write_card(["mlvu", "videommmu"])
    fake.model = lambda seen: "B"
    cli("run", *engine.flags()[:-2], "--like", "Qwen3-VL-8B-Instruct", "--benchmark", "mlvu,videommmu", "--fps", 0.5)
    assert (len(engine.starts), json.loads(engine.value("--limit-mm-per-prompt"))) == (1, {"image": 1, "video": 1})
    assert all(seen.body["mm_processor_kwargs"] == {"videos_kwargs": {"do_resize": False}} for seen in fake.served)
    assert {picture.size for seen in fake.served for picture in seen.pictures} == {(448, 320)}


def test_probes_share_one_engine(cli, engine):
    result = cli("probe", *engine.flags(), "--media", "video", "--json")
    assert (len(result.json["runs"]), len(engine.starts)) == (6, 1)


def test_a_sweep_starts_each_checkpoint_once_with_room_for_every_run(cli, engine, fake, question):
    engine.flags("sglang")
    fake.flags["lists_nothing"] = True
    Path("study.toml").write_text(
        f'provider = "local"\nserve = true\nengine_env = "{engine.env}"\nbenchmark = "{question}"\n'
        '[grid]\nframes = [2, 4]\nmedia = ["frames", "video"]\nmodel = ["first", "second"]\n'
    )
    runs = cli("sweep", "study.toml", "--json").json["runs"]
    assert [start["words"][2] for start in engine.starts] == ["first", "second"]
    assert json.loads(engine.value("--limit-mm-data-per-request")) == {"image": 4, "video": 1}
    for run in runs:
        settings = json.loads(Path(run["out"], "run.json").read_text())["settings"]
        assert run["name"] == "frames={frames} media={media} model={model}".format(**settings)
    assert len(runs) == len(fake.served) == 8
