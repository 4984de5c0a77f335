"""A streamed turn that calls tools. It must go back to its API as it was signed, so nothing in it is rearranged."""

from collections.abc import Iterable

from apieval_providers.contract import Json
from apieval_providers.json_values import parsed


class SignedBlocks:
    """The content of a Messages stream."""

    def __init__(self) -> None:
        self._blocks: list[Json] = []
        self._by_index: dict[object, Json] = {}

    def start(self, index: object, block: Json) -> None:
        self._by_index[index] = dict(block)
        self._blocks.append(self._by_index[index])

    def extend(self, index: object, delta: Json) -> None:
        block = self._by_index.get(index, {})
        for name in ("text", "thinking", "signature", "partial_json"):
            if isinstance(piece := delta.get(name), str):
                block[name] = (block.get(name) or "") + piece

    @property
    def call_a_tool(self) -> bool:
        return any(block["type"] == "tool_use" for block in self._blocks)

    def content(self) -> list[Json]:
        blocks = [dict(block) for block in self._blocks]
        for block in blocks:
            if isinstance(arguments := parsed(block.pop("partial_json", "")), dict):
                block["input"] = arguments
        return blocks


def chat_calls(pieces: Iterable[Json]) -> list[Json]:
    """A piece goes on with the call of its index, unless it has an id of its own: some servers number all calls 0."""
    calls: list[Json] = []
    by_index: dict[object, Json] = {}
    for piece in pieces:
        index, function = piece.get("index"), piece.get("function") or {}
        call = by_index.get(index)
        if call is None or (piece.get("id") and piece["id"] != call.get("id", piece["id"])):
            call = by_index[index] = {"function": {"name": "", "arguments": ""}}
            calls.append(call)
        call |= {name: value for name, value in piece.items() if value and name not in ("index", "function")}
        call["function"]["name"] = function.get("name") or call["function"]["name"]
        if isinstance(arguments := function.get("arguments") or "", str):
            call["function"]["arguments"] += arguments
        else:
            call["function"]["arguments"] = arguments
    return calls


def reasoning_details(pieces: Iterable[Json]) -> list[Json]:
    """OpenRouter sends a signed thought in pieces, and its signature last."""
    details: list[Json] = []
    for piece in pieces:
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
        last = details[-1] if details else {}
        is_same = all(last.get(name) == piece.get(name) for name in ("type", "index")) and not last.get("signature")
        if field and is_same:
            text = (last.get(field) or "") + (piece.get(field) or "")
            last |= {name: value for name, value in piece.items() if value is not None} | {field: text}
        else:
            details.append(dict(piece))
    return details
