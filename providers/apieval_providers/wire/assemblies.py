"""How each API's events add up to its ordinary response. Unknown events are skipped."""

from collections import defaultdict
from io import StringIO
from typing import Any

from apieval_providers.contract import Json
from apieval_providers.json_values import dig
from apieval_providers.wire.streaming import Assembly


class _Growing:
    """An object whose texts arrive in pieces."""

    def __init__(self, fields: Json) -> None:
        self.fields = fields
        self._texts: defaultdict[str, StringIO] = defaultdict(StringIO)

    def extend(self, name: str, piece: str) -> None:
        self._texts[name].write(piece)

    def whole(self) -> Json:
        texts = {name: f"{self.fields.get(name) or ''}{text.getvalue()}" for name, text in self._texts.items()}
        return self.fields | texts


def _stated(fields: Json, *but: str) -> Json:
    """A later event's null does not take back what an earlier one said."""
    return {name: value for name, value in fields.items() if value is not None and value != "" and name not in but}


class ResponsesAssembly(Assembly):
    def __init__(self) -> None:
        self._response: Json = {}
        self._items: list[Any] = []

    def add(self, event: Json) -> None:
        if event.get("type") == "response.output_item.done":
            self._items.append(event["item"])
        elif event.get("type") in ("response.completed", "response.incomplete", "response.failed"):
            self._response, self.ended = dict(event["response"]), True

    def response(self) -> Json:
        # Some gateways leave out of the last event what they have already sent.
        return self._response | ({"output": self._items} if self._items and not self._response.get("output") else {})


class MessagesAssembly(Assembly):
    def __init__(self) -> None:
        self._message: Json = {}
        self._usage: Json = {}
        self._blocks: dict[int, _Growing] = {}

    def add(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._message = dict(event["message"])
                # Its output count is a placeholder, which must not pass for the bill.
                self._count(self._message.get("usage"), "output_tokens")
            case "content_block_start":
                self._blocks[event["index"]] = _Growing(dict(event["content_block"]))
            case "content_block_delta":
                for name in ("text", "thinking", "signature"):
                    if event["delta"]["type"] == f"{name}_delta":
                        self._blocks[event["index"]].extend(name, event["delta"][name])
            case "message_delta":
                self._message |= _stated(event["delta"])
                self._count(event.get("usage"))
            case "message_stop":
                self.ended = True

    def response(self) -> Json:
        return self._message | {"content": [block.whole() for block in self._blocks.values()], "usage": self._usage}

    def _count(self, usage: Any, *but: str) -> None:
        if isinstance(usage, dict):
            self._usage |= _stated(usage, *but)


class GeminiAssembly(Assembly):
    def __init__(self) -> None:
        self._response: Json = {}
        self._candidate: Json = {}
        self._parts: list[_Growing] = []

    def add(self, event: Json) -> None:
        self._response |= _stated(event, "candidates")
        candidate = (event.get("candidates") or [{}])[0]
        self._candidate |= _stated(candidate, "content")
        for part in (candidate.get("content") or {}).get("parts") or []:
            last = self._parts[-1].fields if self._parts else {}
            if "text" in part and "text" in last and part.get("thought") == last.get("thought"):
                self._parts[-1].extend("text", part["text"])
                last |= _stated(part, "text")
            else:
                self._parts.append(_Growing(dict(part)))
        finished = self._candidate.get("finishReason") not in (None, "FINISH_REASON_UNSPECIFIED")
        self.ended = finished or bool(dig(self._response, "promptFeedback", "blockReason"))

    def response(self) -> Json:
        content = {"parts": [part.whole() for part in self._parts], "role": "model"} if self._parts else {}
        candidates = {"candidates": [self._candidate | {"content": content}]} if self._candidate or content else {}
        return self._response | candidates


class ChatAssembly(Assembly):
    def __init__(self, *, says_done: bool) -> None:
        self._says_done = says_done
        self._response: Json = {}
        self._choice: Json = {}
        self._message = _Growing({"role": "assistant", "content": None})
        self._logprobs: list[Any] = []

    def add(self, event: Json) -> None:
        self._response |= _stated(event, "choices", "object")
        choice = (event.get("choices") or [{}])[0]
        self._choice |= _stated(choice, "delta", "message", "logprobs")
        self._logprobs += dig(choice, "logprobs", "content") or []
        # A gateway that only pretends to stream sends the whole message as one event.
        delta = (choice["delta"] if "delta" in choice else choice.get("message")) or {}
        for name in ("content", "refusal", "reasoning", "reasoning_content"):
            if piece := delta.get(name):
                self._message.extend(name, chat_text(piece))

    def done(self) -> None:
        # A gateway may say [DONE] after its own source was cut, so that alone is not enough.
        self.ended = "finish_reason" in self._choice or (not self._says_done and "usage" in self._response)

    def closed(self) -> None:
        self.ended |= not self._says_done and "finish_reason" in self._choice

    def response(self) -> Json:
        logprobs = {"logprobs": {"content": self._logprobs}} if self._logprobs else {}
        choice = self._choice | logprobs | {"message": self._message.whole()}
        return self._response | {"object": "chat.completion", "choices": [choice]}


def chat_text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content if part["type"] == "text")
