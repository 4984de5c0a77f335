"""What the fake's dialects share: the record of a request, the model behind it, faults and the bill."""

import base64
import io
import json
import math
import re
import time
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import anyio
from PIL import Image
from starlette.responses import JSONResponse, Response

from tests import clips
from tests.fake.streams import Broken, Stream

KEY = "test-key-0123456789abcdef"
# USD per million tokens. Tests give the same as --price.
PRICE_IN, PRICE_OUT = 1.0, 4.0
SOUND_TOKENS_A_SECOND = 25
CHECK_QUESTION = "Describe this in one word."


class Rejected(Exception):
    def __init__(self, message, status=400, **details):
        self.message, self.status, self.details = message, status, details


def require(condition, message, status=400, **details):
    if not condition:
        raise Rejected(message, status, **details)


def only(fields, allowed, status=400):
    unknown = set(fields) - set(allowed)
    require(not unknown, f"Unknown parameter: {sorted(unknown)}", status, code="unknown_parameter")


def decoded(text):
    return base64.b64decode(text.replace("-", "+").replace("_", "/"), validate=True)


def picture(text):
    heading, _, data = text.rpartition(",")
    image = Image.open(io.BytesIO(decoded(data)))
    fits = heading in ("", f"data:image/{image.format.lower()};base64")
    require(image.format in ("JPEG", "PNG") and fits, "Invalid image")
    return image


@dataclass
class Seen:
    """A request as the model gets it."""

    body: dict
    texts: list
    pictures: list
    limit: int
    input_tokens: int = 0
    # The allowed replies, if decoding is constrained.
    constraint: object = None
    thinks: bool = False
    video: clips.Watched | None = None
    rate: float | None = None
    # The factor on its price.
    surcharge: float = 1.0
    system: str | None = None
    # The earlier turns, as pairs of a prompt and its reply. `texts` are those of the last turn.
    examples: list = field(default_factory=list)
    # The pictures that are introduced as "Image 1:" and so on. `pictures` are then the video's alone.
    images: list = field(default_factory=list)
    # Of a sound part, or of a video's own track.
    heard: clips.Heard | None = None
    # A `tools.Exchange`: the tools, and all that follows the question. `pictures` end with its frames.
    exchange: object = None
    at: float = field(default_factory=time.monotonic)

    @property
    def text(self):
        return self.texts[-1]

    @property
    def codes(self):
        return [clips.read(image) for image in self.pictures]

    def count(self, per_picture):
        require(all(self.texts[:-1]), "Text content blocks must be non-empty")
        texts = [self.system or "", *self.texts, *(text for example in self.examples for text in example)]
        looked_at = self.exchange.pictures if self.exchange else []
        self.input_tokens = math.ceil(sum(map(per_picture, self.pictures + looked_at)) + sum(map(len, texts)) / 4)
        self.input_tokens += self.exchange.tokens if self.exchange else 0
        self.input_tokens += math.ceil(self.heard.seconds * SOUND_TOKENS_A_SECOND) if self.heard else 0
        if images := sum(bool(re.fullmatch(r"Image \d+:", text)) for text in self.texts):
            self.pictures, self.images = self.pictures[:-images], self.pictures[-images:]
        self.pictures = self.pictures + looked_at
        return self


def conversation(turns, replier="assistant", text=lambda turn: turn["content"]):
    """The examples and the last turn."""
    roles = [turn["role"] for turn in turns]
    require(roles == ["user", replier] * (len(turns) // 2) + ["user"], "Roles must alternate, and end with the user")
    earlier = list(map(text, turns[:-1]))
    return list(zip(earlier[::2], earlier[1::2], strict=True)), turns[-1]


class Counts(NamedTuple):
    """Usage as a response reports it. In an honest one, thinking is part of the output."""

    input: object
    output: object
    thinking: object
    total: object
    cached: object = 0


def _reasoning_outside(true):
    return true._replace(output=1, thinking=true.output - 1) if true.output > 2 else true


# What a response reports in place of the true counts. The bill stays true.
LIES = {
    "absent": lambda true: None,
    "zero": lambda true: Counts(0, 0, 0, 0),
    "negative": lambda true: Counts(-true.input, -true.output, 0, -true.total),
    "words": lambda true: Counts("many", "few", 0, "some"),
    "huge": lambda true: Counts(10**15, 10**15, 0, 2 * 10**15),
    "zero-output": lambda true: Counts(true.input, 0, 0, true.input),
    "small-total": lambda true: true._replace(total=1),
    "cached-beyond-input": lambda true: true._replace(cached=2 * true.input),
    # The true output can be worked out from these two.
    "reasoning-outside": _reasoning_outside,
    "total-only": lambda true: true._replace(output=1, thinking=0),
    # Only what was sent shows this one up.
    "tiny-input": lambda true: true._replace(input=1, total=1 + true.output),
}


@dataclass
class Said:
    text: str
    output_tokens: int = 3
    thinking_tokens: int = 0
    truncated: bool = False
    refused: bool = False
    model: str | None = None
    # The tool calls that follow the text: each is its arguments, or a pair of a name and arguments.
    calls: tuple = ()
    # Set by the server: the usage to report, and what was billed.
    counts: Counts | None = None
    usd: float = 0.0


def reads_the_clip(seen):
    """Right about `clips.write_questions`, except on every third clip."""
    clip = clips.read(seen.pictures[0]).clip if seen.pictures else 0
    return "ABCD"[(clip + (clip % 3 == 2)) % 4]


class Dropped(Response):
    """The connection closes half-way through the body."""

    async def __call__(self, scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"99")]})
        await send({"type": "http.response.body", "body": b'{"cand', "more_body": True})


def error(status, message="Synthetic error", headers=None, **details):
    return JSONResponse({"error": {"message": message, "code": status} | details}, status, headers)


# Faults that come after the work was done and billed, and those that come before.
BILLED_FAULTS = {
    "dropped": Dropped,
    "cut-off": lambda: Response('{"candidates": [{"con', media_type="application/json"),
    "html-200": lambda: Response("<html>Please log in</html>", media_type="text/html"),
    "gateway": lambda: Response("<html><h1>502 Bad Gateway</h1></html>", 502, media_type="text/html"),
    "stream-cut": lambda: Broken("closed"),
    "stream-dropped": lambda: Broken("dropped"),
    "stream-error": lambda: Broken("error"),
}
FREE_FAULTS = {
    "429": lambda: error(429, headers={"retry-after-ms": "5"}),
    "500": lambda: error(500),
    "503": lambda: error(503),
    "529": lambda: error(529),
}


class State:
    def __init__(self):
        self.reset()

    def reset(self):
        self.model = reads_the_clip
        # Given a request: None, the name of a fault, or a response.
        self.fault = lambda seen: None
        # Given a request: None, or a name in LIES.
        self.lie = lambda seen: None
        self.latency = lambda seen: 0
        self.server = "plain"
        self.flags = {}
        self.arrived, self.served, self.paths, self.headers = [], [], [], []
        # The requests for hardly any tokens with which a run checks a server. They are billed, and meet no `fault`.
        self.checks = []
        # Given any request that checks the server: None, or a response.
        self.check_fault = lambda seen: None
        self.bill = 0.0
        self.in_flight = self.most_in_flight = 0
        self.files, self.deleted, self.jobs = {}, [], {}
        self.upload_states = ["PROCESSING", "ACTIVE"]
        # Called at each step of a batch job's life. It may return a response in place of the real one.
        self.batch_hook = lambda step: None
        # Given an item's request: "ok", "error", "expired" or "lost".
        self.batch_fate = lambda seen: "ok"
        self.polls_to_finish = 1

    def answer(self, seen, share=1.0):
        said = self.model(seen)
        said = said if isinstance(said, Said) else Said(said)
        if seen.constraint and not said.refused:
            said.text = seen.constraint(said.text)
        within_limit = said.output_tokens + said.thinking_tokens <= seen.limit
        if ignores := self.flags.get("ignores_limit"):
            # True gives eight times the limit, and a number that many tokens, unless the model passes it by itself.
            if within_limit:
                said = replace(said, output_tokens=8 * seen.limit if ignores is True else ignores, thinking_tokens=0)
        elif not within_limit:
            said = Said("", 0, seen.limit, truncated=True)
        self.served.append(seen)
        output = said.output_tokens + said.thinking_tokens
        usd = share * seen.surcharge * (seen.input_tokens * PRICE_IN + output * PRICE_OUT) / 1e6
        self.bill += usd
        true = Counts(seen.input_tokens, output, said.thinking_tokens, seen.input_tokens + output)
        return replace(said, counts=LIES[lie](true) if (lie := self.lie(seen)) else true, usd=usd)

    def _check(self, seen, respond, stream):
        self.checks.append(seen)
        self.bill += (seen.input_tokens * PRICE_IN + seen.limit * PRICE_OUT) / 1e6
        counts = Counts(seen.input_tokens, seen.limit, 0, seen.input_tokens + seen.limit)
        body = respond(seen, Said("A", seen.limit, truncated=True, counts=counts))
        if not stream:
            return JSONResponse(body)
        response = Stream()
        response.events = stream(body)
        return response

    async def live(self, seen, respond, share=1.0, stream=None):
        """`stream` turns the response into events, if the request asked for them."""
        if (seen.limit == 1 or seen.text == CHECK_QUESTION) and (response := self.check_fault(seen)):
            return response
        if seen.limit == 1 or (seen.limit == 16 and seen.text == CHECK_QUESTION):
            return self._check(seen, respond, stream)
        self.arrived.append(seen)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            fault = self.fault(seen)
            if isinstance(fault, Response) or fault in FREE_FAULTS:
                return fault if isinstance(fault, Response) else FREE_FAULTS[fault]()
            said = self.answer(seen, share)
            await anyio.sleep(self.latency(seen))
            if not fault and (not stream or self.flags.get("never_streams")):
                return JSONResponse(respond(seen, said))
            response = BILLED_FAULTS[fault]() if fault else Stream(gap_s=self.flags.get("event_gap_s", 0))
            if stream and isinstance(response, Stream):
                response.events = stream(respond(seen, said))
            return response
        finally:
            self.in_flight -= 1


def by_schema(schema):
    """Bends the model's reply to a JSON schema, as constrained decoding would."""
    answer = schema["properties"]["answer"]
    allowed = answer.get("enum") or answer["items"]["enum"]

    def constrain(text):
        found = [word for word in text.translate(str.maketrans("[],", "   ")).split() if word in allowed] or allowed
        return json.dumps({"answer": found if answer["type"] == "array" else found[0]})

    return constrain
