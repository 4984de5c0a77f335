"""A run finds what a local server spoils from the replies to its own questions, and serves no spoiled answer again."""

import errno
import json
import shutil

import pytest

from apieval.client import checks
from apieval.client.checks import ServerCheck
from apieval.run import planning
from apieval.run.ask.recorder import Recorder
from apieval.run.plan import preflight
from tests import clips
from tests.fake.chat import THOUGHTS
from tests.fake.core import Said, error

GEMMA = {"model": "google/gemma-4-31B-it", "can_think": True, "no_reasoning_parser": "gemma"}


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """Questions of 8, 2, 20 and 4 frames, of which the fake's model gets three right."""
    questions = clips.write_questions(tmp_path_factory.mktemp("uneven"), 4)
    for clip, seconds in enumerate([4, 1, 10, 2]):
        clips.make(questions.with_name(f"{clip}.mp4"), clip, seconds=seconds, size=(224, 168))
    return questions


@pytest.fixture
def ask(run, fake, uneven):
    def call(server, *words, expect=0, **flags):
        fake.server, fake.flags = server, flags
        fake.served.clear()
        return run("--revision", "v1", *words, provider="local", benchmark=uneven, expect=expect)

    return call


@pytest.fixture
def first_release(monkeypatch):
    """Within this, runs check nothing, mark no key and keep no warnings."""
    with monkeypatch.context() as patch:
        patch.setattr(ServerCheck, "review", lambda *_: None)
        patch.setattr(checks, "is_empty", lambda reply: False)
        patch.setattr("apieval.client.client.is_empty", lambda reply: False)
        patch.setattr(planning, "corrected", lambda question, *_: question)
        yield patch


def notes(result):
    return " ".join(result.json["notes"])


def test_a_sound_server_gets_a_short_question_then_the_longest_and_nothing_extra(ask, fake):
    result = ask("vllm")
    assert [len(seen.pictures) for seen in fake.served[:2]] == [2, 20]
    assert (len(fake.served), len(result.rows), result.json["micro"]) == (4, 4, 75)
    assert not fake.checks
    assert "server" not in notes(result)


@pytest.mark.parametrize(
    ("kept", "said"), [(0, "does not see"), (1, "drops frames"), (5, "drops frames"), (12, "drops")]
)
def test_a_blind_or_dropping_server_stops_the_run_and_leaves_no_answer(ask, fake, kept, said):
    result = ask("plain", keeps_pictures=kept, frame_tokens=256, expect=2)
    assert said in result.err and "--trust-server" in result.err
    assert len(fake.served) <= 2
    assert ask("plain").json["micro"] == 75
    assert len(fake.served) == 4


def test_the_longest_is_checked_even_if_the_short_question_fails(ask, fake):
    fake.fault = lambda seen: "503" if len(seen.pictures) == 2 else None
    result = ask("plain", "--attempts", 1, keeps_pictures=12, frame_tokens=256, expect=2)
    assert "drops frames" in result.err and len(fake.served) == 1


def test_the_override_gives_a_score_that_says_so_and_its_answers_serve_no_other_run(ask, fake, cli):
    result = ask("plain", "--trust-server", keeps_pictures=0)
    assert checks.TRUSTED in notes(result) and "does not see" in notes(cli("score", result.folder, "--json"))
    ask("plain", "--trust-server")
    assert not fake.served
    assert ask("plain").json["micro"] == 75
    assert len(fake.served) == 4


@pytest.mark.parametrize(("frames", "kept"), [(16, 4), (16, 12), (4, 3), (2, 1)])
def test_at_a_fixed_number_of_frames_one_more_request_shows_a_loss(ask, fake, frames, kept):
    words = ["--frames", frames, "--limit", 1]
    assert "drops frames" in ask("plain", *words, keeps_pictures=kept, frame_tokens=200, expect=2).err
    assert (len(fake.checks), len(fake.served)) == (1, 1)
    assert ask("plain", *words, frame_tokens=200).json["counts"]["answered"] == 1
    assert (len(fake.checks), len(fake.served)) == (2, 1)


@pytest.mark.parametrize(("kept", "asked_again"), [(2, [4, 8, 20]), (8, [8, 20])])
def test_a_failed_check_drops_every_stored_answer_that_shows_the_loss(ask, fake, monkeypatch, kept, asked_again):
    with monkeypatch.context() as unchecked:
        unchecked.setattr(ServerCheck, "dropped", lambda *_: None)
        fake.fault = lambda seen: error(400) if len(seen.body["messages"][0]["content"]) > 20 else None
        ask("plain", "--out", "trial", keeps_pictures=kept, frame_tokens=200, expect=3)
    fake.fault = lambda seen: None
    ask("plain", keeps_pictures=kept, frame_tokens=200, expect=2)
    assert ask("plain", "--out", "trial", frame_tokens=200).json["micro"] == 75
    # The answer on as many frames as the server keeps has the same count as those that lost some.
    assert {len(seen.pictures) for seen in fake.served} == {kept, *asked_again}
    assert (ask("plain", frame_tokens=200).json["micro"], fake.served) == (75, [])


def test_a_server_that_ignores_effort_none_stops_the_run(ask):
    assert "ignores that switch" in ask("vllm", "--effort", "none", always_thinks=True, expect=2).err


def test_a_longest_question_that_the_server_cannot_take_stops_the_run_at_once(ask, fake):
    too_long = error(400, "The prompt (length 9000) is longer than the maximum model length of 8192.")
    fake.fault = lambda seen: too_long if len(seen.pictures) == 20 else None
    result = ask("vllm", expect=3)
    assert "--max-model-len" in result.json["stopped"]["message"]
    assert sorted(row["status"] for row in result.rows) == ["answered", "failed"]
    assert ask("vllm", "--failed-as-wrong").json["counts"]["failed"] == 1


@pytest.mark.parametrize(
    ("model", "said"), [("Qwen/Qwen3.5-9B", "shrank them to at most"), ("mine", "shrinks or drops")]
)
def test_a_video_that_the_server_shrinks_is_recorded(ask, model, said):
    result = ask("vllm", "--media", "video", "--size", "256x256", model=model, video_tokens=400)
    assert said in notes(result)
    warned = {row["media"]["frames"]: "warnings" in row for row in result.rows}
    assert (warned[2], warned[20]) == (False, True)


def test_gemmas_markers_are_asked_for_and_their_loss_stops_the_run(ask):
    rows = ask("vllm", "--effort", "on", **GEMMA).rows
    assert {(row["thoughts"], len(row["reply"])) for row in rows} == {(THOUGHTS, 1)}
    assert "--reasoning-parser NAME" in ask("vllm", "--effort", "on", **GEMMA | {"model": "mine"}, expect=2).err
    assert ask("vllm", "--effort", "on", **GEMMA | {"model": "mine", "weights": GEMMA["model"]}).json["micro"] == 75


def test_a_parser_that_swallows_answers_is_named(ask, fake):
    assert "--effort none" in notes(ask("vllm", "--frames", 2, parser_waits=True))
    fake.model = lambda seen: "The man turns left, so B"
    assert "Give --effort none" in ask("vllm", parser_waits=True, expect=2).err
    ask("vllm", "--effort", "none", parser_waits=True)


def test_a_model_that_twice_stops_in_its_thoughts_is_wrong_and_not_asked_again(ask, fake):
    fake.model = lambda seen: "" if len(seen.pictures) == 4 else "A"
    for asked in (5, 0):
        assert ask("vllm", always_thinks=True).json["counts"]["unparsed"] == 1
        assert len(fake.served) == asked


@pytest.mark.parametrize(
    ("words", "flags", "reply"),
    [
        (["--effort", "on"], {}, "thought\nThe answer is (A) if it stops. But it goes on.B"),
        ([], {"parser_waits": True}, "The man turns left, so B"),
        ([], {"keeps_pictures": 0}, "A"),
        ([], {}, "\\n\\nB"),
    ],
)
def test_what_the_first_release_stored_of_a_fault_is_asked_again(ask, fake, first_release, words, flags, reply):
    sound, fake.model = fake.model, lambda seen: reply
    ledger = ask("vllm", *words, **flags).folder / "ledger.jsonl"
    as_it_came = {"reply": reply, "thoughts": None} if reply.startswith("thought") else {}
    clips.write_lines(ledger, [row | as_it_came for row in clips.read_lines(ledger)])
    first_release.undo()
    assert ask("vllm", *words, **flags, expect=2).json["micro"] is None
    fake.model = sound
    assert (ask("vllm", *words).json["micro"], len(fake.served)) == (75, 4)


def test_ollama_gets_every_frame_and_only_answers_that_it_may_have_cut_are_asked_again(ask, fake, first_release):
    ask("ollama")
    first_release.undo()
    shutil.rmtree("cache/index")
    result = ask("ollama")
    assert [len(seen.pictures) for seen in fake.served] == [8, 20]
    assert result.json["micro"] == 75


def test_videos_that_are_hashed_while_asking_get_the_same_keys(ask, fake, monkeypatch, tmp_path):
    monkeypatch.setattr(preflight, "READ_AT_ONCE_BYTES", 0)
    first = ask("ollama", "--cache-dir", tmp_path / "new")
    assert [len(seen.pictures) for seen in fake.served[:2]] == [2, 20]
    again = ask("ollama", "--cache-dir", tmp_path / "new", "--out", "again")
    assert ({row["key"] for row in again.rows}, fake.served) == ({row["key"] for row in first.rows}, [])


def test_ollamas_context_grows_as_far_as_the_model_allows(ask, fake):
    words = ["--max-output-tokens", 16, "--frames", 8, "--limit", 1]
    (row,) = ask("ollama", *words, frame_tokens=1500).rows
    assert (row["attempts"], fake.served[0].body["options"]["num_ctx"]) == (2, 16_384)
    (row,) = ask(
        "ollama", *words, "--no-cache", "--out", "small", frame_tokens=1500, longest_context=8192, expect=3
    ).rows
    assert "8,192 tokens, which is all that it has" in row["error"]


def test_ollama_is_asked_again_for_a_reply_that_its_context_cut(ask, fake):
    fake.model = lambda seen: Said("A", 200)
    (row,) = ask("ollama", "--max-output-tokens", 256, "--frames", 2, "--limit", 1, frame_tokens=1980).rows
    assert (row["status"], row["attempts"]) == ("answered", 2)


@pytest.mark.parametrize("fault", ["stream-cut", "stream-dropped"])
def test_ollamas_broken_stream_is_asked_again(ask, fake, fault):
    fake.fault = lambda seen: fault if len(fake.arrived) == 1 else None
    assert ask("ollama", "--limit", 1).rows[0]["attempts"] == 2


def test_extra_fields_become_ollamas_options(ask, fake):
    ask("ollama", "--limit", 1, "--extra-body", json.dumps({"seed": 3, "stop": "x", "options": {"top_k": 5}}))
    assert {"seed": 3, "stop": ["x"], "top_k": 5, "temperature": 1}.items() <= fake.served[0].body["options"].items()


def test_a_text_only_model_on_ollama_needs_the_probe_or_the_override(ask):
    ask("ollama", "--probe", "text-only", vision=False)
    assert "does not see" in notes(ask("ollama", "--trust-server", vision=False))


@pytest.mark.parametrize(("context", "most"), [(1000, 1), (2000, 2), (100_000, 4)])
def test_llama_servers_shared_context_is_never_overfilled(run, fake, context, most):
    fake.server, fake.flags, fake.latency = "llama.cpp", {"n_ctx": context, "frame_tokens": 250}, lambda seen: 0.03
    run("--frames", 2, "--max-output-tokens", 16, "--concurrency", 4, provider="local")
    assert fake.most_in_flight == most


@pytest.mark.parametrize(("model", "frames"), [("Qwen/Qwen3.5-9B", 2), (GEMMA["model"], 1)])
def test_a_video_of_one_frame_has_it_twice_unless_the_model_takes_one(ask, fake, model, frames):
    (row,) = ask("vllm", "--media", "video", "--probe", "single-frame", "--limit", 1, model=model).rows
    assert [code.time for code in fake.served[0].codes] == row["media"]["times"] == row["media"]["times"][:1] * frames
    assert row["media"]["frames"] == frames


def test_a_model_that_takes_no_video_is_told_to_take_frames(ask):
    assert "Use --media frames" in ask("vllm", "--media", "video", takes_video=False, expect=2).err


def test_a_rule_gives_each_clip_its_rate_and_keeps_the_answers_at_the_default_rate(ask, fake):
    ask("vllm")
    result = ask("vllm", "--fps-rule", "1:6,4:2,1")
    assert sorted(len(seen.pictures) for seen in fake.served) == [6, 10]
    assert sorted(row["media"]["frames"] for row in result.rows) == [4, 6, 8, 10]
    assert ask("vllm", "--fps-rule", "1:6,4:2,1", "--dry-run", "--no-cache", "--out", "new").json["frames"] == 28


@pytest.mark.parametrize("rule", ["6", "30:0,1", "30:6", "30:6,"])
def test_a_bad_rule_is_refused(ask, rule):
    assert "write it like 30:6,300:2,1" in ask("vllm", "--fps-rule", rule, expect=2).err


@pytest.mark.parametrize("words", [["--strategy", "describe-first"], ["--judge", "local/fake/vlm", "--judge-unparsed"]])
def test_spoiled_answers_that_come_out_the_same_again_count_in_the_ledger_too(ask, fake, cli, words):
    fake.model = lambda seen: "B" if "It sinks." in seen.text and "notes" not in seen.text else "It sinks."
    ask("plain", "--trust-server", *words, keeps_pictures=0)
    again = ask("plain", *words)
    scored = cli("score", again.folder, "--json", expect=None).json
    assert again.json["counts"] == scored["counts"] and scored["counts"]["answered"] == 4


def test_a_sound_answer_from_the_cache_replaces_a_spoiled_one_of_the_same_words(ask, fake):
    fake.model = lambda seen: "A"
    ask("plain", "--trust-server", "--out", "first", keeps_pictures=0)
    ask("plain", "--out", "second")
    rows = ask("plain", "--out", "first").rows
    assert not fake.served and not any(row.get("warnings") for row in rows[-4:])


def test_a_fault_takes_no_earlier_answer_out_of_the_cache(ask, fake, uneven, monkeypatch, tmp_path):
    ask("plain", "--out", "first")
    longest = next(row for row in clips.read_lines(tmp_path / "first/ledger.jsonl") if row["media"]["frames"] == 20)
    next((tmp_path / "cache").glob(f"responses/*/{longest['key']}.json")).unlink()
    monkeypatch.setattr(preflight, "READ_AT_ONCE_BYTES", 0)
    (tmp_path / "cache/videos").unlink()
    ask("plain", keeps_pictures=0, expect=2)
    ask("plain")
    assert len(fake.served) == 1


def test_a_full_disk_at_the_first_answers_is_an_ordinary_stop(ask, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Recorder, "record", full)
    assert ask("vllm", expect=3).json["stopped"]["cause"] == "disk"


@pytest.mark.parametrize("flag", ["--system", "--subtitles"])
def test_other_text_does_not_pass_for_frames(run, fake, tmp_path, flag):
    words = "Look at every frame with care. " * 12
    (tmp_path / "0.srt").write_text(f"1\n00:00:00,000 --> 00:00:09,000\n{words}\n")
    clips.make(tmp_path / "0.mp4", size=(224, 168))
    row = {"video": "0.mp4", "subtitles": "0.srt", "question": "?", "candidates": ["a", "b"], "answer": "a"}
    table = clips.write_lines(tmp_path / "q.jsonl", [row])
    flags = ["--frames", 4, flag, *[words] * (flag == "--system")]
    fake.server, fake.flags = "plain", {"keeps_pictures": 0}
    assert "does not see" in run(*flags, provider="local", benchmark=table, expect=2).err
    fake.flags = {}
    run(*flags, provider="local", benchmark=table)
