"""The one HTTP client, and what HTTP itself says about failures and rate limits."""

import math
import re
import socket
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import httpx2

from apieval_providers.contract import Failure, FailureKind, Headroom, Json, Response, Unsupported
from apieval_providers.credentials import refuse_secret_address

CONNECT_TIMEOUT_S = 15.0
_POOL_SIZE, _MOST_REDIRECTS = 16, 5
_PIECE_BYTES = 2**20
_NO_PROXY = dict.fromkeys(["all://127.0.0.1", "all://localhost", "all://[::1]"])
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.UnsupportedProtocol)
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
# A longer wait is a mistake, such as a date given in seconds. A longer window is no guide to pace.
_LONGEST_ADVICE_S, _LONGEST_WINDOW_S = 7 * 86_400, 600
# macOS calls the idle time TCP_KEEPALIVE.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 60, "TCP_KEEPCNT": 5}


class _Pieces(httpx2.AsyncByteStream):
    def __init__(self, body: bytes) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        body, self._body = self._body, b""
        for start in range(0, len(body), _PIECE_BYTES):
            yield body[start : start + _PIECE_BYTES]


def in_pieces(request: httpx2.Request) -> httpx2.Request:
    """The same request, fit to be sent once.

    asyncio makes two copies of whatever it is given to write. And a response, which refers to its request, is freed
    only by the cycle collector, which may wait for hundreds of them.
    """
    if not isinstance(request.stream, httpx2.ByteStream) or len(body := request.read()) <= _PIECE_BYTES:
        return request
    return httpx2.Request(
        request.method, request.url, headers=request.headers, stream=_Pieces(body), extensions=request.extensions
    )


class _HeldStream(httpx2.AsyncByteStream):
    """A response's body, which holds a place in its pool until it is closed."""

    def __init__(self, stream: httpx2.AsyncByteStream, release: Callable[[], None]) -> None:
        self._stream, self._release = stream, [release]

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._stream.__aiter__()

    async def aclose(self) -> None:
        if self._release:
            self._release.pop()()
        await self._stream.aclose()


class _SplitClient(httpx2.AsyncClient):
    """A pool looks over all its connections for each request, which with hundreds in flight takes most of a core."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._options = options
        # Each small pool, with its requests in flight.
        self._pools: dict[httpx2.AsyncClient, int] = {}
        self.secret_headers: Mapping[str, str] = {}
        self.may_have_them: Callable[[httpx2.URL], bool] = lambda url: False

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        pool = next((pool for pool, busy in self._pools.items() if busy < _POOL_SIZE), None)
        pool = pool or httpx2.AsyncClient(**self._options)
        self._pools[pool] = self._pools.get(pool, 0) + 1
        request.extensions["trace"] = _keep_alive
        if self.secret_headers and self.may_have_them(request.url):
            request.headers.update(self.secret_headers)

        def release() -> None:
            self._pools[pool] -= 1

        try:
            response = await _following_redirects(pool, in_pieces(request), options, self.secret_headers)
        except BaseException:
            release()
            raise
        if not response.is_closed and isinstance(response.stream, httpx2.AsyncByteStream):
            response.stream = _HeldStream(response.stream, release)
        else:
            release()
        return response

    async def __aexit__(self, *details: Any) -> None:
        for pool in self._pools:
            await pool.aclose()
        await super().__aexit__(*details)


async def _keep_alive(event: str, details: Json) -> None:
    """Networks drop silent connections. A transport of our own could set this, but would ignore proxy variables."""
    if event.endswith("connect_tcp.complete") and (connection := details["return_value"].get_extra_info("socket")):
        with suppress(OSError):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name, value in _KEEP_ALIVE.items():
                if hasattr(socket, name):
                    connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


async def _following_redirects(
    pool: httpx2.AsyncClient, request: httpx2.Request, options: Json, secret: Iterable[str]
) -> httpx2.Response:
    """Gemini's downloads redirect. httpx would follow a POST too, and hand secret headers to another host."""
    options["follow_redirects"] = False
    response = await pool.send(request, **options)
    for _ in range(_MOST_REDIRECTS if request.method == "GET" else 0):
        if not (onward := response.next_request):
            break
        if not same_origin(onward.url, request.url):
            for name in ("x-goog-api-key", *secret):
                onward.headers.pop(name, None)
        await response.aclose()
        response = await pool.send(onward, stream=options.get("stream", False))
    return response


def same_origin(one: httpx2.URL, other: httpx2.URL) -> bool:
    return (one.scheme, one.netloc) == (other.scheme, other.netloc)


def add_headers(http: httpx2.AsyncClient, headers: Mapping[str, str], to: Callable[[httpx2.URL], bool]) -> None:
    """To every request for an address that `to` accepts, whichever SDK makes it. So each model has its own client."""
    if headers:
        assert isinstance(http, _SplitClient)
        http.secret_headers, http.may_have_them = headers, to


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
    refuse_secret_address(url)
    if not valid:
        raise Unsupported(f"--base-url {url} is not an address like http://127.0.0.1:8000/v1.")
    return url.rstrip("/")


def with_version(url: str) -> str:
    return url if urlsplit(url).path else f"{url}/v1"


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
        return max(0.0, moment.timestamp() - time.time())
    except (ValueError, OverflowError, OSError):
        return None


def advised_wait(text: object, unit_s: float = 1.0) -> float | None:
    """A server's advice in seconds, unless it makes no sense."""
    wait = seconds(text) if isinstance(text, str) else None
    return wait * unit_s if wait is not None and wait * unit_s <= _LONGEST_ADVICE_S else None


def retry_after(headers: Mapping[str, str]) -> float | None:
    precise = advised_wait(headers.get("retry-after-ms"), 0.001)
    return advised_wait(headers.get("retry-after")) if precise is None else precise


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
        if limit is None or left is None or reset is None:
            continue
        if 1 <= limit < math.inf and left <= limit and reset <= _LONGEST_WINDOW_S:
            found.append(Headroom("tokens" if "tokens" in pattern else "requests", limit, left, reset))
    return found
