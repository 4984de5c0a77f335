"""A judge is one more call: under the cap, in the cache and the cassette, and never the cause of a wrong answer."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from tests import clips
from tests.conftest import PRICE, wait_until
from tests.fake.core import Said, error

JUDGE, OTHER = "gpt-6-sol", "gpt-6-astra"
# Each with the model's reply. The judge accepts "a couch" alone.
MIXED = {
    "choice": ({"question": "Which?", "candidates": ["up", "down"], "answer": "up"}, "A"),
    "unclear": ({"question": "Which way?", "candidates": ["up", "down"], "answer": "down"}, "It sinks."),
    "number": ({"question": "How many?", "answer": 3}, "I count three."),
    "span": ({"question": "When?", "answer": "0.5-1.5"}, "From 0.5 s to 1.3 s"),
    "sofa": ({"question": "On what?", "answer": "sofa"}, "a couch"),
    "colour": ({"question": "What colour?", "answer": "red"}, "blue"),
}


def write_mixed(folder=Path()):
    for clip in range(len(MIXED)):
        clips.make(folder / f"{clip}.mp4", clip)
    rows = [{"id": name, "video": f"{clip}.mp4", **row} for clip, (name, (row, _)) in enumerate(MIXED.items())]
    return clips.write_lines(folder / "mixed.jsonl", rows)


def answers_and_judges(seen):
    if seen.pictures:
        return list(MIXED.values())[seen.codes[0].clip][1]
    return "B" if "It sinks." in seen.text else "yes" if "a couch" in seen.text else "No."


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return write_mixed(tmp_path_factory.mktemp("mixed"))


@pytest.fixture
def judged(run, fake, mixed):
    fake.model = answers_and_judges
    models = "".join(
        f'[models.{name}]\nprovider = "openai"\nmodel = "{model}"\nbase_url = "{fake.base_url("openai")}"\n'
        'price = "1,4"\nmax_output_tokens = 200\n'
        for name, model in {"grader": JUDGE, "other": OTHER}.items()
    )
    Path("apieval.toml").write_text(models)

    def call(*words, judge="grader", expect=0, provider="openai"):
        flags = [*PRICE, "--max-output-tokens", 100, *(["--judge", judge] if judge else [])]
        return run(*flags, *words, benchmark=mixed, expect=expect, provider=provider)

    return call


def to_judges(fake):
    return [seen for seen in fake.arrived if not seen.pictures]


def last_rows(outcome):
    return {row["id"]: row for row in outcome.rows}


def test_the_judge_sees_text_alone_and_is_recorded(judged, fake, cli):
    done = judged("--max-cost", 1, "--system", "Be brief.")
    assert done.json["counts"] | {"correct": 4, "wrong": 1, "unparsed": 1} == done.json["counts"]
    assert [(seen.body["model"], seen.system) for seen in to_judges(fake)] == [(JUDGE, None)] * 2
    judge = last_rows(done)["sofa"]["judge"]
    assert (judge["model"], judge["reply"], judge["verdict"]["correct"]) == (JUDGE, "yes", True)
    assert judge["prompt"] in [seen.text for seen in to_judges(fake)]
    assert done.json["cost_usd"] == pytest.approx(fake.bill)
    assert f"The judge {JUDGE} marked 2 of the replies." in done.json["notes"]
    assert cli("score", done.folder, "--json").json["micro"] == done.json["micro"] == 63.33
    assert len(fake.arrived) == 8


def test_provider_and_model_name_a_judge_at_the_runs_address(judged, fake):
    assert judged(judge=f"openai/{JUDGE}").json["counts"]["correct"] == 4
    assert {seen.body["model"] for seen in to_judges(fake)} == {JUDGE}


def test_a_judge_needs_its_key_only_if_a_reply_can_reach_it(run, judged, fake, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    assert "OPENAI_API_KEY" in judged(provider="anthropic", expect=2).err
    choices = ["--judge", "grader", "--limit", 2]
    assert "OPENAI_API_KEY" in run(*choices, "--judge-unparsed", provider="anthropic", expect=2).err
    assert not fake.arrived
    fake.model = lambda seen: "I cannot tell."
    assert run(*choices, provider="anthropic").json["counts"]["unparsed"] == 2


def test_progress_shows_no_share_of_right_answers_while_some_await_a_judge(judged):
    assert "% right" not in judged(judge=None, expect=3).err
    assert "% right" in judged().err


def test_it_reads_unclear_choices_only_when_asked(judged, fake):
    assert (
        judged("--judge-unparsed").json["counts"] | {"correct": 5, "unparsed": 0}
        == judged("--judge-unparsed").json["counts"]
    )
    assert len(to_judges(fake)) == 3


def test_another_judge_or_exact_match_repeats_only_the_judging(judged, fake):
    first = judged(judge="exact")
    assert first.json["counts"]["correct"] == 3
    for judge, correct, asked in (
        ("grader", 4, 8),
        ("other", 4, 10),
        (None, 4, 10),
        ("exact", 3, 10),
        ("grader", 4, 10),
    ):
        again = judged(judge=judge)
        assert (again.folder, again.json["counts"]["correct"], len(fake.arrived)) == (first.folder, correct, asked)


def test_verdicts_of_an_earlier_judge_never_count_for_a_later_one(judged, fake, cli):
    folder = judged().folder
    fake.fault = lambda seen: error(401, "Bad key")
    assert "The judge: " in judged(judge="other", expect=2).err
    counts = cli("score", folder, "--json").json["counts"]
    assert (counts["not_attempted"], counts["answered"]) == (2, 4)


@pytest.mark.parametrize(
    "trouble", ["I would rather not say.", Said("", refused=True), Said("yes", thinking_tokens=10**6), "503", "400"]
)
@pytest.mark.parametrize("keeps_cache", [True, False])
def test_a_judge_in_trouble_fails_the_question_and_the_same_command_mends_it(judged, fake, trouble, keeps_cache):
    if trouble in ("503", "400"):
        fake.fault = lambda seen: None if seen.pictures else error(int(trouble))
    else:
        fake.model = lambda seen: answers_and_judges(seen) if seen.pictures else trouble
    broken = judged("--attempts", 2, expect=3)
    assert (broken.json["micro"], broken.json["counts"]["failed"], broken.json["counts"]["wrong"]) == (None, 2, 0)
    row = last_rows(broken)["sofa"]
    assert (row["status"], row["reply"], row["correct"]) == ("failed", "a couch", None)
    assert "judge" in row["error"]

    fake.model, fake.fault = answers_and_judges, lambda seen: None
    fake.arrived.clear()
    cache = [] if keeps_cache else ["--cache-dir", "empty"]
    assert judged(*cache).json["counts"]["correct"] == 4
    assert judged(*cache).json["counts"]["correct"] == 4
    assert len(fake.arrived) == len(to_judges(fake)) == 2


@pytest.mark.parametrize("tier", ["standard", "batch"])
def test_both_models_share_the_cap(judged, fake, tier):
    fake.model = lambda seen: answers_and_judges(seen) if seen.pictures else Said("yes", output_tokens=200)
    estimate = judged("--dry-run", "--tier", tier).json
    assert (estimate["requests"], estimate["judge_requests"]) == (8, 2)
    for step in range(1, 40):
        done = judged("--max-cost", cap := step * 0.0004, "--tier", tier, expect=None)
        assert fake.bill <= cap
        if not done.status:
            break
    assert step > 3 and done.json["counts"]["correct"] == 5
    assert len(fake.served) == 8 and fake.bill <= estimate["worst_usd"]


def test_a_judge_without_a_price_cannot_keep_a_cap(judged, fake):
    assert "price" in judged("--max-cost", 1, judge="openai/unheard-of", expect=2).err
    assert not fake.arrived


def test_a_killed_run_goes_on_and_replays_offline(judged, fake, spawn, aimed, mixed, cli, monkeypatch):
    fake.latency = lambda seen: 0 if seen.pictures else 1
    flags = ["--max-cost", 1, "--out", "out"]
    process = spawn("run", *aimed("openai", mixed), *PRICE, "--max-output-tokens", 100, "--judge", "grader", *flags)
    wait_until(lambda: to_judges(fake) and sum(1 for _ in Path("cache/responses").rglob("*.json")) == 6)
    os.kill(process.pid, signal.SIGKILL)
    process.wait()
    fake.latency = lambda seen: 0
    done = judged(*flags, "--record", "tape.jsonl")
    assert sum(bool(seen.pictures) for seen in fake.arrived) == 6
    assert done.json["cost_usd"] >= fake.bill and done.json["micro"] == 63.33

    fake.arrived.clear()
    monkeypatch.delenv("OPENAI_API_KEY")
    Path("elsewhere").mkdir()
    Path("elsewhere/mixed.jsonl").write_text(mixed.read_text())
    replay = ["run", "--replay", "tape.jsonl", "--benchmark", "elsewhere/mixed.jsonl", "--json"]
    assert cli(*replay).json["micro"] == cli(*replay, "--judge", "grader").json["micro"] == 63.33
    assert JUDGE in cli(*replay, "--judge", "other", expect=2).err
    assert not fake.arrived


def test_shards_of_different_judges_are_not_merged(judged, cli):
    folders = [judged("--shard", f"{index}/2", judge=judge).folder for index, judge in enumerate(["grader", "other"])]
    assert "--judge differs" in cli("merge", *folders, "--out", "all", expect=2).err


def name_a_local_judge(fake, more=""):
    table = f'[models.mine]\nprovider = "local"\nbase_url = "{fake.base_url("local")}"\nrevision = "v1"\n{more}'
    Path("apieval.toml").write_text(table)


def test_the_ledger_alone_keeps_a_local_judges_verdicts(judged, fake):
    name_a_local_judge(fake)
    judged("--frames", 16, "--size", "224x224", judge="mine")
    shutil.rmtree("cache/responses")
    assert judged("--frames", 16, "--size", "224x224", judge="mine").json["counts"]["correct"] == 4
    assert len(to_judges(fake)) == 2


def test_a_fault_of_the_judges_server_names_an_override_that_works(judged, fake):
    fake.model = lambda seen: answers_and_judges(seen) if seen.pictures else "\\nyes"
    name_a_local_judge(fake)
    assert "trust_server = true" in judged(judge="mine", expect=2).err
    name_a_local_judge(fake, "trust_server = true")
    assert "The judge: The server leaves" in judged(judge="mine", expect=None).err


def test_judging_needs_no_video(run, judged, fake):
    flags = ["--out", "run", *PRICE]
    run(*flags, benchmark=(table := write_mixed()), expect=3)
    for video in Path().glob("*.mp4"):
        video.unlink()
    assert run(*flags, "--judge", "grader", benchmark=table).json["counts"]["correct"] == 4


def test_a_verdict_from_a_second_try_is_kept_by_the_ledger_alone(judged, fake):
    fake.model = lambda seen: answers_and_judges(seen) if seen.pictures else "I would rather not say."
    judged("--out", "first", expect=3)
    fake.model = answers_and_judges
    judged("--out", "second")
    shutil.rmtree("cache/responses")
    assert judged("--out", "second").json["counts"]["correct"] == 4
    assert len(to_judges(fake)) == 4
