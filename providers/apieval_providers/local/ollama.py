"""Ollama's own chat API. Its OpenAI-compatible one drops the frames that it reckons not to fit, and says nothing."""

import json
import re
from collections.abc import Iterator
from typing import Any

from apieval_providers.contract import Failure, FailureKind, Json, Response
from apieval_providers.json_values import dig, parsed
from apieval_providers.wire import verdict
from apieval_providers.wire.bodies import given
from apieval_providers.wire.failures import error_in

DEFAULT_CONTEXT = 4096
# The fields of --extra-body that its OpenAI-compatible API heeds.
OLD_FIELDS = (
    *("seed", "stop", "temperature", "top_p", "frequency_penalty", "presence_penalty"),
    *("logprobs", "top_logprobs", "response_format", "reasoning", "reasoning_effort", "tools"),
)
_BESIDE_THE_OPTIONS = ("model", "logprobs", "top_logprobs", "tools", "keep_alive", "think", "format")
# A first guess. A prompt that needs more is refused, and the context then doubles.
_FRAME_TOKENS = 256
SEND_LESS = "--max-frames, --frames or --max-pixels."
_TOO_LONG = re.compile(r"exceeds? the (available )?context|longer than the context")


class Context:
    """The context that requests ask for. Ollama loads the model again whenever it changes, so it only grows."""

    def __init__(self, report: Json, extra_body: Json) -> None:
        self._fixed = dig(extra_body, "options", "num_ctx") or extra_body.get("num_ctx")
        self._most: int = report.get("longest_context") or 2**20
        self._size: int = report.get("loaded_context") or DEFAULT_CONTEXT

    def fitting(self, frames: int, text_bytes: int, output_tokens: int) -> int:
        while self._size < min(self._most, frames * _FRAME_TOKENS + text_bytes // 3 + output_tokens):
            self._size *= 2
        return min(self._size, self._most)

    def outgrown(self, body: bytes) -> Failure:
        """Makes the next attempt's context larger, if it can be."""
        size = int(found[1]) if (found := re.search(rb'"num_ctx":(\d+)', body[body.rfind(b'"options":') :])) else 0
        said = f"The prompt and its reply do not fit a context of {size:,} tokens"
        if not self._fixed and 0 < size < self._most:
            self._size = max(self._size, 2 * size)
            return Failure(FailureKind.TRANSIENT, f"{said}. The next attempt asks Ollama for more.", status=400)
        remedy = ". Raise num_ctx in --extra-body, or lower" if self._fixed else ", which is all that it has. Lower"
        return Failure(FailureKind.BAD_REQUEST, f"{said}{remedy} {SEND_LESS}", status=400)


def request(chat: Json, context: Context) -> Json:
    """A Chat Completions request in Ollama's form. It gives the same prompt and sampling, but is never cut."""
    chat = dict(chat)
    messages = [message for turn in chat.pop("messages") for message in _messages(turn)]
    effort = chat.pop("reasoning_effort", None) or dig(chat.pop("reasoning", None), "effort")
    # It has no such field. The last tool result asks for the answer in words.
    chat.pop("tool_choice", None)
    form, limit = chat.pop("response_format", None), chat.pop("max_tokens")
    fields = given(
        messages=messages,
        think=effort and effort != "none" and effort,
        format=dig(form, "json_schema", "schema") or ("json" if dig(form, "type") == "json_object" else None),
    )
    fields |= {name: chat.pop(name) for name in _BESIDE_THE_OPTIONS if name in chat}
    frames, text = sum("images" in one for one in messages), "".join(one["content"] for one in messages)
    size = context.fitting(frames, len(text.encode(errors="replace")), limit)
    own = chat.pop("options", None)
    options = {"temperature": 1.0, "top_p": 1.0, "num_ctx": size} | chat | (own if isinstance(own, dict) else {})
    if isinstance(options.get("stop"), str):
        options["stop"] = [options["stop"]]
    return fields | {"truncate": False, "shift": False, "options": options | {"num_predict": limit}}


def _messages(turn: Json) -> Iterator[Json]:
    """A message has one text, so each part is a message, and Ollama joins them in order."""
    if calls := turn.get("tool_calls"):
        functions = [call["function"] | {"arguments": json.loads(call["function"]["arguments"])} for call in calls]
        repeated = [{"id": call["id"], "function": function} for call, function in zip(calls, functions, strict=True)]
        yield given(role="assistant", content=turn["content"], thinking=turn.get("reasoning"), tool_calls=repeated)
        return
    if turn["role"] == "tool":
        yield turn
        return
    parts: list[Json] = [{"text": turn["content"]}] if isinstance(turn["content"], str) else turn["content"]
    for part in parts:
        images = {"images": [part["image_url"]["url"].partition(",")[2]]} if "image_url" in part else {}
        yield {"role": turn["role"], "content": part.get("text", "")} | images


def as_chat_completion(response: Response) -> Response:
    """From a stream of JSON lines, so that one reader serves every stored response."""
    events: list[Any] = [parsed(line) for line in response.text.split("\n") if line.strip()]
    if not 200 <= response.status < 300:
        return response
    if error := next(filter(None, map(error_in, events)), None):
        return response._replace(text=json.dumps({"error": error}))
    if not events or not all(isinstance(event, dict) for event in events) or not events[-1].get("done"):
        raise verdict.outage("the stream ended before the reply did")
    last = events[-1]
    content, thoughts = ("".join(str(dig(e, "message", n) or "") for e in events) for n in ("content", "thinking"))
    logprobs = [item for event in events for item in event.get("logprobs") or []]
    calls = [call for event in events for call in dig(event, "message", "tool_calls") or []]
    choice = given(
        message=given(role="assistant", content=content, reasoning=thoughts or None, tool_calls=calls or None),
        finish_reason=last.get("done_reason"),
        logprobs={"content": logprobs} if logprobs else None,
    )
    usage = {"prompt_tokens": last.get("prompt_eval_count"), "completion_tokens": last.get("eval_count", 0)}
    whole = {"object": "chat.completion", "model": last.get("model"), "choices": [choice], "usage": usage}
    return response._replace(text=json.dumps(whole))


def is_too_long(failure: Failure) -> bool:
    return bool(_TOO_LONG.search(failure.message))


def ran_out_of_context(raw: Json, body: bytes) -> bool:
    """Whether the reply was cut short of its output limit."""
    limit = re.search(rb'"num_predict":(\d+)', body[body.rfind(b'"options":') :])
    written = dig(raw, "usage", "completion_tokens")
    cut = dig(raw, "choices", 0, "finish_reason") == "length"
    return bool(cut and limit and isinstance(written, int) and written < int(limit[1]))
