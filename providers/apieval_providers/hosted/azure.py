"""Azure OpenAI: the Responses API at a resource's own address."""

import os
import re

import httpx2

from apieval_providers.contract import Failure, FailureKind, Json, Limits, ModelOptions, Unsupported
from apieval_providers.hosted.openai import OpenAI
from apieval_providers.wire.http import checked_url


class Azure(OpenAI):
    name = "azure"
    key_variables = ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN")
    price_list = "azure"
    # The price table has no batch or flex rates for Azure.
    tiers = ("standard",)
    limits = Limits(images=50, media_bytes=OpenAI.limits.media_bytes)
    _retires_with_openai = False

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.notes.append("Without --price, costs are counted 21% over Azure's Global price, as a region may charge.")

    @classmethod
    async def discover(cls, options: ModelOptions, http: httpx2.AsyncClient) -> ModelOptions:
        if not cls._endpoint(options):
            raise Unsupported(
                "--provider azure needs an address such as https://RESOURCE.openai.azure.com. "
                "Give --base-url, or set AZURE_OPENAI_ENDPOINT in the environment."
            )
        if not options.model:
            raise Unsupported("--provider azure needs --model, and --deployment if the deployment has another name.")
        return options

    @staticmethod
    def _endpoint(options: ModelOptions) -> str:
        """From a resource's address, or a target address as the portal shows it. The v1 API takes no version."""
        if not (url := options.base_url or os.environ.get("AZURE_OPENAI_ENDPOINT")):
            return ""
        url = checked_url(re.sub(r"\?api-version=[\w.-]*$", "", url))
        if (found := re.search(r"/openai/deployments/([^/]+)", url)) and found[1] != (
            options.deployment or options.model
        ):
            raise Unsupported(f"The address names the deployment {found[1]}. Add --deployment {found[1]}.")
        root = re.sub(r"(?<!/)/openai(/(v1|deployments|responses)\b.*)?$", "", url)
        return root if root.endswith("/v1") else f"{root}/openai/v1"

    def _refine(self, failure: Failure, error: Json, status: int) -> None:
        super()._refine(failure, error, status)
        if failure.kind is FailureKind.BAD_CONFIG and status == 404 and "deployment" in str(error).lower():
            failure.message += f" The deployment asked for was {self._asked_as}. Name another with --deployment."
