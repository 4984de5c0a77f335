"""Anthropic's Messages API."""

import math
import os
import re
from collections.abc import Sequence
from typing import Any

import httpx2

from apieval_providers.catalogue import models, names
from apieval_providers.catalogue.prices import REGIONAL_FACTOR
from apieval_providers.contract import (
    Failure,
    FailureKind,
    Json,
    Limits,
    ModelOptions,
    Outcome,
    Reply,
    Request,
    Size,
    Tokens,
    ToolResult,
    ToolUse,
    Unsupported,
    Usage,
)
from apieval_providers.credentials import find_key
from apieval_providers.hosted.anthropic_batches import AnthropicBatches
from apieval_providers.json_values import dig
from apieval_providers.wire import verdict
from apieval_providers.wire.assemblies import MessagesAssembly
from apieval_providers.wire.bodies import base64, given, json_schema, tool_use
from apieval_providers.wire.http import checked_url
from apieval_providers.wire.http_provider import HttpProvider
from apieval_providers.wire.usage import counted

API_VERSION = "2026-10-21"
# 32 MB a request, after base64.
MEDIA_BYTES = 23_500_000
MANY_IMAGES, LONGEST_SIDE_OF_MANY = 20, 2000
# A token is 28 px squared, and a side is rounded up.
_PIXELS_THAT_FIT_A_TOKEN = 700
_OUTCOMES: dict[str, Outcome] = {
    "end_turn": "answered",
    "stop_sequence": "answered",
    "tool_use": "answered",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "refusal": "refused",
}


class Anthropic(HttpProvider):
    name = "anthropic"
    key_variables = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    price_list = "anthropic"
    tiers = ("standard", "batch")
    _content_field = "content"

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.model = options.model or "claude-haiku-5-5"
        url = options.base_url or os.environ.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com"
        self.endpoint = checked_url(url).removesuffix("/v1")
        self._can = models.Claude.of(self.model)
        self.tokens_verified = self._can.verified
        self.charges_cache_writes = options.offers_tools
        side, tokens = self._can.largest
        picture = min(side, LONGEST_SIDE_OF_MANY), tokens * _PIXELS_THAT_FIT_A_TOKEN
        self.limits = Limits(images=self._can.images, media_bytes=MEDIA_BYTES, picture=picture)
        self._require("--media", options.media, ["frames"])
        self._require("--resolution", options.resolution, ())
        self._refuse_audio(self.model)
        if not self._can.obeys_temperature:
            self._require("--temperature", options.temperature, ())
        self.sent = self._thinking(options.effort)
        if options.effort not in (None, "none") or "none" not in self._can.efforts:
            self._refuse_temperature_while_thinking(self._can.efforts)
        elif self._can.obeys_temperature:
            self.sampling = ("top_p", "top_k")
        self._regional = _surcharge(options.extra_body.get("inference_geo")) or 1.0
        self.notes += names.retirement_notes(self.model)

    @property
    def most_surcharge(self) -> float:
        # A region can be a workspace's default, which only a reply shows.
        return REGIONAL_FACTOR * self._tier_factor({})

    def _thinking(self, effort: str | None) -> Json:
        if effort is None:
            return {}
        self._require("--effort", effort, self._can.efforts)
        if effort == "none":
            return {"thinking": self._can.thinking_off}
        if not self._can.thinks_by_budget:
            return {"thinking": "adaptive", "output_effort": effort}
        budget = models.THINKING_BUDGETS[effort]
        if budget >= self.max_output_tokens:
            raise Unsupported(f"--effort {effort} thinks for {budget} tokens. Set --max-output-tokens above that.")
        return {"thinking": "enabled", "thinking_budget": budget}

    def connect(self, http: httpx2.AsyncClient) -> None:
        super().connect(http)
        self._headers = {"authorization": f"Bearer {self._key}", "anthropic-version": API_VERSION}
        self._headers["content-type"] = "application/json"
        if workspace := find_key(["ANTHROPIC_WORKSPACE_ID"]):
            self._headers["anthropic-workspace-id"] = workspace
        self.batches = AnthropicBatches(self, self._headers)

    def tokens(self, sizes: Sequence[Size]) -> Tokens:
        likely = sum(map(_tokens, sizes))
        return Tokens(likely // 2, likely, likely * (1 if self.tokens_verified else 2) + 20 * len(sizes))

    def check(self, sizes: Sequence[Size]) -> None:
        side, tokens = self._can.largest
        if len(sizes) > MANY_IMAGES:
            side = min(side, LONGEST_SIDE_OF_MANY)
        for width, height in set(sizes):
            if max(width, height) > side or _tokens((width, height)) > tokens:
                fits = min(tokens * _PIXELS_THAT_FIT_A_TOKEN, side * side * min(width, height) // max(width, height))
                raise Unsupported(f"{self.model} would shrink {width}x{height} frames. Add --max-pixels {fits}.")

    def _image(self, data: bytes, mime: str) -> Json:
        source = {"type": "base64", "media_type": mime, "data": base64(data)}
        return {"type": "image", "source": source, "transformations": {"oversized_image": "error"}}

    def _results(self, results: Sequence[ToolResult]) -> list[Json]:
        blocks = [
            {
                "type": "tool_result",
                "tool_use_id": result.call.id,
                "content": self._result_content(result),
                "is_error": result.frames is None,
            }
            for result in results
        ]
        return [{"role": "user", "content": blocks}]

    def _body(self, request: Request) -> Json:
        output = given(effort=self.sent.get("output_effort"))
        if request.answer_format:
            # Its schemas take no array length above one.
            schema = json_schema(request.answer_format, with_length=False)
            output["format"] = {"type": "json_schema", "schema": schema}
        return given(
            model=self._asked_as,
            max_tokens=request.max_output_tokens,
            system=request.system or None,
            messages=self._messages(request),
            temperature=self.options.temperature,
            top_p=self.options.top_p,
            top_k=self.options.top_k,
            thinking=given(type=self.sent.get("thinking"), budget_tokens=self.sent.get("thinking_budget")) or None,
            output_config=output or None,
            **_tool_fields(request),
        )

    async def _open(self, body: bytes, streamed: bool) -> httpx2.Response:
        return await self._open_at(f"{self.endpoint}/v1/messages", body, self._headers)

    def _assembly(self) -> MessagesAssembly:
        return MessagesAssembly()

    def _read(self, raw: Json) -> Reply:
        if (reason := raw["stop_reason"]) is None:
            raise verdict.outage("Claude did not finish (no stop_reason)")
        if reason not in _OUTCOMES:
            raise verdict.unreadable(f"stop_reason {reason}")
        text = "".join(block["text"] for block in raw["content"] if block["type"] == "text")
        thoughts = "".join(block["thinking"] for block in raw["content"] if block["type"] == "thinking")
        surcharge = _surcharge(dig(raw, "usage", "inference_geo"))
        use = _tool_use(raw["content"]) if reason == "tool_use" else None
        if use and not use.calls and self.options.offers_tools:
            raise verdict.unreadable("its tool call is missing")
        return Reply(
            _OUTCOMES[reason], text, raw.get("model"), None, reason, thoughts, surcharge=surcharge, tool_use=use
        )

    def _usage(self, counts: Any) -> Usage | None:
        read, written = dig(counts, "cache_read_input_tokens"), dig(counts, "cache_creation_input_tokens")
        return counted(
            [dig(counts, "input_tokens"), read, written],
            [dig(counts, "output_tokens")],
            # Only gateways give one.
            total=dig(counts, "total_tokens"),
            thinking=dig(counts, "output_tokens_details", "thinking_tokens"),
            cache_read=read,
            cache_write=written,
        )

    def _refine(self, failure: Failure, error: Json, status: int) -> None:
        if status in (400, 403, 404) and re.search(r"workspace.id", str(error), re.IGNORECASE):
            failure.kind = FailureKind.BAD_CONFIG
            failure.message += " Set ANTHROPIC_WORKSPACE_ID to the workspace that this key should use."


def _tool_fields(request: Request) -> Json:
    if not request.tools:
        return {}
    tools = [{"name": t.name, "description": t.description, "input_schema": t.parameters} for t in request.tools]
    if request.must_answer:
        # No turn follows that could read what this one would pay to write to the cache.
        return {"tools": tools, "tool_choice": {"type": "none"}}
    return {"tools": tools, "cache_control": {"type": "ephemeral"}}


def _tool_use(content: list[Json]) -> ToolUse:
    calls = [
        (block.get("id", ""), block["name"], block.get("input")) for block in content if block["type"] == "tool_use"
    ]
    # The API writes blank texts that it would reject.
    blocks = [given(**block) for block in content if block["type"] != "text" or block["text"].strip()]
    return tool_use(calls, [{"role": "assistant", "content": blocks}])


def _surcharge(region: object) -> float | None:
    if not region or not isinstance(region, str):
        return None
    return 1.0 if region in ("global", "not_available") else REGIONAL_FACTOR


def _tokens(size: Size) -> int:
    return math.ceil(size[0] / 28) * math.ceil(size[1] / 28)
