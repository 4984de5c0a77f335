"""Ollama's own API, as 0.24.0 behaves. The replies are synthetic."""

import functools
import json

from starlette.responses import JSONResponse

from tests.fake import chat, streams, tools
from tests.fake.core import Rejected, Seen, by_schema, conversation, only, picture, require

FIELDS = ["model", "messages", "stream", "format", "options", "think", "truncate", "shift", "keep_alive", "tools"]
DEFAULT_CONTEXT, IMAGE_TOKENS = 4096, 768


def fitted(pictures, texts, context=DEFAULT_CONTEXT):
    """Unless told not to truncate, it reckons every image alike and drops the oldest."""
    room = int(context - sum(map(len, texts)) / 4) // IMAGE_TOKENS
    return pictures[-room:] if room > 0 else []


def _parse(state, body):
    only(body, FIELDS)
    require(body["model"] == chat.model_of(state), f"model '{body['model']}' not found", 404)
    turns, options = list(body["messages"]), body["options"]
    system = turns.pop(0)["content"] if turns[0]["role"] == "system" else None
    turns, exchange = tools.in_chat(turns, body, "ollama")
    last = 1 + max((place for place, turn in enumerate(turns) if turn["role"] == "assistant"), default=-1)
    examples, _ = conversation(turns[: last + 1])
    texts = [turn["content"] for turn in turns[last:] if turn["content"]]
    pictures = [picture(image) for turn in turns[last:] for image in turn.get("images", [])]
    context = min(options.get("num_ctx", DEFAULT_CONTEXT), _longest(state))
    if body.get("truncate", True):
        pictures = fitted(pictures, texts, context)
    if not state.flags.get("vision", True):
        texts, pictures = [*(f"[img-{n}]" for n in range(len(pictures))), *texts], []
    seen = Seen(body, texts, pictures, options["num_predict"], system=system, examples=examples, exchange=exchange)
    seen.constraint = "format" in body and by_schema(body["format"])
    seen.thinks = state.flags.get("can_think") and body.get("think", True)
    seen.count(functools.partial(chat.tokens_of, state))
    require(seen.input_tokens <= context, "the input length exceeds the context length")
    seen.limit = min(seen.limit, context - seen.input_tokens)
    return seen


def _longest(state):
    return state.flags.get("longest_context", 131_072)


def _respond(seen, said):
    message = {"role": "assistant", "content": said.text} | ({"thinking": chat.THOUGHTS} if seen.thinks else {})
    for call in tools.chat_message(seen, said, "ollama")["tool_calls"]:
        function = call["function"] | {"arguments": json.loads(call["function"]["arguments"])}
        message.setdefault("tool_calls", []).append({"id": call["id"], "function": function})
    counts = {"prompt_eval_count": said.counts.input, "eval_count": said.counts.output} if said.counts else {}
    reason = "length" if said.truncated else "stop"
    return {"model": seen.body["model"], "message": message, "done": True, "done_reason": reason} | counts


def _lines(raw):
    texts = ((name, raw["message"].get(name, "")) for name in ("thinking", "content"))
    pieces = [{"content": ""} | {name: piece} for name, text in texts for piece in streams.halves(text) if piece]
    pieces += [{"content": "", "tool_calls": [call]} for call in raw["message"].get("tool_calls", [])]
    events = [{"model": raw["model"], "message": piece, "done": False} for piece in pieces]
    return [json.dumps(event) + "\n" for event in [*events, raw | {"message": {"content": ""}}]]


async def handle(state, request, path):
    require(state.server == "ollama" and not state.flags.get("only_v1"), "Not Found", 404)
    if path == "api/chat":
        try:
            seen = _parse(state, await request.json())
        except Rejected as rejected:
            return JSONResponse({"error": rejected.message}, rejected.status)
        return await state.live(seen, _respond, stream=_lines)
    pages = {
        "api/version": {"version": "0.24.0"},
        "api/ps": {"models": []},
        "api/tags": {"models": [{"name": f"{chat.model_of(state)}:latest", "digest": state.flags.get("weights", "a")}]},
        "api/show": {
            "capabilities": ["completion", *["vision"] * state.flags.get("vision", True)],
            "model_info": {"general.architecture": "llama", "llama.context_length": _longest(state)},
        },
    }
    return JSONResponse(pages[path])
