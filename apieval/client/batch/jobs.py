"""One batch job's dealings with the provider: submit it once, find it after a doubt, and clean up after it."""

import time
from collections.abc import Awaitable, Callable
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import anyio

from apieval.client.client import ModelClient
from apieval.client.money.tariff import Bill
from apieval.client.pace.retries import with_retries
from apieval.core.observer import Observer
from apieval.storage.batch_log import LOST, BatchLog, Job
from apieval_providers.batches import Unsure
from apieval_providers.contract import Failure, FailureKind

T = TypeVar("T")
# A job that the provider has taken is in its list by then.
LISTING_DELAY_S = 60.0


class BatchJobs:
    def __init__(self, client: ModelClient, out: Path, observer: Observer) -> None:
        self._client, self._out, self._observer = client, out, observer
        self.api, self.log = client.model.provider.batches, BatchLog(out)

    async def retried(self, step: Callable[[], Awaitable[T]]) -> T:
        return await with_retries(step, self._client.spec.limits.attempts, self._client.retried)

    async def recover(self) -> None:
        """Leaves every job of an earlier process submitted or closed."""
        for job in self.log.unfinished():
            if job["step"] == "submitting":
                await self._find(job)
            if job["step"] in ("planned", "collected"):
                await self.close(job)

    async def submit(self, job: Job, file: Path) -> Failure | None:
        """Returns why the provider surely did not take it, if it did not."""
        name = job["job"]
        self._client.cache.note_job(name, self._out, (item["key"] for item in job["items"].values()))
        try:
            staged = await self.retried(lambda: self.api.stage(name, file))
            self.log.note(name, "submitting", staged=staged)
            with self._client.signal.in_flight():
                self.log.note(name, "submitted", remote=await self.api.submit(name, staged, file))
        except Failure as failure:
            if failure.kind in (FailureKind.TRANSIENT, FailureKind.UPLOAD_GONE) and job["step"] == "submitting":
                # Even the provider's own 500 may come after it has made the job.
                await self._find(job)
            elif job["step"] == "submitting":
                self.log.note(name, "planned")
            return failure if job["step"] == "planned" else None
        return None

    async def _find(self, job: Job) -> None:
        """After an uncertain submission. It is sent again only if the provider's list shows that it is not there."""
        since = datetime.fromisoformat(job["submitting_at"]).timestamp()
        known = {other["remote"] for other in self.log.jobs.values() if "remote" in other}
        while True:
            overdue = time.time() - since > LISTING_DELAY_S
            try:
                remote = await self.retried(lambda: self.api.find(job["job"], since, len(job["items"]), known))
            except (Unsure, Failure) as doubt:
                raise Failure(
                    FailureKind.BAD_REQUEST,
                    f"It is not clear whether the provider took batch job {job['job']}: {doubt}. Its cost stays "
                    "reserved and nothing is sent again. Run the same command later.",
                ) from None
            if remote or overdue:
                break
            self._client.progress.activity = "looking for a job that may have been submitted"
            await anyio.sleep(min(5.0, LISTING_DELAY_S / 4))
        if remote:
            self.log.note(job["job"], "submitted", remote=remote)
        else:
            self.log.note(job["job"], "planned")

    async def close(self, job: Job) -> None:
        if job["step"] == "closed":
            return
        if reservation := self._client.budget.own.open.get(job["job"]):
            lost = Bill(reservation["usd"], unknown=True) if job.get("status") == LOST else Bill()
            self._client.settle(reservation, lost)
        with self._client.signal.in_flight():
            for upload in job["uploads"]:
                await self._client.uploads.delete_remote(upload)
            try:
                files = [*filter(None, [job.get("staged")]), *job.get("files", [])]
                await with_retries(lambda: self.api.clean_up(job["job"], job.get("remote"), files), 3)
            except Failure as failure:
                self._observer.warn(f"Files of batch job {job['job']} may remain with the provider: {failure}")
            self._client.cache.forget_job(job["job"])
            self.log.note(job["job"], "closed")
