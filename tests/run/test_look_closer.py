"""--strategy look-closer and agentic, against a fake that holds a tool exchange to each API's rules."""

import json
import random
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import apieval
from apieval.core.call import Call, Step, one_turn
from apieval.core.config import RunConfig
from apieval.media.plan.clip import Clip, VideoInfo
from apieval.media.plan.layout import nominal_frames
from apieval.media.plan.looks import pieces
from apieval.run.ask.looking import next_turn
from apieval_providers.contract import Reply, ToolCall, ToolUse
from tests import clips
from tests.conftest import PRICE, wait_until
from tests.fake import tools
from tests.fake.core import Rejected, Said, error

LOOK = ["--strategy", "look-closer", *PRICE]
# The clip's number is 100 before the second that shows the answer, 200 after it, and the answer during it.
BEFORE, AFTER = 100, 200
HIDDEN = {"early": (71, 2), "late": (433, 1)}


@pytest.fixture(scope="module")
def needles(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("needles"), []
    for name, (at, answer) in HIDDEN.items():

        def hiding(time, at=at, answer=answer):
            return BEFORE if time < at else answer if time < at + 1 else AFTER

        clips.make(folder / f"{name}.mp4", hiding, seconds=600, rate=2, size=(32, 32), options={"preset": "ultrafast"})
        rows.append(
            {
                "id": name,
                "video": f"{name}.mp4",
                "question": "Which?",
                "candidates": list("wxyz"),
                "answer": "wxyz"[answer],
            }
        )
    return clips.write_lines(folder / "needles.jsonl", rows)


@pytest.fixture
def one(tmp_path, questions):
    row = clips.read_lines(questions)[1]
    return clips.write_lines(
        tmp_path / "one.jsonl",
        [row | {"video": str(questions.parent / row["video"]), "candidates": ["x", "y"], "answer": "y"}],
    )


def searches(seen):
    if found := [code.clip for code in seen.codes if code.clip < BEFORE]:
        return "ABCD"[found[0]]
    if not seen.exchange.may_call:
        return "A"
    start = max(code.time for code in seen.codes if code.clip == BEFORE)
    end = min(code.time for code in seen.codes if code.clip == AFTER)
    return Said("", 30, 200, calls=[{"start": start, "end": end, "fps": 16 / (end - start)}])


def for_ever(seen):
    """It pays no heed to being told to answer."""
    turn = seen.exchange.turns
    return Said("Looking.", 30, 200, calls=[{"start": turn / 10, "end": 2 - place / 10, "fps": 10} for place in (0, 1)])


def making(*turns, answer="B"):
    return lambda seen: Said("", 30, calls=turns[seen.exchange.turns]) if seen.exchange.turns < len(turns) else answer


def conversation(seen):
    return next(seen.body[name] for name in ("contents", "input", "messages") if name in seen.body)


@pytest.mark.parametrize(
    ("provider", "server"),
    [
        *((name, None) for name in ("gemini", "openai", "anthropic")),
        *(("local", name) for name in ("vllm", "ollama")),
        ("openrouter", "openrouter"),
    ],
)
def test_a_search_finds_one_second_in_ten_minutes(run, fake, needles, provider, server):
    fake.server, fake.model = server or "plain", searches
    words = ["--frames", 16, "--media", "frames", *PRICE]
    assert run(*words, provider=provider, benchmark=needles).json["micro"] == 0
    fake.served.clear()
    done = run(*words, *LOOK[:2], provider=provider, benchmark=needles)
    assert done.json["micro"] == 100
    assert not any(row.get("warnings") for row in done.rows)
    assert all("The video is 600.00 s long." in seen.text for seen in fake.served)
    later = [seen for seen in fake.served if seen.exchange.turns]
    assert max(seen.exchange.turns for seen in later) == 2
    for seen in later:
        for label, image in (pair for frames in seen.exchange.frames for pair in frames):
            assert label == f"{clips.read(image).time:.2f} s"
        # The turn before it is its start, to the byte.
        (before,) = (
            json.dumps(conversation(other))
            for other in fake.served
            if other.exchange.turns == seen.exchange.turns - 1 and other.codes == seen.codes[: len(other.codes)]
        )
        assert json.dumps(conversation(seen)).startswith(before[:-1])
    asked = done.json["per_question"]
    assert asked["turns"] == len(fake.served) / 2
    assert asked["frames"] == sum(row["media"]["frames"] for row in done.rows) / 2 > 32
    assert asked["cost_usd"] == pytest.approx(
        sum(step.get("cost_usd", row["cost_usd"]) for row in done.rows for step in row["steps"]) / 2
    )


@pytest.mark.parametrize(
    ("provider", "parse"),
    [
        ("gemini", tools.in_gemini),
        ("openai", tools.in_openai),
        ("anthropic", tools.in_anthropic),
        ("openrouter", lambda body: tools.in_chat(body["messages"], body, "openrouter")),
    ],
)
def test_the_fake_rejects_a_changed_signature_and_a_call_without_its_result(run, fake, one, provider, parse):
    fake.server, fake.model = "openrouter", making([{"start": 0, "end": 1}, {"start": 1, "end": 2}])
    run(*LOOK, provider=provider, benchmark=one)
    sent = json.dumps(fake.served[-1].body)
    resigned = re.sub(r'((?:ignature|encrypted_content)": ")[^"]+', r"\1MCBvdGhlcg==", sent)
    unanswered = sent.replace('"call_0_1"', '"another"', 1)
    for spoiled in (resigned, unanswered):
        with pytest.raises(Rejected):
            parse(json.loads(spoiled))


def test_sound_pictures_examples_and_rotated_options_go_with_it(run, cli, fake, tmp_path):
    clips.make(tmp_path / "a.mp4", 1, sound=True)
    clips.draw(7, 0, (64, 48)).save("still.png")
    row = {"id": "q", "video": "a.mp4", "images": "still.png", "question": "?", "candidates": ["x", "y"], "answer": "y"}
    Path("examples.csv").write_text("prompt,reply\nWhich?,A\n")
    fake.model = making([{"start": 0, "end": 1}])
    words = [*LOOK, "--audio", "--examples", "examples.csv", "--circular"]
    done = run(*words, provider="gemini", benchmark=clips.write_lines(tmp_path / "q.jsonl", [row]))
    assert sorted(seen.exchange.turns for seen in fake.served) == [0, 0, 1, 1]
    assert all(seen.heard and len(seen.images) == len(seen.examples) == 1 for seen in fake.served)
    cli("show", done.folder, "q", "--save", "saved")
    assert json.loads(Path("saved/request.json").read_text()) in [seen.body for seen in fake.served]


def test_the_providers_prompt_cache_is_asked_for_on_each_turn_that_another_may_follow(run, fake, one):
    fake.model = for_ever
    run(*LOOK, "--max-turns", 3, provider="anthropic", benchmark=one)
    assert ["cache_control" in seen.body for seen in fake.served] == [True, True, False]
    run(*LOOK, "--max-turns", 3, benchmark=one)
    assert "prompt_cache" not in json.dumps(fake.served[-1].body)


def test_a_model_that_calls_for_ever_keeps_to_the_turns_the_frames_and_the_estimate(run, fake, one):
    fake.model = for_ever
    words = [*LOOK, "--max-turns", 4, "--look-frames", 60, "--max-output-tokens", 300]
    worst = run(*words, "--dry-run", benchmark=one).json["worst_usd"]
    done = run(*words, benchmark=one)
    assert [seen.exchange.may_call for seen in fake.served] == [True, True, False]
    assert len(fake.served[-1].exchange.pictures) <= 60
    assert "Answer the question now" in fake.served[-1].exchange.results[-1].text
    assert (done.json["counts"]["unparsed"], fake.bill <= worst) == (1, True)
    assert any("still calling" in note for note in done.json["notes"])
    fake.served.clear()
    fake.model = lambda seen: Said("", 30, calls=[{"start": 9, "end": 10}])
    run(*words, "--no-cache", "--out", "stubborn", benchmark=one)
    assert [seen.exchange.may_call for seen in fake.served] == [True, True, True, False]


def test_the_cap_holds_on_every_turn_and_a_higher_one_goes_on_in_mid_question(run, fake, one):
    fake.model = lambda seen: Said("", 30, 2900, calls=[{"start": seen.exchange.turns / 10, "end": 2}])
    words = [*LOOK, "--max-turns", 9, "--max-output-tokens", 3000]
    stopped = run(*words, "--max-cost", 0.08, benchmark=one, expect=3)
    assert (stopped.json["stopped"]["cause"], 0.03 < fake.bill <= 0.08) == ("cap", True)
    run(*words, "--max-cost", 1, benchmark=one)
    assert [seen.exchange.turns for seen in fake.served] == list(range(9))


@pytest.mark.long
@pytest.mark.parametrize("provider", ["gemini", "openai", "anthropic", "local"])
def test_kills_at_every_step_buy_nothing_twice_but_what_was_in_flight(spawn, run, aimed, fake, provider):
    dice, words = random.Random(provider), [*LOOK, "--limit", 3, "--concurrency", 1, "--max-turns", 3, "--out", "run"]
    fake.model = lambda seen: for_ever(seen) if seen.exchange.may_call else "B"
    kills = 0
    while len({json.dumps(conversation(seen)) for seen in fake.served}) < 9:
        # It dies with its second request in flight, or just as the reply to that comes.
        target, late = len(fake.served) + 2, dice.random() < 0.5
        fake.latency = lambda seen, target=target: 0.1 * (len(fake.served) >= target)
        process = spawn("run", *aimed(provider), *words)
        wait_until(lambda: len(fake.served) >= target or process.poll() is not None)  # noqa: B023
        wait_until(lambda: not (late and fake.in_flight))  # noqa: B023
        process.kill()
        process.wait()
        kills += 1
    assert run(*words, provider=provider).json["finished"]
    assert len({json.dumps(conversation(seen)) for seen in fake.served}) == 9
    assert kills >= 4
    assert len(fake.served) <= 9 + kills


def test_a_ledger_alone_resumes_in_mid_question_with_the_same_bytes(run, cli, fake, one):
    fake.model = making([{"start": 0, "end": 1}], [{"start": 1, "end": 2}])
    fake.fault = lambda seen: error(400, "Synthetic") if seen.exchange.turns == 2 else None
    words = [*LOOK, "--no-cache", "--out", "run"]
    run(*words, provider="anthropic", benchmark=one, expect=3)
    assert "Turn 1" in cli("show", "run", "q1").out
    shutil.rmtree("run/cache")
    fake.fault = lambda seen: None
    assert run(*words, provider="anthropic", benchmark=one).json["micro"] == 100
    assert [seen.exchange.turns for seen in fake.served] == [0, 1, 2]
    assert json.dumps(fake.arrived[-1].body) == json.dumps(fake.arrived[-2].body)


def test_batches_repeats_and_a_cassette_take_every_turn(run, cli, fake, one):
    fake.model = making([{"start": 0, "end": 1}], [{"start": 1, "end": 2}])
    done = run(*LOOK, "--tier", "batch", "--repeats", 2, "--record", "tape.jsonl", provider="gemini", benchmark=one)
    assert (done.json["micro"], len(fake.served), fake.arrived) == (100, 6, [])
    clips.write_lines(Path("elsewhere/one.jsonl"), clips.read_lines(one))
    replayed = cli("run", "--benchmark", "elsewhere/one.jsonl", "--replay", "tape.jsonl", "--json")
    assert cli("verify", done.folder, "--benchmark", one, expect=None).status == 0
    assert (replayed.json["per_question"], len(fake.served)) == (done.json["per_question"], 6)


def test_a_turn_that_the_default_limit_cuts_is_asked_again(run, fake, one):
    fake.model = lambda seen: "B" if seen.exchange.turns else Said("", 30, 20_000, calls=[{"start": 0, "end": 1}])
    done = run(*LOOK, benchmark=one)
    assert [(seen.exchange.turns, seen.limit) for seen in fake.served] == [(0, 16_384), (0, 64_000), (1, 16_384)]
    assert (done.json["micro"], done.json["per_question"]["turns"], done.rows[0].get("warnings")) == (100, 2, None)


@pytest.mark.parametrize("provider", ["gemini", "openai", "local"])
def test_a_call_that_is_no_json_gets_an_error_and_the_question_goes_on(run, fake, one, provider):
    fake.model = making(['{"start": 0, "end":'], [("crop", {}), {"start": 0, "end": 1}])
    assert run(*LOOK, provider=provider, benchmark=one).json["micro"] == 100
    texts = [result.text for result in fake.served[-1].exchange.results]
    assert [text.split()[0] for text in texts] == ["Error:", "Error:", "Frames"]


def looks_for(*arguments, frames=128):
    use = ToolUse(tuple(ToolCall("id", "get_frames", text) for text in arguments), "[]")
    first = Call("q", one_turn("?"), 100)
    step = Step(first, "", {"media": {"seconds": 60}}, Reply("answered", "", None, None, tool_use=use))
    return next_turn(first, [step], RunConfig(max_turns=5, look_frames=frames)).looks


@pytest.mark.parametrize(
    "arguments",
    [
        *("", "[]", "null", "__import__('os')", "[" * 10_000, "{}", '{"start": 1}', '{"start": 5, "end": 5}'),
        *('{"start": 9, "end": 3}', '{"start": 60, "end": 70}', '{"start": -9, "end": 0}', '{"start": true, "end": 3}'),
        *('{"start": NaN, "end": 3}', '{"start": 0, "end": 1e999}', '{"start": 0, "end": 1%s}' % ("0" * 400)),
        *('{"start": "0:10", "end": "0:20"}', '{"start": 0, "end": 3, "fps": 0}', '{"start": 0, "end": 3, "fps": []}'),
    ],
    ids=lambda text: text[:40],
)
def test_bad_arguments_get_a_short_error(arguments):
    (look,) = looks_for(arguments)
    assert (look.text.startswith("Error: "), look.frames, len(look.text) < 200) == (True, 0, True)


def test_spans_are_kept_within_the_video_and_the_budget():
    wide, again, worded = looks_for('{"start": -5, "end": 99}', '{"start": 0, "end": 60}', '{"start": "3", "end": "5"}')
    assert (wide[2:], "thinned to 32" in wide.text) == ((0, 60, 32), True)
    assert (again.text, worded[2:]) == ("Error: you already have these frames.", (3, 5, 4))
    many = looks_for(*(json.dumps({"start": start, "end": 60}) for start in range(12)), frames=22)
    assert [look.frames for look in many] == [6, 6, 6, 4] + [0] * 8


@given(
    st.lists(st.tuples(st.floats(0, 20), st.floats(0.2, 9)), min_size=1, max_size=4),
    st.floats(0, 0.999),
    st.floats(1e-4, 1),
    st.integers(1, 40),
    st.booleans(),
)
def test_no_span_shows_a_frame_from_outside_the_intervals(intervals, at, share, frames, uneven):
    times = tuple(index / 10 + index % 3 / 40 for index in range(300))
    info = VideoInfo(30, 300, (64, 48), 0, False, "h264", True, False, uneven_times=times if uneven else ())
    shown = [Clip(Path(), "", info, start, start + length) for start, length in intervals]
    length = sum(clip.seconds for clip in shown)
    found = list(pieces(shown, at * length, (at + (1 - at) * share) * length, frames))
    assert 1 <= sum(piece.frames for piece in found) <= frames
    for number, piece, count in found:
        for index in nominal_frames(piece, count, "middles"):
            assert shown[number].start - 1e-5 <= (times[index] if uneven else index / 10) < shown[number].end


def test_an_interval_has_its_own_clock_and_nothing_outside_it_shows(run, cli, fake, tmp_path):
    clips.make(tmp_path / "a.mp4", 1, seconds=6)
    row = {
        "id": "q",
        "video": "a.mp4",
        "start": 2.05,
        "end": 4,
        "question": "?",
        "candidates": ["x", "y"],
        "answer": "y",
    }
    spans = [(-5, 99), (0, 0.01), (1.94, 3), (2, 6)]
    fake.model = making([{"start": start, "end": end, "fps": 1000} for start, end in spans])
    done = run(*LOOK, provider="anthropic", benchmark=clips.write_lines(tmp_path / "q.jsonl", [row]))
    last = fake.served[-1]
    assert "The video is 1.95 s long." in last.text
    assert [result.is_error for result in last.exchange.results] == [False, False, False, True]
    assert all(2.05 <= code.time < 4 for code in last.codes)
    assert all(label == f"{clips.read(image).time - 2.05:.2f} s" for label, image in last.exchange.frames[0])
    shown = cli("show", done.folder, "q", "--save", "saved").out
    assert 'get_frames {"end": 99, "fps": 1000, "start": -5}' in shown
    assert "Error: start must be before end" in shown
    assert json.loads(Path("saved/request.json").read_text()) == last.body
    saved = [clips.read(Image.open(path)) for path in sorted(Path("saved").glob("call-*.jpg"))]
    assert saved == [clips.read(image) for image in last.exchange.pictures]


def test_a_look_runs_through_joined_clips_on_one_clock(run, fake, questions, tmp_path):
    videos = [str(questions.parent / f"{clip}.mp4") for clip in (3, 1)]
    row = {"video": videos, "question": "?", "candidates": ["x", "y"], "answer": "y"}
    fake.model = making([{"start": 1, "end": 3}])
    run(*LOOK, benchmark=clips.write_lines(tmp_path / "q.jsonl", [row]))
    shown = [(label, *clips.read(image)) for label, image in fake.served[-1].exchange.frames[0]]
    assert shown == [("1.20 s", 3, 1.2), ("1.70 s", 3, 1.7), ("2.20 s", 1, 0.2), ("2.70 s", 1, 0.7)]


def test_looks_are_thinned_to_the_bytes_that_a_request_holds(run, fake, one, monkeypatch):
    fake.model = making([{"start": 0, "end": 2, "fps": 10}])
    size = run(*LOOK, provider="anthropic", benchmark=one).rows[0]["media"]["bytes"]
    monkeypatch.setattr("apieval_providers.hosted.anthropic.MEDIA_BYTES", size // 2)
    media = run(*LOOK, "--no-cache", "--out", "small", provider="anthropic", benchmark=one).rows[0]["media"]
    assert (media["bytes"] <= size // 2, media["thinned_from"]) == (True, 24)
    assert media["looks"][0]["frames"] == len(fake.served[-1].exchange.pictures) > 0


@pytest.mark.parametrize(
    ("provider", "flags", "named"),
    [
        ("local", {"drops_tools": True}, "drops `tools`"),
        ("chat", {"drops_tools": True}, "drops `tools`"),
        ("local", {"no_tool_parser": True}, "--tool-call-parser"),
        ("local", {"no_tool_parser": "refuses"}, "Restart vLLM"),
        ("local", {"keeps_pictures": 0}, "does not see"),
        ("chat", {"keeps_pictures": 0}, "does not see"),
        ("local", {"keeps_pictures": 8}, "drops frames"),
    ],
)
def test_a_server_that_spoils_the_exchange_gives_no_result(run, fake, provider, flags, named):
    fake.flags, fake.model = flags, making([{"start": 0, "end": 1}])
    stopped = run(*LOOK, "--model", "fake/vlm", "--frames", 16, "--size", "224x224", provider=provider, expect=None)
    assert (stopped.status != 0, named in stopped.err + stopped.out) == (True, True)
    assert not any(
        row["status"] == "answered" for path in Path().rglob("ledger.jsonl") for row in clips.read_lines(path)
    )


def test_doctor_says_whether_tools_arrive(cli, aimed, fake):
    for drops, verdict in ((False, "ok"), (True, "problem")):
        fake.flags = {"drops_tools": drops}
        checks = cli("doctor", *aimed("local")[:4], *LOOK[:2], "--json", expect=None).json["checks"]
        assert {check["check"]: check["verdict"] for check in checks}["tools arrive"] == verdict


def test_compare_gives_the_gain_beside_the_cost(run, cli, fake, needles):
    fake.model = searches
    direct, closer = (run("--frames", 16, *words, benchmark=needles) for words in (PRICE, LOOK))
    found = cli("compare", direct.folder, closer.folder, "--json").json
    assert found["per_question"] == [direct.json["per_question"], closer.json["per_question"]]
    times = closer.json["cost_usd"] / direct.json["cost_usd"]
    assert f"+100.00 points at {times:.1f} times the cost" in cli("compare", direct.folder, closer.folder).out
    assert "A question took" in cli("score", closer.folder).out


@pytest.mark.parametrize(
    ("provider", "words", "named"),
    [
        ("openai", ["--max-turns", 3], "--max-turns is for --strategy look-closer"),
        ("gemini", [*LOOK, "--media", "video"], "cannot go with --media video"),
        ("openai", [*LOOK, "--no-timestamps"], "cannot go with --no-timestamps"),
        ("openai", [*LOOK, "--constrain"], "cannot go with --constrain"),
        ("openai", [*LOOK, "--probe", "shuffle"], "what --probe shuffle takes away"),
        ("openai", [*LOOK, "--extra-body", '{"tools": []}'], "would replace `tools`"),
        ("anthropic", [*LOOK, "--frames", 500], "beside --look-frames 128"),
        ("anthropic", [*LOOK, "--look-frames", 600], "leaves no room"),
        ("openai", ["--strategy", "agentic", "--yes"], "a mode of --provider gemini"),
        ("gemini", ["--strategy", "agentic"], "Add --yes"),
        ("gemini", ["--strategy", "agentic", "--yes", "--max-cost", 900], "no cap can be kept"),
        ("gemini", ["--strategy", "agentic", "--yes", "--fps", 1], "cannot go with --fps 1"),
    ],
)
def test_what_cannot_go_with_it_is_refused(run, fake, one, provider, words, named):
    assert (named in run(*words, provider=provider, benchmark=one, expect=2).err, fake.served) == (True, [])


def test_a_function_is_refused(one):
    with pytest.raises(apieval.ApievalError, match="needs an API's tool calls"):
        apieval.evaluate_sync(apieval.Settings(benchmark=str(one), strategy="look-closer"), model=lambda request: "A")


def test_the_agentic_mode_gets_only_the_interval_and_claims_no_rate_or_bound(run, cli, aimed, fake, tmp_path):
    clips.make(tmp_path / "a.mp4", 1, seconds=6)
    row = {
        "id": "q",
        "video": "a.mp4",
        "start": 2.5,
        "end": 4.5,
        "question": "?",
        "candidates": ["x", "y"],
        "answer": "y",
    }
    file, words = clips.write_lines(tmp_path / "q.jsonl", [row]), ["--strategy", "agentic", *PRICE]
    assert "with no upper bound" in cli("run", *aimed("gemini", file), *words, "--dry-run").out
    run(*PRICE, provider="gemini", benchmark=file)
    done = run(*words, "--yes", "--record", "tape.jsonl", provider="gemini", benchmark=file)
    part = fake.served[1].body["contents"][0]["parts"][0]
    assert (part["mediaProcessing"], "videoMetadata" in part) == ("AGENTIC", False)
    assert [clips.read(frame.to_image()).time for frame in fake.served[1].video.pictures] == [
        n / 10 for n in range(25, 45)
    ]
    (row,) = done.rows
    assert (row["settings"]["fps"], row.get("warnings"), done.json["per_question"]["frames"]) == (None, None, None)
    assert "which the model navigates" in cli("show", done.folder, "q", "--save", "saved").out
    assert cli("run", "--benchmark", file, "--replay", "tape.jsonl", "--json").json["micro"] == 100
    assert "Add --yes" in cli("run", "--out", done.folder, "--repeats", 2, "--base-url", fake.url, expect=2).err


def test_a_benchmarks_defaults_give_way_to_the_strategy(run, fake, one):
    Path("own.toml").write_text(f'annotations = "{one.name}"\n[defaults]\nmedia = "video"\nframes = 4\n')
    for strategy, sent in {"look-closer": ("frames", 4), "agentic": ("video", None)}.items():
        (row,) = run("--strategy", strategy, "--yes", provider="gemini", benchmark="own.toml").rows
        assert (row["settings"]["media"], row["settings"]["frames"]) == sent


def test_a_sweep_has_a_cap_so_it_refuses_the_agentic_mode(cli, fake, one):
    lines = [
        f'benchmark = "{one}"',
        'provider = "gemini"',
        f'base_url = "{fake.url}"',
        'strategy = ["direct", "agentic"]',
    ]
    Path("study.toml").write_text("\n".join(lines))
    assert "no cap can be kept" in cli("sweep", "study.toml", expect=2).err
    assert "AGENTIC" not in json.dumps([seen.body for seen in fake.served])
