"""A tool exchange in each API's form: what the model writes, and what the API rejects when it comes back."""

import base64
import hashlib
import json
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.fake.core import picture, require

THOUGHT = "I should look closer."


class Result(NamedTuple):
    text: str
    # None where the API has no way to say.
    is_error: bool | None


@dataclass
class Exchange:
    """All that follows the question."""

    declared: list
    may_call: bool
    turns: int = 0
    results: list = field(default_factory=list)
    # For each turn that got frames, pairs of a label and a picture.
    frames: list = field(default_factory=list)
    thinking_tokens: int = 0

    @property
    def pictures(self):
        return [image for frames in self.frames for _, image in frames]

    @property
    def tokens(self):
        texts = [*map(json.dumps, self.declared), *(result.text for result in self.results)]
        texts += [label for frames in self.frames for label, _ in frames]
        return self.thinking_tokens + 20 * len(self.results) + sum(map(len, texts)) // 4

    def show(self, parts, image):
        """`parts` are labels and images in turn."""
        if parts:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            self.frames.append([(label["text"], picture(image(part))) for label, part in pairs])

    def verify(self, signature, message):
        tokens = base64.b64decode(signature or "").partition(b" ")[0]
        require(tokens and signature == _signature(self.turns, int(tokens)), message)
        self.thinking_tokens += int(tokens)


def _signature(turn, tokens):
    return base64.b64encode(f"{tokens} {hashlib.sha256(f'{turn} {tokens}'.encode()).hexdigest()}".encode()).decode()


def _signed(seen, said):
    return _signature(seen.exchange.turns, said.thinking_tokens)


def _calls(seen, said):
    """A model gives each call as its arguments, or as a name and arguments."""
    for place, call in enumerate(said.calls):
        name, arguments = call if isinstance(call, tuple) else ("get_frames", call)
        yield f"call_{seen.exchange.turns}_{place}", name, arguments


def _as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _split(turns, is_call):
    first = next((place for place, turn in enumerate(turns) if is_call(turn)), len(turns))
    return turns[:first], list(turns[first:])


def _take(rest, belongs):
    taken = []
    while rest and belongs(rest[0]):
        taken.append(rest.pop(0))
    return taken


def chat_message(seen, said, kind):
    calls = [
        {"id": call_id, "type": "function", "function": {"name": name, "arguments": _as_text(arguments)}}
        for call_id, name, arguments in _calls(seen, said)
    ]
    detail = {"type": "reasoning.text", "index": 0, "text": THOUGHT, "signature": _signed(seen, said)}
    return {"tool_calls": calls} | ({"reasoning_details": [detail]} if kind == "openrouter" else {})


def in_chat(turns, body, kind):
    asked, rest = _split(turns, lambda turn: "tool_calls" in turn)
    exchange = Exchange(body.get("tools", []), "tools" in body and body.get("tool_choice") != "none")
    while rest:
        said = rest.pop(0)
        require(said["role"] == "assistant" and said.get("tool_calls"), "Roles must alternate")
        for call in said["tool_calls"]:
            arguments = call["function"]["arguments"]
            require(_is_object(arguments) if kind != "ollama" else isinstance(arguments, dict), "Bad tool arguments")
        if kind == "openrouter":
            (detail,) = said.get("reasoning_details") or [{}]
            exchange.verify(detail.get("text") == THOUGHT and detail["signature"], "Reasoning must be preserved")
        results = _take(rest, lambda turn: turn["role"] == "tool")
        require(
            [result["tool_call_id"] for result in results] == [call["id"] for call in said["tool_calls"]],
            "An assistant message with 'tool_calls' must be followed by a tool message for each 'tool_call_id'.",
        )
        require(all(isinstance(result["content"], str) for result in results), "A tool message holds only text")
        exchange.results += [Result(result["content"], None) for result in results]
        shown = _take(rest, lambda turn: turn["role"] == "user")
        if kind == "ollama":
            exchange.show([turn | {"text": turn["content"]} for turn in shown], lambda turn: turn["images"][0])
        elif shown:
            (message,) = shown
            exchange.show(message["content"], lambda part: part["image_url"]["url"])
        exchange.turns += 1
    return asked, exchange


def _is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def openai_items(seen, said):
    reasoning = {"type": "reasoning", "id": f"rs_{seen.exchange.turns}", "summary": []}
    items = [reasoning | {"encrypted_content": _signed(seen, said)}]
    for call_id, name, arguments in _calls(seen, said):
        call = {"type": "function_call", "id": f"fc_{call_id}", "call_id": call_id, "status": "completed"}
        items.append(call | {"name": name, "arguments": _as_text(arguments), "caller": None})
    return items


def in_openai(body):
    asked, rest = _split(body["input"], lambda item: "type" in item)
    exchange = Exchange(body.get("tools", []), "tools" in body and body.get("tool_choice") != "none")
    while rest:
        thoughts = _take(rest, lambda item: item.get("type") == "reasoning")
        calls = _take(rest, lambda item: item.get("type") == "function_call")
        outputs = _take(rest, lambda item: item.get("type") == "function_call_output")
        require(calls, "An item of type 'reasoning' was provided without its required following item.")
        require(thoughts or not any("id" in call for call in calls), "A function_call lacks its 'reasoning' item.")
        for thought in thoughts:
            require("encrypted_content" in thought, "Items are not persisted when `store` is set to false.", 404)
            exchange.verify(thought["encrypted_content"], "The encrypted content could not be verified.")
        require([one["call_id"] for one in outputs] == [one["call_id"] for one in calls], "No tool output found")
        exchange.results += [Result(one["output"][0]["text"], None) for one in outputs]
        exchange.show([part for one in outputs for part in one["output"][1:]], lambda part: part["image_url"])
        exchange.turns += 1
    return asked, exchange


def anthropic_blocks(seen, said):
    uses = [{"type": "tool_use", "id": one, "name": name, "input": given} for one, name, given in _calls(seen, said)]
    thinking = {"type": "thinking", "thinking": THOUGHT, "signature": _signed(seen, said)}
    return [thinking, {"type": "redacted_thinking", "data": "opaque"}, {"type": "text", "text": said.text}, *uses]


def in_anthropic(body):
    asked, rest = _split(
        body["messages"], lambda turn: turn["role"] == "assistant" and isinstance(turn["content"], list)
    )
    exchange = Exchange(body.get("tools", []), "tools" in body and body.get("tool_choice") != {"type": "none"})
    require(not rest or "tools" in body, "Requests which include `tool_use` blocks must define `tools`.")
    require([turn["role"] for turn in rest] == ["assistant", "user"] * (len(rest) // 2), "Roles must alternate")
    for said, answered in zip(rest[::2], rest[1::2], strict=True):
        blocks, results = said["content"], answered["content"]
        kinds = [block["type"] for block in blocks]
        require(kinds[:2] == ["thinking", "redacted_thinking"], "Thinking blocks must come back in their order.")
        exchange.verify(blocks[0]["thinking"] == THOUGHT and blocks[0]["signature"], "Invalid `signature`")
        require(all(block.get("text", "-").strip() for block in blocks), "Text content blocks must be non-empty")
        require(
            [result.get("tool_use_id") for result in results] == [b["id"] for b in blocks if b["type"] == "tool_use"],
            "`tool_use` ids were found without `tool_result` blocks immediately after.",
        )
        require(all(len(r["content"]) == 1 for r in results if r["is_error"]), "An error's content must be text")
        exchange.results += [Result(result["content"][0]["text"], result["is_error"]) for result in results]
        exchange.show([part for one in results for part in one["content"][1:]], lambda part: part["source"]["data"])
        exchange.turns += 1
    return asked, exchange


def gemini_parts(seen, said):
    first, *others = ({"functionCall": {"id": one, "name": name, "args": a}} for one, name, a in _calls(seen, said))
    return [first | {"thoughtSignature": _signed(seen, said)}, *others, {"text": ""}]


def in_gemini(body):
    contents = body["contents"]
    # Examples have no media, so the first turn that has some is the question.
    shown = (place for place, turn in enumerate(contents, 1) if any("text" not in part for part in turn["parts"]))
    first = next(shown, len(contents))
    mode = body.get("toolConfig", {}).get("functionCallingConfig", {}).get("mode")
    exchange = Exchange(body.get("tools", []), "tools" in body and mode != "NONE")
    rest = contents[first:]
    while rest:
        said, answered = rest.pop(0), _take(rest, lambda turn: turn["role"] == "user")
        require(answered, "Please ensure that a function response turn comes immediately after a function call turn.")
        require({"text": ""} not in said["parts"], "Unable to submit request because it has an empty text parameter.")
        calls, parts = [part for part in said["parts"] if "functionCall" in part], answered[0]["parts"]
        if calls:
            exchange.verify(calls[0].get("thoughtSignature"), "Function call is missing a thought_signature")
            responses = [part.get("functionResponse", {}) for part in parts]
            require(
                [(one.get("id"), one.get("name")) for one in responses]
                == [(call["functionCall"]["id"], call["functionCall"]["name"]) for call in calls],
                "Please ensure that the number of function response parts equals the number of function call parts.",
            )
            exchange.results += [Result(*one["response"].values(), "error" in one["response"]) for one in responses]
        else:
            exchange.results += [Result(part["text"], None) for part in parts]
        exchange.show([part for turn in answered[1:] for part in turn["parts"]], lambda p: p["inlineData"]["data"])
        exchange.turns += 1
    return contents[:first], exchange
