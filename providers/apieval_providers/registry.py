"""The providers, by the name that `--provider` takes."""

from apieval_providers.base import Provider
from apieval_providers.function import Function
from apieval_providers.hosted.anthropic import Anthropic
from apieval_providers.hosted.azure import Azure
from apieval_providers.hosted.gateway import Gateway
from apieval_providers.hosted.gemini import Gemini
from apieval_providers.hosted.openai import OpenAI
from apieval_providers.hosted.openrouter import OpenRouter
from apieval_providers.in_process import installed_plugins
from apieval_providers.local.server import Local

PROVIDERS: dict[str, type[Provider]] = {
    kind.name: kind for kind in (Gemini, OpenAI, Anthropic, OpenRouter, Azure, Gateway, Local)
}


def find(name: str) -> type[Provider] | None:
    """Our own names come first, so no plug-in can take one or get in its way."""
    return Function if name == Function.name else PROVIDERS.get(name) or installed_plugins().get(name)


def names() -> list[str]:
    return [*PROVIDERS, *sorted(installed_plugins().keys() - {*PROVIDERS, Function.name})]
