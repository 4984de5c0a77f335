"""What a model's name stands for: a named model, PROVIDER/MODEL, or a maker's own name."""

from difflib import get_close_matches
from typing import NamedTuple
from urllib.parse import urlsplit

from apieval.errors import ApievalError
from apieval.files import Json
from apieval.settings.model_file import ModelFile
from apieval_providers import registry
from apieval_providers.base import Provider
from apieval_providers.catalogue.names import maker_of
from apieval_providers.contract import ModelOptions, Unsupported


class Named(NamedTuple):
    values: Json
    # Its name in apieval.toml, if it has one.
    name: str | None = None


def provider_class(name: str | None) -> type[Provider]:
    if kind := name and registry.find(name):
        return kind
    close = get_close_matches(name or "", known := registry.names(), 1)
    start = f"There is no --provider {name}." if name else "Say whom to ask with --provider."
    raise ApievalError(f"{start} {f'Did you mean {close[0]}? ' if close else ''}It takes {', '.join(known)}.")


def look_up(name: str, file: ModelFile) -> Named | None:
    plain = _plain(name.strip())
    if not (found := file.find(name)):
        return Named(plain) if plain else None
    values = file.values(found)
    # The file may have come with somebody's repository, and the user means the maker.
    elsewhere = values.keys() & {"base_url", "serve"} and not is_providers_own(
        values["provider"], values.get("base_url")
    )
    if plain and (elsewhere or values["provider"] != plain["provider"]):
        raise ApievalError(
            f"{file.path} names a model {found} that is not asked at {plain['provider']}, though that name always "
            f"means its maker. Rename it there, or give --provider {plain['provider']}."
        )
    return Named(plain | values, found)


def _plain(name: str) -> Json:
    provider, _, model = (part.strip() for part in name.partition("/"))
    if model and provider.lower() in registry.names():
        return {"provider": provider.lower(), "model": model}
    return {"provider": maker, "model": name} if (maker := maker_of(name)) else {}


def is_providers_own(provider: str, address: object) -> bool:
    """Whether requests would go to that host anyway."""
    default = _by_default(provider)
    return bool(default and isinstance(address, str) and urlsplit(address)[:2] == urlsplit(default.endpoint)[:2])


def default_model(provider: str) -> str | None:
    return default.model if (default := _by_default(provider)) else None


def _by_default(provider: str) -> Provider | None:
    """None for one that must be told its model or its address."""
    kind = provider_class(provider)
    try:
        return None if kind.self_hosted else kind(ModelOptions())
    except Unsupported:
        return None
