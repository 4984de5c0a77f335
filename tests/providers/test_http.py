"""The HTTP client among proxies, redirects and replies that never end."""

import asyncio

import pytest
from starlette.responses import JSONResponse, RedirectResponse, StreamingResponse

from apieval_providers.wire.http import new_client
from tests.conftest import PRICE
from tests.fake.server import running


@pytest.mark.parametrize("proxy", ["http://127.0.0.1:1", "socks5://127.0.0.1:1"])
def test_a_server_on_this_machine_needs_no_proxy(run, monkeypatch, proxy):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("all_proxy", proxy)
    assert run("--limit", 1, provider="local").json["counts"]["answered"] == 1


@pytest.mark.parametrize(("name", "value"), [("all_proxy", "socks://me:secret@127.0.0.1:1"), ("SSL_CERT_FILE", "gone")])
def test_a_variable_that_cannot_be_used_is_named(run, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    said = run(expect=2).err
    assert name.upper() in said
    assert "secret" not in said


def test_a_redirect_to_another_server_loses_the_key():
    async def echo(scope, receive, send):
        await JSONResponse([value.decode() for _, value in scope["headers"]])(scope, receive, send)

    async def fetch(url):
        async with new_client(5) as http:
            headers = {"x-goog-api-key": "key", "authorization": "key", "x-other": "kept"}
            return (await http.get(url, headers=headers)).json(), (await http.post(url)).status_code

    with running(echo) as elsewhere, running(RedirectResponse(elsewhere)) as url:
        seen, posted = asyncio.run(fetch(url))
    assert ("kept" in seen, "key" in seen, posted) == (True, False, 307)


def test_keep_alive_bytes_do_not_outlast_the_timeout(run, fake):
    async def drip():
        for _ in range(400):
            yield "\n"
            await asyncio.sleep(0.02)

    fake.fault = lambda seen: StreamingResponse(drip())
    flags = ["--limit", 1, "--timeout", 0.3, "--stall-timeout", 30, "--attempts", 1, *PRICE]
    assert "(--timeout)" in run(*flags, provider="anthropic", expect=3).rows[0]["error"]
