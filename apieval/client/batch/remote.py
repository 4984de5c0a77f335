"""Asking after a run's batch jobs, cancelling them, or giving them up."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from apieval.client.pace.retries import with_retries
from apieval.core.config import RunConfig
from apieval.errors import ApievalError
from apieval.settings.fields import Settings
from apieval.storage.batch_log import LOST, BatchLog
from apieval.storage.model_file import ModelFile
from apieval.storage.run_folder import Run, sole_writer
from apieval_providers.batches import BatchApi, JobState
from apieval_providers.contract import Failure, FailureKind, ModelOptions, Unsupported
from apieval_providers.registry import PROVIDERS
from apieval_providers.wire.http import new_client

_TIMEOUT_S, _ATTEMPTS = 30, 2


def _submitted(run: Run) -> dict[str, str]:
    return {job["job"]: job["remote"] for job in BatchLog(run.path).submitted()}


@asynccontextmanager
async def _api(run: Run) -> AsyncIterator[BatchApi]:
    config, access = RunConfig.from_json(run.record["settings"]), run.record.get("server") or {}
    headers = access.get("headers", {})
    if "config" in access:
        headers = ModelFile(Path(access["config"])).values(access["name"]).get("headers", {})
        headers = Settings(headers=headers).headers
    elif None in headers.values():
        raise ApievalError("The run's headers were written out in its settings, and their values are never stored.")
    options = ModelOptions(
        config.model, config.endpoint, timeout_s=_TIMEOUT_S, key_env=access.get("key_env"), headers=headers
    )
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
        jobs = [job for job in log.unfinished() if job["step"] in ("submitting", "submitted")]
        for job in jobs:
            log.note(job["job"], "collected", status=LOST)
    return len(jobs)


async def states_of(run: Run) -> dict[str, str]:
    states = {}
    async with _api(run) as api:
        for name, remote in _submitted(run).items():
            state = await _state(api, remote)
            states[name] = state.status + (f" ({state.counts})" if state.counts else "")
    return states


async def cancel_all(run: Run) -> int:
    cancelled = 0
    if jobs := _submitted(run):
        async with _api(run) as api:
            for remote in jobs.values():
                if not (await _state(api, remote)).ended:
                    await with_retries(partial(api.cancel, remote), _ATTEMPTS)
                    cancelled += 1
    return cancelled
