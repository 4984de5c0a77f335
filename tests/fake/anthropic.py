import json
import math
import re
from datetime import UTC, datetime

from starlette.responses import JSONResponse, Response

from tests.fake import jobs
from tests.fake.core import KEY, Seen, by_schema, only, picture, require


def parse(body):
    only(body, ["model", "max_tokens", "messages", "thinking", "output_config", "temperature"])
    require("nonesuch" not in body["model"], f"model: {body['model']}", 404, type="not_found_error")
    thinking, output, old = body.get("thinking", {}), body.get("output_config", {}), "4-5" in body["model"]
    require(old or "temperature" not in body, "temperature is not supported for this model")
    require(thinking.get("type") != ("adaptive" if old else "enabled"), "thinking.type is not supported for this model")
    require(1024 <= thinking.get("budget_tokens", 1024) < max(1025, body["max_tokens"]), "thinking.budget_tokens")
    require(output.get("effort") in (None, "low", "medium", "high", "xhigh", "max"), "output_config.effort")
    (message,) = body["messages"]
    parts = message["content"]
    pictures = [picture(part["source"]["data"]) for part in parts if part["type"] == "image"]
    require(len(pictures) <= (100 if old else 600), "Too many images")
    seen = Seen(body, [part["text"] for part in parts if part["type"] == "text"], pictures, body["max_tokens"])
    if "format" in output:
        require("maxItems" not in json.dumps(output["format"]), "output_config.format: maxItems is not supported")
        seen.constraint = by_schema(output["format"]["schema"])
    return seen.count(lambda image: math.ceil(image.width / 28) * math.ceil(image.height / 28))


def respond(seen, said):
    return {
        "type": "message",
        "model": said.model or seen.body["model"],
        "content": [{"type": "text", "text": said.text}] if said.text else [],
        "stop_reason": "max_tokens" if said.truncated else "refusal" if said.refused else "end_turn",
        "usage": {
            "input_tokens": seen.input_tokens,
            "output_tokens": said.output_tokens + said.thinking_tokens,
            "output_tokens_details": {"thinking_tokens": said.thinking_tokens},
        },
    }


async def handle(state, request, path):
    given = request.headers.get("authorization", "").removeprefix("Bearer ")
    require(given == KEY, f"invalid key {given}", 401, type="authentication_error")
    require("anthropic-version" in request.headers, "anthropic-version: header is required")
    if path == "v1/messages":
        raw = await request.body()
        require(len(raw) <= 32_000_000, "Request exceeds the maximum allowed number of bytes.", 413)
        return await state.live(parse(json.loads(raw)), respond)
    name, _, action = path.removeprefix("v1/messages/batches").strip("/").partition("/")
    if action == "results":
        return state.batch_hook("results") or Response(jobs.as_lines(state.jobs[name].results))
    if name:
        return jobs.act(state, name, "CANCEL" if action else request.method, _job)
    if request.method == "GET":
        page, more = jobs.page(state, request.query_params.get("after_id"))
        return JSONResponse({"data": list(map(_job, page)), "has_more": more, "last_id": page[-1].id if page else None})
    requests = (await request.json())["requests"]
    require(all(re.fullmatch(r"[\w-]{1,64}", item["custom_id"]) for item in requests), "Invalid custom_id")
    return jobs.create(state, None, {item["custom_id"]: parse(item["params"]) for item in requests}, _result, _job)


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
