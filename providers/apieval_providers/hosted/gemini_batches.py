"""Gemini's Batch API, from a JSON Lines file."""

import json
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING

import httpx2

from apieval_providers.batches import BatchApi, BatchItem, JobState, gone_when_missing, parsed_line
from apieval_providers.contract import Failure, FailureKind, Json, Response
from apieval_providers.credentials import Secrets
from apieval_providers.json_values import dig

if TYPE_CHECKING:
    from google.genai.client import AsyncClient

_ENDED = ("SUCCEEDED", "PARTIALLY_SUCCEEDED", "FAILED", "CANCELLED", "EXPIRED")
# An item's error has a gRPC code.
_HTTP_STATUS = {3: 400, 5: 404, 7: 403, 8: 429, 9: 400, 16: 401}
_CANCELLED, _EXHAUSTED = 1, 8


class GeminiBatches(BatchApi):
    # A file may be 2 GB and a project's files 20 GB. Smaller jobs start sooner.
    most_items, most_bytes, most_jobs = 50_000, 500_000_000, 30

    def __init__(
        self,
        sdk: Callable[[], AbstractAsyncContextManager["AsyncClient"]],
        get: Callable[[str], Awaitable[httpx2.Response]],
        secrets: Secrets,
        model: str,
    ) -> None:
        """`get` fetches a resource without the SDK. Both raise `Failure`."""
        self._sdk = sdk
        self._get = get
        self._secrets = secrets
        self._model = model

    def line(self, name: str, body: bytes) -> bytes:
        return b'{"key":"%b","request":%b}\n' % (name.encode(), body)

    async def stage(self, job: str, path: Path) -> str | None:
        async with self._sdk() as sdk:
            return (await sdk.files.upload(file=path, config={"mime_type": "jsonl", "display_name": job})).name

    async def submit(self, job: str, staged: str | None, path: Path) -> str:
        async with self._sdk() as sdk:
            made = await sdk.batches.create(model=self._model, src=staged or "", config={"display_name": job})
        if not made.name:
            raise Failure(FailureKind.TRANSIENT, "the new job has no name", uncertain=True)
        return made.name

    async def find(self, job: str, since: float, items: int, known: Collection[str]) -> str | None:
        async with self._sdk() as sdk:
            async for batch in await sdk.batches.list(config={"page_size": 100}):
                if batch.display_name == job:
                    return batch.name
        return None

    async def poll(self, remote: str) -> JobState:
        # The SDK's `batches.get` drops the operation's error.
        with gone_when_missing(remote, _missing):
            operation = parsed_line((await self._get(remote)).content)
        error = dig(operation, "error")
        status = str(dig(operation, "metadata", "state") or "UNSPECIFIED").rpartition("_STATE_")[2]
        if error and status not in _ENDED:
            status = "CANCELLED" if dig(error, "code") == _CANCELLED else "FAILED"
        failure = None
        if error and status == "FAILED":
            kind = FailureKind.THROTTLED if dig(error, "code") == _EXHAUSTED else FailureKind.BAD_CONFIG
            said = self._secrets.out_of_message(str(dig(error, "message") or error))
            failure = Failure(kind, f"Gemini failed the batch job: {said}")
        output = dig(operation, "metadata", "output") or dig(operation, "response")
        return JobState(
            status=status.lower(),
            ended=status in _ENDED,
            whole=status == "SUCCEEDED",
            cancelled=status == "CANCELLED",
            failure=failure,
            files=[name] if (name := dig(output, "responsesFile")) else [],
            inline=dig(output, "inlinedResponses", "inlinedResponses") or [],
        )

    async def results(self, remote: str, state: JobState) -> AsyncGenerator[BatchItem]:
        for item in state.inline:
            yield _result(next(iter(item.get("metadata", {}).values()), ""), item)
        for name in state.files:
            with gone_when_missing(remote, _missing):
                async with self._sdk() as sdk:
                    content = await sdk.files.download(file=name)
            for item in map(parsed_line, filter(None, (content or b"").splitlines())):
                yield _result(item.get("key", ""), item)

    async def cancel(self, remote: str) -> None:
        with gone_when_missing(remote, _missing):
            async with self._sdk() as sdk:
                await sdk.batches.cancel(name=remote)

    async def clean_up(self, job: str, remote: str | None, files: Sequence[str]) -> None:
        async with self._sdk() as sdk:
            from google.genai.errors import ClientError

            if not files:
                files = [file.name or "" async for file in await sdk.files.list() if file.display_name == job]
            for name in [*files, *filter(None, [remote])]:
                try:
                    await (sdk.batches if name == remote else sdk.files).delete(name=name)
                except ClientError as error:
                    # It is gone already, or is a file of results, which goes with its job.
                    if error.code not in (400, 403, 404):
                        raise


def _missing(failure: Failure) -> bool:
    """Gemini answers 403 for what does not exist. But a job outlives a key or a project that is shut out."""
    shut_out = re.search(r"API.?key|disabled|suspended|billing", failure.message, re.IGNORECASE)
    return failure.status == 404 or (failure.status == 403 and not shut_out)


def _result(name: str, item: Json) -> BatchItem:
    if "response" in item:
        return BatchItem(name, Response(200, {}, json.dumps(item["response"])))
    error = item.get("error") or item.get("status") or {"message": "no result"}
    code = error.get("code", 500)
    return BatchItem(
        name, Response(code if code >= 400 else _HTTP_STATUS.get(code, 500), {}, json.dumps({"error": error}))
    )
