"""Reading a response that may be a stream of server-sent events, into the body that it would have been unstreamed."""

import json
from abc import ABC, abstractmethod
from contextlib import aclosing
from typing import Any

import anyio
import httpx2

from apieval_providers.contract import Failure, FailureKind, Json, Response
from apieval_providers.json_values import SHAPE_ERRORS, parsed
from apieval_providers.wire import verdict
from apieval_providers.wire.failures import error_in

# A response may take this much, and this much more for each token of the output limit.
SPARE_BYTES, BYTES_A_TOKEN = 16_000_000, 1000
# After the final event, the wait for the body's end. Only a body that was read to its end frees its connection.
LINGER_S = 2.0
_NOT_DATA = (b":", b"event:", b"id:", b"retry:")


class Assembly(ABC):
    """Joins the events of one API's stream."""

    # The final event has come.
    ended = False

    @abstractmethod
    def add(self, event: Json) -> None: ...

    @abstractmethod
    def response(self) -> Json: ...

    def done(self) -> None:  # noqa: B027
        """The stream said `[DONE]`."""

    def closed(self) -> None:  # noqa: B027
        """The server ended the body properly."""


class _Reader:
    """It goes by the lines and not by the content type, since servers mislabel both streams and plain JSON."""

    def __init__(self, assembly: Assembly) -> None:
        self._assembly = assembly
        self._line, self._data = bytearray(), bytearray()
        # Lines that belong to no event: a plain body, or Gemini's error in mid-stream.
        self._loose = bytearray()
        self._streamed = False
        self._error: Json | None = None
        # Known events in an unknown shape. Part of the answer may be in them.
        self._odd: list[Json] = []

    @property
    def ended(self) -> bool:
        return self._assembly.ended or self._error is not None

    def feed(self, chunk: bytes) -> None:
        head, newline, tail = chunk.rpartition(b"\n")
        if newline:
            for line in (self._line + head + newline).splitlines():
                self._take(line)
            self._line.clear()
        self._line += tail

    def close(self) -> None:
        self.feed(b"\n\n")
        # Behind a gateway that drops `alt=sse`, Gemini's events come as one JSON list.
        listed = parsed(self._loose.decode(errors="replace")) if self._loose.startswith(b"[") else None
        for event in listed or []:
            if isinstance(event, dict):
                self._streamed = True
                self._add(event)
        self._assembly.closed()

    def text(self) -> str:
        loose = self._loose.decode("utf-8-sig", "replace")
        if not self._streamed:
            return loose
        if not self.ended:
            self._error = error_in(parsed(loose))
        if self._error is not None:
            # Without the usage so far, which is not the bill.
            return json.dumps({"error": self._error})
        if self._odd:
            return json.dumps({"assembled": self._assembly.response(), "unreadable_events": self._odd})
        if not self.ended:
            raise verdict.outage("the stream ended before the reply did")
        return json.dumps(self._assembly.response())

    def _take(self, line: bytearray) -> None:
        line = line.removeprefix(b"\xef\xbb\xbf")
        if line.startswith(b"data:"):
            self._streamed = True
            # Nearly every event is one line, and some servers put no blank line after it.
            if self._data or not self._dispatched(line[5:]):
                self._data += line[5:] + b"\n"
        elif not line:
            if self._data and not self._dispatched(self._data):
                raise verdict.outage("the stream holds an event that is cut off")
            self._data.clear()
        elif line.startswith(_NOT_DATA):
            self._streamed |= not line.startswith(b":")
        else:
            self._loose += line + b"\n"

    def _dispatched(self, data: bytearray) -> bool:
        """False if `data` is only the start of an event."""
        text = data.decode(errors="replace").strip()
        if not text.startswith("{"):
            if text == "[DONE]":
                self._assembly.done()
            return True
        try:
            event: Any = json.loads(text)
        except (ValueError, RecursionError):
            return False
        self._add(event)
        return True

    def _add(self, event: Json) -> None:
        if not self._assembly.ended:
            self._error = self._error or error_in(event)
        try:
            if self._error is None:
                self._assembly.add(event)
        except SHAPE_ERRORS:
            self._odd.append(event)


async def receive(opened: httpx2.Response, assembly: Assembly, output_limit: int) -> Response:
    """Reads and closes `opened`. An error event becomes a body with an `error`; a cut stream raises."""
    reader, most = _Reader(assembly), SPARE_BYTES + BYTES_A_TOKEN * output_limit
    size = 0
    try:
        with anyio.CancelScope() as lingering:
            async with aclosing(opened.aiter_bytes()) as chunks:
                async for chunk in chunks:
                    if (size := size + len(chunk)) > most:
                        raise _runaway(most)
                    ended = reader.ended
                    reader.feed(chunk)
                    if reader.ended and not ended:
                        lingering.deadline = anyio.current_time() + LINGER_S
            reader.close()
    except httpx2.RequestError:
        if not reader.ended:
            raise
    finally:
        with anyio.CancelScope(shield=True):
            await opened.aclose()
    return Response(opened.status_code, opened.headers, reader.text())


def _runaway(most: int) -> Failure:
    # Asking again could cost as much again, beyond any reservation, so this stops the run.
    message = f"A response passed {most / 1e6:.0f} MB and was dropped. The server ignores --max-output-tokens."
    return Failure(FailureKind.BAD_CONFIG, message, uncertain=True)
