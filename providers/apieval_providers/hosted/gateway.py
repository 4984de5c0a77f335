"""A hosted model behind a gateway that speaks only Chat Completions."""

import re

import httpx2

from apieval_providers.catalogue import prices
from apieval_providers.contract import Failure, Json, ModelOptions, Request, Unsupported
from apieval_providers.wire import servers
from apieval_providers.wire.chat import AnyChat
from apieval_providers.wire.http import checked_url, with_version

# OpenAI's reasoning models refuse `max_tokens`.
_NEWER_LIMIT = re.compile(r"(.*/)?(gpt-([5-9]|\d\d)|o\d)")


class Gateway(AnyChat):
    name = "chat"
    # Not OPENAI_API_KEY: that one must not reach a server that is not OpenAI's.
    key_variables = ("CHAT_API_KEY",)
    needs_key = False
    price_list = prices.ANY_MAKER

    def __init__(self, options: ModelOptions) -> None:
        endpoint = with_version(checked_url(options.base_url)) if options.base_url else ""
        super().__init__(options, options.model or "", endpoint, servers.GATEWAY)

    @classmethod
    async def discover(cls, options: ModelOptions, http: httpx2.AsyncClient) -> ModelOptions:
        if not (options.base_url and options.model):
            raise Unsupported("--provider chat needs the gateway's --base-url and a --model.")
        return options

    def _body(self, request: Request) -> Json:
        body = super()._body(request)
        if _NEWER_LIMIT.match(self.model):
            body["max_completion_tokens"] = body.pop("max_tokens")
        return body

    def _charge(self, raw: Json) -> float | None:
        """A gateway's own figure may be in any currency."""
        return None

    def _refine(self, failure: Failure, error: Json, status: int) -> None:
        if status == 401:
            failure.message += f" It comes from {self.options.key_env or self.key_variables[0]}."
