"""Writing a request as JSON: its turns and parts, its media, and its answer format in each server's notation."""

import io
import json
import os
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count
from typing import Any, assert_never

import pybase64
from pydantic_core import PydanticSerializationError, to_json

from apieval_providers.base import Provider
from apieval_providers.contract import (
    AnswerFormat,
    Frames,
    Json,
    ModelOptions,
    Part,
    Picture,
    Request,
    Sound,
    Text,
    ToolCall,
    ToolResult,
    ToolUse,
    Turn,
    Unsupported,
    Video,
)
from apieval_providers.json_values import storable
from apieval_providers.wire.extra_body import merged, refuse_reserved, reseeded

# Random, so that no prompt holds it.
_STAND_IN = os.urandom(18)


class JsonBodies(Provider):
    """A new kind of part needs a case in `_content`, a method that maps it, and `_hollowed` if it holds bytes."""

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        # What a live request adds to its body, to be answered in a stream.
        self._stream_fields: Json = {"stream": True}
        refuse_reserved(options.extra_body)

    def body(self, request: Request) -> bytes:
        """The media is spliced into the finished JSON, which would otherwise scan it and hold three copies."""
        blobs: list[Sequence[bytes]] = []
        turns = [Turn(role, [_hollowed(part, blobs) for part in parts]) for role, parts in request.turns]
        fields = self._fields(replace(request, turns=turns))
        if self.options.tier != "batch":
            fields |= self._stream_fields
        try:
            text = to_json(fields)
        except PydanticSerializationError:
            text = to_json(storable(fields))
        start, *rest = text.split(pybase64.b64encode(_STAND_IN))
        body = io.BytesIO()
        body.write(start)
        for blob, following in zip(chain.from_iterable(blobs), rest, strict=True):
            body.writelines((pybase64.b64encode(blob), following))
        return body.getvalue()

    def _fields(self, request: Request) -> Json:
        return merged(self._body(request), reseeded(self.options.extra_body, request.repeat))

    def _messages(self, request: Request) -> list[Json]:
        messages: list[Json] = []
        for number, turn in enumerate(request.turns, 1):
            if results := [part for part in turn.parts if isinstance(part, ToolResult)]:
                messages += self._results(results)
            elif use := next((part for part in turn.parts if isinstance(part, ToolUse)), None):
                messages += json.loads(use.verbatim)
            else:
                messages.append(self._message(turn, is_last=number == len(request.turns)))
        return messages

    def _message(self, turn: Turn, is_last: bool) -> Json:
        """In the form that all APIs but Gemini's take. An earlier turn of one text is a plain string."""
        is_string = not is_last and list(turn.parts) == [Text(turn.text)]
        return {"role": turn.role, "content": turn.text if is_string else self._content(turn)}

    @abstractmethod
    def _results(self, results: Sequence[ToolResult]) -> list[Json]:
        """The messages that answer a turn's tool calls."""

    def _result_content(self, result: ToolResult) -> list[Json]:
        return [self._text(result.text), *(self._frames(result.frames) if result.frames else ())]

    def _frames_after(self, results: Sequence[ToolResult]) -> list[Json]:
        """For an API whose results hold text alone, the frames follow in a user's message."""
        frames = [result.frames for result in results if result.frames]
        return [self._message(Turn("user", frames), is_last=True)] if frames else []

    def _content(self, turn: Turn) -> list[Json]:
        content = []
        numbers = count(1)
        for part in turn.parts:
            match part:
                case Text():
                    content.append(self._text(part.text))
                case Frames():
                    content += self._frames(part)
                case Video():
                    content.append(self._video(part))
                case Picture():
                    # The words tell it from a frame.
                    content += [self._text(f"Image {next(numbers)}:"), self._image(part.jpeg, "image/jpeg")]
                case Sound():
                    content.append(self._sound(part))
                case ToolUse() | ToolResult():
                    raise AssertionError("these are messages of their own")
                case _:
                    assert_never(part)
        return content

    def _frames(self, frames: Frames) -> Iterator[Json]:
        for index, jpeg in enumerate(frames.jpegs):
            if frames.labels and frames.labels[index]:
                yield self._text(frames.labels[index])
            yield self._image(jpeg, frames.mime)

    def _text(self, text: str) -> Json:
        return {"type": "text", "text": text}

    @abstractmethod
    def _image(self, data: bytes, mime: str) -> Json: ...

    def _video(self, video: Video) -> Json:
        raise Unsupported(f"--provider {self.name} takes no video. Use --media frames.")

    def _sound(self, sound: Sound) -> Json:
        raise Unsupported(f"--provider {self.name} takes no sound. Add --no-audio.")

    @abstractmethod
    def _body(self, request: Request) -> Json: ...


def _hollowed(part: Part, blobs: list[Sequence[bytes]]) -> Part:
    """`part` with stand-ins for its bytes, which are added to `blobs` unread: frames may still be on disk."""
    if isinstance(part, ToolResult) and part.frames:
        blobs.append(part.frames.jpegs)
        return replace(part, frames=replace(part.frames, jpegs=[_STAND_IN] * len(part.frames.jpegs)))
    if isinstance(part, Frames):
        blobs.append(part.jpegs)
        return replace(part, jpegs=[_STAND_IN] * len(part.jpegs))
    if isinstance(part, Sound) or (isinstance(part, Video) and not part.uri):
        blobs.append([part.data])
        return replace(part, data=_STAND_IN)
    return part


def tool_use(calls: Iterable[Sequence[Any]], messages: list[Json]) -> ToolUse:
    """Each call is an id, a name and arguments. Keys are sorted, so that a stored reply gives the same bytes."""

    def text(value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value, sort_keys=True, ensure_ascii=False)

    return ToolUse(tuple(ToolCall(*map(text, call)) for call in calls), text(messages))


def base64(data: bytes) -> str:
    return pybase64.b64encode_as_string(data)


def given(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def json_schema(form: AnswerFormat, *, with_length: bool = True) -> Json:
    answer: Json = {"type": "string", "enum": list(form.symbols)}
    if form.length is not None:
        answer = {"type": "array", "items": answer}
        if with_length:
            answer |= {"minItems": form.length, "maxItems": form.length}
    return {"type": "object", "properties": {"answer": answer}, "required": ["answer"], "additionalProperties": False}


def regex(form: AnswerFormat) -> str:
    one = f"({'|'.join(form.symbols)})"
    return one if form.length is None else r"\[" + ", ".join([one] * form.length) + r"\]"


def grammar(form: AnswerFormat) -> str:
    root = "one" if form.length is None else '"[" ' + ' ", " '.join(["one"] * form.length) + ' "]"'
    return f"root ::= {root}\none ::= {' | '.join(map(json.dumps, form.symbols))}"
