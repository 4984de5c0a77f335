"""Each kind of chat server gets what it can honour, and the rest is refused."""

import json
import shlex
import socket

import pytest
from starlette.responses import JSONResponse

from tests import clips
from tests.fake.chat import MODEL, THOUGHTS
from tests.fake.core import KEY, error

VERSIONS = {
    "vllm": "0.35.0",
    "sglang": "1.0.1",
    "llama.cpp": "b9222",
    "ollama": "0.24.0",
    "transformers": None,
    "plain": None,
}


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    """One question about 20 s: 40 frames at the default rate."""
    return clips.write_questions(tmp_path_factory.mktemp("long"), 1, seconds=20)


@pytest.fixture
def ask(run, fake, long_clip):
    def call(server, *words, expect=0):
        fake.server = server
        provider = "openrouter" if server == "openrouter" else "local"
        return run(*words, provider=provider, benchmark=long_clip, expect=expect)

    return call


def record_of(result):
    return json.loads((result.folder / "run.json").read_text())


def times_of(seen):
    return [code.time for code in seen.codes]


@pytest.mark.parametrize("server", VERSIONS)
def test_the_server_and_its_model_are_recognised(ask, fake, server):
    result = ask(server)
    assert record_of(result)["server"] == {
        "kind": server,
        "version": VERSIONS[server],
        "address": fake.base_url("local"),
    }
    assert (record_of(result)["settings"]["model"], result.json["micro"]) == (MODEL, 100)
    assert len(fake.served[0].pictures) == 40
    own = {"options", "truncate", "shift"} if server == "ollama" else {"max_tokens", "stream_options"}
    assert set(fake.served[0].body) == {"model", "messages", "stream", *own}


def test_the_server_flag_overrules_what_is_reported(ask, fake):
    result = ask("vllm", "--server", "plain", "--constrain")
    assert record_of(result)["server"]["kind"] == "plain"
    assert "response_format" in fake.served[0].body


@pytest.mark.parametrize(("words", "count", "rate"), [("", 40, 2), ("--fps 5", 100, 5), ("--frames 50", 50, 2.5)])
def test_vllm_gets_every_frame_and_the_true_rate(ask, fake, words, count, rate):
    (row,) = ask("vllm", "--media", "video", *words.split()).rows
    (seen,) = fake.served
    assert (len(seen.pictures), seen.rate) == (row["media"]["frames"], row["media"]["fps"]) == (count, rate)
    assert times_of(seen) == row["media"]["times"]


def test_the_rate_is_the_one_left_after_the_frame_cap(ask, fake):
    ask("vllm", "--media", "video", "--max-frames", 34)
    assert (len(fake.served[0].pictures), fake.served[0].rate) == (34, 1.7)
    assert times_of(fake.served[0])[-1] > 19


def test_vllm_that_distrusts_requests_stops_the_run_and_names_its_flag(ask, fake):
    fake.flags = {"trusts": False}
    assert "Restart vLLM with --trust-request-mm-kwargs" in ask("vllm", "--media", "video", expect=2).err
    assert not fake.served


@pytest.mark.parametrize(("words", "count"), [("", 40), ("--max-frames 35", 34), ("--frames 6", 6)])
def test_sglang_keeps_frames_that_are_within_its_own_sampling(ask, fake, words, count):
    (row,) = ask("sglang", "--media", "video", *words.split()).rows
    assert len(fake.served[0].pictures) == count
    assert times_of(fake.served[0]) == row["media"]["times"]
    assert fake.served[0].rate == pytest.approx(row["media"]["fps"], rel=1e-3)


@pytest.mark.parametrize(
    ("words", "config", "count"), [("--fps 5", {}, 100), ("--frames 50", {}, 50), ("", {"nframes": 8}, 40)]
)
def test_sglangs_resampling_is_refused_and_the_flag_that_is_named_ends_it(ask, fake, words, config, count):
    fake.flags = {"video": config}
    refusal = ask("sglang", "--media", "video", *words.split(), expect=2).err
    assert not fake.arrived
    advice = shlex.split(refusal[refusal.index("--mm-process-config") :].strip().removesuffix("."))
    fake.flags = json.loads(advice[1])
    (row,) = ask("sglang", "--media", "video", *words.split()).rows
    assert times_of(fake.served[0]) == row["media"]["times"]
    assert row["media"]["frames"] == count


@pytest.mark.parametrize(
    ("server", "flags", "words", "named"),
    [
        ("sglang", {"model_type": "internvl_chat"}, "--media video", "--media frames"),
        ("sglang", {"video": {"max_frames": 16}}, "--media video --frames 32", "16 frames"),
        ("sglang", {}, "--media video --frames 7", "even --frames"),
        ("sglang", {"truncates": True}, "", "--allow-auto-truncate"),
        ("sglang", {"vision": False}, "", "without vision"),
        ("sglang", {}, "--model other", "would answer as other"),
        ("llama.cpp", {}, "--model other", "would answer as other"),
        ("llama.cpp", {}, "--media video", "--video-fps"),
        ("llama.cpp", {"vision": False}, "", "--mmproj"),
        ("ollama", {}, "--media video", "--media frames"),
        ("ollama", {"vision": False}, "", "without vision"),
        ("ollama", {}, "--effort on", "--effort medium"),
        ("transformers", {}, "--media video", "--media frames"),
        ("plain", {}, "--media video", "--server"),
        ("openrouter", {}, "--media video", "--fps 1"),
        ("vllm", {}, "--media video --timestamps", "--media frames"),
        ("vllm", {"wants_key": True}, "", "LOCAL_API_KEY"),
    ],
)
def test_what_a_server_cannot_do_is_refused_before_any_question(ask, fake, server, flags, words, named):
    fake.flags = flags
    assert named in ask(server, *words.split(), expect=2).err
    assert not [path for path in fake.paths if path.startswith("POST") and path != "POST /api/show"]


@pytest.mark.parametrize(
    ("server", "message", "flag"),
    [
        ("vllm", "At most 8 image(s) may be provided in one prompt.", "--limit-mm-per-prompt"),
        ("vllm", "The prompt (length 9000) is longer than the maximum model length of 8192.", "--max-model-len"),
        ("vllm", "Request decoded media exceeds VLLM_MAX_MEDIA_REQUEST_DECODE_BYTES=715827880", "that variable"),
        ("sglang", "Image count 40 exceeds limit 8 per request.", "--limit-mm-data-per-request"),
        ("sglang", "This model's maximum context length is 8192 tokens on this server.", "--context-length"),
        ("llama.cpp", "request (9000 tokens) exceeds the available context size (4096 tokens)", "--ctx-size"),
    ],
)
def test_a_servers_limit_fails_the_question_and_names_the_flag(ask, fake, server, message, flag):
    fake.fault = lambda seen: error(400, message)
    (row,) = ask(server, expect=3).rows
    assert row["status"] == "failed"
    assert flag in row["error"]


def test_the_default_output_limit_leaves_room_in_a_small_context(ask, fake):
    fake.flags = {"context": 8192}
    ask("vllm", "--effort", "on")
    assert fake.served[0].limit == 2048


def test_a_local_key_is_sent_and_a_wrong_one_is_named(ask, fake, monkeypatch):
    fake.flags = {"wants_key": True}
    monkeypatch.setenv("LOCAL_API_KEY", "another-key")
    assert "refuses the key" in ask("vllm", expect=2).err
    monkeypatch.setenv("LOCAL_API_KEY", KEY)
    assert KEY not in (ask("vllm").folder / "run.json").read_text()


def test_a_server_that_is_not_there_is_named(cli, long_clip):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        result = cli("run", "--provider", "local", "--base-url", url, "--benchmark", long_clip, expect=2)
    assert f"No server answers at {url}/v1" in result.err


@pytest.mark.parametrize("server", [*VERSIONS, "openrouter"])
def test_thinking_is_switched_and_thoughts_are_kept_apart(ask, fake, server):
    fake.flags = {"can_think": True}
    (off,), (on,) = (ask(server, "--frames", 1, "--effort", effort).rows for effort in ("none", "medium"))
    assert [(row["thoughts"], row["reply"], row["prediction"]) for row in (off, on)] == [
        (None, "A", "A"),
        (THOUGHTS, "A", "A"),
    ]
    assert on["settings"]["effort"] == ("on" if server in ("llama.cpp", "transformers") else "medium")


@pytest.mark.parametrize(
    ("text", "thoughts", "reply"),
    [
        ("<think>\nIt is (D).\n</think>\n\nA", "It is (D).", "A"),
        ("It is (D).</think>A", "It is (D).", "A"),
        ("<think>\n\n</think>\n\nA", None, "A"),
        ("<think>It is (D).", "It is (D).", ""),
    ],
)
def test_thoughts_left_in_the_text_are_taken_out(ask, fake, text, thoughts, reply):
    fake.model = lambda seen: text
    result = ask("vllm", "--frames", 1, "--effort", "none", "--trust-server")
    assert (result.rows[0]["thoughts"], result.rows[0]["reply"]) == (thoughts, reply)
    assert ("thought although --effort is none" in result.err) == bool(thoughts)


@pytest.mark.parametrize("media", ["frames", "video"])
def test_sizes_and_extra_fields_are_sent_recorded_and_part_of_the_key(ask, fake, media):
    variants = [
        ([], (64, 48), {}),
        (["--size", "56x56"], (56, 56), {"size": "56x56"}),
        (["--max-pixels", 768], (32, 24), {"max_pixels": 768}),
        (["--extra-body", '{"top_k": 20}'], (64, 48), {"extra_body": {"top_k": 20}}),
        (["--extra-body", '{"top_k": 40}'], (64, 48), {"extra_body": {"top_k": 40}}),
    ]
    common = ["--revision", "v1", "--frames", 2, "--media", media]
    for count, (words, size, settings) in enumerate(variants, 1):
        result = ask("vllm", *common, *words)
        assert len(fake.served) == count
        (row,), seen = result.rows, fake.served[-1]
        assert {image.size for image in seen.pictures} == {size} == {(row["media"]["width"], row["media"]["height"])}
        assert seen.body.get("top_k") == settings.get("extra_body", {}).get("top_k")
        assert settings.items() <= row["settings"].items()
        assert settings.items() <= record_of(result)["settings"].items()
    assert ask("vllm", *common, "--extra-body", '{ "top_k":20 }', "--out", "again").rows[0]["cached"]


def test_extra_fields_join_ours_inside_an_object(ask, fake):
    ask("vllm", "--effort", "none", "--extra-body", '{"chat_template_kwargs": {"style": "terse"}}')
    assert fake.served[0].body["chat_template_kwargs"] == {"enable_thinking": False, "style": "terse"}


@pytest.mark.parametrize(
    ("words", "extra", "field"),
    [
        ("", {"max_tokens": 5}, "max_tokens"),
        ("", {"max_completion_tokens": 99_999}, "max_completion_tokens"),
        ("", {"stream": True}, "stream"),
        ("--effort none", {"chat_template_kwargs": {"enable_thinking": True}}, "enable_thinking"),
        ("--media video", {"media_io_kwargs": {"video": {"num_frames": 8}}}, "num_frames"),
        ("--constrain", {"structured_outputs": {"choice": ["A"]}}, "choice"),
        ("--constrain", {"structured_outputs": {"regex": "A"}}, "regex"),
    ],
)
def test_extra_fields_cannot_overrule_a_recorded_setting(ask, fake, words, extra, field):
    assert f"`{field}`" in ask("vllm", *words.split(), "--extra-body", json.dumps(extra), "--dry-run", expect=2).err


def test_openrouter_is_billed_at_its_reported_charge(ask, fake):
    fake.flags = {"charge": 0.0123}
    result = ask("openrouter", "--price", "1,4")
    assert result.json["cost_usd"] == result.rows[0]["cost_usd"] == 0.0123 != pytest.approx(fake.bill)
    assert fake.served[0].body["provider"] == {"require_parameters": True}


def test_openrouter_gets_a_video_at_the_rate_that_it_keeps(ask, fake):
    (row,) = ask("openrouter", "--media", "video", "--fps", 1).rows
    assert times_of(fake.served[0]) == row["media"]["times"]
    assert row["media"]["frames"] == 20


def test_a_backend_failure_inside_openrouters_200_is_retried(ask, fake):
    failure = JSONResponse({"choices": [{"error": {"code": 502, "message": "Upstream"}, "finish_reason": "error"}]})
    fake.fault = lambda seen: failure if len(fake.arrived) == 1 else None
    (row,) = ask("openrouter").rows
    assert (row["status"], row["attempts"]) == ("answered", 2)
