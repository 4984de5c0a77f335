"""Anthropic's Message Batches."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import anyio
import httpx2

from apieval_providers.batches import (
    CLOCK_SKEW_S,
    BatchApi,
    BatchItem,
    JobState,
    Unsure,
    gone_when_missing,
    parsed_line,
)
from apieval_providers.contract import Failure, FailureKind, Json, Response
from apieval_providers.wire.failures import status_of
from apieval_providers.wire.http import as_response
from apieval_providers.wire.http_provider import HttpProvider

_OPENING, _CLOSING = b'{"requests":[', b"]}"


class AnthropicBatches(BatchApi):
    most_items, most_bytes, most_jobs = 100_000, 255_000_000, 50

    def __init__(self, provider: HttpProvider, headers: dict[str, str]) -> None:
        self._provider, self._headers = provider, headers

    def line(self, name: str, body: bytes) -> bytes:
        return b',{"custom_id":"%b","params":%b}' % (name.encode(), body)

    async def stage(self, job: str, path: Path) -> None:
        return None

    async def submit(self, job: str, staged: str | None, path: Path) -> str:
        async def chunks() -> AsyncIterator[bytes]:
            yield _OPENING
            async with await anyio.open_file(path, "rb") as file:
                # Past the first item's comma.
                await file.seek(1)
                while chunk := await file.read(2**20):
                    yield chunk
            yield _CLOSING

        length = len(_OPENING) + path.stat().st_size - 1 + len(_CLOSING)
        return str((await self._json("POST", "", {"content-length": str(length)}, content=chunks()))["id"])

    async def find(self, job: str, since: float, items: int, known: Collection[str]) -> str | None:
        """A job has no label here, so only its results can prove that it is ours."""
        running: list[str] = []
        after: Json = {}
        while True:
            page = await self._json("GET", "", params={"limit": 100} | after)
            recent = [
                b for b in page["data"] if datetime.fromisoformat(b["created_at"]).timestamp() > since - CLOCK_SKEW_S
            ]
            for batch in recent:
                if batch["id"] in known or sum(batch["request_counts"].values()) != items:
                    continue
                if batch["processing_status"] != "ended":
                    running.append(batch["id"])
                elif any(item["custom_id"].startswith(job) for item in await self._results(batch["id"])):
                    return str(batch["id"])
            if not page.get("has_more") or len(recent) < len(page["data"]):
                break
            after = {"after_id": page["last_id"]}
        if running:
            raise Unsure(f"{', '.join(running)} may be it, which shows once that has ended")
        return None

    async def poll(self, remote: str) -> JobState:
        with gone_when_missing(remote):
            batch = await self._json("GET", f"/{remote}")
        status, counts = batch["processing_status"], batch["request_counts"]
        return JobState(
            status=status,
            ended=status == "ended",
            whole=status == "ended",
            cancelled=status == "ended" and bool(batch.get("cancel_initiated_at")),
            counts=f"{sum(counts.values()) - counts['processing']} of {sum(counts.values())}",
        )

    async def results(self, remote: str, state: JobState) -> AsyncGenerator[BatchItem]:
        with gone_when_missing(remote):
            items = await self._results(remote)
        for item in items:
            name, result = item["custom_id"], item["result"]
            if result["type"] == "succeeded":
                yield BatchItem(name, Response(200, {}, json.dumps(result["message"])))
            elif result["type"] == "errored":
                error = result["error"].get("error", result["error"])
                yield BatchItem(name, Response(status_of(error, 500), {}, json.dumps({"error": error})))
            else:
                yield BatchItem(name, Failure(FailureKind.TRANSIENT, f"its batch job says {result['type']}"))

    async def cancel(self, remote: str) -> None:
        with gone_when_missing(remote):
            await self._json("POST", f"/{remote}/cancel")

    async def clean_up(self, job: str, remote: str | None, files: Sequence[str]) -> None:
        try:
            if remote:
                await self._request("DELETE", f"/{remote}")
        except Failure as failure:
            if failure.status != 404:
                raise

    async def _results(self, remote: str) -> list[Json]:
        response = await self._request("GET", f"/{remote}/results")
        return [parsed_line(line) for line in response.content.splitlines() if line]

    async def _json(self, method: str, path: str, headers: Json | None = None, **options: Any) -> Json:
        return self._provider.accept(as_response(await self._request(method, path, headers, **options)))

    async def _request(self, method: str, path: str, headers: Json | None = None, **options: Any) -> httpx2.Response:
        url = f"{self._provider.endpoint}/v1/messages/batches{path}"
        return await self._provider.fetch(method, url, headers=self._headers | (headers or {}), **options)
