"""Streams, whole and broken. Every response here is synthetic."""

import asyncio
import json
import socket
import time
from pathlib import Path

import pytest
from starlette.responses import JSONResponse, StreamingResponse

from apieval_providers.contract import FailureKind, Request, Usage, asking
from apieval_providers.registry import PROVIDERS
from apieval_providers.wire import streaming
from apieval_providers.wire.http import new_client
from bench.server import serving
from tests.fake import streams
from tests.fake.core import BILLED_FAULTS, KEY, Said
from tests.providers.conftest import ask, made

CHAT = {"choices": [{"message": {"content": "é B"}, "finish_reason": "stop"}]}
CHAT["usage"] = {"prompt_tokens": 9, "completion_tokens": 2}
GEMINI = {"candidates": [{"content": {"parts": [{"text": "é B"}]}, "finishReason": "STOP"}]}
CLAUDE = {"content": [{"type": "text", "text": "é B"}], "stop_reason": "end_turn"}
OPENAI = {"status": "completed", "output": [{"type": "message", "content": [{"type": "output_text", "text": "é B"}]}]}
EVENTS = {
    "gemini": streams.gemini(GEMINI),
    "openai": streams.responses(OPENAI),
    "anthropic": streams.messages(CLAUDE),
    "openrouter": streams.chat(CHAT),
}


async def raw_response(provider):
    return (await provider.send(provider.body(Request(asking("?"), 100))))[0]


@pytest.mark.parametrize("name", PROVIDERS)
def test_a_stream_adds_up_to_the_plain_response(on_fake, fake, monkeypatch, name):
    fake.flags = {"can_think": True, "wants_key": True}
    monkeypatch.setenv("LOCAL_API_KEY", KEY)

    async def both_ways(provider):
        for said in (Said(f"😀 {KEY} B", 9, 20), Said("A", 1, 999), Said("No.", refused=True)):
            fake.model, fake.flags["never_streams"] = lambda seen, said=said: said, False
            streamed, response = await provider.send(provider.body(Request(asking("?"), 100)))
            assert response.headers["content-type"] == "text/event-stream"
            fake.flags["never_streams"] = True
            plain = await raw_response(provider)
            assert {field: streamed[field] for field in plain} == plain
            assert KEY not in json.dumps(streamed)

    on_fake(name, both_ways)


@pytest.mark.parametrize("name", PROVIDERS)
def test_a_billed_fault_is_uncertain_and_reports_no_usage(on_fake, fake, name):
    async def each(provider):
        for fault in BILLED_FAULTS:
            fake.fault = lambda seen, fault=fault: fault
            failure = await ask(provider)
            assert (failure.kind, failure.uncertain, failure.usage) == (FailureKind.TRANSIENT, True, None), fault

    on_fake(name, each)
    assert len(fake.arrived) == len(BILLED_FAULTS)


@pytest.mark.parametrize("name", EVENTS)
def test_only_the_final_event_makes_a_reply_whole(connected, httpx2_mock, name):
    route, whole = httpx2_mock.post(), "".join(EVENTS[name])

    async def each(provider):
        for cut in [*("".join(EVENTS[name][:count]) for count in range(len(EVENTS[name]))), whole[:-7]]:
            route.respond(text=cut)
            failure = await ask(provider)
            assert (failure.kind, failure.uncertain) == (FailureKind.TRANSIENT, True)
        route.respond(text=whole)
        assert (await ask(provider)).text == "é B"

    connected(name, each)


@pytest.mark.parametrize("name", EVENTS)
def test_any_spelling_of_a_stream_is_read_a_byte_at_a_time(name):
    text = "".join(EVENTS[name]).replace("\r", "").replace("\\u00e9", "é")
    for spelt in (
        "\ufeff" + text.replace("data: ", "data:").rstrip(),
        text.replace("\n\n", "\n"),
        text.replace("\n", "\r"),
        text.replace(', "', ',\ndata: "').replace("\n", "\r\n"),
        'data: ping\n\ndata: {"type": "new"}\n\n: wait\n\n' + text,
    ):
        provider = made(name)
        reader = streaming._Reader(provider._assembly())
        for byte in spelt.encode():
            reader.feed(bytes([byte]))
        reader.close()
        assert provider.read(json.loads(reader.text())).text == "é B"


@pytest.mark.parametrize(
    ("name", "ending", "kind"),
    [
        ("gemini", '{\n "error": {\n  "code": 503,\n  "message": "Oh"\n }\n}', FailureKind.TRANSIENT),
        ("openai", 'data: {"type": "error", "code": "server_error", "message": "Oh"}', FailureKind.TRANSIENT),
        ("openai", 'data: {"error": {"type": "too_many_requests", "message": "Oh"}}', FailureKind.THROTTLED),
        ("openai", 'data: {"error": {"code": "insufficient_quota", "message": "Oh"}}', FailureKind.QUOTA),
        ("openrouter", 'data: {"error": {"code": "odd", "message": "Oh"}}\n\ndata: [DONE]', FailureKind.TRANSIENT),
        ("openrouter", 'data: {"error": "Oh"}', FailureKind.TRANSIENT),
    ],
)
def test_an_error_event_is_named_and_uncertain(connected, httpx2_mock, name, ending, kind):
    httpx2_mock.post().respond(text="".join(EVENTS[name][: 2 if name == "gemini" else 3]) + ending)
    failure = connected(name, ask)
    assert (failure.kind, failure.uncertain, "Oh" in failure.message) == (kind, True, True)


def test_odd_streams(connected, httpx2_mock):
    def got(name, text):
        httpx2_mock.post().respond(text=text)
        return connected(name, ask)

    chat = EVENTS["openrouter"]
    assert got("gemini", json.dumps([json.loads(event[5:]) for event in EVENTS["gemini"]], indent=1)).text == "é B"
    assert got("openrouter", "".join(chat[:3] + chat[-1:])).kind is FailureKind.TRANSIENT
    assert got("openrouter", "".join([*chat[:2], 'data: {"choi\n\n', *chat[2:]])).kind is FailureKind.TRANSIENT
    odd = got("openrouter", "".join([streams.event({"choices": [{"delta": {"content": 5}}]}), *chat]))
    assert (odd.kind, len(odd.response["unreadable_events"])) == (FailureKind.UNREADABLE, 1)
    # The halves of one character, in two events.
    halves = [streams.event({"choices": [{"delta": {"content": half}}]}) for half in ("\ud83d", "\ude00")]
    assert got("openrouter", "".join([*chat[:2], *halves, *chat[2:]])).text == "😀é B"
    thinking = CLAUDE | {"content": [{"type": "thinking", "thinking": "Hm.", "signature": "ab"}, *CLAUDE["content"]]}
    reply = got("anthropic", "".join(streams.messages(thinking | {"usage": {"input_tokens": 9}})))
    assert (reply.thoughts, reply.text, reply.usage) == ("Hm.", "é B", None)


def test_a_runaway_stream_stops_the_run(on_fake, fake, monkeypatch):
    monkeypatch.setattr(streaming, "SPARE_BYTES", 100_000)

    async def endless():
        while True:
            yield b"x" * 50_000
            await asyncio.sleep(0.001)

    fake.fault = lambda seen: StreamingResponse(endless())
    failure = on_fake("local", ask, max_output_tokens=100)
    assert (failure.kind, failure.uncertain) == (FailureKind.BAD_CONFIG, True)


@pytest.mark.parametrize(("count", "whole"), [(3, False), (99, True)])
def test_a_stream_that_stays_open_is_not_waited_for(on_fake, fake, monkeypatch, count, whole):
    monkeypatch.setattr(streaming, "LINGER_S", 0.02)

    async def held():
        yield "".join(EVENTS["openrouter"][:count])
        while True:
            yield ": ping\n\n"
            await asyncio.sleep(0.01)

    fake.fault = lambda seen: StreamingResponse(held())
    started, got = time.monotonic(), on_fake("local", ask, timeout_s=30 if whole else 0.2)
    assert got.text == "é B" if whole else got.uncertain and "--timeout" in got.message
    assert time.monotonic() - started < 20


def test_a_local_server_that_rejects_streams_is_asked_plainly_next(on_fake, fake):
    fake.flags["rejects_streams"] = True

    async def twice(provider):
        return await ask(provider), await ask(provider)

    first, second = on_fake("local", twice)
    assert (first.kind, first.uncertain, second.text) == (FailureKind.TRANSIENT, False, "A")
    assert fake.served[0].body.keys() == {"model", "messages", "max_tokens"}


@pytest.mark.parametrize(
    ("flag", "streamed", "counted"),
    [
        ("counts_nothing_in_streams", [True, False, False], [False, True, True]),
        ("counts_nothing", [True, False, True], [False, False, False]),
    ],
)
def test_a_local_server_is_asked_in_the_way_that_gives_usage(on_fake, fake, flag, streamed, counted):
    fake.flags[flag] = True

    async def thrice(provider):
        return [(await ask(provider)).usage is not None for _ in range(3)]

    assert on_fake("local", thrice) == counted
    assert ["stream" in seen.body for seen in fake.served] == streamed


def test_transformers_ends_a_stream_without_done(on_fake):
    assert on_fake("local", ask, server="transformers").usage == Usage(1, 3)


@pytest.mark.parametrize("name", ["openai", "anthropic"])
def test_a_batch_body_is_not_streamed(name):
    assert "stream" not in json.loads(made(name, tier="batch").body(Request(asking("?"), 100)))


@pytest.mark.parametrize("proxied", [False, True])
def test_a_stream_holds_its_place_in_a_pool_and_is_kept_alive(fake, monkeypatch, proxied):
    monkeypatch.setenv("http_proxy", fake.url)
    monkeypatch.setenv("no_proxy", "")
    url = f"{'http://provider.test' if proxied else fake.url}/v1/models"

    async def main():
        async with new_client(5) as http:
            opened = [await http.send(http.build_request("GET", url), stream=True) for _ in range(17)]
            busy, connection = list(http._pools.values()), opened[0].extensions["network_stream"]
            alive = connection.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
            await opened[0].aread()
            for response in opened:
                await response.aclose()
            return busy, list(http._pools.values()), bool(alive)

    assert asyncio.run(main()) == ([16, 1], [0, 0], True)


def test_the_benchmarks_server_streams(connected, monkeypatch):
    async def kind_and_text(provider):
        raw, response = await provider.send(provider.body(Request(asking("?"), 100)))
        return response.headers["content-type"], provider.read(raw).text

    monkeypatch.chdir(Path(__file__).parents[2])
    with serving() as server:
        for name in ("openai", "gemini"):
            assert connected(name, kind_and_text, base_url=server.url) == ("text/event-stream", "ANSWER: A")


def test_plain_json_after_keep_alive_bytes_is_read(on_fake, fake):
    fake.fault = lambda seen: StreamingResponse(iter(["\n \n", ": wait\n\n", JSONResponse(CHAT).body]))
    assert on_fake("openrouter", ask).text == "é B"
