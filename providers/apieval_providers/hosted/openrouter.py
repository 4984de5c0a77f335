"""OpenRouter: Chat Completions with a key and a price."""

from dataclasses import replace

from apieval_providers.contract import Failure, FailureKind, Json, ModelOptions, Request, Video
from apieval_providers.json_values import dig
from apieval_providers.wire import servers
from apieval_providers.wire.chat import Chat
from apieval_providers.wire.extra_body import merged
from apieval_providers.wire.http import checked_url


class OpenRouter(Chat):
    name = "openrouter"
    key_variables = ("OPENROUTER_API_KEY",)
    price_list = "openrouter"
    charges_in_usd = True

    def __init__(self, options: ModelOptions) -> None:
        endpoint = checked_url(options.base_url or "https://openrouter.ai/api/v1")
        super().__init__(options, options.model or "google/gemini-3.5-flash-lite", endpoint, servers.OPENROUTER)
        # It has no field for the rate, and its backends take one frame a second.
        remedy = "OpenRouter has no way to ask for more. Use --fps 1, or --media frames."
        self.limits = replace(self.limits, video_rate=1, video_rate_remedy=remedy)

    def _body(self, request: Request) -> Json:
        # Otherwise it may route to a backend that drops a setting.
        return super()._body(request) | {"provider": {"require_parameters": True}}

    def _video(self, video: Video) -> Json:
        # Left out, the model may browse the video instead of sampling it.
        return merged(super()._video(video), {"video_url": {"processing": "static"}})

    def _refine(self, failure: Failure, error: Json, status: int) -> None:
        if status == 402 and dig(error, "metadata", "reason") == "in_flight_budget_exhausted":
            # The credit is only held, for requests that are still out.
            failure.kind = FailureKind.THROTTLED
        elif status == 403 and "limit exceeded" in failure.message.lower():
            failure.kind = FailureKind.QUOTA
