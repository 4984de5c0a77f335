"""Who answers a run: a provider, a local server that we may have to start, or a cassette."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

import httpx2

from apieval.benchmarks.question import Benchmark
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.run.cassette import Cassette
from apieval.run.observer import Observer
from apieval.run.serving import serving
from apieval.run.settings import Settings
from apieval.run.setup import Setup, resolve, wish_of
from apieval_providers.base import Provider
from apieval_providers.contract import Unreachable, Unsupported, Wish
from apieval_providers.http import new_client
from apieval_providers.registry import PROVIDERS


@dataclass
class Target:
    provider: Provider
    setup: Setup
    sent: Json
    http: httpx2.AsyncClient | None = None
    # What is known of a local server: its kind and version, and its command if we started it.
    server: Json = field(default_factory=dict)
    cassette: Cassette | None = None

    def connect(self) -> None:
        assert self.http
        self.provider.connect(self.http)


def provider_class(name: str | None) -> type[Provider]:
    if name not in PROVIDERS:
        close = get_close_matches(name or "", PROVIDERS, 1)
        start = f"There is no --provider {name}." if name else "Say whom to ask with --provider."
        raise ApievalError(f"{start} {f'Did you mean {close[0]}? ' if close else ''}It takes {', '.join(PROVIDERS)}.")
    return PROVIDERS[name]


@asynccontextmanager
async def open_target(
    settings: Settings, benchmark: Benchmark, observer: Observer, cassette: Cassette | None = None
) -> AsyncIterator[Target]:
    if cassette:
        setup, recorded = cassette.setup(settings, benchmark), cassette.header["settings"]
        # Only its reading of responses is needed, so today's checks of settings cannot break an old replay.
        reader = provider_class(recorded["provider"])(Wish(model=recorded["model"]))
        yield Target(reader, setup, cassette.header["sent"], cassette=cassette)
        return
    kind = provider_class(settings.provider)
    most_frames = settings.frames or settings.max_frames or (None if settings.fps else benchmark.defaults.get("frames"))
    async with serving(settings, most_frames, observer) as (settings, engine):
        wish = wish_of(settings, benchmark)
        try:
            async with new_client(wish.timeout_s) as http:
                if engine.get("started", True):
                    wish = await _discovered(kind, wish, http, settings.dry_run, observer)
                provider = kind(wish)
                for note in provider.notes:
                    observer.note(note)
                setup = resolve(settings, benchmark, provider, settings.revision)
                server = {"kind": provider.server, "version": wish.report.get("version")} if provider.server else {}
                yield Target(provider, setup, provider.sent, http, server | {k: v for k, v in engine.items() if v})
        except Unsupported as error:
            raise ApievalError(str(error)) from None


async def _discovered(
    kind: type[Provider], wish: Wish, http: httpx2.AsyncClient, dry: bool, observer: Observer
) -> Wish:
    try:
        return await kind.discover(wish, http)
    except Unreachable:
        if not (dry and wish.model):
            raise
    observer.note(f"No server answers, so the estimate takes it to be {wish.server or 'vllm'}.")
    return replace(wish, server=wish.server or "vllm")
