"""An ordinary response as each API's server-sent events, and the ways in which a stream breaks. All synthetic."""

import json

import anyio
from starlette.responses import Response

# Anthropic's shape, which holds all that the other APIs' error events do.
ERROR = {"type": "error", "error": {"type": "api_error", "message": "Internal error"}}


def event(data, named=False):
    return (f"event: {data['type']}\n" if named else "") + f"data: {json.dumps(data)}\n\n"


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def responses(raw):
    events = [{"type": "response.created", "response": raw | {"status": "in_progress", "output": [], "usage": None}}]
    events.append({"type": "keepalive"})
    for item in raw["output"]:
        for part in item.get("content", []):
            pieces = halves(part.get("text") or part.get("refusal") or "")
            events += [{"type": f"response.{part['type']}.delta", "delta": piece} for piece in pieces]
        events.append({"type": "response.output_item.done", "item": item})
    events.append({"type": f"response.{raw['status']}", "response": raw})
    return [event(data, named=True) for data in events]


def messages(raw):
    usage = raw.get("usage") or {}
    late = {name: count for name, count in usage.items() if name.startswith(("output", "total"))}
    early = {name: count for name, count in usage.items() if name not in late} | {"output_tokens": 1}
    events = [{"type": "message_start", "message": raw | {"content": [], "stop_reason": None, "usage": early}}]
    events.append({"type": "ping"})
    for index, block in enumerate(raw["content"]):
        texts = {name: block[name] for name in ("text", "thinking", "signature") if name in block}
        start = block | dict.fromkeys(texts, "") | ({"input": {}} if "input" in block else {})
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        for piece in halves(json.dumps(block["input"])) if "input" in block else ():
            delta = {"type": "input_json_delta", "partial_json": piece}
            events.append({"type": "content_block_delta", "index": index, "delta": delta})
        for name, text in texts.items():
            deltas = [{"type": f"{name}_delta", name: piece} for piece in halves(text)]
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": {"stop_reason": raw["stop_reason"]}, "usage": late})
    return [event(data, named=True) for data in [*events, {"type": "message_stop"}]]


def gemini(raw):
    if "candidates" not in raw:
        return [event(raw)]
    (candidate,) = raw["candidates"]
    parts = [
        piece
        for part in candidate.get("content", {}).get("parts", [])
        for piece in ([part | {"text": half} for half in halves(part["text"])] if "text" in part else [part])
    ]
    # The counts are a running total.
    so_far = {"usageMetadata": {"promptTokenCount": 1}} if "usageMetadata" in raw else {}
    events = [{"candidates": [{"content": {"parts": [part], "role": "model"}}]} | so_far for part in parts]
    events.append(raw | {"candidates": [candidate | {"content": {"role": "model"}}]})
    return [event(data).replace("\n", "\r\n") for data in events]


def chat(raw, usage=True, done=True):
    (choice,) = raw["choices"]
    common = {name: value for name, value in raw.items() if name not in ("choices", "usage")}
    common["object"] = "chat.completion.chunk"
    texts = {name: text for name, text in choice["message"].items() if name != "role" and text}
    calls, details = texts.pop("tool_calls", []), texts.pop("reasoning_details", [])
    deltas = [{"role": "assistant"}, *({name: piece} for name, text in texts.items() for piece in halves(text))]
    for detail in details:
        pieces = [{"text": piece, "signature": None} for piece in halves(detail["text"])] + [{"text": ""}]
        deltas += [{"reasoning_details": [detail | piece]} for piece in pieces]
    for index, call in enumerate(calls):
        pieces = [{"function": {"arguments": piece}} for piece in halves(call["function"]["arguments"])]
        pieces.insert(0, call | {"function": call["function"] | {"arguments": ""}})
        deltas += [{"tool_calls": [piece | {"index": index}]} for piece in pieces]
    choices = [{"delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({name: value for name, value in choice.items() if name != "message"} | {"delta": {}})
    events = [": PROCESSING\n\n", *(event(common | {"choices": [choice], "usage": None}) for choice in choices)]
    if usage and "usage" in raw:
        events.append(event(common | {"choices": [], "usage": raw["usage"]}))
    return events + ["data: [DONE]\n\n"] * done


class Stream(Response):
    def __init__(self, events=(), gap_s=0):
        super().__init__()
        self.events, self.gap_s = list(events), gap_s

    async def __call__(self, scope, receive, send):
        await self.send_events(send, self.events)
        await send({"type": "http.response.body"})

    async def send_events(self, send, events):
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]})
        for text in events if self.gap_s else ["".join(events)]:
            await send({"type": "http.response.body", "body": text.encode(), "more_body": True})
            await anyio.sleep(self.gap_s)


class Broken(Stream):
    """Half of its events, and then a clean close, a dropped connection or an error event."""

    def __init__(self, how):
        super().__init__()
        self.how = how

    async def __call__(self, scope, receive, send):
        first = self.events[: len(self.events) // 2] or [event({})]
        await self.send_events(send, first + [event(ERROR, named=True)] * (self.how == "error"))
        if self.how != "dropped":
            await send({"type": "http.response.body"})
