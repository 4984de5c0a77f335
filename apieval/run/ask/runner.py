"""Taking each question through its calls, live or in batch jobs."""

import shlex
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

import anyio

from apieval.client.batch.queue import BatchQueue, Waiting
from apieval.client.checks import JUDGES_OVERRIDE, OVERRIDE
from apieval.client.client import NO_MEMORY, ModelClient
from apieval.client.money.budget import CapReached
from apieval.core.call import Call, Step
from apieval.core.observer import Observer
from apieval.core.rows import JUDGE
from apieval.errors import DownloadFailed, MediaError
from apieval.run.ask.first_questions import ReadVideos, ask_first
from apieval.run.ask.pending import PendingQuestion
from apieval.run.ask.recorder import Recorder
from apieval.run.ask.stopping import StopRules
from apieval.storage.batch_log import BatchLog
from apieval_providers.contract import Failure, FailureKind

# Questions are started this many times the concurrency ahead, so that their media waits on disk.
LOOK_AHEAD, LEAST_AHEAD = 2, 16


class Runner:
    def __init__(
        self,
        clients: Sequence[ModelClient],
        recorder: Recorder,
        rules: StopRules,
        observer: Observer,
        read_videos: ReadVideos = nullcontext,
    ) -> None:
        """The first of `clients` asks the model under test, and the last asks its judge."""
        self._clients, self._client = clients, clients[0]
        self._recorder, self._rules, self._observer = recorder, rules, observer
        self._read_videos = read_videos
        self._ended: set[PendingQuestion] = set()

    async def run(self, questions: Sequence[PendingQuestion], out: Path) -> None:
        client = self._client
        client.progress.spent_usd = client.budget.own.known if client.tariff.prices else None
        if not client.tariff.role:
            client.check.served = next((row["model"] for row, _ in self._recorder.run.rows() if row["model"]), None)
        self._observer.start(client.progress)
        try:
            with client.budget.writing(), client.signal.work():
                # Jobs that are out are collected whatever the tier is now, or their questions would be paid for twice.
                if client.tariff.tier == "batch" or BatchLog(out).unfinished():
                    await self._run_in_batches(questions, out)
                if client.tariff.tier != "batch":
                    await self._run_live([pending for pending in questions if pending not in self._ended])
        finally:
            self._observer.finish()
            for each in self._clients:
                await each.close()
        if left := client.uploads.left_behind:
            self._observer.warn(f"Could not delete {', '.join(left)}. The provider does after 48 hours.")

    async def _run_question(self, pending: PendingQuestion) -> None:
        """One question, from its first call to its ledger row."""
        try:
            async with self._read_videos(pending):
                while call := pending.next_call():
                    if call.model == "judge":
                        self._client.has_answered(pending.question.id, pending.repeat)
                    client = self._clients[-1 if call.model == "judge" else 0]
                    pending.steps.append(await client.ask(call, pending.count_attempt))
        except (Failure, MediaError) as error:
            self._record_failure(pending, error)
        except MemoryError:
            self._record_failure(pending, MediaError(NO_MEMORY))
        else:
            self._record_answer(pending)

    async def _run_live(self, questions: Sequence[PendingQuestion]) -> None:
        client, ahead = self._client, anyio.Semaphore(max(LEAST_AHEAD, self._client.slots.most * LOOK_AHEAD))
        first_calls = {pending: call for pending in questions if (call := pending.next_call())}
        client.expect(first_calls.values())

        async def run_one(pending: PendingQuestion, first: Call) -> None:
            try:
                await self._run_question(pending)
            except CapReached as reached:
                self._rules.at_cap(client.budget, reached.needed_usd)
            except DownloadFailed as error:
                client.signal.stop("download", str(error))
            except OSError as error:
                client.signal.disk_failed(error)
            finally:
                ahead.release()
            await client.done_with(first)

        async with anyio.create_task_group() as watch:
            watch.start_soon(self._rules.watch_for_stall, self._clients)
            try:
                run, read = self._recorder.run, self._read_videos
                await ask_first(first_calls, client, run, read, self._record_answer, self._record_failure)
            except Failure as failure:
                self._rules.ends_the_run(failure)
            except CapReached as reached:
                self._rules.at_cap(client.budget, reached.needed_usd)
            except DownloadFailed as error:
                client.signal.stop("download", str(error))
            except OSError as error:
                client.signal.disk_failed(error)
            async with anyio.create_task_group() as tasks:
                for pending, first in first_calls.items():
                    if pending in self._ended:
                        continue
                    await ahead.acquire()
                    tasks.start_soon(run_one, pending, first)
            watch.cancel_scope.cancel()

    async def _run_in_batches(self, questions: Sequence[PendingQuestion], out: Path) -> None:
        queue, to_judge = BatchQueue(self._client, out, self._observer), list[PendingQuestion]()

        async def judge() -> None:
            """Live, once no job holds its worst case against the cap."""
            waiting, to_judge[:] = list(to_judge), []
            await self._run_live(waiting)

        def advance(pending: PendingQuestion, outcome: Step | Failure | MediaError | None = None) -> None:
            if isinstance(outcome, Exception):
                return self._record_failure(pending, outcome)
            pending.steps += [outcome] if outcome else []
            if not (call := pending.next_call()):
                return self._record_answer(pending)
            if call.model == "judge":
                return to_judge.append(pending)
            return queue.waiting.appendleft(Waiting(call, pending.count_attempt, partial(advance, pending)))

        for pending in reversed(questions):
            advance(pending)
        try:
            await queue.run(judge)
        except CapReached as reached:
            self._rules.at_cap(self._client.budget, reached.needed_usd)
        except Failure as failure:
            if BatchLog(out).unfinished():
                way_out = f"apieval cancel {shlex.quote(str(out))} --abandon"
                failure.message += f"\nIf its batch jobs can never be collected, give them up: {way_out}"
            if not self._rules.ends_the_run(failure):
                self._client.signal.stop("batch", failure.message)
        except OSError as error:
            self._client.signal.disk_failed(error)

    def _record_answer(self, pending: PendingQuestion) -> None:
        self._ended.add(pending)
        self._recorder.record(row := pending.final_row(self._client.model))
        if row["status"] == "failed":
            self._rules.after_failure(Failure(FailureKind.BAD_REQUEST, row["error"] or ""))
        else:
            # They hold the raw responses.
            pending.steps.clear()
            self._rules.after_answer()

    def _record_failure(self, pending: PendingQuestion, error: Failure | MediaError) -> None:
        names = ", ".join(segment.name for segment in pending.question.segments)
        message = str(error) if names in str(error) else f"{names}: {error}"
        failure = error if isinstance(error, Failure) else Failure(FailureKind.BAD_REQUEST, message)
        if (call := pending.next_call()) and call.model == "judge":
            failure = replace(failure, message=JUDGE + failure.message.replace(OVERRIDE, JUDGES_OVERRIDE))
        elif call and call.max_output_tokens > self._client.model.config.max_output_tokens:
            failure = _with_no_more_room(failure, self._client.model.config.max_output_tokens)
        if not self._rules.ends_the_run(failure):
            self._ended.add(pending)
            row = pending.failed_row(self._client.model, failure.message)
            self._recorder.record(row | {"traceback": failure.traceback} if failure.traceback else row)
            # A video that breaks says nothing of the server, or of the other videos.
            if isinstance(error, Failure):
                self._rules.after_failure(failure)


def _with_no_more_room(failure: Failure, first_limit: int) -> Failure:
    """A model may refuse the second output limit, which is no reason to stop asking the other questions."""
    if failure.status not in (400, 422) or failure.kind is FailureKind.QUOTA:
        return failure
    message = (
        f"apieval's default output limit cut the reply, and a higher one was refused: {failure.message} "
        f"To count such a reply as wrong, give --max-output-tokens {first_limit}."
    )
    return replace(failure, kind=FailureKind.BAD_REQUEST, message=message)
