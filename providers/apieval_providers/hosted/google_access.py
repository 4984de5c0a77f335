"""Where a Gemini request goes and what authorises it, from the variables that Google's SDK reads."""

import os
from typing import Any
from urllib.parse import quote

import anyio

from apieval_providers.contract import Failure, FailureKind, ModelOptions, Unsupported
from apieval_providers.wire.http import checked_url

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class Access:
    """To the Gemini API, or to Vertex AI."""

    def __init__(self, options: ModelOptions) -> None:
        switch = os.environ.get("GOOGLE_GENAI_USE_ENTERPRISE") or os.environ.get("GOOGLE_GENAI_USE_VERTEXAI", "")
        self.vertex = switch.lower() in ("1", "true")
        url = options.base_url or os.environ.get("GOOGLE_VERTEX_BASE_URL" if self.vertex else "GOOGLE_GEMINI_BASE_URL")
        self.base_url = checked_url(url).removesuffix("/v1beta").removesuffix("/v1") if url else None
        service = "aiplatform" if self.vertex else "generativelanguage"
        self.endpoint = self.base_url or f"https://{service}.googleapis.com"
        self.location = os.environ.get("GOOGLE_CLOUD_LOCATION") if self.vertex else None
        # Every field that we send has been seen to work on the beta versions; on v1, not.
        beta = "v1beta1" if self.vertex else "v1beta"
        version = os.environ.get("GOOGLE_GENAI_API_VERSION")
        self.version = version if version and version != "beta" else beta
        self._key_is_named = bool(options.key_env)
        self._credentials: Any = None
        self._renewing = anyio.Lock()

    def connect(self, key: str) -> None:
        project = os.environ.get("GOOGLE_CLOUD_PROJECT") if self.vertex else None
        self._key = key
        self._host = self.endpoint
        self._parent = ""
        # On Vertex, a project's credentials come before a key that merely lies in the environment.
        if key and (self._key_is_named or not (project or self.location)):
            return
        if self.base_url and not project:
            raise Unsupported("Vertex AI at a base URL needs its project named. Set GOOGLE_CLOUD_PROJECT.")
        import google.auth
        from google.auth.exceptions import GoogleAuthError

        try:
            self._credentials, own_project = google.auth.default(scopes=[_SCOPE])
        except GoogleAuthError as error:
            raise Unsupported(f"Google Cloud credentials: {error}") from None
        if not (project or own_project):
            raise Unsupported("The Google Cloud credentials name no project. Set GOOGLE_CLOUD_PROJECT.")
        location = self.location or "global"
        self._host = self.base_url or _vertex_host(location)
        self._parent = f"projects/{project or own_project}/locations/{location}/"

    def url(self, resource: str) -> str:
        parent = "" if resource.startswith("projects/") else self._parent
        return f"{self._host}/{self.version}/{parent}{quote(resource, '/@:')}"

    def model_url(self, model: str) -> str:
        if model.startswith(("models/", "tunedModels/", "projects/", "publishers/")):
            return self.url(model)
        if not self.vertex:
            return self.url(f"models/{model}")
        publisher, _, name = model.rpartition("/")
        return self.url(f"publishers/{publisher or 'google'}/models/{name}")

    async def headers(self) -> dict[str, str]:
        if self._credentials is None:
            return {"x-goog-api-key": self._key}
        async with self._renewing:
            if not self._credentials.valid:
                await anyio.to_thread.run_sync(self._renew)
        headers: dict[str, str] = {}
        self._credentials.apply(headers)
        return headers

    def _renew(self) -> None:
        from google.auth.exceptions import GoogleAuthError, TransportError
        from google.auth.transport.requests import Request

        try:
            self._credentials.refresh(Request())
        except GoogleAuthError as error:
            passing = isinstance(error, TransportError) or error.retryable
            kind = FailureKind.TRANSIENT if passing else FailureKind.BAD_CONFIG
            raise Failure(kind, f"Google Cloud credentials: {error}") from None


def _vertex_host(location: str) -> str:
    if location == "global":
        return "https://aiplatform.googleapis.com"
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return f"https://{location}-aiplatform.googleapis.com"
