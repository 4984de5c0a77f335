import asyncio
from unittest.mock import AsyncMock

import pytest

from apieval_providers.contract import Failure, ModelOptions, Request, asking
from apieval_providers.registry import PROVIDERS
from apieval_providers.wire import servers
from apieval_providers.wire.http import new_client
from tests.conftest import KEYS
from tests.fake.chat import MODEL
from tests.fake.core import KEY

# These have no address of their own. Requests to them go to respx.
ADDRESSES = {"azure": "http://127.0.0.1:1", "chat": "http://127.0.0.1:1"}


@pytest.fixture
def connected(monkeypatch, request):
    """Runs `step` with a provider whose real SDK talks to respx, or to `base_url`."""
    for name in (*KEYS, "AZURE_OPENAI_API_KEY", "CHAT_API_KEY"):
        monkeypatch.setenv(name, KEY)
    # Loading the certificates takes longer than most of these tests, and none of them uses TLS.
    monkeypatch.setattr("ssl.SSLContext.load_verify_locations", lambda *_, **__: None)

    if "httpx2_mock" in request.fixturenames:
        monkeypatch.setattr(servers, "is_litellm", AsyncMock(return_value=False))

    def call(name, step, **wish):
        async def main():
            name_ = {"vertex": "gemini", "ollama": "local"}.get(name, name)
            provider = PROVIDERS[name_](ModelOptions(**{"model": "some-model", "base_url": ADDRESSES.get(name)} | wish))
            async with new_client(5) as http:
                provider.connect(http)
                return await step(provider)

        return asyncio.run(main())

    return call


@pytest.fixture
def on_fake(connected, fake):
    """As `connected`, against the fake server."""

    def call(name, step, **wish):
        fake.server = wish.get("server") or {"openrouter": "openrouter", "chat": "gateway"}.get(name, "plain")
        model = MODEL if name in ("local", "chat") else None
        return connected(name, step, **{"model": model, "base_url": fake.base_url(name)} | wish)

    return call


async def ask(provider, text="?"):
    try:
        return provider.read((await provider.send(provider.body(Request(asking(text), 100))))[0])
    except Failure as failure:
        return failure


def made(name, **options):
    return PROVIDERS[name](ModelOptions(**{"model": "some-model"} | options))
