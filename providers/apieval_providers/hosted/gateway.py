"""A hosted model behind a gateway that speaks only Chat Completions."""

import re

import httpx2

from apieval_providers.catalogue import models, prices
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
        self._keep_to_the_makers_settings()

    def _keep_to_the_makers_settings(self) -> None:
        """A gateway drops or replaces, in silence, a setting that the model lacks."""
        name = self.model.rpartition("/")[2]
        gemini, claude = models.Gemini.of(name), models.Claude.of(name)
        if not gemini.obeys_temperature:
            self._require("--temperature", self.options.temperature, ())
            self.sampling = ("sampling_seed",)
        if claude.names:
            self.sampling = ("top_p",) if claude.obeys_temperature else ()
        if self.effort != "none":
            return
        for can in (gemini, claude, models.OpenAI.of(name)):
            if can.efforts:
                self._require("--effort", "none", can.efforts)
        # LiteLLM sends Claude nothing for `none`, and the newer models then think.
        if claude.names and not claude.thinks_by_budget and "thinking" not in self.options.extra_body:
            self._thinking["thinking"] = self.sent["thinking"] = {"type": claude.thinking_off}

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

    def _refine(self, failure: Failure, error: Json, status: int) -> None:
        if status == 401:
            failure.message += f" It comes from {self.options.key_env or self.key_variables[0]}."
        # It cannot say whether the model's server did the work.
        failure.uncertain |= status == 500 and "overloaded" not in failure.message.lower()
        if status in (504, 524) and not self._streams:
            failure.message += " If the gateway cuts long waits, give its address to the maker's own --provider."
