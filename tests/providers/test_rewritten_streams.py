"""However a gateway rewrites a stream, the text comes out right or the attempt fails. All of this is synthetic."""

import copy
import json
import random
from itertools import accumulate

import pytest

from apieval_providers.contract import Failure, Response
from apieval_providers.wire import streaming
from apieval_providers.wire.pieces import Ambiguous
from tests.providers.conftest import made

TEXTS = ["B", "(C)", "red", "The answer is B.", "1.0 - 1.5", "[2, 10, 3]", "1100", "11", "3", "é 通 😀", "no no no way"]
FORMATS = ["openai", "anthropic", "gemini", "chat"]


def honest(name, pieces, cut=False):
    """The events that the maker sends. Those that carry a piece have it under "piece" too."""
    if name == "gemini":
        ending = {"candidates": [{"finishReason": "MAX_TOKENS" if cut else "STOP"}]}
        texts = [{"candidates": [{"content": {"parts": [{"text": piece}]}}], "piece": piece} for piece in pieces]
        return [*texts, ending]
    if name == "chat":
        texts = [{"choices": [{"delta": {"content": piece}}], "piece": piece} for piece in pieces]
        ending = {"choices": [{"delta": {}, "finish_reason": "length" if cut else "stop"}]}
        return [{"choices": [{"delta": {"role": "assistant"}}]}, *texts, ending]
    if name == "anthropic":
        delta = {"type": "content_block_delta", "index": 0}
        return [
            {"type": "message_start", "message": {"content": [], "stop_reason": None}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            *(delta | {"delta": {"type": "text_delta", "text": piece}, "piece": piece} for piece in pieces),
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "max_tokens" if cut else "end_turn"}},
            {"type": "message_stop"},
        ]
    text, place = "".join(pieces), {"output_index": 1, "item_id": "m"}
    thought = {"id": "r", "type": "reasoning", "summary": []}
    item = {"id": "m", "type": "message", "content": [{"type": "output_text", "text": text}]}
    ending = {"status": "completed", "output": [thought, copy.deepcopy(item)]}
    if cut:
        ending |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    return [
        {"type": "response.created", "response": {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": thought},
        {"type": "response.output_item.added", "output_index": 1, "item": item | {"content": []}},
        *({"type": "response.output_text.delta", "delta": piece, "piece": piece} | place for piece in pieces),
        {"type": "response.output_text.done", "text": text} | place,
        {"type": "response.output_item.done", "output_index": 1, "item": item},
        {"type": f"response.{ending['status']}", "response": ending},
    ]


def edited(value, edit):
    """`value` with `edit` applied to each of its objects."""
    if isinstance(value, list):
        return [edited(item, edit) for item in value]
    return edit({name: edited(item, edit) for name, item in value.items()}) if isinstance(value, dict) else value


def without(*names):
    return lambda events: edited(events, lambda found: {name: found[name] for name in found.keys() - names})


def dropping(*endings):
    return lambda events: [event for event in events if not event.get("type", "").endswith(endings)]


def setting(name, value):
    return lambda events: edited(events, lambda found: found | {name: value} if name in found else found)


def renaming(old, new):
    return lambda events: json.loads(json.dumps(events).replace(old, new))


def emptying_items(events):
    return [event | {"item": event["item"] | {"content": []}} if "item" in event else event for event in events]


def stating_the_message(events):
    whole = {"message": {"content": "".join(event.get("piece", "") for event in events)}}
    return [*events[:-1], {"choices": [events[-1]["choices"][0] | whole]}]


# After any of these together, the stream still holds the text and nothing else.
READABLE = {
    "openai": [
        setting("output", []),
        setting("output", [{"type": "reasoning"}, {"type": "message", "content": []}]),
        without("output"),
        emptying_items,
        without("output_index"),
        without("item_id"),
        without("id", "item_id"),
        setting("output_index", 0),
        without("status"),
        dropping("item.added"),
        dropping("item.done"),
        dropping("text.done"),
        dropping("created"),
        renaming("response.completed", "response.done"),
    ],
    "anthropic": [
        dropping("block_start"),
        dropping("block_stop"),
        dropping("message_start"),
        without("index"),
        setting("content_block", {"type": "thinking", "thinking": ""}),
        renaming('"type": "text_delta", ', ""),
    ],
    "gemini": [
        lambda events: [{"candidates": [{"content": {"parts": [{"text": "A?", "thought": True}]}}]}, *events],
        lambda events: [*events, {"candidates": [{"finishReason": "STOP"}]}],
        renaming('"parts": [', '"parts": [{"text": "", "thoughtSignature": "x"}, '),
    ],
    "chat": [
        renaming('{"content"', '{"role": "assistant", "content"'),
        lambda events: [*events, {"choices": [{"delta": {}, "finish_reason": "stop"}]}],
        lambda events: [{"choices": []}, *events, {"choices": None, "usage": {}}],
    ],
}
ALONE = {
    "chat": [stating_the_message, renaming('"delta"', '"message"'), renaming('"content"', '"text"')],
    "openai": [dropping("text.delta")],
}


def twice(events, which):
    return [repeat for event in events for repeat in [event] * (2 if which(event) else 1)]


def repeating(name, pieces, cut):
    """Streams whose pieces do not add up to the text."""
    events, text = honest(name, pieces, cut), "".join(pieces)

    def carrying(others):
        first = next(index for index, event in enumerate(events) if "piece" in event)
        texts = [event for event in honest(name, others) if "piece" in event]
        return [*events[:first], *texts, *events[first + len(pieces) :]]

    yield twice(events, lambda event: True)
    yield events + events
    yield events + [event for event in events if "piece" in event][-1:]
    yield carrying(list(accumulate(pieces)))
    if any(map(str.isalpha, text)):
        yield twice(events, lambda event: "piece" in event)
        yield carrying([*pieces, text])
    if name != "gemini":
        # The gateway tries again after the first piece.
        yield events[: next(index for index, event in enumerate(events) if "piece" in event) + 1] + events


def read(name, events, rng):
    """The reply, or None for a failed attempt."""
    lines, named = [], rng.random() < 0.3
    for event in events:
        data = {field: value for field, value in event.items() if field != "piece"}
        label = f"event: {data.pop('type')}\n" if named and "type" in data else ""
        lines.append(f"{label}data: {json.dumps(data, ensure_ascii=False)}\n\n")
    return read_text(name, "".join(lines), rng.randint(1, 400))


def read_text(name, text, size=400):
    provider, body = made(name), text.encode()
    reader = streaming._Reader(provider._assembly())
    try:
        for start in range(0, len(body), size):
            reader.feed(body[start : start + size])
        reader.close()
        return provider.read(provider.accept(Response(200, {}, reader.text())))
    except (Ambiguous, Failure):
        return None


def drawn(rng):
    text = rng.choice(TEXTS)
    places = sorted(rng.sample(range(1, len(text)), rng.randrange(len(text))))
    pieces = [text[start:end] for start, end in zip([0, *places], [*places, len(text)], strict=True)]
    return text, pieces, rng.random() < 0.2


@pytest.mark.parametrize("name", FORMATS)
def test_a_stream_that_holds_the_text_is_read(name):
    rng, failed = random.Random(1), set()
    for _ in range(400):
        text, pieces, cut = drawn(rng)
        events, changes = honest(name, pieces, cut), rng.sample(READABLE[name], rng.randint(0, 3))
        for change in [rng.choice(ALONE[name])] if name in ALONE and rng.random() < 0.2 else changes:
            events = change(events)
        if reply := read(name, events, rng):
            assert (reply.text, reply.outcome) == (text, "truncated" if cut else "answered"), events
        else:
            failed.add(tuple(pieces))
    # These can be read in two ways: as all the text so far, or, with Gemini's ending sent twice, as every event twice.
    doubled = {("1", "1"), ("1", "1", "0", "0")} if name == "gemini" else set()
    assert failed <= {("1", "100"), ("no ", "no no way")} | doubled


@pytest.mark.parametrize("name", FORMATS)
def test_a_stream_that_repeats_itself_is_right_or_fails(name):
    rng = random.Random(2)
    for _ in range(100):
        text, pieces, cut = drawn(rng)
        for events in repeating(name, pieces, cut):
            for change in rng.sample(READABLE[name], 3) if name == "openai" else ():
                events = change(events)
            reply = read(name, events, rng)
            assert reply is None or reply.text == text, events


def test_numbered_events_show_a_single_piece_that_is_lost_or_repeated():
    events = [event | {"sequence_number": n} for n, event in enumerate(honest("openai", ["1", "2", "3"]))]
    bare = dropping("text.done", "item.done")(setting("output", [])(events))
    rng = random.Random(3)
    assert read("openai", bare, rng).text == read("openai", events[:4] + events[5:], rng).text == "123"
    assert read("openai", bare[:4] + bare[5:], rng) is read("openai", bare[:5] + bare[4:], rng) is None
    lines = [f"id: {n}\ndata: {json.dumps(event)}\n\n" for n, event in enumerate(honest("chat", ["1", "1", "2"]))]
    assert read_text("chat", "".join(lines[:3] + lines[2:])).text == "112"


def test_a_piece_that_is_no_event_or_missing_from_the_final_text_fails():
    lines = [f"data: {json.dumps(event)}\n\n" for event in honest("chat", ["1", "2", "3"])]
    for spoilt in (lines[2].removeprefix("data: "), f"data: {lines[2]}", f" {lines[2]}"):
        assert read_text("chat", "".join([*lines[:2], spoilt, *lines[3:]])) is None
    events = honest("openai", ["It is ", "not ", "B"])[:-1] + honest("openai", ["B"])[-1:]
    assert read("openai", events, random.Random(4)) is None
