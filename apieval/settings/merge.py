"""Which source of a setting wins. Nothing else knows that order, or which settings displace each other."""

from collections.abc import Iterable
from typing import NamedTuple, get_args

from apieval.core.fields import rivals_of
from apieval.core.spec import Layer, Source
from apieval.files import Json

# The weakest comes first. Of two layers from one source, the later wins.
PRECEDENCE: tuple[Source, ...] = get_args(Source)


class Merged(NamedTuple):
    values: Json
    # Where each value first came from, and the source that gave it this time.
    origins: dict[str, str]
    sources: dict[str, Source]


def merge(layers: Iterable[Layer]) -> Merged:
    winners: dict[str, Layer] = {}
    for layer in sorted(layers, key=lambda layer: PRECEDENCE.index(layer.source)):
        for rival in rivals_of(layer.values):
            winners.pop(rival, None)
        winners |= dict.fromkeys(layer.values, layer)
    return Merged(
        {name: layer.values[name] for name, layer in winners.items()},
        {name: layer.origins.get(name, layer.source) for name, layer in winners.items()},
        {name: layer.source for name, layer in winners.items()},
    )
