import json
import math
import re
from datetime import UTC, datetime

from starlette.responses import JSONResponse, Response

from tests.fake import jobs, schemas, streams, tools
from tests.fake.core import KEY, Seen, by_schema, conversation, picture, require

WORKSPACE = "wrkspc_synthetic"


def parse(state, body):
    schemas.check_anthropic(body)
    require("nonesuch" not in body["model"], f"model: {body['model']}", 404, type="not_found_error")
    thinking, output, old = body.get("thinking", {}), body.get("output_config", {}), "4-5" in body["model"]
    kind = thinking.get("type")
    always = re.search("opus-5-5|fable|mythos", body["model"])
    off = None if always else "between_tools" if "sonnet-5-5" in body["model"] else "disabled"
    require(kind not in ("disabled", "between_tools") or kind == off, f"thinking.type {kind} is not supported")
    require(kind not in ("enabled", "adaptive") or body.get("temperature", 1) == 1, "temperature may only be set to 1")
    require(
        "4-6" not in body["model"] or output.get("effort") != "xhigh", "output_config.effort xhigh is not supported"
    )
    require(old or "4-6" in body["model"] or "temperature" not in body, "temperature is not supported for this model")
    require(thinking.get("type") != ("adaptive" if old else "enabled"), "thinking.type is not supported for this model")
    require(1024 <= thinking.get("budget_tokens", 1024) < max(1025, body["max_tokens"]), "thinking.budget_tokens")
    require(output.get("effort") in (None, "low", "medium", "high", "xhigh", "max"), "output_config.effort")
    turns, exchange = tools.in_anthropic(body)
    examples, message = conversation(turns)
    parts = message["content"]
    pictures = [picture(part["source"]["data"]) for part in parts if part["type"] == "image"]
    require(len(pictures + exchange.pictures) <= (100 if old else 600), "Too many images")
    seen = Seen(body, [part["text"] for part in parts if part["type"] == "text"], pictures, body["max_tokens"])
    system = body.get("system")
    seen.system = "".join(part["text"] for part in system) if isinstance(system, list) else system
    seen.examples, seen.exchange = examples, exchange
    seen.surcharge = 1.1 if body.get("inference_geo", state.flags.get("inference_geo")) == "us" else 1.0
    seen.surcharge *= 2 if body.get("speed") == "fast" else 1
    if "format" in output:
        require("maxItems" not in json.dumps(output["format"]), "output_config.format: maxItems is not supported")
        seen.constraint = by_schema(output["format"]["schema"])
    return seen.count(lambda image: math.ceil(image.width / 28) * math.ceil(image.height / 28))


def respond(seen, said):
    called = {"content": tools.anthropic_blocks(seen, said), "stop_reason": "tool_use"} if said.calls else {}
    return {
        "type": "message",
        "model": said.model or seen.body["model"],
        "content": [{"type": "text", "text": said.text}] if said.text else [],
        "stop_reason": "max_tokens" if said.truncated else "refusal" if said.refused else "end_turn",
        **called,
    } | _usage(seen, said.counts)


def _usage(seen, counts):
    if counts is None:
        return {}
    usage = {
        "input_tokens": counts.input,
        "output_tokens": counts.output,
        "output_tokens_details": {"thinking_tokens": counts.thinking},
        "inference_geo": "global" if seen.surcharge in (1, 2) else "us",
    }
    # Anthropic has no total, and its cached tokens are outside the input. A lie about either needs a gateway's total.
    if counts.cached or counts.total != counts.input + counts.output:
        usage |= {"total_tokens": counts.total, "cache_read_input_tokens": counts.cached}
    return {"usage": usage}


async def handle(state, request, path):
    given = request.headers.get("x-api-key") or request.headers.get("authorization", "").removeprefix("Bearer ")
    require(given == KEY, f"invalid key {given}", 401, type="authentication_error")
    require("anthropic-version" in request.headers, "anthropic-version: header is required")
    if state.flags.get("spans_workspaces"):
        require(request.headers.get("anthropic-workspace-id") == WORKSPACE, "anthropic-workspace-id is required")
    if path == "v1/messages":
        raw = await request.body()
        require(len(raw) <= 32_000_000, "Request exceeds the maximum allowed number of bytes.", 413)
        seen = parse(state, json.loads(raw))
        return await state.live(seen, respond, stream=seen.body.get("stream") and streams.messages)
    name, _, action = path.removeprefix("v1/messages/batches").strip("/").partition("/")
    if action == "results":
        require(name in state.jobs and not state.jobs[name].deleted, "No such batch", 404)
        return state.batch_hook("results") or Response(jobs.as_lines(state.jobs[name].results))
    if name:
        return jobs.act(state, name, "CANCEL" if action else request.method, _job)
    if request.method == "GET":
        page, more = jobs.page(state, request.query_params.get("after_id"))
        return JSONResponse({"data": list(map(_job, page)), "has_more": more, "last_id": page[-1].id if page else None})
    requests = (await request.json())["requests"]
    require(all(re.fullmatch(r"[\w-]{1,64}", item["custom_id"]) for item in requests), "Invalid custom_id")
    return jobs.create(
        state, None, {item["custom_id"]: parse(state, item["params"]) for item in requests}, _result, _job
    )


def _result(name, seen, fate, said):
    if said:
        return {"custom_id": name, "result": {"type": "succeeded", "message": respond(seen, said)}}
    error = {"type": "errored", "error": {"type": "error", "error": {"type": "api_error", "message": "Internal"}}}
    return {"custom_id": name, "result": error if fate == "error" else {"type": fate}}


def _job(job):
    running, created = job.status == "running", datetime.fromtimestamp(job.created, UTC).isoformat()
    return {
        "id": job.id,
        "created_at": created,
        "processing_status": "in_progress" if running else "ended",
        "cancel_initiated_at": created if job.status == "cancelled" else None,
        "request_counts": {"processing": len(job.items) * running, "succeeded": len(job.items) * (not running)},
    }
