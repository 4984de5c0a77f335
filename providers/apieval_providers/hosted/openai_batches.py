"""OpenAI's Batch API."""

import json
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Any

import httpx2

from apieval_providers.batches import CLOCK_SKEW_S, BatchApi, BatchItem, JobState, gone_when_missing, parsed_line
from apieval_providers.contract import Failure, FailureKind, Json, Response
from apieval_providers.credentials import Secrets
from apieval_providers.json_values import dig, parsed

_AS_A_FORM = {"headers": {"Content-Type": "multipart/form-data"}}


class OpenAIBatches(BatchApi):
    most_items, most_bytes, most_jobs = 50_000, 199_000_000, 50

    def __init__(self, call: Callable[..., Awaitable[httpx2.Response]], secrets: Secrets) -> None:
        """`call` takes the SDK's method, a path and its arguments. It raises `Failure` unless the request succeeds."""
        self._call, self._secrets = call, secrets

    def line(self, name: str, body: bytes) -> bytes:
        return b'{"custom_id":"%b","method":"POST","url":"/v1/responses","body":%b}\n' % (name.encode(), body)

    async def stage(self, job: str, path: Path) -> str:
        with path.open("rb") as file:
            form = {"files": [("file", (f"{job}.jsonl", file))], "body": {"purpose": "batch"}, "options": _AS_A_FORM}
            return str((await self._object("post", "/files", "id", **form))["id"])

    async def submit(self, job: str, staged: str | None, path: Path) -> str:
        batch = {"input_file_id": staged, "endpoint": "/v1/responses", "completion_window": "24h"}
        return str((await self._object("post", "/batches", "id", body=batch | {"metadata": {"apieval": job}}))["id"])

    async def find(self, job: str, since: float, items: int, known: Collection[str]) -> str | None:
        # Newest first.
        async with aclosing(self._listed("/batches", limit=100)) as batches:
            async for batch in batches:
                if dig(batch, "metadata", "apieval") == job:
                    return str(batch["id"])
                if (batch.get("created_at") or since) < since - CLOCK_SKEW_S:
                    break
        return None

    async def poll(self, remote: str) -> JobState:
        with gone_when_missing(remote):
            batch = await self._object("get", f"/batches/{remote}", "status")
        status, failure = str(batch["status"]), None
        if status == "failed":
            errors = dig(batch, "errors", "data") or []
            said = "; ".join(f"{dig(error, 'code')}: {dig(error, 'message')}" for error in errors[:3])
            kind = FailureKind.THROTTLED if "token_limit_exceeded" in said else FailureKind.BAD_CONFIG
            failure = Failure(kind, self._secrets.out_of_message(f"OpenAI refused the batch job: {said}"))
        done, failed, total = (dig(batch, "request_counts", name) or 0 for name in ("completed", "failed", "total"))
        return JobState(
            status=status,
            ended=status in ("completed", "failed", "expired", "cancelled"),
            # An expired job lists what it gave up in its file of errors.
            whole=status in ("completed", "expired"),
            cancelled=status == "cancelled",
            failure=failure,
            files=[name for name in (batch.get("output_file_id"), batch.get("error_file_id")) if name],
            counts=f"{done + failed} of {total}" if total else "",
        )

    async def results(self, remote: str, state: JobState) -> AsyncGenerator[BatchItem]:
        for name in state.files:
            with gone_when_missing(remote):
                content = (await self._call("get", f"/files/{name}/content")).content
            for item in map(parsed_line, filter(None, content.splitlines())):
                if response := item.get("response"):
                    yield BatchItem(
                        item["custom_id"], Response(response["status_code"], {}, json.dumps(response["body"]))
                    )
                else:
                    said = self._secrets.out_of_message(f"its batch job says {item.get('error')}")
                    yield BatchItem(item["custom_id"], Failure(FailureKind.TRANSIENT, said))

    async def cancel(self, remote: str) -> None:
        with gone_when_missing(remote):
            await self._call("post", f"/batches/{remote}/cancel")

    async def clean_up(self, job: str, remote: str | None, files: Sequence[str]) -> None:
        if not files:
            listed = self._listed("/files", purpose="batch")
            files = [file["id"] async for file in listed if file.get("filename") == f"{job}.jsonl"]
        for name in files:
            try:
                await self._call("delete", f"/files/{name}")
            except Failure as failure:
                if failure.status != 404:
                    raise

    async def _object(self, method: str, path: str, needed: str, **content: Any) -> Json:
        found = parsed((await self._call(method, path, **content)).text)
        if not isinstance(found, dict) or found.get(needed) is None:
            raise Failure(FailureKind.TRANSIENT, f"no complete response (it lacks `{needed}`)", uncertain=True)
        return found

    async def _listed(self, path: str, **query: object) -> AsyncGenerator[Json]:
        while True:
            page = await self._object("get", path, "data", options={"params": query})
            items = [item for item in page["data"] if dig(item, "id")]
            for item in items:
                yield item
            if not items or page.get("has_more") is False:
                return
            query["after"] = items[-1]["id"]
