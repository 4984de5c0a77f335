"""Who answers a run: a provider, a local server that we may have to start, or a cassette."""

import shlex
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

import httpx2

from apieval.core.question import Benchmark
from apieval.core.settings import Settings
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.run.observer import Observer
from apieval.run.resolve import RunConfig, resolve, wish_of
from apieval.serving.launch import Launch
from apieval.storage.cassette import Cassette
from apieval_providers.base import Provider
from apieval_providers.contract import AnswerFormat, Frames, ModelOptions, Request, Unreachable, Unsupported
from apieval_providers.http import new_client
from apieval_providers.local import SGLANG_VIDEO
from apieval_providers.registry import PROVIDERS


@dataclass
class Target:
    provider: Provider
    setup: RunConfig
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
        reader = provider_class(recorded["provider"])(ModelOptions(model=recorded["model"]))
        yield Target(reader, setup, cassette.header["sent"], cassette=cassette)
        return
    kind = provider_class(settings.provider)
    engine: Json = {}
    try:
        async with AsyncExitStack() as stack:
            if settings.serve:
                launch = Launch(settings, _most_frames(settings, benchmark))
                # An engine takes minutes to start, so first try the settings on what it will report.
                planned = launch.settings()
                wish = replace(wish_of(planned, benchmark), report={"video": SGLANG_VIDEO})
                target = _checked_target(kind(wish), planned, benchmark)
                if settings.dry_run:
                    observer.note(
                        "\n".join([*target.provider.notes, f"A real run starts: {shlex.join(launch.command)}"])
                    )
                    yield target
                    return
                settings, engine = await stack.enter_async_context(launch.running(observer))
            wish = wish_of(settings, benchmark)
            http = await stack.enter_async_context(new_client(wish.timeout_s))
            provider = kind(await _discovered(kind, wish, http, settings.dry_run, observer))
            for note in provider.notes:
                observer.note(note)
            target = _checked_target(provider, settings, benchmark)
            yield replace(target, http=http, server=target.server | {k: v for k, v in engine.items() if v})
    except Unsupported as error:
        raise ApievalError(str(error)) from None


def _most_frames(settings: Settings, benchmark: Benchmark) -> int | None:
    return settings.frames or settings.max_frames or (None if settings.fps else benchmark.defaults.get("frames"))


def _checked_target(provider: Provider, settings: Settings, benchmark: Benchmark) -> Target:
    setup = resolve(settings, benchmark, provider, settings.revision)
    _refuse_clashing_fields(provider)
    server = {"kind": provider.server, "version": provider.options.report.get("version")} if provider.server else {}
    return Target(provider, setup, provider.sent, server=server)


def _refuse_clashing_fields(provider: Provider) -> None:
    """Some of our fields go only with media or a constraint. --extra-body must not meet those half-way through."""
    forms = [AnswerFormat("AB"), AnswerFormat("AB", 2)] if provider.options.constrain else [None]
    for form in forms:
        provider.body(Request("", Frames([b""], 1), provider.max_output_tokens, form))


async def _discovered(
    kind: type[Provider], wish: ModelOptions, http: httpx2.AsyncClient, dry: bool, observer: Observer
) -> ModelOptions:
    try:
        return await kind.discover(wish, http)
    except Unreachable:
        if not (dry and wish.model):
            raise
    observer.note(f"No server answers, so the estimate takes it to be {wish.server or 'vllm'}.")
    return replace(wish, server=wish.server or "vllm")
