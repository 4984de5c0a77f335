"""Asking after a run's batch jobs, cancelling them, or giving them up."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from apieval.client.pace.retries import with_retries
from apieval.core.config import RunConfig
from apieval.core.spellings import listed
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.settings.resolve import access_to
from apieval.storage.batch_log import LOST, BatchLog
from apieval.storage.run_folder import Run, sole_writer
from apieval_providers.batches import BatchApi, JobState
from apieval_providers.contract import Failure, FailureKind, ModelOptions, Unsupported
from apieval_providers.registry import PROVIDERS
from apieval_providers.wire.http import new_client

_TIMEOUT_S, _ATTEMPTS = 30, 2


def _submitted(run: Run) -> dict[str, str]:
    return {job["job"]: job["remote"] for job in BatchLog(run.path).submitted()}


@asynccontextmanager
async def _api(run: Run, command: Json) -> AsyncIterator[BatchApi]:
    """`command` has the settings for access that a folder may not choose."""
    config = RunConfig.from_json(run.record["settings"])
    access = access_to(run.record, command, run.path)
    address = next(iter(listed(access.base_url or [])), None)
    options = ModelOptions(config.model, address, timeout_s=_TIMEOUT_S, key_env=access.key_env, headers=access.headers)
    try:
        provider = PROVIDERS[config.provider](options)
        async with new_client(_TIMEOUT_S) as http:
            provider.connect(http)
            yield provider.batches
    except (Unsupported, Failure) as error:
        raise ApievalError(str(error)) from None


async def _state(api: BatchApi, remote: str) -> JobState:
    try:
        return await with_retries(partial(api.poll, remote), _ATTEMPTS)
    except Failure as failure:
        if failure.kind is FailureKind.GONE:
            return JobState("gone from the provider", ended=True)
        raise


def abandon_all(run: Run) -> int:
    """The run's next start counts their cost at its worst, and asks their questions again."""
    with sole_writer(run.path):
        log = BatchLog(run.path)
        jobs = [job for job in log.unfinished() if log.is_out(job["job"])]
        for job in jobs:
            log.note(job["job"], "collected", status=LOST)
    return len(jobs)


async def states_of(run: Run) -> dict[str, str]:
    states = {}
    async with _api(run, {}) as api:
        for name, remote in _submitted(run).items():
            state = await _state(api, remote)
            states[name] = state.status + (f" ({state.counts})" if state.counts else "")
    return states


async def cancel_all(run: Run, command: Json) -> int:
    cancelled = 0
    if jobs := _submitted(run):
        async with _api(run, command) as api:
            for remote in jobs.values():
                if not (await _state(api, remote)).ended:
                    await with_retries(partial(api.cancel, remote), _ATTEMPTS)
                    cancelled += 1
    return cancelled
