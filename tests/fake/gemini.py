import json
import re
import uuid

from google.genai import types
from starlette.responses import JSONResponse, RedirectResponse, Response

from tests import clips
from tests.fake import jobs, schemas, streams, tools
from tests.fake.core import KEY, Rejected, Seen, by_schema, conversation, decoded, picture, require

VIDEO_TYPES = {f"video/{name}" for name in ["mp4", "mpeg", "mpg", "mov", "avi", "x-flv", "webm", "wmv", "3gpp"]}
LEVELS = {"gemini-3.5-flash-lite": "MINIMAL LOW MEDIUM HIGH", "gemini-3.8-flash": "LOW MEDIUM HIGH"}


def authorise(request):
    if request.headers.get("x-goog-api-key") != KEY:
        detail = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}
        raise Rejected(f"API key {request.headers.get('x-goog-api-key')} not valid.", details=[detail])


def parse(state, model, body):
    require(model.startswith("gemini-") and "nonesuch" not in model, f"models/{model} is not found", 404)
    config = schemas.check_gemini(body)
    turns, exchange = tools.in_gemini(body)
    examples, content = conversation(turns, "model", _text)
    if thinking := config.thinking_config:
        require(
            (thinking.thinking_level is None) != (thinking.thinking_budget is None), "Set a thinking level or budget"
        )
        level = thinking.thinking_level
        require(not (level and model.startswith("gemini-2.5")), "Thinking level is not supported for this model.")
        require(not level or level.name in LEVELS.get(model, "LOW MEDIUM HIGH").split(), "Thinking level not supported")
    seen = Seen(body, [part["text"] for part in content["parts"] if "text" in part], [], config.max_output_tokens)
    seen.system, seen.examples = _text(body["systemInstruction"]) if "systemInstruction" in body else None, examples
    seen.exchange = exchange
    seen.constraint = config.response_json_schema and by_schema(config.response_json_schema)
    high = config.media_resolution == types.MediaResolution.MEDIA_RESOLUTION_HIGH
    for part in content["parts"]:
        blob = part.get("inlineData") or part.get("fileData")
        if spelt := part.get("inline_data"):
            blob = {"mimeType": spelt["mime_type"], "data": spelt["data"]}
        if blob and blob["mimeType"] in ("image/jpeg", "image/png"):
            seen.pictures.append(picture(blob["data"]))
        elif blob and blob["mimeType"] in ("audio/wav", "audio/mp3"):
            seen.heard = clips.listen(decoded(blob["data"]))
        elif blob:
            _watch(state, seen, blob, part.get("videoMetadata", {}))
    return seen.count(lambda _: (280 if high else 70) * (1 if seen.video else 4))


def _text(content):
    return "".join(part["text"] for part in content["parts"])


def _watch(state, seen, blob, metadata):
    require(blob["mimeType"] in VIDEO_TYPES, "Unsupported MIME type")
    if "fileUri" in blob:
        file = state.files.get(blob["fileUri"].rpartition("/")[2])
        require(file, "You do not have permission to access the File or it may not exist.", 403)
        require(file["states"][0] == "ACTIVE", "The File is not in an ACTIVE state and usage is not allowed.")
    data = file["data"] if "fileUri" in blob else decoded(blob["data"])
    seen.video, seen.rate = clips.watch(data), metadata.get("fps", 1)
    seen.heard = clips.listen(data) if seen.video.has_sound else None
    require(0 < seen.rate <= 24, "fps must be in (0, 24]")
    start, end = (metadata.get(name, "0s") for name in ("startOffset", "endOffset"))
    require(all(re.fullmatch(r"\d+(\.\d{1,9})?s", offset) for offset in (start, end)), "Invalid duration")
    seen.pictures = seen.video.sampled(seen.rate, float(start[:-1]), float(end[:-1]))


def respond(model, seen, said):
    reason = "MAX_TOKENS" if said.truncated else "SAFETY" if said.refused else "STOP"
    content = {"parts": [{"text": said.text}], "role": "model"} if reason == "STOP" else {}
    if any(isinstance(call, str) for call in said.calls):
        content, reason = {}, "MALFORMED_FUNCTION_CALL"
    elif said.calls:
        content["parts"] = [{"text": said.text}, *tools.gemini_parts(seen, said)]
    usage = {"usageMetadata": _usage(seen, said.counts)} if said.counts else {}
    return {"candidates": [{"content": content, "finishReason": reason}], "modelVersion": said.model or model} | usage


def _usage(seen, counts):
    # Here thoughts are always counted beside the answer.
    inside = counts.thinking and counts.thinking <= counts.output
    named = {
        "promptTokenCount": counts.input,
        "candidatesTokenCount": counts.output - counts.thinking if inside else counts.output,
        "thoughtsTokenCount": counts.thinking,
        "cachedContentTokenCount": counts.cached,
        "totalTokenCount": counts.total,
    }
    tier = {"serviceTier": seen.body.get("serviceTier", "standard")}
    return {name: count for name, count in named.items() if count} | tier


async def handle(state, request, path):
    if path.startswith("resumable/"):
        return await _receive(state, request, path.removeprefix("resumable/"))
    authorise(request)
    if found := re.search(r"models/(.+):(generateContent|streamGenerateContent)", path):
        stream = found[2].startswith("stream") and streams.gemini
        require(not stream or request.query_params.get("alt") == "sse", "Only alt=sse is streamed here")
        raw = await request.body()
        require(len(raw) <= 20_000_000, "Request payload size exceeds the limit: 20971520 bytes.")
        seen = parse(state, found[1], json.loads(raw))
        share = 0.5 if seen.body.get("serviceTier") == "flex" else 1
        return await state.live(seen, lambda seen, said: respond(found[1], seen, said), share, stream)
    if path.startswith("upload/"):
        name = uuid.uuid4().hex[:12]
        label = (await request.json())["file"]
        state.files[name] = {
            "data": b"",
            "states": list(state.upload_states),
            "label": label.get("displayName") or label.get("display_name"),
        }
        return Response(
            headers={"x-goog-upload-url": f"{request.base_url}resumable/{name}", "x-goog-upload-status": "active"}
        )
    if "/files" in path:
        return _files(state, request, path.partition("/files")[2].strip("/"))
    return await _batches(state, request, path)


def _file(state, name):
    file = state.files[name]
    failed = {"error": {"message": "The file failed to be processed."}} if file["states"][0] == "FAILED" else {}
    facts = {"name": f"files/{name}", "uri": f"https://files.invalid/{name}", "displayName": file["label"]}
    return facts | {"state": file["states"][0]} | failed


async def _receive(state, request, name):
    file = state.files[name]
    require(int(request.headers["x-goog-upload-offset"]) == len(file["data"]), "Wrong offset")
    file["data"] += await request.body()
    if "finalize" not in request.headers["x-goog-upload-command"]:
        return Response(headers={"x-goog-upload-status": "active"})
    hooked = state.batch_hook("staged") if file["label"] else None
    return hooked or JSONResponse({"file": _file(state, name)}, headers={"x-goog-upload-status": "final"})


def _files(state, request, name):
    if not name:
        return JSONResponse({"files": [_file(state, name) for name in state.files]})
    name, _, download = name.partition(":")
    require(name in state.files, "You do not have permission to access the File or it may not exist.", 403)
    if download and "moved" not in request.query_params:
        return RedirectResponse(request.url.include_query_params(moved=1), 302)
    if download:
        return state.batch_hook("results") or Response(state.files[name]["data"])
    if request.method == "DELETE":
        state.deleted.append(state.files.pop(name))
        return state.batch_hook("deleted") or JSONResponse({})
    state.files[name]["states"] = state.files[name]["states"][1:] or state.files[name]["states"]
    return JSONResponse(_file(state, name))


def _job(state, job):
    status = {"running": "RUNNING", "done": "SUCCEEDED", "expired": "SUCCEEDED", "cancelled": "CANCELLED"}[job.status]
    metadata = {"displayName": job.label, "state": f"BATCH_STATE_{status}"}
    if job.status != "running" and state.flags.get("inline_results"):
        items = [
            {"metadata": {"custom_id": item["key"]}} | {k: v for k, v in item.items() if k != "key"}
            for item in job.results
        ]
        metadata["output"] = {"inlinedResponses": {"inlinedResponses": items}}
    elif job.status != "running":
        if not job.outputs:
            job.outputs.append(f"batch-{job.id}")
            state.files[job.outputs[0]] = {"data": jobs.as_lines(job.results), "states": ["ACTIVE"], "label": None}
        metadata["output"] = {"responsesFile": f"files/{job.outputs[0]}"}
    return {"name": f"batches/{job.id}", "metadata": metadata, "done": job.status != "running"}


async def _batches(state, request, path):
    if found := re.search(r"models/(.+):batchGenerateContent", path):
        batch = (await request.json())["batch"]
        lines = state.files[batch["inputConfig"]["fileName"].removeprefix("files/")]["data"].splitlines()
        items = {item["key"]: parse(state, found[1], item["request"]) for item in map(json.loads, lines)}

        def result(name, seen, fate, said):
            if said:
                return {"key": name, "response": respond(found[1], seen, said)}
            return {"key": name, "error": {"code": 13 if fate == "error" else 4, "message": fate}}

        return jobs.create(state, batch["displayName"], items, result, lambda job: _job(state, job))
    if path.endswith("batches"):
        page, more = jobs.page(state, request.query_params.get("pageToken"))
        token = {"nextPageToken": page[-1].id} if more else {}
        return JSONResponse({"operations": [_job(state, job) for job in page]} | token)
    name, _, cancel = path.rpartition("/")[2].partition(":")
    return jobs.act(state, name, "CANCEL" if cancel else request.method, lambda job: _job(state, job))
