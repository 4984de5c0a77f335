"""The single steps of a batch job. The runner drives them, and decides what may be repeated."""

import json
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, NamedTuple

from apieval_providers.contract import Failure, FailureKind, Json, Response

# Our clock and the provider's may differ by this much.
CLOCK_SKEW_S = 900


class Unsure(Exception):
    """The provider's list does not show whether a job is ours."""


@dataclass(frozen=True)
class JobState:
    status: str
    ended: bool
    # It ran to its end, so every item should have a result.
    whole: bool = False
    cancelled: bool = False
    # Why the job as a whole failed.
    failure: Failure | None = None
    files: list[str] = field(default_factory=list)
    counts: str = ""
    inline: Sequence[Json] = ()


class BatchItem(NamedTuple):
    name: str
    # As the same request would have got live.
    outcome: Response | Failure


class BatchApi(ABC):
    most_items: ClassVar[int]
    most_bytes: ClassVar[int]
    most_jobs: ClassVar[int]

    @abstractmethod
    def line(self, name: str, body: bytes) -> bytes:
        """One item of a job's file."""

    @abstractmethod
    async def stage(self, job: str, path: Path) -> str | None:
        """Uploads the file, where that is a step of its own. It costs nothing."""

    @abstractmethod
    async def submit(self, job: str, staged: str | None, path: Path) -> str:
        """Returns the provider's name for the job."""

    @abstractmethod
    async def find(self, job: str, since: float, items: int, known: Collection[str]) -> str | None: ...

    @abstractmethod
    async def poll(self, remote: str) -> JobState: ...

    @abstractmethod
    def results(self, remote: str, state: JobState) -> AsyncGenerator[BatchItem]: ...

    @abstractmethod
    async def cancel(self, remote: str) -> None: ...

    @abstractmethod
    async def clean_up(self, job: str, remote: str | None, files: Sequence[str]) -> None:
        """Safe to repeat. It also finds a file that was staged just before a kill."""


@contextmanager
def gone_when_missing(remote: str, missing: Callable[[Failure], bool] = lambda f: f.status == 404) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        if not missing(failure):
            raise
        message = f"The provider no longer has batch job {remote}, or its results (HTTP {failure.status})."
        raise Failure(FailureKind.GONE, message, status=failure.status) from None


def parsed_line(line: str | bytes) -> Json:
    try:
        return dict(json.loads(line))
    except (ValueError, TypeError):
        raise Failure(FailureKind.TRANSIENT, "a job's results were cut off") from None
