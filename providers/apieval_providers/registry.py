"""The providers, by the name that `--provider` takes."""

from apieval_providers.anthropic import Anthropic
from apieval_providers.base import Provider
from apieval_providers.gemini import Gemini
from apieval_providers.local import Local
from apieval_providers.openai import OpenAI
from apieval_providers.openrouter import OpenRouter

PROVIDERS: dict[str, type[Provider]] = {kind.name: kind for kind in (Gemini, OpenAI, Anthropic, OpenRouter, Local)}
