"""Checking a description that did not come with apieval. Each message names its key."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from apieval.answers.marking import KINDS
from apieval.benchmarks.adapters import ADAPTERS
from apieval.core.cells import BROKEN_CHARACTER, FIELDS
from apieval.core.question import MACRO, MICRO
from apieval.core.settings import Settings
from apieval.errors import ApievalError

# These say how the description itself is found and read.
_NOT_DEFAULTS = ("benchmark", "data", "videos", "column", "answers")


def checked(shape: Any, values: Mapping[str, Any], path: Path) -> Any:
    """`values` as a `shape`, which is `Spec`."""
    # Only an adapter of a container passes its configuration on to plain dataclasses.
    adapter = TypeAdapter(list[shape], config=ConfigDict(extra="forbid", coerce_numbers_to_str=True))
    try:
        spec = adapter.validate_python([values])[0]
    except ValidationError as error:
        faults = [_in_words(found, list(shape.__annotations__)) for found in error.errors()]
    else:
        faults = [*_faults(spec), *_faults_of_defaults(spec.defaults)]
    if faults:
        raise ApievalError("\n".join(f"{path}: {fault}." for fault in faults[:10]))
    paths = {
        name: str(spec.home / Path(value).expanduser())
        for name, value in spec.defaults.items()
        if name in Settings.model_fields and "Path" in str(Settings.model_fields[name].annotation)
    }
    return replace(spec, defaults={**spec.defaults, **paths})


def _in_words(error: Any, keys: list[str]) -> str:
    key = ".".join(map(str, error["loc"][1:]))
    if error["type"] == "unexpected_keyword_argument":
        return f"`{key}` is not a key{_suggestion(key, keys)}"
    return f"`{key}`: {error['msg'].removesuffix('.')}"


def _suggestion(name: str, known: list[str]) -> str:
    return "".join(f"; did you mean `{close}`" for close in get_close_matches(name, known, 1))


def _faults(spec: Any) -> Iterator[str]:
    if not spec.annotations:
        yield '`annotations` is missing. Name the table, as in annotations = "questions.csv"'
    if spec.has_a_table_for_each_task and not spec.tasks:
        yield "`annotations` names a table for each task, so `tasks` must list them"
    if spec.source and spec.source.host == "github" and not (spec.tasks and all(t.sha256 for t in spec.tasks.values())):
        yield "a `source` on github needs `tasks`, each with its table's `sha256`"
    if spec.adapter not in (None, *ADAPTERS):
        yield f"`adapter` must be one of {', '.join(ADAPTERS)}"
    for name in spec.columns.keys() - set(FIELDS):
        yield f"`columns.{name}` is not a field. The fields are {', '.join(FIELDS)}"
    for name, template in spec.prompts.items():
        if not template.strip() or BROKEN_CHARACTER.search(template):
            yield f"`prompts.{name}` is empty, or holds a broken character"
    for prefix, part in {"": spec, **{f"tasks.{name}.": task for name, task in spec.tasks.items()}}.items():
        if part.kind not in (None, *KINDS):
            yield f"`{prefix}kind` must be one of {', '.join(KINDS)}"
        if part.frame_rate is not None and not 0 < part.frame_rate < math.inf:
            yield f"`{prefix}frame_rate` must be above 0"
        if prefix and part.prompt and part.prompt not in spec.prompts:
            yield f"`{prefix}prompt` must be a name in `prompts`, and not the template itself"
    if len({metric.name for metric in spec.metrics}) < max(1, len(spec.metrics)):
        yield "`metrics` needs at least one metric, and another name for each"
    for metric in spec.metrics:
        if metric.name in (MACRO.name, MICRO.name) and metric not in (MACRO, MICRO):
            yield f"`metrics`: every score has its own {metric.name}, so give this one another name"
        if not all(0 < weight < math.inf for weight in metric.weights.values()):
            yield f"`metrics`: the `weights` of {metric.name} must be above 0"


def _faults_of_defaults(defaults: Mapping[str, Any]) -> Iterator[str]:
    settings = [name for name in Settings.model_fields if name not in _NOT_DEFAULTS]
    for name, value in defaults.items():
        if name == "spacing":
            if value not in ("middles", "ends"):
                yield "`defaults.spacing` must be middles or ends"
        elif name not in settings:
            yield f"`defaults.{name}` is not a setting that a benchmark can give{_suggestion(name, settings)}"
        else:
            try:
                TypeAdapter(Settings.model_fields[name].rebuild_annotation()).validate_python(value)
            except ValidationError as error:
                yield f"`defaults.{name}`: {error.errors()[0]['msg']}"
