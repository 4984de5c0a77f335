from collections.abc import Iterator, Sequence
from dataclasses import asdict

from apieval.benchmarks.catalogue import Listed, listed
from apieval.benchmarks.names import not_found
from apieval.benchmarks.spec import described, installed
from apieval.cli.main import OK
from apieval.cli.terminal import JsonFlag, complain, show, show_json
from apieval.errors import ApievalError
from apieval.report.text.table import Table, to_terminal

_UNKNOWN, _UNCHECKED = "unknown", "no published replies"


def benchmarks(name: str | None = None, /, *, json: JsonFlag = False) -> int:
    """List the benchmarks, with their size, terms and headline, and whether their data is here.

    Args:
        name: Show this one's tasks, splits and default settings.
    """
    found = []
    for one in [name] if name else installed():
        try:
            if (spec := described(one)) is None:
                raise ApievalError(not_found(one))
            found.append(listed(spec, one))
        except ApievalError as error:
            if name:
                raise
            complain(str(error), "Warning")
    if json:
        show_json({"benchmarks": list(map(asdict, found))})
    else:
        show("\n".join(_details(found[0]) if name else _overview(found)))
    return OK


def _count(questions: int | None) -> str:
    return f"{questions:,}" if questions else _UNKNOWN


def _size(one: Listed) -> str:
    if not one.gigabytes:
        return _UNKNOWN if one.source else "none"
    return f"over {one.gigabytes:g} GB" if one.larger else f"{one.gigabytes:g} GB"


def _terms(one: Listed) -> str:
    terms = one.terms or _UNKNOWN
    return f"{terms}; gated" if one.gated else terms


def _overview(found: Sequence[Listed]) -> Iterator[str]:
    rows = [[one.name, _count(one.questions), _size(one), one.headline, one.data] for one in found]
    yield to_terminal(Table(["benchmark", "questions", "download", "headline", "data here"], rows, left=[0, 3, 4]))
    yield ""
    rows = [[one.name, _terms(one), one.checked_against or _UNCHECKED] for one in found]
    yield to_terminal(Table(["benchmark", "terms", "scorer checked against"], rows, left=[0, 1, 2]))
    yield "\nTasks and splits: apieval benchmarks NAME. Download: apieval data fetch NAME."


def _splits(one: Listed) -> Iterator[str]:
    for place, (name, split) in enumerate(one.splits.items()):
        facts = [_count(split["questions"])]
        if place == 0:
            facts.append("the default")
        if not split["labelled"]:
            facts.append("no labels")
        yield f"{name} ({', '.join(facts)})"


def _details(one: Listed) -> Iterator[str]:
    facts = {
        "Questions": _count(one.questions),
        "Splits": ", ".join(_splits(one)),
        "Headline": one.headline,
        "Scorer checked against": one.checked_against or _UNCHECKED,
        "Default settings": ", ".join(f"{name} = {str(value).lower()}" for name, value in one.defaults.items()),
        "Subtitles": "with --subtitles" if one.has_subtitles and not one.defaults.get("subtitles") else "",
        "Terms": _terms(one),
        "Download": one.source and f"{_size(one)}, from {one.source}",
        "Pinned revision": one.revision,
        "Data here": f"{one.data}, in {one.folder}" if one.folder else one.data,
    }
    yield f"{one.title} (--benchmark {one.name})"
    yield from (f"  {name}: {value}" for name, value in facts.items() if value)
    yield ""
    yield to_terminal(Table(["task", "questions"], [[name, _count(count)] for name, count in one.tasks.items()]))
