"""The life of each batch job, written before and after every step that cannot be taken back."""

from pathlib import Path

from apieval.files import Json, require_format
from apieval.storage.jsonlog import JsonLog
from apieval.storage.run_folder import now

FORMAT = 1
BATCHES = "batches.jsonl"


class BatchLog:
    """A job's `step` goes: planned, submitting, submitted, collected, closed."""

    def __init__(self, run: Path) -> None:
        self._log = JsonLog(run / BATCHES, b'{"format":%d,"job":' % FORMAT)
        self.jobs: dict[str, Json] = {}
        for line in self._log.read_new():
            require_format(line.get("format"), FORMAT, self._log.path)
            self.jobs.setdefault(line["job"], {}).update(line)

    def note(self, job: str, step: str, **facts: object) -> Json:
        line = {"format": FORMAT, "job": job, "step": step, f"{step}_at": now()} | facts
        self._log.append(line, durable=True)
        self.jobs.setdefault(job, {}).update(line)
        return self.jobs[job]

    def unfinished(self) -> list[Json]:
        return [job for job in self.jobs.values() if job["step"] != "closed"]
