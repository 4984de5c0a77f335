"""A few tiny requests that show whether a model gets, and obeys, what a run would send."""

import tempfile
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path

from apieval.benchmarks.load import load
from apieval.client.client import ModelClient
from apieval.client.money.budget import Budget
from apieval.client.money.tariff import Tariff
from apieval.client.pace.stop import StopSignal
from apieval.core.observer import Observer, Progress
from apieval.core.spec import RunSpec
from apieval.errors import ApievalError
from apieval.media.store.videos import Videos
from apieval.run.connect import open_model
from apieval.run.diagnosis import MANY_FRAMES, Diagnosis, Finding
from apieval.storage.cache import ResponseCache
from apieval.text import usd


async def examine(spec: RunSpec, observer: Observer) -> AsyncIterator[Finding]:
    if spec.paths.replay or spec.limits.dry_run:
        raise ApievalError("doctor asks a live model. Leave out --replay and --dry-run.")
    for note in spec.notes:
        observer.note(note)
    # The run's own data is not needed, only what its benchmark has added to the settings.
    demo = load("demo")
    plain = spec.changed(prompt=None, system=None, examples=None, probe=None, constrain=False)
    plain = plain.changed(subtitles=False, tier="standard", attempts=min(3, spec.limits.attempts), budget=None)
    if spec.asking.strategy == "agentic":
        # No count of that mode shows what arrived.
        plain = plain.changed(strategy="direct")
    # A few tiny requests need no default cap, and so no price.
    plain = replace(plain.with_limits(yes=True), earlier=None)
    with tempfile.TemporaryDirectory(prefix="apieval-") as name:
        scratch = Path(name)
        async with (
            open_model(plain, demo, observer) as model,
            Videos.open(scratch, spec.limits.decode_timeout) as videos,
        ):
            model.connect()
            config = model.config
            tariff = Tariff(plain, model.provider)
            budget = Budget(scratch, plain, tariff)
            # Labels and tiny sizes would blur the token counts, and no server has a part in them.
            bare = replace(
                config, timestamps=False, size=None, max_pixels=None, patch=None, spacing="middles", frames=None
            )
            bare = replace(
                bare,
                audio=False,
                fps_rule=None,
                fps=min(config.fps or 2, model.media.max_rate or 2, 2),
                max_frames=MANY_FRAMES,
            )
            parts = (tariff, budget, ResponseCache(scratch), videos, StopSignal(), Progress())
            client = ModelClient(replace(model, config=bare, trusted=True), plain, *parts)
            try:
                with budget.writing():
                    most = config.frames or config.max_frames or MANY_FRAMES
                    async for finding in Diagnosis(client, videos, scratch, spec.asking, most).findings():
                        yield finding
            finally:
                await client.close()
            if tariff.prices:
                observer.note(f"These checks cost {usd(budget.own.committed)}.")
