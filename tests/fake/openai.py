import json
import math
import re
import uuid

from starlette.responses import JSONResponse, Response

from tests import clips
from tests.fake import jobs, schemas, streams, tools
from tests.fake.core import KEY, Seen, by_schema, conversation, decoded, picture, require


def parse(body, model=None):
    schemas.check("openai", body)
    model = model or body["model"]
    require("nonesuch" not in model, f"The requested model '{model}' does not exist.", code="model_not_found")
    require(
        model.startswith("gpt-6") or "prompt_cache_options" not in body or "future" in model, "Unsupported parameter"
    )
    effort = body.get("reasoning", {}).get("effort")
    require(not (effort == "none" and "sol" in model), "Unsupported value: 'none'", param="reasoning.effort")
    if model.startswith("gpt-6"):
        require(effort != "minimal", "Unsupported value: 'minimal'", param="reasoning.effort")
        require(effort == "none" or body.get("temperature", 1) == 1, "Unsupported parameter", param="temperature")
    require(body["max_output_tokens"] >= 16, "Invalid 'max_output_tokens': below minimum", param="max_output_tokens")
    turns, exchange = tools.in_openai(body)
    examples, message = conversation(turns)
    seen = Seen(body, [], [], body["max_output_tokens"], system=body.get("instructions"), examples=examples)
    seen.exchange = exchange
    for part in message["content"]:
        if part["type"] == "input_text":
            seen.texts.append(part["text"])
            continue
        if part["type"] == "input_audio":
            seen.heard = clips.listen(decoded(part["audio_url"].partition(",")[2]))
            continue
        require(part["detail"] != "original" or not model.startswith("gpt-4"), "Invalid value", param="input[0].detail")
        seen.pictures.append(picture(part["image_url"]))
    require(len(seen.pictures + exchange.pictures) <= 1500, "Too many images")
    seen.constraint = "text" in body and by_schema(body["text"]["format"]["schema"])
    if body["model"].startswith("gpt-4o"):
        return seen.count(lambda image: 85 + 170 * math.ceil(image.width / 512) * math.ceil(image.height / 512))
    return seen.count(lambda image: 1.2 * math.ceil(image.width / 32) * math.ceil(image.height / 32))


def respond(seen, said):
    part = {"type": "refusal", "refusal": said.text} if said.refused else {"type": "output_text", "text": said.text}
    return {
        "id": "resp_synthetic",
        "created_at": 0,
        "object": "response",
        "status": "incomplete" if said.truncated else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if said.truncated else None,
        "model": said.model or seen.body["model"],
        "service_tier": seen.body.get("service_tier", "default"),
        "output": tools.openai_items(seen, said)
        if said.calls
        else [
            {"type": "reasoning", "summary": []},
            *([] if said.truncated else [{"type": "message", "content": [part]}]),
        ],
        "usage": said.counts
        and {
            "input_tokens": said.counts.input,
            "input_tokens_details": {"cached_tokens": said.counts.cached},
            "output_tokens": said.counts.output,
            "output_tokens_details": {"reasoning_tokens": said.counts.thinking},
            "total_tokens": said.counts.total,
        },
    }


async def handle(state, request, path):
    given = request.headers.get("authorization", "").removeprefix("Bearer ")
    require(given == KEY, f"Incorrect API key provided: {given}.", 401, code="invalid_api_key")
    if path == "v1/responses":
        seen = parse(await request.json())
        share = 0.5 if seen.body.get("service_tier") == "flex" else 1
        return await state.live(seen, respond, share, seen.body.get("stream") and streams.responses)
    name, _, action = path.split("/", 2)[2].partition("/") if path.count("/") > 1 else ("", "", "")
    if path.startswith("v1/files"):
        return await _files(state, request, name, action)
    if name:
        return jobs.act(state, name, "CANCEL" if action else request.method, lambda job: _job(state, job))
    if request.method == "GET":
        page, more = jobs.page(state, request.query_params.get("after"))
        return JSONResponse({"object": "list", "data": [_job(state, job) for job in page], "has_more": more})
    batch = await request.json()
    require(batch["endpoint"] == "/v1/responses" and batch["completion_window"] == "24h", "Invalid batch")
    lines = [json.loads(line) for line in state.files[batch["input_file_id"]]["data"].splitlines()]
    require(all((line["method"], line["url"]) == ("POST", "/v1/responses") for line in lines), "Invalid line")
    items = {line["custom_id"]: parse(line["body"]) for line in lines}
    require(len(items) == len(lines), "Duplicate custom_id")
    return jobs.create(state, batch["metadata"], items, _result, lambda job: _job(state, job))


async def _files(state, request, name, action):
    if request.method == "POST":
        form = re.search(rb'filename="(.*?)".*?\r\n\r\n(.*)\r\n--', await request.body(), re.DOTALL)
        name = f"file-{uuid.uuid4().hex[:12]}"
        state.files[name] = {"data": form[2].partition(b"\r\n--")[0], "label": form[1].decode()}
        return state.batch_hook("staged") or JSONResponse({"id": name})
    if not name:
        listed = [{"id": name, "filename": file["label"]} for name, file in state.files.items()]
        return JSONResponse({"object": "list", "data": listed, "has_more": False})
    require(name in state.files, "No such File object", 404)
    if action == "content":
        return state.batch_hook("results") or Response(state.files[name]["data"])
    state.deleted.append(state.files.pop(name))
    return state.batch_hook("deleted") or JSONResponse({"id": name, "deleted": True})


def _result(name, seen, fate, said):
    if said or fate == "error":
        body = (
            respond(seen, said) if said else {"error": {"message": "The server had an error", "type": "server_error"}}
        )
        return {"custom_id": name, "response": {"status_code": 200 if said else 500, "body": body}, "error": None}
    return {"custom_id": name, "response": None, "error": {"code": f"batch_{fate}", "message": fate}}


def _job(state, job):
    status = {"running": "in_progress", "done": "completed"}.get(job.status, job.status)
    facts = {"id": job.id, "object": "batch", "status": status, "metadata": job.label, "created_at": int(job.created)}
    if len(job.items) > state.flags.get("queue_items", math.inf):
        job.items, job.status = {}, "failed"
    if job.status == "failed":
        return facts | {
            "status": "failed",
            "errors": {"data": [{"code": "token_limit_exceeded", "message": "Enqueued"}]},
        }
    if job.status != "running" and not job.outputs:
        for good in (True, False):
            items = [item for item in job.results if ((item["response"] or {}).get("status_code") == 200) == good]
            job.outputs.append(f"file-{job.id}-{good}" if items else None)
            if items:
                state.files[job.outputs[-1]] = {"data": jobs.as_lines(items), "label": "output"}
    return facts | dict(zip(("output_file_id", "error_file_id"), job.outputs, strict=False))
