"""OpenAI-compatible servers, each with the ways in which the real one silently changes a request."""

import functools
import itertools
import math
import re

from starlette.responses import JSONResponse

from tests import clips
from tests.fake import schemas, streams, tools
from tests.fake.core import KEY, Seen, by_schema, conversation, decoded, only, picture, require

STANDARD = ["model", "messages", "max_tokens", "temperature", "top_p", "response_format", "reasoning_effort"]
STANDARD += ["tools", "tool_choice"]
STREAMING = ["stream", "stream_options"]
OWNERS = {"vllm": "vllm", "sglang": "sglang", "llama.cpp": "llamacpp", "ollama": "library"}
MODEL = "fake/vlm"
THOUGHTS = "Perhaps (D)."


def model_of(state):
    return state.flags.get("model", MODEL)


def tokens_of(state, image):
    return state.flags.get("frame_tokens") or math.ceil(image.width / 28) * math.ceil(image.height / 28) + 2


def parse(state, body):
    kind = state.server
    if kind in ("plain", "transformers"):
        own = ["chat_template_kwargs"] * (kind == "transformers") + state.flags.get("extra", [])
        only(body, STANDARD + own + ([] if state.flags.get("rejects_streams") else STREAMING), 422)
    # A gateway passes the body on to OpenAI, whose newer models have another name for the limit.
    limit = "max_completion_tokens" if kind == "gateway" and "gpt-6" in body["model"] else "max_tokens"
    if kind == "gateway":
        only(body, [*({*STANDARD, *STREAMING} - {"max_tokens"}), limit])
    (schemas.check_openrouter if kind == "openrouter" else schemas.check_local)(body)
    require(body.get("stream") or "stream_options" not in body, "stream_options needs stream")
    require(
        kind in ("llama.cpp", "sglang", "openrouter", "gateway") or body["model"] == model_of(state),
        "The model does not exist.",
        404,
    )
    if kind == "vllm" and "media_io_kwargs" in body:
        require(state.flags.get("trusts", True), "Start the server with --trust-request-mm-kwargs only when trusted.")
    turns = list(body["messages"])
    system = turns.pop(0)["content"] if turns[0]["role"] == "system" else None
    if "tools" in body and state.flags.get("no_tool_parser") == "refuses":
        require(False, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set')
    turns, exchange = tools.in_chat(turns, {} if state.flags.get("drops_tools") else body, kind)
    examples, message = conversation(turns)
    seen = Seen(body, [], [], body[limit], system=system, examples=examples, exchange=exchange)
    for part in message["content"]:
        if part["type"] == "text":
            seen.texts.append(part["text"])
        elif part["type"] == "image_url":
            seen.pictures.append(picture(part["image_url"]["url"]))
        elif part["type"] in ("input_audio", "audio_url"):
            _hear(state, seen, part)
        elif kind != "transformers":
            require(kind in ("vllm", "sglang", "openrouter"), "unsupported content[].type")
            _load_video(state, seen, part["video_url"]["url"])
    seen.surcharge = 1.05 if state.flags.get("byok") else 1.0
    seen.pictures = seen.pictures[: state.flags.get("keeps_pictures")]
    seen.constraint = None if state.flags.get("ignores_constraints") else _constraint(kind, body)
    seen.thinks = state.flags.get("always_thinks") or (state.flags.get("can_think") and _switch(kind, body))
    if seen.constraint and state.flags.get("no_reasoning_parser"):
        # Not knowing where thoughts end, the server constrains from the first token.
        seen.thinks = False
    # Qwen's processor shrinks the frames of a video that would pass its budget.
    budget = state.flags.get("video_tokens", math.inf) / max(1, len(seen.pictures)) if seen.rate else math.inf
    return seen.count(lambda image: min(budget, tokens_of(state, image)))


def _hear(state, seen, part):
    """The flag `keeps_sound_s` makes it drop all later sound in silence."""
    require((part["type"] == "audio_url") == (state.server == "sglang"), "unsupported content[].type")
    data = part["audio_url"]["url"].partition(",")[2] if "audio_url" in part else part["input_audio"]["data"]
    heard = clips.listen(decoded(data))
    if seconds := min(heard.seconds, state.flags.get("keeps_sound_s", math.inf)):
        seen.heard = clips.Heard(heard.codes[: round(seconds / clips.STEP_S)], seconds)


def _load_video(state, seen, url):
    kind, _, data = url.removeprefix("data:").partition(";base64,")
    if kind == "video/jpeg":
        require(state.server == "vllm", "Could not load the video")
        require(state.flags.get("takes_video", True), "At most 0 video(s) may be provided in one prompt.")
        require("," in data or "gemma" in model_of(state), "t:1 must be larger than temporal_factor:2")
        options = seen.body.get("media_io_kwargs", {}).get("video", {})
        most = options.get("num_frames", 32)
        seen.pictures, seen.rate = (
            list(map(picture, data.split(",")[: None if most == -1 else most])),
            options.get("fps", 1),
        )
        require(len({image.size for image in seen.pictures}) == 1, "all input arrays must have the same shape")
        return
    seen.video = clips.watch(decoded(data))
    total, options = len(seen.video.pictures), state.flags.get("video", {})
    if state.server == "openrouter":
        seen.pictures = seen.video.sampled(1)
        return
    by_rate = max(seen.video.seconds * options.get("fps", 2) + 1e-6, 4)
    count = options.get("nframes") or int(min(by_rate, options.get("max_frames", 768), total)) // 2 * 2
    if state.flags.get("model_type") == "internvl_chat":
        count = 32
    seen.pictures = [seen.video.pictures[index * (total - 1) // (count - 1)].to_image() for index in range(count)]
    seen.rate = total / seen.video.seconds


def _constraint(kind, body):
    structured = body.get("structured_outputs", {}) if kind == "vllm" else {}
    pattern = (
        structured.get("regex") or "|".join(structured.get("choice", [])) or (kind == "sglang" and body.get("regex"))
    )
    if kind == "llama.cpp" and "grammar" in body:
        root, one = (line.partition("::= ")[2] for line in body["grammar"].splitlines())
        symbols = "|".join(re.findall(r'"(\w+)"', one))
        pattern = "".join(
            f"({symbols})" if p == "one" else re.escape(p[1:-1]) for p in re.findall(r'one|"[^"]*"', root)
        )
    if pattern:
        return lambda text: (re.search(pattern, text) or [_first_match(pattern)])[0]
    if "response_format" in body and kind != "transformers":
        return by_schema(body["response_format"]["json_schema"]["schema"])
    return None


def _first_match(pattern):
    turn = itertools.count()
    return (
        re.sub(r"\(([^)]*)\)", lambda found: found[1].split("|")[next(turn)], pattern).replace("\\", "").split("|")[0]
    )


def _switch(kind, body):
    """Whether thinking is left on, going by the fields that this server reads."""
    if kind == "openrouter":
        return body.get("reasoning", {}).get("effort") != "none"
    by_level = kind in ("llama.cpp", "transformers") or body.get("reasoning_effort") != "none"
    template = {} if kind == "ollama" else body.get("chat_template_kwargs", {})
    return template.get("enable_thinking", by_level)


def respond(state, seen, said):
    message = {"role": "assistant", "content": said.text or None}
    if state.flags.get("parser_waits") and _switch(state.server, seen.body) and not seen.thinks:
        # The parser takes everything up to </think> for thoughts, and this model writes none.
        message |= {"content": None, "reasoning": said.text}
    elif seen.thinks and state.flags.get("no_reasoning_parser") == "gemma":
        opener, closer = ("", "") if seen.body.get("skip_special_tokens", True) else ("<|channel>", "<channel|>")
        message["content"] = f"{opener}thought\n{THOUGHTS}{closer}{said.text}"
    elif seen.thinks and state.flags.get("no_reasoning_parser"):
        # The opening tag is the end of the prompt, so the reply lacks it.
        message["content"] = THOUGHTS if said.truncated else f"{THOUGHTS}</think>\n\n{said.text}"
    elif seen.thinks:
        message["reasoning" if state.server in ("vllm", "ollama", "openrouter") else "reasoning_content"] = THOUGHTS
    reason = "length" if said.truncated else "content_filter" if said.refused else "stop"
    if said.calls and state.flags.get("no_tool_parser"):
        call = tools.chat_message(seen, said, state.server)["tool_calls"][0]["function"]
        message["content"] = (
            f'<tool_call>\n{{"name": "{call["name"]}", "arguments": {call["arguments"]}}}\n</tool_call>'
        )
    elif said.calls:
        message, reason = message | tools.chat_message(seen, said, state.server), "tool_calls"
    choice = {"message": message, "finish_reason": reason}
    counts = {"usage": _usage(state, said)} if said.counts and not state.flags.get("counts_nothing") else {}
    return {"model": said.model or seen.body["model"], "choices": [choice]} | counts


def _usage(state, said):
    counts = said.counts
    usage = {"prompt_tokens": counts.input, "completion_tokens": counts.output, "total_tokens": counts.total}
    if counts.cached:
        usage["prompt_tokens_details"] = {"cached_tokens": counts.cached}
    if counts.thinking and (state.server == "openrouter" or counts.thinking > counts.output):
        usage["completion_tokens_details"] = {"reasoning_tokens": counts.thinking}
    if state.flags.get("byok"):
        upstream = said.usd / 1.05
        usage |= {"is_byok": True, "cost": said.usd - upstream, "cost_details": {"upstream_inference_cost": upstream}}
    return usage | ({"cost": state.flags["charge"]} if "charge" in state.flags else {})


def _stream(state, body):
    asked = state.server == "openrouter" or body.get("stream_options", {}).get("include_usage")
    usage = asked and not state.flags.get("counts_nothing_in_streams")
    return body.get("stream") and functools.partial(streams.chat, usage=usage, done=state.server != "transformers")


async def handle(state, request, path):
    kind = state.server
    if path == "health/liveliness":
        require(state.flags.get("litellm"), "Not Found", 404)
        return JSONResponse("I'm alive!")
    if kind in ("openrouter", "gateway") or state.flags.get("wants_key"):
        require(request.headers.get("authorization") == f"Bearer {KEY}", "No auth credentials found", 401)
    else:
        require("authorization" not in request.headers, "A hosted provider's key reached a local server", 401)
    if path == "v1/chat/completions":
        seen = parse(state, await request.json())
        return await state.live(seen, functools.partial(respond, state), stream=_stream(state, seen.body))
    context = {"max_model_len": state.flags["context"]} if "context" in state.flags else {}
    context |= {"root": state.flags["weights"]} if "weights" in state.flags else {}
    vision = state.flags.get("vision", True)
    shared = {"default_generation_settings": {"n_ctx": state.flags.get("n_ctx", 131_072)}}
    card = {"id": model_of(state), "owned_by": OWNERS.get(kind, "somebody")}
    pages = {
        "v1/models": {"data": [] if state.flags.get("lists_nothing") else [card | context]},
        "version": kind == "vllm" and {"version": "0.35.0"},
        "server_info": kind == "sglang"
        and {
            "version": "1.0.1",
            "mm_process_config": {"video": state.flags.get("video")},
            "allow_auto_truncate": state.flags.get("truncates", False),
        },
        "model_info": kind == "sglang"
        and {"model_type": state.flags.get("model_type", "qwen3_vl"), "has_image_understanding": vision},
        "props": kind == "llama.cpp" and {"build_info": "b9222", "modalities": {"vision": vision}} | shared,
        "openapi.json": kind == "transformers" and {"paths": {"/load_model": {}}},
    }
    require(pages.get(path), "Not Found", 404)
    return JSONResponse(pages[path])
