import asyncio

import pytest

from apieval_providers.contract import Failure, ModelOptions, Request
from apieval_providers.http import new_client
from apieval_providers.registry import PROVIDERS
from tests.conftest import KEYS
from tests.fake.core import KEY


@pytest.fixture
def connected(monkeypatch):
    """Runs `step` with a provider whose real SDK talks to respx."""
    for name in KEYS:
        monkeypatch.setenv(name, KEY)

    def call(name, step, **wish):
        async def main():
            name_ = {"vertex": "gemini", "ollama": "local"}.get(name, name)
            provider = PROVIDERS[name_](ModelOptions(model="some-model", **wish))
            async with new_client(5) as http:
                provider.connect(http)
                return await step(provider)

        return asyncio.run(main())

    return call


async def ask(provider):
    try:
        return provider.read((await provider.send(provider.body(Request("?", None, 100))))[0])
    except Failure as failure:
        return failure
