"""The turns in which a model called its tool, for `show` and the report's cards."""

from typing import NamedTuple

from apieval.core.rows import MediaRecord, Row, split_looks, steps_of
from apieval.text import usd


class ShownCall(NamedTuple):
    words: str
    result: str
    # The frames that it got, if any.
    media: MediaRecord | None


class ShownTurn(NamedTuple):
    title: str
    # The model's thoughts and words beside its calls.
    said: str
    calls: list[ShownCall]


def tool_turns(row: Row) -> list[ShownTurn]:
    steps = [step for step in steps_of(row) if step["role"] == "answer"]
    # The last request holds the results of all earlier turns.
    looks = split_looks(media)[1] if steps and (media := steps[-1]["media"]) else []
    turns: list[ShownTurn] = []
    for step in steps:
        if not (use := step["tool_use"]):
            continue
        number = len(turns) + 1
        results = [
            (look["result"], shown if look["frames"] else None) for look, shown in looks if look["turn"] == number
        ]
        results = results or [("The question ended before a result reached the model.", None)] * len(use["calls"])
        words = [f"{call['name']} {call['arguments']}".strip() or "A malformed call" for call in use["calls"]]
        calls = [ShownCall(text, *result) for text, result in zip(words, results, strict=True)]
        cost = "" if step["cost_usd"] is None else f" ({usd(step['cost_usd'])})"
        turns.append(
            ShownTurn(f"Turn {number}{cost}", "\n".join(filter(None, [step["thoughts"], step["reply"]])), calls)
        )
    return turns
