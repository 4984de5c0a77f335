"""Reaching the model that answers a run: a provider, or a local server that may have to be started."""

import shlex
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from difflib import get_close_matches

import httpx2

from apieval.client.model import Model
from apieval.core.observer import Observer
from apieval.core.question import Benchmark
from apieval.core.settings import Settings
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.run.resolve import fixed_frames, model_options, resolve
from apieval.serving.engines import PLANNED_REPORT
from apieval.serving.launch import Launch
from apieval_providers import registry
from apieval_providers.base import Provider
from apieval_providers.contract import ModelOptions, Unreachable, Unsupported
from apieval_providers.credentials import names_a_variable
from apieval_providers.http import new_client


def provider_class(name: str | None) -> type[Provider]:
    if kind := name and registry.find(name):
        return kind
    close = get_close_matches(name or "", known := registry.names(), 1)
    start = f"There is no --provider {name}." if name else "Say whom to ask with --provider."
    raise ApievalError(f"{start} {f'Did you mean {close[0]}? ' if close else ''}It takes {', '.join(known)}.")


@asynccontextmanager
async def open_model(
    settings: Settings, benchmark: Benchmark, observer: Observer, kind: type[Provider] | None = None
) -> AsyncIterator[Model]:
    kind, engine = kind or provider_class(settings.provider), Json()
    try:
        async with AsyncExitStack() as stack:
            if settings.serve:
                launch = Launch(
                    settings, kind.self_hosted, fixed_frames(settings, benchmark.defaults) or settings.max_frames
                )
                # An engine takes minutes to start, so first try the settings on what it will report.
                planned = launch.settings()
                provider = kind(replace(model_options(planned, benchmark.defaults, True), report=PLANNED_REPORT))
                model = Model(provider, resolve(planned, benchmark, provider), provider.sent)
                if settings.dry_run:
                    observer.note("\n".join([*provider.notes, f"A real run starts: {shlex.join(launch.command)}"]))
                    yield model
                    return
                settings, engine = await stack.enter_async_context(launch.running(observer))
            options = model_options(settings, benchmark.defaults, kind.self_hosted)
            http = await stack.enter_async_context(new_client(options.timeout_s))
            provider = kind(await _discovered(kind, options, http, settings.dry_run, observer))
            config = resolve(settings, benchmark, provider)
            if provider.address:
                observer.note(f"Requests for {provider.model} go to {provider.address}")
            for note in provider.notes:
                observer.note(note)
            server = (
                {"kind": provider.server, "version": provider.options.report.get("version")} if provider.server else {}
            )
            # It is in no key, since ports and nodes change.
            server |= {"address": provider.endpoint} if provider.server and provider.endpoint and not engine else {}
            server |= {name: fact for name, fact in engine.items() if fact}
            yield Model(provider, config, provider.sent, server | _access(settings), http)
    except Unsupported as error:
        raise ApievalError(str(error)) from None


def _access(settings: Settings) -> Json:
    """Where `status` and `cancel` can find the key and the headers again. It holds no secret."""
    headers = {name: value if names_a_variable(value) else None for name, value in settings.headers.items()}
    access: Json = {"key_env": settings.key_env, "headers": headers}
    if None in headers.values() and settings._named_in:
        access |= {"config": str(settings._named_in[0]), "name": settings._named_in[1]}
    return {name: value for name, value in access.items() if value}


async def _discovered(
    kind: type[Provider], options: ModelOptions, http: httpx2.AsyncClient, dry: bool, observer: Observer
) -> ModelOptions:
    try:
        return await kind.discover(options, http)
    except Unreachable:
        if not (dry and options.model):
            raise
    observer.note(f"No server answers, so the estimate takes it to be {options.server or 'vllm'}.")
    return replace(options, server=options.server or "vllm")
