"""Sending a large body without copying it, and without keeping it once it has gone."""

from collections.abc import AsyncIterator

import httpx2

_PIECE_BYTES = 2**20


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
