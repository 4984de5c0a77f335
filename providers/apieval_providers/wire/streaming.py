"""Reading a response that may be a stream of server-sent events, into the body that it would have been unstreamed."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from contextlib import aclosing
from typing import Any

import anyio
import httpx2

from apieval_providers.contract import Failure, FailureKind, Json, Response
from apieval_providers.json_values import SHAPE_ERRORS, parsed
from apieval_providers.wire import verdict
from apieval_providers.wire.failures import error_in
from apieval_providers.wire.pieces import Ambiguous

# A response may take this much, and this much more for each token of the output limit.
SPARE_BYTES, BYTES_A_TOKEN = 16_000_000, 1000
# After the final event, the wait for the body's end. Only a body that was read to its end frees its connection.
LINGER_S = 2.0
_AFTER_OUTPUT = "after_output"


class Assembly(ABC):
    """Joins the events of one API's stream."""

    # The model has done some work.
    has_output = False
    # No more is to come.
    ended = False
    # Why its pieces may not add up to the model's text.
    doubt: str | None = None

    @property
    def joins_pieces(self) -> bool:
        """False if an event has stated the whole text."""
        return True

    def mended(self, event: Json) -> Json:
        """`event` without an error that is none."""
        return event

    @abstractmethod
    def add(self, event: Json) -> None: ...

    @abstractmethod
    def response(self) -> Json:
        """Raises `Ambiguous`."""

    def done(self) -> None:  # noqa: B027
        """The stream said `[DONE]`."""

    def closed(self) -> None:  # noqa: B027
        """The server ended the body properly."""


class _Repeats:
    """Tells an event that a gateway sends again from a token that the model writes again."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()
        self._labelled: set[tuple[bytes, int]] = set()
        self._labels: set[bytes] = set()

    def is_sure(self, data: str, label: bytes) -> bool:
        """`label` is the event's `id:` line, which counts only where it varies."""
        event = hash(data)
        if label:
            self._labels.add(label)
            if len(self._labels) > 1 and (label, event) in self._labelled:
                return True
            self._labelled.add((label, event))
        self._counts[event] += 1
        return False

    @property
    def cover_the_stream(self) -> bool:
        return len(self._counts) > 1 and min(self._counts.values()) > 1


class _Reader:
    """It goes by the lines and not by the content type, since servers mislabel both streams and plain JSON."""

    def __init__(self, assembly: Assembly) -> None:
        self._assembly = assembly
        self._line = bytearray()
        self._data = bytearray()
        # The `event:` and `id:` lines of the event that is being read.
        self._labels: dict[bytes, bytes] = {}
        # Lines that belong to no event: a plain body, or Gemini's error in mid-stream.
        self._loose = bytearray()
        self._streamed = False
        self._repeats = _Repeats()
        self._error: Json | None = None
        # Known events in an unknown shape. Part of the answer may be in them.
        self._odd: list[Any] = []

    @property
    def ended(self) -> bool:
        return self._assembly.ended or self._error is not None

    def feed(self, chunk: bytes) -> None:
        head, newline, tail = chunk.rpartition(b"\n")
        if newline:
            for line in bytes(self._line + head + newline).splitlines():
                self._take(line)
            self._line.clear()
        self._line += tail

    def close(self) -> None:
        self.feed(b"\n\n")
        # Behind a gateway that drops `alt=sse`, Gemini's events come as one JSON list.
        if not self._streamed and self._loose.startswith(b"[") and self._dispatched(self._loose):
            self._streamed = True
            self._loose.clear()
        self._assembly.closed()

    def text(self) -> str:
        loose = self._loose.decode("utf-8-sig", "replace")
        if not self._streamed:
            return loose
        late_error = error_in(parsed(loose))
        if not self.ended:
            self._error = late_error
        if self._error is not None:
            # Without the usage so far, which is not the bill.
            return json.dumps({"error": self._error, _AFTER_OUTPUT: self._assembly.has_output})
        if self._odd:
            return json.dumps({"unreadable_events": self._odd})
        if not self.ended:
            raise verdict.outage("the stream ended before the reply did")
        if "{" in loose and not late_error:
            raise Ambiguous("some of its events lack `data:`")
        try:
            doubt = "each of its events came twice" if self._repeats.cover_the_stream else self._assembly.doubt
            if doubt and self._assembly.joins_pieces:
                raise Ambiguous(doubt)
            response = self._assembly.response()
        except SHAPE_ERRORS as odd:
            raise Ambiguous(f"its events have an unknown shape: {odd!r}") from None
        return json.dumps(response | {_AFTER_OUTPUT: self._assembly.has_output} if error_in(response) else response)

    def _take(self, line: bytes) -> None:
        line = line.removeprefix(b"\xef\xbb\xbf")
        name, _, value = line.partition(b":")
        if name == b"data":
            self._streamed = True
            # Nearly every event is one line, and some servers put no blank line after it.
            if self._data or not self._dispatched(value):
                self._data += value + b"\n"
        elif not line:
            if self._data and not self._dispatched(self._data):
                raise verdict.outage("the stream holds an event that is cut off")
            self._data.clear()
        elif name == b"error":
            # llama.cpp's, before September 2025.
            self._streamed = True
            said = value.decode(errors="replace").strip()
            self._add({"error": parsed(said) or said})
        elif name in (b"event", b"id", b"retry"):
            self._streamed = True
            self._labels[name] = value.strip()
        elif name:
            self._loose += line + b"\n"

    def _dispatched(self, data: bytes | bytearray) -> bool:
        """False if `data` is only the start of an event."""
        text = data.decode(errors="replace").strip()
        if text == "[DONE]":
            self._assembly.done()
        elif "{" in text or text == "[":
            try:
                events: Any = json.loads(text)
            except (ValueError, RecursionError):
                return False
            if not self._repeats.is_sure(text, self._labels.get(b"id", b"")):
                for event in events if isinstance(events, list) else [events]:
                    self._add(event)
        self._labels.clear()
        return True

    def _add(self, event: Any) -> None:
        try:
            # Some gateways name an event only in its `event:` line.
            if (kind := self._labels.get(b"event", b"message")) != b"message":
                event = {"type": kind.decode()} | event
            event = self._assembly.mended(event)
            if not self._assembly.ended:
                self._error = self._error or error_in(event)
            if self._error is None:
                self._assembly.add(event)
        except SHAPE_ERRORS:
            self._odd.append(event)


def failed_after_output(raw: Json) -> bool:
    """Whether a stream that ended in an error had shown any of the model's work."""
    return bool(raw.get(_AFTER_OUTPUT))


async def receive(opened: httpx2.Response, assembly: Assembly, output_limit: int) -> Response:
    """Reads and closes `opened`.

    An error event becomes a body with an `error`; a cut stream raises `Failure`, and an unclear one `Ambiguous`.
    """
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
