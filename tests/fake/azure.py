"""Azure OpenAI's v1 API: OpenAI's, with deployments for models and fewer images."""

from tests.fake import openai, streams
from tests.fake.core import KEY, require

DEPLOYMENTS = {"gpt-6-luna": "gpt-6-luna", "lab-eval": "gpt-6-luna"}


async def handle(state, request, path):
    require(request.headers.get("authorization") == f"Bearer {KEY}", "Access denied", 401)
    require(path == "openai/v1/responses" and not request.query_params, "Resource not found", 404)
    body = await request.json()
    require(body["model"] in DEPLOYMENTS, "The API deployment does not exist.", 404, code="DeploymentNotFound")
    seen = openai.parse(body, DEPLOYMENTS[body["model"]])
    require(len(seen.pictures) <= 50, "Too many images in request. Max is 50.")
    return await state.live(seen, openai.respond, stream=body.get("stream") and streams.responses)
