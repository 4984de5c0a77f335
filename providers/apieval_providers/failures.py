"""The meaning of an error response, as far as all providers agree on it."""

import json
import re
from typing import Any

from apieval_providers.contract import Failure, FailureKind, Json, Response
from apieval_providers.http import retry_after, seconds

MESSAGE_LIMIT = 600
_ABOUT_THE_QUESTION = re.compile(
    r"too (large|long|many (images|tokens))|context.(length|size|window)|the prompt has \d+ tokens|input token count"
    r"|maximum model length|invalid.image|(decode|process|identify|load) (the |input )?(image|video)|content.policy",
    re.IGNORECASE,
)
_ABOUT_THE_SETUP = re.compile(
    r"model_not_found|server is pinned to|unsupported.(value|parameter)|unknown.(name|parameter|field)"
    r"|unexpected fields|extra inputs|thinking|reasoning|effort|temperature|media.?resolution|service.?tier"
    r"|max.?(output.?|completion.?)?tokens|response.?(format|schema)|--trust-request-mm-kwargs|not a valid model"
    r"|not a multimodal model|(image|video) input is not supported|location is not supported",
    re.IGNORECASE,
)


def error_object(response: Response) -> Json | None:
    """The server's own account of the error, or None if the body is somebody else's (a gateway's, say)."""
    try:
        body: Any = json.loads(response.text)
    except (ValueError, RecursionError):
        return None
    if isinstance(body, list) and len(body) == 1:
        body = body[0]
    if not isinstance(body, dict):
        return None
    error = body.get("error") or body.get("detail") or (body if body.get("object") == "error" else None)
    if error is None:
        return None
    return error if isinstance(error, dict) else {"message": str(error)}


def classify(response: Response) -> Failure:
    error, status = error_object(response), response.status
    said = str(error.get("message") or error) if error else re.sub(r"<[^<>]*>", " ", response.text[:5000])
    message = f"HTTP {status}: {' '.join(said.split())}".rstrip(": ")
    advice = retry_after(response.headers)
    if status == 429:
        in_text = re.search(r"(?:try again|retry) in ([\d.hms]+s)", said)
        return Failure(FailureKind.THROTTLED, message, wait_s=advice or seconds(in_text and in_text[1]))
    if status >= 500 or status in (408, 409, 499):
        from_gateway = error is None or status in (408, 499, 502, 504)
        return Failure(FailureKind.TRANSIENT, message, uncertain=from_gateway, wait_s=advice)
    if status == 402:
        return Failure(FailureKind.QUOTA, message)
    sentence = message.removesuffix(".") + "."
    if status in (401, 403):
        return Failure(FailureKind.BAD_CONFIG, f"{sentence} Check the key and what it may use.")
    if status in (404, 405) or status < 400:
        return Failure(FailureKind.BAD_CONFIG, f"{sentence} Check --model and --base-url.")
    clues = f"{said} {error.get('code')} {error.get('type')} {error.get('param')}" if error else said
    if status != 413 and not _ABOUT_THE_QUESTION.search(clues) and _ABOUT_THE_SETUP.search(clues):
        return Failure(FailureKind.BAD_CONFIG, f"{sentence} Change the setting that it names.")
    return Failure(FailureKind.BAD_REQUEST, message)
