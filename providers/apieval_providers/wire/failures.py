"""The meaning of an error, as far as all providers agree on it. Its codes count before its words."""

import re
from typing import Any

from apieval_providers.contract import Failure, FailureKind, Json, Response
from apieval_providers.json_values import dig, parsed
from apieval_providers.wire.http import advised_wait, retry_after

MESSAGE_LIMIT = 600
CHANGE_THE_SETTING = " Change the setting that it names."
# A server that answers with one of these has not begun the work.
TURNED_AWAY = (402, 429, 503, 529)
_BLOCK_CODES = re.compile(
    r"invalid_prompt|(bio|cyber)_policy|\w*policy_violation|content_filter|refusal|moderation_blocked"
    r"|ResponsibleAIPolicyViolation|data_inspection_failed"
)
# Anthropic's output filter has no code of its own.
_BLOCK_WORDS = "blocked by content filtering policy"
_LITELLM_CODE = ("provider_specific_fields", "code")
_QUESTION_CODES = re.compile(r"context_length_exceeded|exceed_context_size_error|request_too_large|\w*image\w*")
_SETUP_CODES = re.compile(r"model_not_found|unsupported_(value|parameter)|unknown_parameter|data_residency_mismatch")
_ABOUT_THE_QUESTION = re.compile(
    r"too (large|long|many (images|tokens))|context.(length|size|window)|the prompt has \d+ tokens|input token count"
    r"|maximum model length|invalid.image|(decode|process|identify|load) (the |input )?(image|video)|content.policy",
    re.IGNORECASE,
)
_ABOUT_THE_SETUP = re.compile(
    r"model_not_found|server is pinned to|unsupported.(value|parameter)|unknown.(name|parameter|field)"
    r"|unexpected fields|extra inputs|thinking|reasoning|effort|temperature|media.?resolution|service.?tier"
    r"|max.?(output.?|completion.?)?tokens|response.?(format|schema)|--trust-request-mm-kwargs|not a valid model"
    r"|not a multimodal model|(image|video) input is not supported|location is not supported|\bstream"
    r"|invalid model name|UnsupportedParamsError",
    re.IGNORECASE,
)
# The makers' and LiteLLM's. "You exceeded your current quota" is not among them: Gemini says so of a minute's quota.
_SPENT = re.compile(
    r"insufficient_quota|credit.balance|(spend|usage)_limit_(exceeded|reached)|billing_hard_limit|API usage limits"
    r"|credits are depleted|spending cap|quotaId\W+\w*PerDay"
    r"|budget_exceeded|crossed budget|budget has been exceeded|ExceededBudget",
    re.IGNORECASE,
)
# A gateway's words for a model's server that may have done the work.
_FAILED_BEHIND = re.compile(
    r"litellm\.|upstream|connection (error|reset|closed|aborted)|disconnected|socket hang up|\bEOF\b|timed out",
    re.IGNORECASE,
)
_ABOUT_IMAGE_COUNT = re.compile(
    r"too (many (\w+ )?image|much media)|number of (\w+ )?image|images?.(count|limit)|\d (input )?images?\b"
    r"|images (per|allowed)",
    re.IGNORECASE,
)
_STATED_LIMIT = re.compile(
    r"(?:max|at most|up to|limit|more than|exceed|allow|only|>)\D{0,40}(\d{1,3}(?:,\d{3})+|\d{1,6})\b"
    r"(?!\s?(?:[kmg]i?b|bytes|px|pixels)\b|[.,]\d)",
    re.IGNORECASE,
)
# For an error that came without a status of its own: in a 200, a stream or a batch.
_STATUS_OF_CODE = {
    "insufficient_quota": 429,
    "rate_limit_exceeded": 429,
    "rate_limit_error": 429,
    "too_many_requests": 429,
    "slow_down": 429,
    "overloaded_error": 529,
    "server_is_overloaded": 503,
    "provider_overloaded": 503,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "invalid_request_error": 400,
}


def error_in(body: Any) -> Json | None:
    """The error that a response or an event reports, whatever its HTTP status."""
    if isinstance(body, list) and len(body) == 1:
        body = body[0]
    flat = body if "error" in (dig(body, "object"), dig(body, "type")) else None
    if not (error := dig(body, "error") or dig(body, "choices", 0, "error") or flat):
        return None
    return error if isinstance(error, dict) else {"message": str(error)}


def error_object(response: Response) -> Json | None:
    """The server's own account of the error, or None if the body is somebody else's (a gateway's, say)."""
    body = parsed(response.text)
    return error_in(body) or error_in({"error": dig(body, "detail")})


def status_of(error: Json, otherwise: int) -> int:
    if re.fullmatch(r"[45]\d\d", code := str(error.get("code")), re.ASCII):
        return int(code)
    codes = _codes(error)
    known = [_STATUS_OF_CODE[code] for code in codes if code in _STATUS_OF_CODE]
    return known[0] if known else 400 if _has(codes, _QUESTION_CODES) or _has(codes, _SETUP_CODES) else otherwise


def block_reason(error: Json, status: int = 200) -> str | None:
    """Why a content filter stopped this one request, if one did."""
    # A 403 shuts out the whole account, unless it is OpenRouter's, with its metadata.
    if status not in (200, 400, 422, 451) and not (status == 403 and "metadata" in error):
        return None
    if code := next(filter(_BLOCK_CODES.fullmatch, _codes(error)), None):
        return code
    return "content_filter" if dig(error, "metadata", "reasons") or _BLOCK_WORDS in _said(error) else None


def classify(response: Response) -> Failure:
    error, status = error_object(response), response.status
    said = _said(error) if error else re.sub(r"<[^<>]*>", " ", response.text[:5000])
    message = f"HTTP {status}: {' '.join(said.split())[:MESSAGE_LIMIT]}".rstrip(": ")
    sentence = message.removesuffix(".") + "."
    # A link to a guide is no clue.
    words = re.sub(r"https?://\S+", "", said[:5000])
    advice = retry_after(response.headers)
    # What OpenRouter passes on in `metadata` is about its own account with the backend, not the user's.
    own_words = str({name: value for name, value in (error or {}).items() if name != "metadata"})
    if status < 500 and _SPENT.search(own_words):
        return Failure(FailureKind.QUOTA, message, wait_s=advice)
    # LiteLLM's 422 for a reply from Gemini that was cut off.
    if "Error converting to valid response block" in words:
        return Failure(FailureKind.TRANSIENT, message, uncertain=True)
    if status == 429:
        in_text = re.search(r"(?:try again|retry) in ([\d.hms]+s)", words)
        return Failure(FailureKind.THROTTLED, message, wait_s=advice or advised_wait(in_text and in_text[1]))
    if status in (400, 413, 422, 500) and (remedy := _fewer_images(words)):
        return Failure(FailureKind.BAD_REQUEST, f"{sentence} {remedy}")
    if status >= 500 or status in (408, 409, 499):
        from_gateway = error is None or status in (408, 499, 502, 504, 524) or _failed_behind(response, words)
        return Failure(FailureKind.TRANSIENT, message, uncertain=from_gateway, wait_s=advice)
    if status == 402:
        return Failure(FailureKind.QUOTA, message, wait_s=advice)
    if status in (401, 403):
        return Failure(FailureKind.BAD_CONFIG, f"{sentence} Check the key and what it may use.")
    if status in (404, 405) or status < 400:
        return Failure(FailureKind.BAD_CONFIG, f"{sentence} Check --model and --base-url.")
    if status != 413 and _blames_the_setup(error or {}, words):
        return Failure(FailureKind.BAD_CONFIG, sentence + CHANGE_THE_SETTING)
    return Failure(FailureKind.BAD_REQUEST, message)


def is_from_litellm(response: Response) -> bool:
    return any(name.lower().startswith("x-litellm-") for name in response.headers)


def _failed_behind(response: Response, words: str) -> bool:
    """Whether a gateway reports this, and not as the refusal of an overloaded server."""
    return (is_from_litellm(response) or bool(_FAILED_BEHIND.search(words))) and "overloaded" not in words.lower()


def _blames_the_setup(error: Json, words: str) -> bool:
    codes = _codes(error)
    if _has(codes, _QUESTION_CODES) or _has(codes, _SETUP_CODES):
        return not _has(codes, _QUESTION_CODES)
    clues = " ".join([words, *codes, str(error.get("param"))])
    return not _ABOUT_THE_QUESTION.search(clues) and bool(_ABOUT_THE_SETUP.search(clues))


def _fewer_images(words: str) -> str | None:
    if not _ABOUT_IMAGE_COUNT.search(words) or re.search(r"context|tokens", words, re.IGNORECASE):
        return None
    # The count that was sent may be there too, and is the larger.
    if limits := [limit for found in _STATED_LIMIT.findall(words) if (limit := int(found.replace(",", "")))]:
        return f"Add --max-frames {min(limits)}."
    return "Lower --max-frames." if "too m" in words.lower() else None


def _codes(error: Json) -> list[str]:
    """With those of the backend, whose own error a router passes on as text."""
    backend = error_in(parsed(str(dig(error, "metadata", "raw")))) or {}
    paths = (("code",), ("metadata", "error_type"), ("innererror", "code"), _LITELLM_CODE, ("type",))
    return [code for source in (error, backend) for path in paths if isinstance(code := dig(source, *path), str)]


def _has(codes: list[str], pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.fullmatch, codes))


def _said(error: Json) -> str:
    backend = dig(error, "metadata", "raw")
    return str(error.get("message") or error) + (f" ({backend})" if backend else "")
