"""OpenAI's Batch API."""

import contextlib
import json
from collections.abc import AsyncGenerator, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from apieval_providers.batches import (
    CLOCK_SKEW_S,
    BatchApi,
    BatchItem,
    JobState,
    SdkFailures,
    gone_when_missing,
    parsed_line,
)
from apieval_providers.contract import Failure, FailureKind, Response
from apieval_providers.credentials import Secrets

if TYPE_CHECKING:
    from openai import AsyncOpenAI


class OpenAIBatches(BatchApi):
    most_items, most_bytes, most_jobs = 50_000, 199_000_000, 50

    def __init__(self, sdk: "AsyncOpenAI", failures: SdkFailures, secrets: Secrets) -> None:
        self._sdk, self._failures, self._secrets = sdk, failures, secrets

    def line(self, name: str, body: bytes) -> bytes:
        return b'{"custom_id":"%b","method":"POST","url":"/v1/responses","body":%b}\n' % (name.encode(), body)

    async def stage(self, job: str, path: Path) -> str:
        with self._failures(), path.open("rb") as file:
            return (await self._sdk.files.create(file=(f"{job}.jsonl", file), purpose="batch")).id

    async def submit(self, job: str, staged: str | None, path: Path) -> str:
        with self._failures():
            made = await self._sdk.batches.create(
                input_file_id=staged or "", endpoint="/v1/responses", completion_window="24h", metadata={"apieval": job}
            )
            return made.id

    async def find(self, job: str, since: float, items: int, known: Collection[str]) -> str | None:
        with self._failures():
            # Newest first, page after page.
            async for batch in self._sdk.batches.list(limit=100):
                if (batch.metadata or {}).get("apieval") == job:
                    return batch.id
                if batch.created_at < since - CLOCK_SKEW_S:
                    break
        return None

    async def poll(self, remote: str) -> JobState:
        with gone_when_missing(remote), self._failures():
            batch = await self._sdk.batches.retrieve(remote)
            failure = None
            if batch.status == "failed":
                errors = (batch.errors and batch.errors.data) or []
                said = "; ".join(f"{error.code}: {error.message}" for error in errors[:3])
                kind = FailureKind.THROTTLED if "token_limit_exceeded" in said else FailureKind.BAD_CONFIG
                failure = Failure(kind, self._secrets.out_of_message(f"OpenAI refused the batch job: {said}"))
            counts = batch.request_counts
        return JobState(
            status=batch.status,
            ended=batch.status in ("completed", "failed", "expired", "cancelled"),
            whole=batch.status == "completed",
            cancelled=batch.status == "cancelled",
            failure=failure,
            files=[name for name in (batch.output_file_id, batch.error_file_id) if name],
            counts=f"{counts.completed + counts.failed} of {counts.total}" if counts else "",
        )

    async def results(self, remote: str, state: JobState) -> AsyncGenerator[BatchItem]:
        for name in state.files:
            with gone_when_missing(remote), self._failures():
                content = (await self._sdk.files.content(name)).content
            for item in map(parsed_line, filter(None, content.splitlines())):
                if response := item.get("response"):
                    yield BatchItem(
                        item["custom_id"], Response(response["status_code"], {}, json.dumps(response["body"]))
                    )
                else:
                    said = self._secrets.out_of_message(f"its batch job says {item.get('error')}")
                    yield BatchItem(item["custom_id"], Failure(FailureKind.TRANSIENT, said))

    async def cancel(self, remote: str) -> None:
        with gone_when_missing(remote), self._failures():
            await self._sdk.batches.cancel(remote)

    async def clean_up(self, job: str, remote: str | None, files: Sequence[str]) -> None:
        import openai

        with self._failures():
            if not files:
                listed = self._sdk.files.list(purpose="batch")
                files = [file.id async for file in listed if file.filename == f"{job}.jsonl"]
            for name in files:
                with contextlib.suppress(openai.NotFoundError):
                    await self._sdk.files.delete(name)
