"""The one HTTP client, and what HTTP itself says about failures and rate limits."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import httpx2

from apieval_providers.contract import Failure, FailureKind, Headroom, Json, Response, Unsupported

CONNECT_TIMEOUT_S = 15.0
_POOL_SIZE, _MOST_REDIRECTS = 16, 5
_NO_PROXY = dict.fromkeys(["all://127.0.0.1", "all://localhost", "all://[::1]"])
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.UnsupportedProtocol)
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


class _SplitClient(httpx2.AsyncClient):
    """A pool looks over all its connections for each request, which with hundreds in flight takes most of a core."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._options = options
        # Each small pool, with its requests in flight.
        self._pools: dict[httpx2.AsyncClient, int] = {}

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        pool = next((pool for pool, busy in self._pools.items() if busy < _POOL_SIZE), None)
        pool = pool or httpx2.AsyncClient(**self._options)
        self._pools[pool] = self._pools.get(pool, 0) + 1
        try:
            return await _following_redirects(pool, request, options)
        finally:
            self._pools[pool] -= 1

    async def __aexit__(self, *details: Any) -> None:
        for pool in self._pools:
            await pool.aclose()
        await super().__aexit__(*details)


async def _following_redirects(pool: httpx2.AsyncClient, request: httpx2.Request, options: Json) -> httpx2.Response:
    """Gemini's downloads redirect. httpx would follow a POST too, and hand Google's key header to another host."""
    response = await pool.send(request, **options)
    for _ in range(_MOST_REDIRECTS if request.method == "GET" else 0):
        if not (onward := response.next_request):
            break
        if (onward.url.scheme, onward.url.netloc) != (request.url.scheme, request.url.netloc):
            onward.headers.pop("x-goog-api-key", None)
        await response.aclose()
        response = await pool.send(onward, stream=options.get("stream", False))
    return response


def new_client(timeout_s: float) -> httpx2.AsyncClient:
    # The runner bounds concurrency, so the pools need not.
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None)
    timeout = httpx2.Timeout(timeout_s, connect=CONNECT_TIMEOUT_S)
    try:
        return _SplitClient(timeout=timeout, limits=limits, verify=httpx2.create_ssl_context(), mounts=_NO_PROXY)
    except OSError as error:
        raise Unsupported(
            f"SSL_CERT_FILE or SSL_CERT_DIR cannot be used: {error.strerror}. Mend or unset it."
        ) from None
    except (ValueError, httpx2.InvalidURL):
        # The library's message would show the proxy's password.
        raise Unsupported(
            "HTTP_PROXY, HTTPS_PROXY, ALL_PROXY or NO_PROXY cannot be used. A proxy starts with http:// or socks5://."
        ) from None


def checked_url(url: str) -> str:
    """`url` without its final slash. It is recorded, so it may hold no secret."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if "@" in url or "?" in url:
        raise Unsupported("--base-url may hold no password or query. Put the key in its environment variable.")
    if not valid:
        raise Unsupported(f"--base-url {url} is not an address like http://127.0.0.1:8000/v1.")
    return url.rstrip("/")


def as_response(response: httpx2.Response) -> Response:
    return Response(response.status_code, response.headers, response.text)


def network_failure(error: BaseException) -> Failure:
    what = f"{type(error).__name__}: {error}".rstrip(": ")
    if isinstance(error, _NEVER_SENT):
        return Failure(FailureKind.TRANSIENT, f"could not connect ({what})")
    return Failure(FailureKind.TRANSIENT, f"no complete response ({what})", uncertain=True)


@contextmanager
def network_failures() -> Iterator[None]:
    try:
        yield
    except httpx2.RequestError as error:
        raise network_failure(error) from None


def seconds(text: str | None) -> float | None:
    """A wait written as a number, a duration (`1m30s`, `12ms`) or a date."""
    if not text:
        return None
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text)
    if re.fullmatch(r"(\d+(\.\d+)?(ms|s|m|h))+", text):
        return sum(float(n) * _SECONDS_IN[unit] for n, unit in re.findall(r"([\d.]+)(ms|s|m|h)", text))
    try:
        moment = datetime.fromisoformat(text) if text[0].isdigit() else parsedate_to_datetime(text)
    except ValueError:
        return None
    return max(0.0, moment.timestamp() - time.time())


def retry_after(headers: Mapping[str, str]) -> float | None:
    if (milliseconds := seconds(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    return seconds(headers.get("retry-after"))


def headroom(headers: Mapping[str, str]) -> list[Headroom]:
    """The rate limits in OpenAI's or Anthropic's spelling."""
    found = []
    for pattern in (
        "x-ratelimit-{}-requests",
        "x-ratelimit-{}-tokens",
        "anthropic-ratelimit-requests-{}",
        "anthropic-ratelimit-input-tokens-{}",
    ):
        limit, left, reset = (seconds(headers.get(pattern.format(part))) for part in ("limit", "remaining", "reset"))
        if limit and left is not None and reset is not None:
            found.append(Headroom("tokens" if "tokens" in pattern else "requests", limit, left, reset))
    return found
