"""Reaching the model that answers a run: a provider, or a local server that may have to be started."""

import shlex
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import replace
from difflib import get_close_matches

import httpx2

from apieval.client.model import Model
from apieval.core.observer import Observer
from apieval.core.question import Benchmark
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.local.engines import lacking_consent, planned_report
from apieval.local.launch import Launch
from apieval.run.resolve import model_options, resolve
from apieval.run.shared_engine import SharedEngine
from apieval.settings.fields import Settings
from apieval_providers import registry
from apieval_providers.base import Provider
from apieval_providers.contract import ModelOptions, Unreachable, Unsupported
from apieval_providers.credentials import names_a_variable
from apieval_providers.local.server import difference
from apieval_providers.wire.http import new_client


def provider_class(name: str | None) -> type[Provider]:
    if kind := name and registry.find(name):
        return kind
    close = get_close_matches(name or "", known := registry.names(), 1)
    start = f"There is no --provider {name}." if name else "Say whom to ask with --provider."
    raise ApievalError(f"{start} {f'Did you mean {close[0]}? ' if close else ''}It takes {', '.join(known)}.")


@asynccontextmanager
async def open_model(
    settings: Settings,
    benchmark: Benchmark,
    observer: Observer,
    kind: type[Provider] | None = None,
    shared: SharedEngine | None = None,
) -> AsyncIterator[Model]:
    """`shared` keeps an engine that is started for the runs that follow."""
    kind, facts = kind or provider_class(settings.provider), Json()
    try:
        async with AsyncExitStack() as stack:
            if settings.serve:
                shared = shared or await stack.enter_async_context(aclosing(SharedEngine()))
                launch = Launch(settings, kind.self_hosted, shared.needs(settings, benchmark.defaults))
                # An engine takes minutes to start, so first try the settings on what it will report.
                planned = launch.settings()
                provider = kind(
                    replace(model_options(planned, benchmark.defaults, True), report=planned_report(planned))
                )
                model = Model(
                    provider, resolve(planned, benchmark, provider), provider.sent, trusted=settings.trust_server
                )
                if settings.dry_run:
                    starts = f"A real run starts: {shlex.join(launch.command)}"
                    observer.note("\n".join(filter(None, [*provider.notes, starts, lacking_consent(settings)])))
                    yield model
                    return
                engine = await shared.started(launch, observer)
                settings, facts = launch.settings(engine), engine.facts
            options = model_options(settings, benchmark.defaults, kind.self_hosted)
            http = await stack.enter_async_context(new_client(options.timeout_s))
            first, *others = await _discovered(kind, settings, options, http, observer)
            provider = kind(first)
            replicas = [provider.at(other) for other in others]
            provider.concurrency *= 1 + len(replicas)
            config = resolve(settings, benchmark, provider)
            if provider.address:
                addresses = ", ".join(one.address for one in (provider, *replicas))
                observer.note(f"Requests for {provider.model} go to {addresses}")
            for note in provider.notes:
                observer.note(note)
            server = {"kind": provider.server, "version": first.report.get("version")} if provider.server else {}
            # It is in no key, since ports and nodes change.
            server |= {"address": provider.endpoint} if provider.server and provider.endpoint and not facts else {}
            server |= {"replicas": [one.endpoint for one in (provider, *replicas)]} if replicas else {}
            server |= {name: fact for name, fact in facts.items() if fact} | _access(settings)
            yield Model(provider, config, provider.sent, server, http, replicas=replicas, trusted=settings.trust_server)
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
    kind: type[Provider], settings: Settings, options: ModelOptions, http: httpx2.AsyncClient, observer: Observer
) -> list[ModelOptions]:
    """For each server that answers."""
    addresses = settings.base_url if isinstance(settings.base_url, list) else [settings.base_url]
    if len(addresses) > 1:
        if not kind.self_hosted:
            raise ApievalError(f"Only --provider local has replicas. Give {kind.name} one --base-url.")
        options = replace(options, report={"replicas": addresses})
    found, lost = [], []
    for address in addresses:
        try:
            found.append(await kind.discover(replace(options, base_url=address), http))
        except Unreachable as error:
            lost.append((address, error))
    if not found:
        if not (settings.dry_run and options.model):
            raise lost[0][1]
        observer.note(f"No server answers, so the estimate takes it to be {options.server or 'vllm'}.")
        return [replace(options, base_url=addresses[0], server=options.server or "vllm")]
    for address, _ in lost:
        observer.warn(f"No server answers at {address}, so the run goes on without that replica.")
    for other in found[1:]:
        if differing := difference(found[0], other, trusted=settings.trust_server):
            raise ApievalError(f"{differing} Repeat --base-url only for servers that were started alike.")
    if settings.trust_server and found[0].report.get("vision") is False:
        observer.warn(f"{found[0].model} is loaded without vision.")
        found[0].report["vision"] = None
    return found
