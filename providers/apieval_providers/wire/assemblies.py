"""How each API's events add up to its ordinary response, also where a gateway has rewritten them.

Events of unknown types are skipped.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from apieval_providers.contract import Json
from apieval_providers.json_values import dig
from apieval_providers.wire.failures import error_in
from apieval_providers.wire.pieces import Ambiguous, joined, restated
from apieval_providers.wire.streaming import Assembly
from apieval_providers.wire.tool_streams import SignedBlocks, chat_calls, reasoning_details

_NORMAL_ENDS = (None, "stop", "STOP", "end_turn", "FINISH_REASON_UNSPECIFIED")
_RESTARTS = "it starts again in the middle"
_GOES_ON = "its text goes on after its end"
_LIMIT_REACHED = re.compile(r"max_tokens_exceeded|token limit reached", re.IGNORECASE)


def _stated(fields: Json, *but: str) -> Json:
    """A later event's null does not take back what an earlier one said."""
    return {name: value for name, value in fields.items() if value is not None and value != "" and name not in but}


def _update(fields: Json, later: Json, reason: str) -> None:
    """Nor does a gateway's own normal ending take back a cut or a block."""
    kept = {} if fields.get(reason) in _NORMAL_ENDS else {reason: fields[reason]}
    fields.update(later | kept)


def _text(piece: object) -> str:
    if not isinstance(piece, str):
        raise TypeError("not a text")
    return piece


@dataclass
class _Item:
    """An item of a Responses stream."""

    fields: Json = field(default_factory=dict)
    pieces: list[str] = field(default_factory=list)
    # The number of each piece's event.
    numbers: list[Any] = field(default_factory=list)
    # The texts that `done` events stated, by their place in the item.
    stated: dict[Any, str] = field(default_factory=dict)
    refusal: bool = False

    def whole(self) -> Json:
        item = {"type": "message"} | self.fields
        if item["type"] != "message":
            return item
        stated = _text_of(item) or "".join(self.stated.values())
        if not stated and self._is_numbered and any(b != a + 1 for a, b in pairwise(self.numbers)):
            raise Ambiguous("its events are numbered with gaps or repeats")
        text = restated(stated, self.pieces)
        if _text_of(item):
            return item
        part = {"type": "refusal", "refusal": text} if self.refusal else {"type": "output_text", "text": text}
        return item | {"content": [part] if text else []}

    @property
    def _is_numbered(self) -> bool:
        return all(isinstance(number, int) for number in self.numbers) and any(self.numbers)


def _text_of(item: Json) -> str:
    parts = (item.get("content") or []) if item.get("type", "message") == "message" else []
    return "".join(part.get("text") or part.get("refusal") or "" for part in parts)


class ResponsesAssembly(Assembly):
    def __init__(self) -> None:
        self._response: Json = {}
        self._items: list[_Item] = []
        # Events name an item by its id, by its index, or not at all.
        self._named: dict[object, _Item] = {}

    def add(self, event: Json) -> None:
        kind = str(event.get("type")).removeprefix("response.")
        if kind == "created" and self.has_output:
            self.doubt = _RESTARTS
        elif kind in ("output_item.added", "output_item.done"):
            item = self._item(event, event["item"].get("id"), event["item"].get("type"))
            # What an item holds when it is added is only its start.
            item.fields |= _stated(event["item"], *(["content"] if kind.endswith("added") else []))
            if kind.endswith("added") and _text_of(event["item"]):
                item.pieces.append(_text_of(event["item"]))
                item.numbers.append(None)
        elif re.fullmatch(r"(output_text|text|refusal|content_part)\.(delta|done)", kind):
            self._add_text(event, kind)
        elif kind in ("completed", "incomplete", "failed", "done"):
            self._end(dict(event["response"]), kind)
        self.has_output |= kind.endswith((".delta", ".added", ".done"))

    def _item(self, event: Json, name: object, kind: object) -> _Item:
        names = [name for name in (event.get("output_index"), name) if name is not None]
        known = [self._named[name] for name in names if name in self._named] if names else self._items[-1:]
        if names and self._items and not any(item is self._items[-1] for item in self._named.values()):
            known += self._items[-1:]
        # Some gateways give every item the index 0.
        item = next((item for item in reversed(known) if kind in (None, item.fields.get("type", "message"))), None)
        if item is None or (kind and name and item.fields.get("id", name) != name):
            self._items.append(item := _Item())
        self._named |= dict.fromkeys(names, item)
        return item

    def _add_text(self, event: Json, kind: str) -> None:
        part = event.get("part") or event
        if part.get("type") == "reasoning_text":
            return
        item = self._item(event, event.get("item_id"), None)
        if item.fields.get("type", "message") != "message" and event.get("item_id") != item.fields.get("id", ""):
            # The message was never announced.
            item = self._item(event, event.get("item_id"), "message")
        item.refusal |= "refusal" in (kind.partition(".")[0], part.get("type"))
        if kind.endswith("delta"):
            if self.ended:
                self.doubt = _GOES_ON
            item.pieces.append(_text(event["delta"]))
            item.numbers.append(event.get("sequence_number"))
        elif text := part.get("text") or part.get("refusal"):
            item.stated[event.get("content_index") or 0] = _text(text)

    def _end(self, response: Json, kind: str) -> None:
        if kind in ("incomplete", "failed") or not response.get("status"):
            response["status"] = "completed" if kind == "done" else kind
        self._response = response | _stated(self._response, *([] if self._response.get("output") else ["output"]))
        self.ended = True

    @property
    def joins_pieces(self) -> bool:
        stated = any(item.stated or _text_of(item.fields) for item in self._items)
        return not (stated or any(map(_text_of, self._response.get("output") or [])))

    def response(self) -> Json:
        final = self._response.get("output") or []
        if text := "".join(map(_text_of, final)):
            messages = [item for item in self._items if item.fields.get("type", "message") == "message"]
            pieces = [piece for item in messages for piece in item.pieces or [_text_of(item.fields)]]
            # A gateway may keep only the final answer.
            answers = [item for item in messages if item.fields.get("phase") == "final_answer"]
            if not (answers and all(item.get("phase") != "commentary" for item in final)):
                restated(text, pieces)
            return self._response
        if self.doubt:
            raise Ambiguous(self.doubt)
        streamed = [item.whole() for item in self._items]
        return self._response | {"output": streamed} if any(map(_text_of, streamed)) or not final else self._response


@dataclass
class _Block:
    """One text of a Messages stream, from one `content_block_start` to the next."""

    index: object
    kind: str
    pieces: list[str] = field(default_factory=list)


class MessagesAssembly(Assembly):
    def __init__(self) -> None:
        self._message: Json = {}
        self._usage: Json = {}
        self._blocks: list[_Block] = []
        self._open: dict[tuple[object, str], _Block] = {}
        # Blocks that hold no text, such as a tool call.
        self._others: list[Json] = []
        self._signed = SignedBlocks()

    def add(self, event: Json) -> None:
        delta = event.get("delta") or {}
        match event.get("type"):
            case "message_start":
                if self._blocks:
                    self.doubt = _RESTARTS
                self._message = _stated(event["message"]) | _stated(self._message)
                # Its output count is a placeholder, which must not pass for the bill.
                self._count(event["message"].get("usage"), "output_tokens")
                for index, block in enumerate(event["message"].get("content") or []):
                    self._start(index, block)
            case "content_block_start":
                self._start(event.get("index"), event["content_block"])
            case "message_delta":
                _update(self._message, _stated(delta), "stop_reason")
                self._count(event.get("usage"))
            case "message_stop":
                self.ended = True
            case _:
                self._extend(event.get("index"), delta)
                self._signed.extend(event.get("index"), delta)
        # It states the input tokens, which may be billed.
        self.has_output = bool(self._message or self._blocks)

    def _start(self, index: object, block: Json) -> None:
        self._signed.start(index, block)
        if block["type"] not in ("text", "thinking"):
            self._others.append(block)
        self._open.pop((index, block["type"]), None)
        self._extend(index, block)
        # What a start holds is a block of its own, as the deltas may repeat it.
        self._open.pop((index, block["type"]), None)

    def _extend(self, index: object, fields: Json) -> None:
        """A piece goes by its own label, whatever block it is said to belong to."""
        for name in ("text", "thinking"):
            if piece := fields.get(name):
                kind = "thinking" if fields.get("type") == "thinking_delta" else name
                if self.ended:
                    self.doubt = _GOES_ON
                if (index, kind) not in self._open:
                    self._open[index, kind] = _Block(index, kind)
                    self._blocks.append(self._open[index, kind])
                self._open[index, kind].pieces.append(_text(piece))

    def response(self) -> Json:
        content = []
        texts = [joined(block.pieces) for block in self._blocks if block.kind == "text"]
        if any(later.startswith(earlier) for earlier, later in pairwise(texts)):
            raise Ambiguous(_RESTARTS)
        if thoughts := "".join(piece for block in self._blocks if block.kind == "thinking" for piece in block.pieces):
            content.append({"type": "thinking", "thinking": thoughts})
        if texts:
            content.append({"type": "text", "text": joined(texts)})
        content = self._signed.content() if self._signed.call_a_tool else content + self._others
        return {"stop_reason": None} | self._message | {"content": content, "usage": self._usage}

    def _count(self, usage: Any, *but: str) -> None:
        if isinstance(usage, dict):
            self._usage |= _stated(usage, *but)


class GeminiAssembly(Assembly):
    def __init__(self) -> None:
        self._response: Json = {}
        self._candidate: Json = {}
        self._texts: list[str] = []
        self._thoughts: list[str] = []
        self._parts: list[Json] = []

    def add(self, event: Json) -> None:
        self._response |= _stated(event, "candidates")
        for candidate in event.get("candidates") or []:
            _update(self._candidate, _stated(candidate, "content"), "finishReason")
            for part in (candidate.get("content") or {}).get("parts") or []:
                self._parts.append(part)
                if part.get("text"):
                    (self._thoughts if part.get("thought") else self._texts).append(_text(part["text"]))
                    if self.ended:
                        self.doubt = _GOES_ON
        has_reason = self._candidate.get("finishReason") not in (None, "FINISH_REASON_UNSPECIFIED")
        self.ended = has_reason or bool(dig(self._response, "promptFeedback", "blockReason"))
        self.has_output = True

    def response(self) -> Json:
        parts: list[Json] = [{"text": "".join(self._thoughts), "thought": True}] if self._thoughts else []
        if self._texts:
            parts.append({"text": joined(self._texts)})
        parts += [part for part in self._parts if "text" not in part]
        if any("functionCall" in part for part in parts):
            # The turn will be sent back, and a signature holds only on the part with which it came.
            parts = self._parts
        content = {"parts": parts, "role": "model"} if parts else {}
        candidates = {"candidates": [self._candidate | {"content": content}]} if self._candidate or content else {}
        return self._response | candidates


class ChatAssembly(Assembly):
    def __init__(self, *, says_done: bool) -> None:
        self._says_done = says_done
        self._response: Json = {}
        self._choice: Json = {}
        # By the message's field: the pieces, and what events that hold a whole message said.
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)
        self._stated: defaultdict[str, list[str]] = defaultdict(list)
        self._tool_calls: list[Any] = []
        self._details: list[Any] = []
        self._logprobs: list[Any] = []
        # A role opens a message, unless the server puts it on every piece.
        self._role_is_rare = self._reopened = False

    @property
    def _finished(self) -> bool:
        return "finish_reason" in self._choice

    def mended(self, event: Json) -> Json:
        mended = with_limit_as_ending(event, begun=self.has_output or self._choice.get("finish_reason") == "length")
        self.ended |= mended is not event
        return mended

    def add(self, event: Json) -> None:
        self._response |= _stated(event, "choices", "object")
        for choice in event.get("choices") or []:
            self._logprobs += dig(choice, "logprobs", "content") or []
            delta = choice.get("delta") or {}
            content = delta.get("content") or delta.get("text") or choice.get("text")
            self._take(delta | {"content": content}, self._pieces)
            self._take(choice.get("message") or {}, self._stated)
            self._reopened |= self._role_is_rare and bool(delta.get("role"))
            if content and (self._reopened or self._finished):
                self.doubt = _RESTARTS if self._reopened else _GOES_ON
            self._role_is_rare |= bool(content) and not delta.get("role")
            _update(self._choice, _stated(choice, "delta", "message", "text", "logprobs"), "finish_reason")
        self.has_output = bool(self._pieces or self._stated or self._tool_calls)

    def _take(self, message: Json, texts: defaultdict[str, list[str]]) -> None:
        for name in ("content", "refusal", "reasoning", "reasoning_content"):
            if piece := message.get(name):
                texts[name].append(chat_text(piece))
        self._tool_calls += message.get("tool_calls") or []
        self._details += message.get("reasoning_details") or []

    def done(self) -> None:
        # A gateway may say [DONE] after its own source was cut, so that alone is not enough.
        self.ended |= self._finished or (not self._says_done and "usage" in self._response)

    def closed(self) -> None:
        self.ended |= self._finished and not self._says_done

    def response(self) -> Json:
        message: Json = {"role": "assistant", "content": self._content() or None}
        for name in ("refusal", "reasoning", "reasoning_content"):
            if pieces := self._pieces[name] or self._stated[name]:
                message[name] = "".join(pieces)
        if self._tool_calls:
            message["tool_calls"] = chat_calls(self._tool_calls)
            if self._details:
                message["reasoning_details"] = reasoning_details(self._details)
        logprobs = {"logprobs": {"content": self._logprobs}} if self._logprobs else {}
        choice = self._choice | logprobs | {"message": message}
        return self._response | {"object": "chat.completion", "choices": [choice]}

    def _content(self) -> str:
        """A gateway that only pretends to stream sends a whole message, and another calls each piece a message."""
        pieces, stated = self._pieces["content"], self._stated["content"]
        if pieces and stated and pieces != stated:
            return restated(stated[-1], pieces)
        return joined(pieces or stated)


def with_limit_as_ending(chat: Json, *, begun: bool = False) -> Json:
    """OpenRouter can report the output limit as an error, after a reply that has `begun`."""
    if not (error := error_in(chat)) or not _LIMIT_REACHED.search(str(error)):
        return chat
    choice = dig(chat, "choices", 0) or {}
    if not (begun or dig(choice, "message", "content") or dig(chat, "usage", "completion_tokens")):
        return chat
    ending = {"message": None} | _stated(choice, "error", "native_finish_reason") | {"finish_reason": "length"}
    return _stated(chat, "error") | {"choices": [ending]}


def chat_text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content if part["type"] in ("text", "output_text"))
