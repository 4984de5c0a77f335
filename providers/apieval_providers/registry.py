"""The providers, by the name that `--provider` takes."""

from collections.abc import Callable
from typing import Any

from apieval_providers.anthropic import Anthropic
from apieval_providers.anthropic_batches import AnthropicBatches
from apieval_providers.base import Provider
from apieval_providers.batches import Batches
from apieval_providers.gemini import Gemini
from apieval_providers.gemini_batches import GeminiBatches
from apieval_providers.local import Local
from apieval_providers.openai import OpenAI
from apieval_providers.openai_batches import OpenAIBatches
from apieval_providers.openrouter import OpenRouter

_BATCHES: dict[type[Provider], Callable[[Any], Batches] | None] = {
    Gemini: GeminiBatches,
    OpenAI: OpenAIBatches,
    Anthropic: AnthropicBatches,
    OpenRouter: None,
    Local: None,
}
PROVIDERS = {provider.name: provider for provider in _BATCHES}


def batches_of(connected: Provider) -> Batches:
    make = _BATCHES[type(connected)]
    assert make, "only a provider with a batch tier has jobs"
    return make(connected)
