"""From what the worker measured to what a run keeps: each figure, its scale, and whether it is a mean."""

import re
from collections.abc import Mapping, Sequence
from math import isclose
from statistics import fmean

from apieval.core.external import Figure
from apieval.files import Json

# Tasks round their figures. This is 0.005 points.
_ROUNDING = 5.1e-5
_OVERALL = re.compile("overall|average|avg", re.IGNORECASE)


def figures_of(repeats: Sequence[Mapping[str, Json]], ids: Mapping[str, str]) -> dict[str, Figure]:
    """`repeats` has the worker's metrics for each repeat, and `ids` our name for each of its questions."""
    names = [name for name in repeats[0] if all(name in repeat for repeat in repeats)]
    names.sort(key=lambda name: not _OVERALL.search(name))
    figures = {name: _figure([repeat[name] for repeat in repeats], ids) for name in names}
    if names and len(figures[names[0]]["values"] or ()) != len(ids):
        # Questions are marked by the headline, so it must cover them all.
        figures[names[0]]["values"] = None
    return figures


def _figure(repeats: Sequence[Json], ids: Mapping[str, str]) -> Figure:
    scale, values = _scale(repeats), None
    counted = repeats[0]["singles"].keys()
    if scale and all(repeat["singles"].keys() == counted and _is_mean(repeat, scale) for repeat in repeats):
        values = {ids[number]: [repeat["singles"][number] / scale for repeat in repeats] for number in counted}
    return Figure(figure=fmean(repeat["figure"] for repeat in repeats), scale=scale, values=values)


def _scale(repeats: Sequence[Json]) -> float | None:
    """By the highest figure that was seen. 0.9 alone could be 90% or 0.9%."""
    seen = [value for one in repeats for value in (one["figure"], one["best"], *one["singles"].values())]
    if not repeats[0]["higher_is_better"] or min(seen) < 0:
        return None
    # Nothing but zeros is the same on any scale.
    highest = max(seen) or 1
    return next((scale for scale in (1, 100) if abs(highest / scale - 1) <= _ROUNDING), None)


def _is_mean(metric: Json, scale: float) -> bool:
    values = list(metric["singles"].values())
    return len(values) == metric["questions"] and isclose(fmean(values), metric["figure"], abs_tol=_ROUNDING * scale)
