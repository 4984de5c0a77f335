"""The batch runner: the same calls as a live run, sent as jobs that outlive the process."""

import time
import uuid
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import asdict, astuple, dataclass, field
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, TypeVar

import anyio

from apieval.client.retries import with_retries
from apieval.client.session import Session, entry_facts
from apieval.errors import MediaError
from apieval.files import Json
from apieval.media.store import Gone
from apieval.run.forecast import bound_of
from apieval.run.jobs import Call, PendingQuestion
from apieval.storage.batch_log import BatchLog
from apieval.text import plural
from apieval_providers.batches import BatchItem, JobState, Unsure
from apieval_providers.contract import Failure, FailureKind, Tokens, Usage

T = TypeVar("T")
FIRST_POLL_S, LONGEST_POLL_S = 0.5, 60.0
# A job that the provider has taken is in its list by then.
LISTING_DELAY_S = 60.0
# Each try of an item can take a day.
MOST_TRIES = 3
# Smaller jobs, one at a time, let --precision stop between them.
PRECISION_JOB_SIZE = 200


@dataclass
class _Draft:
    name: str = field(default_factory=lambda: f"apieval{uuid.uuid4().hex[:12]}")
    items: dict[str, Json] = field(default_factory=dict)
    usd: float = 0.0
    tokens: int = 0


def _total(usages: Sequence[Usage]) -> Usage:
    return Usage(*map(sum, zip(*map(astuple, usages), strict=True))) if usages else Usage(0, 0)


class BatchRunner:
    def __init__(self, session: Session, out: Path, jobs: Sequence[PendingQuestion]) -> None:
        self._session, self._books, self._budget = session, session.books, session.budget
        self._control, self._api = session.books.control, session.provider.batches
        self._log, self._file = BatchLog(out), out / ".apieval-batch.tmp"
        self._waiting = deque(jobs)
        # The questions that wait for each call that is out.
        self._out: dict[str, list[PendingQuestion]] = {}
        self._tries: Counter[str] = Counter()
        # Lowered when the provider's queue turns a job away.
        self._most_tokens = float("inf")
        self._watched: set[str] = set()

    async def run(self) -> list[PendingQuestion]:
        """Returns the questions that have not been sent."""
        with self._control.work():
            try:
                await self._recover()
                await self._drive()
            except Failure as failure:
                causes = {FailureKind.BAD_CONFIG: "setup", FailureKind.QUOTA: "quota"}
                self._control.stop(causes.get(failure.kind, "batch"), failure.message)  # type: ignore[arg-type]
            except OSError as error:
                self._books.disk_failed(error)
            finally:
                self._file.unlink(missing_ok=True)
        if still_out := len(self._submitted()):
            self._books.observer.note(
                f"The provider still has {plural(still_out, 'batch job')}. The same command collects them."
            )
        return list(self._waiting)

    async def _drive(self) -> None:
        pause = FIRST_POLL_S
        while True:
            while self._session.settings.tier == "batch" and self._has_room() and await self._send_next():
                pause = FIRST_POLL_S
            if not (jobs := self._submitted()):
                return
            self._books.progress.activity = f"{plural(len(jobs), 'batch job')} out"
            await anyio.sleep(pause)
            pause = min(LONGEST_POLL_S, pause * 1.5)
            for job in jobs:
                await self._poll(job)

    def _submitted(self) -> list[Json]:
        return [job for job in self._log.unfinished() if job["step"] == "submitted"]

    def _has_room(self) -> bool:
        alone = self._budget.on_trial or self._session.settings.precision
        return len(self._submitted()) < (1 if alone else self._api.most_jobs) and not self._control.stopped

    async def _retried(self, step: Callable[[], Awaitable[T]]) -> T:
        return await with_retries(step, self._session.settings.attempts, self._session.retried)

    async def _recover(self) -> None:
        for job in self._log.unfinished():
            if job["step"] == "submitting":
                await self._find(job)
            if job["step"] in ("planned", "collected"):
                await self._close(job)
        self._out = {item["key"]: [] for job in self._submitted() for item in job["items"].values()}
        for _ in range(len(self._waiting)):
            question = self._waiting.popleft()
            self._out.get(self._books.steps.call(question).key, self._waiting).append(question)

    async def _send_next(self) -> bool:
        """Whether anything happened that may let another job follow."""
        draft = _Draft()
        with self._file.open("wb") as file:
            await self._fill(draft, file)
        if not draft.items:
            return False
        job = self._log.note(draft.name, "planned", items=draft.items, uploads=self._session.uploads.hand_over())
        priced = self._budget.tariff.prices is not None
        bound = _total([Usage(**item["bound"]) for item in draft.items.values()])
        # Another run on a shared budget may have taken the room meanwhile.
        if self._budget.reserve_job(draft.name, draft.usd if priced else None, bound):
            await self._submit(job)
        if job["step"] == "planned":
            self._requeue(job)
            await self._close(job)
        return True

    async def _fill(self, draft: _Draft, file: BinaryIO) -> None:
        most = (
            1
            if self._budget.on_trial
            else PRECISION_JOB_SIZE
            if self._session.settings.precision
            else self._api.most_items
        )
        # The next few questions are decoded meanwhile, so that every core has work.
        async with anyio.create_task_group() as ahead:
            warmed: set[PendingQuestion] = set()
            while self._waiting and len(draft.items) < most:
                for upcoming in {self._waiting[i] for i in range(min(16, len(self._waiting)))} - warmed:
                    warmed.add(upcoming)
                    ahead.start_soon(self._warm, upcoming)
                question = self._waiting[0]
                try:
                    if not await self._add(draft, file, question):
                        break
                except Gone:
                    continue
                except (MediaError, Failure) as error:
                    self._books.fail(
                        question, error if isinstance(error, Failure) else Failure(FailureKind.BAD_REQUEST, str(error))
                    )
                except OSError as error:
                    self._books.disk_failed(error)
                await anyio.lowlevel.checkpoint()
                self._waiting.popleft()

    async def _warm(self, question: PendingQuestion) -> None:
        try:
            async with self._session.preparer.prepared(question.clips):
                pass
        except (MediaError, Gone, OSError):
            # It is met again, and dealt with, in the question's own turn.
            return

    async def _add(self, draft: _Draft, file: BinaryIO, question: PendingQuestion) -> bool:
        """False if the question must wait for a later job."""
        if self._session.finished_from_cache(question):
            return True
        call = self._books.steps.call(question)
        if call.key in self._out:
            self._out[call.key].append(question)
            return True
        async with self._session.preparer.prepared(question.clips) as media:
            tokens = self._session.tokens(call, media)
            bound = bound_of(tokens, question, self._session.look)
            worst = self._budget.tariff.worst(bound) or 0.0
            queued = draft.tokens + sum(
                item["tokens"][1] for job in self._submitted() for item in job["items"].values()
            )
            if not self._budget.fits(draft.usd + worst):
                if not queued:
                    self._session.stop_at_cap(worst)
                return False
            if queued and queued + tokens.likely > self._most_tokens:
                return False
            body, _ = await self._retried(lambda: self._session.body(question, call, media))
        name = f"{draft.name}-{call.key[:40]}"
        line = self._api.line(name, body)
        if file.tell() + len(line) > self._api.most_bytes:
            if draft.items:
                return False
            raise MediaError(f"its request is over the {self._api.most_bytes / 1e6:.0f} MB that a batch job holds")
        file.write(line)
        facts = {"id": question.question.id, "key": call.key, "fields": call.fields, "media": media.record}
        draft.items[name] = facts | {"tokens": tokens, "bound": asdict(bound), "worst_usd": worst}
        draft.usd, draft.tokens = draft.usd + worst, draft.tokens + tokens.likely
        self._out[call.key] = [question]
        return True

    async def _submit(self, job: Json) -> None:
        """Leaves `job` submitted, or planned if it surely was not."""
        name = job["job"]
        try:
            staged = await self._retried(lambda: self._api.stage(name, self._file))
            self._log.note(name, "submitting", staged=staged)
            with self._control.in_flight():
                remote = await self._api.submit(name, staged, self._file)
                self._log.note(name, "submitted", remote=remote)
                self._watched.add(name)
        except Failure as failure:
            if failure.kind in (FailureKind.TRANSIENT, FailureKind.UPLOAD_GONE) and job["step"] == "submitting":
                # Even the provider's own 500 may come after it has made the job.
                await self._find(job)
            elif job["step"] == "submitting":
                self._log.note(name, "planned")
            if job["step"] == "planned":
                await self._turned_away(job, failure)

    async def _turned_away(self, job: Json, failure: Failure) -> None:
        others = sum(item["tokens"][1] for other in self._submitted() for item in other["items"].values())
        size = sum(item["tokens"][1] for item in job["items"].values())
        if failure.kind is FailureKind.THROTTLED and (others or len(job["items"]) > 1):
            self._most_tokens = others + size / 2
            return
        self._tries["submit"] += 1
        if (
            failure.kind not in (FailureKind.TRANSIENT, FailureKind.THROTTLED)
            or self._tries["submit"] >= self._session.settings.attempts
        ):
            await self._close(job)
            raise failure
        await anyio.sleep(min(LONGEST_POLL_S, failure.wait_s or FIRST_POLL_S * 2 ** self._tries["submit"]))

    async def _find(self, job: Json) -> None:
        """After an uncertain submission. It is sent again only if the provider's list shows that it is not there."""
        since = datetime.fromisoformat(job["submitting_at"]).timestamp()
        known = {other["remote"] for other in self._log.jobs.values() if "remote" in other}
        while True:
            overdue = time.time() - since > LISTING_DELAY_S
            try:
                remote = await self._retried(lambda: self._api.find(job["job"], since, len(job["items"]), known))
            except (Unsure, Failure) as doubt:
                raise Failure(
                    FailureKind.BAD_REQUEST,
                    f"It is not clear whether the provider took batch job {job['job']}: {doubt}. Its cost stays "
                    "reserved and nothing is sent again. Run the same command later.",
                ) from None
            if remote or overdue:
                break
            self._books.progress.activity = "looking for a job that may have been submitted"
            await anyio.sleep(min(5.0, LISTING_DELAY_S / 4))
        if remote:
            self._log.note(job["job"], "submitted", remote=remote)
        else:
            self._log.note(job["job"], "planned")

    async def _poll(self, job: Json) -> None:
        state = await self._retried(lambda: self._api.poll(job["remote"]))
        if state.ended:
            await self._retried(lambda: self._collect(job, state))
            await self._close(job)
            if state.cancelled and job["job"] in self._watched:
                self._control.stop("batch", f"Batch job {job['remote']} was cancelled.")
            if state.failure and state.failure.kind is FailureKind.THROTTLED:
                await self._turned_away(job, state.failure)
            elif state.failure and state.failure.kind is not FailureKind.TRANSIENT:
                raise state.failure
        self._watched.add(job["job"])

    async def _collect(self, job: Json, state: JobState) -> None:
        """Safe to repeat: answers go to the cache, and the job is settled once, at the end."""
        bills: dict[str, tuple[float | None, Usage | None]] = {}
        async with aclosing(self._api.results(job["remote"], state)) as results:
            async for result in results:
                if result.name in job["items"] and result.name not in bills:
                    bills[result.name] = self._take(job["items"][result.name], result)
        for name in job["items"].keys() - bills.keys():
            # Work that a job gave up is not billed. Of a result that a finished job lacks, nobody knows.
            lost = Failure(
                FailureKind.TRANSIENT, f"its batch job ended {state.status} without it", uncertain=state.whole
            )
            free = state.cancelled or (state.failure is not None and state.failure.kind is not FailureKind.TRANSIENT)
            bills[name] = self._take(job["items"][name], BatchItem(name, lost), counts=not free)
        if reservation := self._budget.own.open.get(job["job"]):
            costs, usages = [cost for cost, _ in bills.values()], [usage for _, usage in bills.values() if usage]
            total = sum(cost or 0.0 for cost in costs) if self._budget.tariff.prices else None
            if usages or total:
                self._budget.settle(reservation, total, _total(usages) if usages else None)
        self._session.settled()
        self._log.note(job["job"], "collected", status=state.status, files=state.files)

    def _take(self, item: Json, result: BatchItem, *, counts: bool = True) -> tuple[float | None, Usage | None]:
        """Returns what the item was billed."""
        call, prices = Call(item["key"], item["fields"]), self._budget.tariff.prices
        questions = self._out.pop(call.key, [])
        for question in questions:
            question.attempts += counts
        try:
            if isinstance(result.outcome, Failure):
                raise result.outcome
            raw = self._session.provider.accept(result.outcome)
            reply = self._session.provider.read(raw)
        except Failure as failure:
            self._tries[call.key] += counts
            again = (
                failure.kind in (FailureKind.TRANSIENT, FailureKind.THROTTLED, FailureKind.UPLOAD_GONE)
                and self._tries[call.key] < MOST_TRIES
            )
            for question in questions:
                self._waiting.appendleft(question) if again else self._books.fail(question, failure)
            if failure.usage and prices:
                return prices.cost(failure.usage, "batch"), failure.usage
            return item["worst_usd"] if failure.uncertain else 0.0, None
        # Gemini marks batch results as standard, so the tier is the job's and not the response's.
        cost = prices.cost(reply.usage, "batch") if prices and reply.usage else None
        entry = self._books.store(item["id"], call, raw, **entry_facts(item["media"], cost, None, "batch"))
        self._books.audit(item["media"], Tokens(*item["tokens"]), call.fields["max_output_tokens"], reply)
        if reply.usage:
            self._budget.tariff.learn(Usage(**item["bound"]), reply.usage, None)
        for index, question in enumerate(questions):
            if row := self._books.steps.advance(question, call, entry, reply, cached=index > 0):
                self._books.finish(row)
            else:
                self._waiting.appendleft(question)
        return item["worst_usd"] if cost is None else cost, reply.usage

    def _requeue(self, job: Json) -> None:
        for item in reversed(job["items"].values()):
            self._waiting.extendleft(reversed(self._out.pop(item["key"], [])))

    async def _close(self, job: Json) -> None:
        if job["step"] == "closed":
            return
        if reservation := self._budget.own.open.get(job["job"]):
            self._budget.release(reservation)
        with self._control.in_flight():
            for upload in job["uploads"]:
                await self._session.uploads.delete_remote(upload)
            try:
                files = [*filter(None, [job.get("staged")]), *job.get("files", [])]
                await with_retries(lambda: self._api.clean_up(job["job"], job.get("remote"), files), 3)
            except Failure as failure:
                self._books.observer.warn(f"Files of batch job {job['job']} may remain with the provider: {failure}")
            self._log.note(job["job"], "closed")
