"""The life of each batch job, written before and after every step that cannot be taken back."""

from pathlib import Path
from typing import Literal, TypedDict, Unpack, cast

from apieval.core.rows import RequestRecord
from apieval.files import now, require_format
from apieval.storage.jsonlog import JsonLog

FORMAT = 1
BATCHES = "batches.jsonl"
# The status of a job whose results cannot be had, and whose bill is therefore unknown.
LOST = "lost"
JobStep = Literal["planned", "submitting", "submitted", "collected", "closed"]


class JobFacts(TypedDict, total=False):
    items: dict[str, RequestRecord]
    # The provider's names for the job's videos, its file of requests, the job itself and its files of results.
    uploads: list[str]
    staged: str | None
    remote: str
    files: list[str]
    status: str


class Job(JobFacts, total=False):
    job: str
    step: JobStep
    submitting_at: str


class BatchLog:
    def __init__(self, run: Path) -> None:
        self._log = JsonLog[Job](run / BATCHES, b'{"format":%d,"job":' % FORMAT)
        self.jobs: dict[str, Job] = {}
        for line in self._log.read_new():
            require_format(line.get("format"), FORMAT, self._log.path)
            self.jobs.setdefault(line["job"], {}).update(line)

    def note(self, job: str, step: JobStep, **facts: Unpack[JobFacts]) -> Job:
        line = cast(Job, {"format": FORMAT, "job": job, "step": step, f"{step}_at": now()} | facts)
        self._log.append(line, durable=True)
        self.jobs.setdefault(job, {}).update(line)
        return self.jobs[job]

    def unfinished(self) -> list[Job]:
        return [job for job in self.jobs.values() if job["step"] != "closed"]

    def is_out(self, job: str) -> bool:
        """Whether the provider has, or may have, results that are not collected."""
        return self.jobs.get(job, {}).get("step") in ("submitting", "submitted")

    def submitted(self) -> list[Job]:
        return [job for job in self.jobs.values() if job["step"] == "submitted"]
