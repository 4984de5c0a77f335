"""A run over several servers of the same weights."""

import socket

import pytest

import apieval
from apieval.client.pace import replicas
from tests import clips
from tests.fake.server import Fake, running


@pytest.fixture(scope="module")
def shared_clips(tmp_path_factory):
    return clips.write_questions(tmp_path_factory.mktemp("shared"), 24, clips=6)


@pytest.fixture
def twin(fake):
    other = Fake()
    fake.server = other.server = "vllm"
    with running(other) as other.url:
        yield other
    assert not other.crashes


@pytest.fixture
def both(run, twin, shared_clips):
    def call(*words, expect=0):
        return run("--base-url", twin.url, *words, provider="local", benchmark=shared_clips, expect=expect)

    return call


def clips_of(server):
    return {seen.codes[0].clip for seen in server.served}


def test_each_video_stays_on_one_replica_and_the_keys_are_those_of_one_server(both, run, fake, twin, shared_clips):
    result = both("--revision", "v1")
    assert clips_of(fake) and clips_of(twin) and not clips_of(fake) & clips_of(twin)
    alone = run("--revision", "v1", provider="local", benchmark=shared_clips)
    assert (alone.folder, len(fake.served) + len(twin.served)) == (result.folder, 24)


def test_python_takes_one_address_or_a_list_and_each_replica_gets_the_headers(fake, twin, shared_clips):
    assert apieval.Settings(base_url=[fake.url, fake.url]).base_url == apieval.Settings(base_url=fake.url).base_url
    aim = {"provider": "local", "base_url": (fake.url, twin.url), "headers": {"X-Team": "vision"}}
    result = apieval.evaluate_sync(apieval.Settings(**aim, benchmark=shared_clips))
    assert result.run.record["server"]["replicas"] == [f"{fake.url}/v1", f"{twin.url}/v1"]
    assert {headers.get("x-team") for headers in fake.headers + twin.headers} == {"vision"}


@pytest.mark.parametrize("comes_back_as", [None, "other"])
def test_a_replica_that_is_lost_or_comes_back_with_other_weights_is_left_out(both, twin, monkeypatch, comes_back_as):
    def crash(seen):
        if len(twin.arrived) == 2 and comes_back_as:
            twin.flags["weights"] = comes_back_as
        return "dropped" if len(twin.arrived) >= 2 else None

    monkeypatch.setattr(replicas, "REST_S", 0 if comes_back_as else 30)
    twin.fault = crash
    assert both("--concurrency", 1).json["counts"]["failed"] == 0
    assert len(twin.arrived) == 2


def test_a_replica_that_recovers_is_used_again(both, twin, monkeypatch):
    monkeypatch.setattr(replicas, "REST_S", 0)
    twin.fault = lambda seen: "503" if len(twin.arrived) == 1 else None
    both("--concurrency", 1)
    assert len(twin.served) > 4


def test_a_replica_that_is_down_at_the_start_is_named(both):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        assert f"No server answers at {url}" in both("--base-url", url, "--limit", 1).err


@pytest.mark.parametrize(
    ("server", "flags", "words", "said"),
    [
        ("vllm", {"model": "other"}, [], "different models"),
        ("vllm", {"model": "other"}, ["--model", "fake/vlm"], "and not fake/vlm"),
        ("vllm", {"weights": "/ckpt/step-2"}, [], "different weights"),
        ("vllm", {"context": 4096}, [], "different context lengths"),
        ("sglang", {}, [], "different kinds of server"),
    ],
)
def test_servers_that_differ_are_refused(both, fake, twin, server, flags, words, said):
    twin.server, twin.flags = server, flags
    assert said in both(*words, expect=2).err
    assert not fake.arrived + twin.arrived


def test_a_hosted_provider_takes_one_address(run, twin):
    assert "Only --provider local has replicas" in run("--base-url", twin.url, expect=2).err
