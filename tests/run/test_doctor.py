"""`apieval doctor` finds each fault that a server has, and none that it has not."""

import pytest

from tests.conftest import PRICE
from tests.fake.core import Said

HOSTED = ["gemini", "openai", "anthropic", "openrouter"]
KEY, PICTURES, FRAMES, THINKING, CONSTRAINT = CHECKS = [
    "key and model",
    "pictures arrive",
    "all frames arrive",
    "thinking switch",
    "constraint",
]


def sighted(seen):
    if "17 times" in seen.text:
        return "300"
    if not seen.pictures:
        return "Blue."
    red, green, _ = seen.pictures[0].convert("RGB").getpixel((100, 112))
    return "Red." if red > 2 * green else "Grey."


@pytest.fixture
def doctor(cli, fake):
    """Gives the checks that are not `ok`, and keeps the whole outcome as `last`."""
    fake.model = sighted

    def call(target, *words, **flags):
        fake.server, fake.flags = target, flags
        provider = target if target in HOSTED else "local"
        aim = ["--provider", provider, "--base-url", fake.base_url(provider)]
        call.last = cli("doctor", *aim, *PRICE, "--json", *words, expect=None)
        checks = call.last.json["checks"]
        call.details = {check["check"]: check["detail"] for check in checks}
        verdicts = {check["check"]: check["verdict"] for check in checks if check["verdict"] != "ok"}
        assert (call.last.status, call.last.json["ok"]) == ((2, False) if "problem" in verdicts.values() else (0, True))
        return verdicts

    return call


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("vllm", "--media video --effort on"),
        ("sglang", "--media video --effort none"),
        ("llama.cpp", "--effort none --size 32x32 --timestamps"),
        ("ollama", "--effort low --frames 3"),
        ("openrouter", "--effort low --media video --fps 1"),
        ("openai", "--effort none"),
        ("anthropic", "--effort none --benchmark vector"),
    ],
)
def test_a_healthy_server_passes_every_check(doctor, target, words):
    assert doctor(target, "--constrain", *words.split(), can_think=True) == {}
    assert list(doctor.details) == CHECKS


def test_gemini_is_checked_with_native_video_and_the_cost_is_told(doctor, fake):
    fake.model = lambda seen: Said(sighted(seen), thinking_tokens=50)
    assert doctor("gemini", "--like", "Gemini 3.8 Flash") == {}
    assert [len(seen.pictures) for seen in fake.served if seen.video] == [2, 4, 40]
    assert f"cost ${fake.bill:.4f}" in doctor.last.err


@pytest.mark.parametrize("words", ["--media video", "--timestamps"])
def test_a_blind_server_is_found_even_if_it_guesses_right(doctor, fake, words):
    fake.model = lambda seen: "Red."
    found = doctor("vllm", "--effort", "none", *words.split(), keeps_pictures=0)
    assert found == {PICTURES: "problem", FRAMES: "unknown"}


def test_pictures_that_are_counted_but_not_recognised_are_not_called_fine(doctor, fake):
    fake.model = lambda seen: "Green."
    assert doctor("vllm", "--effort", "none", "--frames", 2) == {PICTURES: "unknown"}


@pytest.mark.parametrize(("guess", "keeps", "verdict"), [("Blue.", None, None), ("Red.", 0, "unknown")])
def test_without_token_counts_only_the_answer_tells(doctor, fake, guess, keeps, verdict):
    fake.model = lambda seen: sighted(seen) if seen.pictures else guess
    found = doctor("plain", counts_nothing=True, keeps_pictures=keeps)
    assert (found.get(PICTURES), found[FRAMES]) == (verdict, "unknown")


@pytest.mark.parametrize(
    ("words", "kept"),
    [("--media video", 32), ("--media video --frames 4", 3), ("--frames 2", 1), ("--frames 16", 15)],
)
def test_dropped_frames_are_found(doctor, words, kept):
    assert doctor("vllm", "--effort", "none", *words.split(), keeps_pictures=kept) == {FRAMES: "problem"}
    assert "drops or shrinks" in doctor.details[FRAMES]


@pytest.mark.parametrize("unparsed", [False, True])
def test_a_server_that_always_thinks_is_found(doctor, fake, unparsed):
    fake.model = lambda seen: Said(sighted(seen), thinking_tokens=200)
    found = doctor("vllm", "--effort", "none", "--frames", 2, always_thinks=True, no_reasoning_parser=unparsed)
    assert found == {THINKING: "problem"}


def test_a_model_that_cannot_think_is_found(doctor):
    assert doctor("llama.cpp", "--effort", "on", "--frames", 2) == {THINKING: "problem"}


def test_a_hosted_model_may_choose_not_to_think_but_not_to_think_when_told_not_to(doctor, fake):
    assert doctor("openai", "--effort", "low", "--frames", 2) == {THINKING: "unknown"}
    fake.model = lambda seen: Said(sighted(seen), thinking_tokens=10)
    assert doctor("openai", "--effort", "none", "--frames", 2) == {THINKING: "problem"}


@pytest.mark.parametrize(("words", "verdict"), [(["--constrain"], "problem"), ([], "unused")])
@pytest.mark.parametrize("server", ["plain", "transformers"])
def test_an_ignored_constraint_is_a_problem_for_a_run_that_needs_it(doctor, server, words, verdict):
    found = doctor(server, "--effort", "none", "--frames", 2, *words, ignores_constraints=True)
    assert found == {CONSTRAINT: verdict}


def test_a_constraint_that_stops_the_thinking_is_found(doctor):
    found = doctor("vllm", "--effort", "on", "--constrain", "--frames", 2, can_think=True, no_reasoning_parser=True)
    assert found == {CONSTRAINT: "problem"}
    assert "reasoning parser" in doctor.details[CONSTRAINT]


def test_a_refused_video_names_the_servers_flag(doctor):
    assert doctor("vllm", "--media", "video", trusts=False)[PICTURES] == "problem"
    assert "--trust-request-mm-kwargs" in doctor.details[PICTURES]


def test_a_text_only_run_needs_no_vision(doctor):
    assert doctor("llama.cpp", vision=False)[PICTURES] == "problem"
    assert "--mmproj" in doctor.details[PICTURES]
    found = doctor("llama.cpp", "--probe", "text-only", "--effort", "none", vision=False)
    assert found == {PICTURES: "unused", FRAMES: "unused"}


@pytest.mark.parametrize("provider", HOSTED)
def test_a_bad_key_ends_the_checks_and_is_not_shown(doctor, monkeypatch, provider):
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "wrong-key-0123456789")
    assert doctor(provider) == {KEY: "problem"}
    assert list(doctor.details) == [KEY]
    assert "wrong-key" not in doctor.last.out + doctor.last.err


@pytest.mark.parametrize("target", ["openai", "vllm"])
def test_an_unknown_model_is_a_problem(doctor, target):
    assert doctor(target, "--model", "nonesuch") == {KEY: "problem"}


def test_the_cap_holds(doctor, fake):
    assert doctor("openai", "--effort", "none", "--max-cost", 0.002)[FRAMES] == "problem"
    assert "--max-cost" in doctor.details[FRAMES]
    assert 0 < fake.bill <= 0.002


def test_findings_are_lines_on_stdout_and_no_run_is_left(cli, aimed, tmp_path):
    lines = cli("doctor", *aimed("local"), "--frames", 1).out.splitlines()
    assert [line[9:].partition(":")[0] for line in lines] == CHECKS
    assert not (tmp_path / "runs").exists()
