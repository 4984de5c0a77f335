"""A loopback stand-in for OpenAI, Gemini and chat servers that does as little as it can, in a process of its own."""

import asyncio
import json
import math
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from http.client import HTTPConnection
from typing import Any, NamedTuple

from tests.fake import limits, streams

# Every JPEG starts so, in base64.
_IMAGE_START = b"/9j/4AAQSkZJRg"
_CHUNK_BYTES = 2**20
_EDGE_BYTES = 4096
# About what frames cost, in base64.
_BYTES_A_TOKEN = 250


@dataclass(frozen=True)
class Manner:
    reply: str = "ANSWER: A"
    latency_s: float = 0.0
    # A class in tests.fake.limits, then its arguments.
    limit: tuple[Any, ...] | None = None
    gives_retry_after: bool = True


class Seen(NamedTuple):
    arrived: float
    answered: float
    frames: int
    size_bytes: int
    refused: bool


class Server(NamedTuple):
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def take_log(self) -> list[Seen]:
        """The requests since the last call."""
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request("GET", "/log")
        log = [Seen(*fields) for fields in json.load(connection.getresponse())]
        connection.close()
        return log


@contextmanager
def serving(**manner: Any) -> Iterator[Server]:
    command = [sys.executable, "-m", __name__, json.dumps(asdict(Manner(**manner)))]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            yield Server(int(process.stdout.readline()))
        finally:
            process.kill()


class _Handler:
    def __init__(self, manner: Manner) -> None:
        self._manner = manner
        self._limit = manner.limit and getattr(limits, manner.limit[0])(*manner.limit[1:])
        self._log: list[Seen] = []

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                status, headers, answer = await self._answer(reader)
                streamed = isinstance(answer, str)
                body = (answer if streamed else json.dumps(answer)).encode()
                kind = "text/event-stream" if streamed else "application/json"
                headers += f"content-type: {kind}\r\ncontent-length: {len(body)}\r\n"
                writer.write(f"HTTP/1.1 {status}\r\n{headers}\r\n".encode() + body)
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def _answer(self, reader: asyncio.StreamReader) -> tuple[str, str, Any]:
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        if head.startswith(b"get /log "):
            log, self._log = self._log, []
            return "200 OK", "", log
        if head.startswith(b"get "):
            return "404 Not Found", "", {}
        size = int(head.partition(b"content-length:")[2].split()[0])
        frames, streamed = await _count_images(reader, size)
        arrived = time.monotonic()
        if wait := self._limit and self._limit.wait(arrived):
            self._log.append(Seen(arrived, arrived, frames, size, True))
            advice = f"retry-after: {math.ceil(wait)}\r\n" if self._manner.gives_retry_after else ""
            return "429 Too Many Requests", advice, {"error": {"message": "Slow down.", "code": "rate_limit_exceeded"}}
        await asyncio.sleep(self._manner.latency_s)
        self._log.append(Seen(arrived, time.monotonic(), frames, size, False))
        shape, stream = _as_openai, streams.responses
        if b"generatecontent" in head:
            shape, stream = as_gemini, streams.gemini
        elif b"/chat/completions" in head:
            shape, stream = _as_chat, streams.chat
        answer = shape(self._manner.reply, 50 + size // _BYTES_A_TOKEN)
        if streamed or b":streamgeneratecontent" in head:
            return "200 OK", "", "".join(stream(answer))
        return "200 OK", "", answer


async def _count_images(reader: asyncio.StreamReader, size: int) -> tuple[int, bool]:
    """And whether the body asks for a stream, which a client says near its start or its end."""
    count, overlap, start, end = 0, b"", b"", b""
    while size:
        if not (chunk := await reader.read(min(size, _CHUNK_BYTES))):
            raise ConnectionError
        size -= len(chunk)
        start, end = start + chunk[: _EDGE_BYTES - len(start)], (end + chunk[-_EDGE_BYTES:])[-_EDGE_BYTES:]
        chunk = overlap + chunk
        count += chunk.count(_IMAGE_START)
        overlap = chunk[1 - len(_IMAGE_START) :]
    return count, bool(re.search(rb'"stream": ?true', start + end))


def _as_openai(text: str, tokens: int) -> dict[str, Any]:
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {
        "id": "resp_1",
        "object": "response",
        "created_at": 0,
        "status": "completed",
        "model": "gpt-6-luna",
        "output": [{"id": "msg_1", "type": "message", "role": "assistant", "status": "completed", "content": content}],
        "usage": {
            "input_tokens": tokens,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": 5,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": tokens + 5,
        },
    }


def as_gemini(text: str, tokens: int) -> dict[str, Any]:
    return {
        "candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": tokens, "candidatesTokenCount": 5},
    }


def _as_chat(text: str, tokens: int) -> dict[str, Any]:
    return {
        "id": "chat_1",
        "model": "mock",
        "choices": [{"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": tokens, "completion_tokens": 5, "total_tokens": tokens + 5},
    }


async def _serve(manner: Manner) -> None:
    server = await asyncio.start_server(_Handler(manner).converse, "127.0.0.1", 0, backlog=1024, limit=_CHUNK_BYTES)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(Manner(**json.loads(sys.argv[1]))))
