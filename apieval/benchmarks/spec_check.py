"""Checking a description that did not come with apieval. Each message names its key."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from apieval.answers.marking import KINDS
from apieval.benchmarks.adapters import ADAPTERS
from apieval.core import field_checks
from apieval.core.cells import BROKEN_CHARACTER, TABLE_FIELDS
from apieval.core.fields import MEDIA, SETTINGS
from apieval.core.groups import REDUCERS
from apieval.core.question import MACRO, MICRO, NO_PIN
from apieval.errors import ApievalError

# A description may come from a stranger, so it has no say in where keys go, what is spent or what is written.
_DEFAULTS = (
    *(name for name, setting in SETTINGS.items() if setting.about.heading == MEDIA),
    *("effort", "max_output_tokens", "temperature", "constrain", "system", "examples", "strategy", "repeats"),
    *("top_p", "top_k", "sampling_seed", "option_label"),
)


def checked(spec: Any, path: Path) -> Any:
    """The `Spec`, with its defaults as settings take them."""
    if faults := list(_faults(spec)):
        raise ApievalError("\n".join(f"{path}: {fault}." for fault in faults[:10]))
    try:
        typed = field_checks.checked(spec.defaults)
    except ApievalError as error:
        raise ApievalError(f"{path}: `defaults`: {error}") from None
    paths = {name: str(spec.home / value) for name, value in typed.items() if isinstance(value, Path)}
    return replace(spec, defaults=typed | paths)


def _faults(spec: Any) -> Iterator[str]:
    if not (spec.annotations or spec.splits):
        yield '`annotations` is missing. Name the table, as in annotations = "questions.csv"'
    if spec.has_a_table_for_each_task and not spec.tasks:
        yield "`annotations` names a table for each task, so `tasks` must list them"
    if spec.source and spec.source.host == "github" and not (spec.tasks and all(t.sha256 for t in spec.tasks.values())):
        yield "a `source` on github needs `tasks`, each with its table's `sha256`"
    if spec.adapter not in (None, *ADAPTERS):
        yield f"`adapter` must be one of {', '.join(ADAPTERS)}"
    if spec.annotation_source and not spec.source:
        yield "`annotation_source` needs a `source`"
    if any(one and one.host == "github" and one.revision == NO_PIN for one in (spec.source, spec.annotation_source)):
        yield "a source on github needs a `revision`"
    for name in spec.columns.keys() - set(TABLE_FIELDS):
        yield f"`columns.{name}` is not a field. The fields are {', '.join(TABLE_FIELDS)}"
    for name in spec.defaults.keys() - set(_DEFAULTS):
        yield f"`defaults.{name}` is not one of the settings that a benchmark can give: {', '.join(_DEFAULTS)}"
    for name, template in spec.prompts.items():
        if not template.strip() or BROKEN_CHARACTER.search(template):
            yield f"`prompts.{name}` is empty, or holds a broken character"
    options = sorted({name for kind in KINDS.values() for name in kind.known_options()})
    for prefix, part in {"": spec, **{f"tasks.{name}.": task for name, task in spec.tasks.items()}}.items():
        if part.kind not in (None, *KINDS):
            yield f"`{prefix}kind` must be one of {', '.join(KINDS)}"
        for name in part.marking.keys() - set(options):
            yield f"`{prefix}marking.{name}` is not one of {', '.join(options)}"
        if part.frame_rate is not None and not 0 < part.frame_rate < math.inf:
            yield f"`{prefix}frame_rate` must be above 0"
        if prefix and part.prompt and part.prompt not in spec.prompts:
            yield f"`{prefix}prompt` must be a name in `prompts`, and not the template itself"
    if len({metric.name for metric in spec.metrics}) < max(1, len(spec.metrics)):
        yield "`metrics` needs at least one metric, and another name for each"
    for metric in spec.metrics:
        if metric.name in (MACRO.name, MICRO.name) and metric not in (MACRO, MICRO):
            yield f"`metrics`: every score has its own {metric.name}, so give this one another name"
        if metric.reduce not in REDUCERS:
            yield f"`metrics`: the `reduce` of {metric.name} must be one of {', '.join(REDUCERS)}"
        elif metric.reduce != MICRO.reduce and not metric.group:
            yield f"`metrics`: {metric.name} has a `reduce`, so it needs a `group`: video, or a column's name"
        if not all(0 < weight < math.inf for weight in metric.weights.values()):
            yield f"`metrics`: the `weights` of {metric.name} must be above 0"
