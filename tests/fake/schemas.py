"""Every body, held against its maker's own schema. Each is built on first use, since some take a second."""

import functools
import importlib
import json
import re
import warnings
from collections.abc import Iterator

from pydantic import TypeAdapter, ValidationError

from tests.fake.core import Rejected, only

# The module, and its types for a plain and for a streamed request.
TYPES = {
    "openai": ("openai.types.responses.response_create_params", "ResponseCreateParams{}"),
    "anthropic": ("anthropic.types.message_create_params", "MessageCreateParams{}"),
    "openrouter": ("openrouter.components.chatrequest", "ChatRequestTypedDict"),
    "local": ("openai.types.chat.completion_create_params", "CompletionCreateParams{}"),
}
GEMINI_FIELDS = ["contents", "generationConfig", "systemInstruction", "safetySettings", "serviceTier", "store"]
# LiteLLM adds these.
GEMINI_FIELDS += ["model", "tools", "toolConfig"]

_BESIDE_THE_CONFIG = ("safetySettings", "serviceTier", "store", "tools", "toolConfig")


@functools.cache
def schema(api, streamed):
    """The fields that the API knows, and its validator."""
    module, name = TYPES[api]
    kind = getattr(importlib.import_module(module), name.format("Streaming" if streamed else "NonStreaming"))
    return set(kind.__annotations__), TypeAdapter(kind)


def check(api, body):
    try:
        _exhaust(schema(api, bool(body.get("stream")))[1].validate_python(body, strict=True, extra="forbid"))
    except ValidationError as invalid:
        raise Rejected(f"Unknown parameter or bad value: {invalid}"[:2000], code="unknown_parameter") from None


def _exhaust(value):
    """A field typed `Iterable` is checked only as it is read."""
    if isinstance(value, dict | list | Iterator):
        for item in value.values() if isinstance(value, dict) else value:
            _exhaust(item)


def check_anthropic(body):
    # The SDK has dropped the sampling settings, which older models take.
    check("anthropic", {name: value for name, value in body.items() if name not in ("temperature", "top_p", "top_k")})


def check_openrouter(body):
    if wanted := body.get("response_format", {}).get("json_schema"):
        renamed = {"schema_" if name == "schema" else name: value for name, value in wanted.items()}
        body = body | {"response_format": body["response_format"] | {"json_schema": renamed}}
    # Its SDK spells some fields with a closing underscore.
    check("openrouter", json.loads(re.sub(r'"format": "(wav|mp3)"', r'"format_": "\1"', json.dumps(body))))


def check_local(body):
    """What a local server shares with OpenAI's Chat Completions. Its own fields and video parts are checked by hand."""
    known, _ = schema("local", bool(body.get("stream")))
    messages = [
        message
        | {"content": [part for part in message["content"] if part.get("type") not in ("video_url", "audio_url")]}
        if isinstance(message.get("content"), list)
        else message
        for message in body["messages"]
    ]
    # Local servers take an earlier turn's thoughts back.
    messages = [{name: value for name, value in one.items() if "reasoning" not in name} for one in messages]
    check("local", {name: value for name, value in body.items() if name in known} | {"messages": messages})


def check_gemini(body):
    """Returns the generation config."""
    from google.genai import types

    only(body, GEMINI_FIELDS)
    try:
        with warnings.catch_warnings():
            # The SDK only warns of a value that an enum lacks.
            warnings.simplefilter("error", UserWarning)
            for content in [*body["contents"], *filter(None, [body.get("systemInstruction")])]:
                types.Content.model_validate_json(json.dumps(content))
            types.GenerateContentConfig.model_validate(
                {name: body[name] for name in _BESIDE_THE_CONFIG if name in body}
            )
            return types.GenerationConfig.model_validate(body["generationConfig"])
    except (ValidationError, UserWarning) as invalid:
        raise Rejected(f"Invalid JSON payload received. Unknown name: {invalid}") from None
