"""Reaching a model: a provider, or a local server that may have to be started."""

import shlex
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from dataclasses import replace
from itertools import combinations

import httpx2

from apieval.client.model import Model
from apieval.core import spellings
from apieval.core.external import is_external
from apieval.core.fields import flag
from apieval.core.observer import Observer
from apieval.core.question import Benchmark
from apieval.core.spec import RunSpec
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.local.engines import lacking_consent, planned_report
from apieval.local.launch import Launch
from apieval.local.shared_engine import SharedEngine
from apieval.settings.fitting import fitted, model_options
from apieval.settings.naming import provider_class
from apieval_providers.base import Provider
from apieval_providers.contract import ModelOptions, Unreachable, Unsupported
from apieval_providers.local.server import difference
from apieval_providers.wire.http import new_client


@asynccontextmanager
async def open_model(
    spec: RunSpec,
    benchmark: Benchmark,
    observer: Observer,
    kind: type[Provider] | None = None,
    shared: SharedEngine | None = None,
) -> AsyncIterator[Model]:
    """`kind` stands for --provider, and `shared` keeps an engine that is started for the runs that follow."""
    kind = kind or provider_class(spec.asking.provider)
    facts: Json = {}
    try:
        async with AsyncExitStack() as stack:
            if spec.access.serve:
                shared = shared or await stack.enter_async_context(aclosing(SharedEngine()))
                launch = Launch(spec, kind.self_hosted, shared.needs(spec, benchmark))
                planned = _planned(launch, benchmark, kind, observer)
                if spec.limits.dry_run:
                    starts = f"A real run starts: {shlex.join(launch.command)}"
                    observer.note("\n".join(filter(None, [*planned.provider.notes, starts, lacking_consent(spec)])))
                    yield planned
                    return
                engine = await shared.started(launch, observer)
                spec, facts = launch.pointed_at(engine), engine.facts
            options = model_options(spec, kind.self_hosted)
            http = await stack.enter_async_context(new_client(options.timeout_s))
            first, *others = await _discovered(kind, spec, options, http, observer)
            unfit = _unfit_defaults(kind, first, spec, observer) if is_external(spec.inputs.benchmark) else {}
            spec, provider = spec.changed(**unfit), kind(replace(first, **unfit))
            replicas = [provider.at(replace(other, **unfit)) for other in others]
            provider.concurrency *= 1 + len(replicas)
            config = fitted(spec, benchmark, provider)
            if provider.address:
                addresses = ", ".join(one.address for one in (provider, *replicas))
                observer.note(f"Requests for {provider.model} go to {addresses}")
            for note in provider.notes:
                observer.note(note)
            server = _server_facts(provider, replicas, facts)
            trusted = spec.access.trust_server
            yield Model(provider, config, provider.sent, server, http, replicas=replicas, trusted=trusted)
    except Unsupported as error:
        raise ApievalError(str(error)) from None


@asynccontextmanager
async def open_judge(spec: RunSpec, benchmark: Benchmark, observer: Observer) -> AsyncIterator[Model]:
    """`spec` is the judge's own. It sees text alone, so its keys owe nothing to the benchmark."""
    async with AsyncExitStack() as stack:
        try:
            blank = replace(benchmark, name="judge", questions=[])
            judge = await stack.enter_async_context(open_model(spec, blank, observer))
        except ApievalError as error:
            raise ApievalError(f"--judge: {error}") from None
        yield judge


def _unfit_defaults(kind: type[Provider], options: ModelOptions, spec: RunSpec, observer: Observer) -> Json:
    """The settings of another tool's task that this model cannot take, each as None. No flag could take them away."""
    names = ("top_p", "temperature", "max_output_tokens")
    own = [name for name in names if spec.origins.get(name) == "benchmark" and getattr(options, name) is not None]
    for count in range(len(own) + 1 if own else 0):
        for left_out in combinations(own, count):
            unfit: Json = dict.fromkeys(left_out)
            with suppress(Unsupported):
                provider = kind(replace(options, **unfit))
                kept = set(own) - unfit.keys()
                # The models that take no temperature are those that think unasked.
                thinks = provider.effort != "none" and (provider.effort or "temperature" in unfit)
                if ("top_p" in kept and "top_p" not in provider.sampling) or ("max_output_tokens" in kept and thinks):
                    continue
                for name in unfit:
                    why = "thinks, which needs room" if name == "max_output_tokens" else "does not take it"
                    observer.note(f"The task's {flag(name)} {getattr(options, name)} is left out: the model {why}.")
                return unfit
    return {}


def _planned(launch: Launch, benchmark: Benchmark, kind: type[Provider], observer: Observer) -> Model:
    """An engine takes minutes to start, so the settings are first tried on what it will report."""
    for part, words in launch.protocol_words.items():
        observer.note(f"  applied by the engine: {part} ({shlex.join(words)})")
    spec = launch.pointed_at(None)
    provider = kind(replace(model_options(spec, self_hosted=True), report=planned_report(spec)))
    return Model(provider, fitted(spec, benchmark, provider), provider.sent, trusted=spec.access.trust_server)


def _server_facts(provider: Provider, replicas: list[Provider], of_our_engine: Json) -> Json:
    """None of them is in a key, since ports and nodes change."""
    if not provider.server:
        return {}
    facts: Json = {"kind": provider.server, "version": provider.options.report.get("version")}
    if provider.endpoint and not of_our_engine:
        facts["address"] = provider.endpoint
    if replicas:
        facts["replicas"] = [one.endpoint for one in (provider, *replicas)]
    return facts | {name: fact for name, fact in of_our_engine.items() if fact}


async def _discovered(
    kind: type[Provider], spec: RunSpec, options: ModelOptions, http: httpx2.AsyncClient, observer: Observer
) -> list[ModelOptions]:
    """For each server that answers."""
    addresses, trusted = spellings.listed(spec.access.base_url), spec.access.trust_server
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
        if not (spec.limits.dry_run and options.model):
            raise lost[0][1]
        observer.note(f"No server answers, so the estimate takes it to be {options.server or 'vllm'}.")
        return [replace(options, base_url=addresses[0], server=options.server or "vllm")]
    for address, _ in lost:
        observer.warn(f"No server answers at {address}, so the run goes on without that replica.")
    for other in found[1:]:
        if differing := difference(found[0], other, trusted=trusted):
            raise ApievalError(f"{differing} Repeat --base-url only for servers that were started alike.")
    if trusted and found[0].report.get("vision") is False:
        observer.warn(f"{found[0].model} is loaded without vision.")
        found[0].report["vision"] = None
    return found
