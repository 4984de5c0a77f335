"""`--like`: which protocol a command means, and the settings that it gives."""

from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from apieval.benchmarks import leaderboard
from apieval.benchmarks.spec import defaults_of
from apieval.benchmarks.typed import typed
from apieval.core.fields import SETTINGS, flag, rivals_of
from apieval.core.protocol import Protocol
from apieval.core.spec import Layer
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.settings import protocols
from apieval.settings.merge import Merged
from apieval.settings.protocols import benchmark_named, plain

# As --benchmark, it stands for all that a report has.
PUBLISHED = "published"
# These choose among the rows that one source has for a model and a benchmark.
_VARIANTS = ("split", "subtitles", "effort")
# These belong to a benchmark, so another one does not borrow them.
_NOT_LENT = ("split", "subtitles", "audio", "parser", "prompt", "examples")
_SAMPLING = ("temperature", "top_p", "top_k")


def rows_named(command: Json) -> list[Protocol]:
    """The default comes first."""
    name = command["like"]
    if name.lower().endswith(".toml"):
        return _of_one_model(protocols.read(Path(name).expanduser()), name, command.get("model"))
    every = protocols.shipped()
    if rows := protocols.of_model(name) or [row for row in every if plain(row.title) == plain(name)]:
        return rows
    close = get_close_matches(name, list(dict.fromkeys(row.name for row in every)), 4, 0.4)
    hint = (
        f"Did you mean {' or '.join(map(repr, close))}?" if close else "It also takes a .toml file or a run's folder."
    )
    raise ApievalError(f"--like: no published row is called {name!r}. {hint}")


def _of_one_model(rows: list[Protocol], file: str, model: str | None) -> list[Protocol]:
    if len(names := dict.fromkeys(row.name for row in rows)) == 1:
        return rows
    if own := [row for row in rows if model and plain(model) in (plain(row.name), plain(row.model))]:
        return own
    raise ApievalError(f"{file} has rows for {', '.join(names)}. Choose one with --model.")


def brings_a_provider(command: Json) -> bool:
    return any("provider" in row.settings | row.assumed for row in rows_named(command))


def runs_of_report(command: Json) -> list[Json]:
    """For each figure of the model's default report, the settings that choose it."""
    if "like" not in command:
        raise ApievalError(f"--benchmark {PUBLISHED} needs --like, to say whose report.")
    rows = [row for row in rows_named(command) if row.benchmark]
    if not rows:
        raise ApievalError(f"{command['like']} names no benchmark. Give one with --benchmark.")
    report = [row for row in rows if row.source == rows[0].source]
    runs = []
    for row in report:
        alike = [other for other in report if other.benchmark == row.benchmark]
        varied = [name for name in _VARIANTS if len({other.settings.get(name) for other in alike}) > 1]
        own = {name: row.settings[name] for name in varied if name in row.settings and name not in command}
        runs.append({"benchmark": row.benchmark} | own)
    return runs


def chosen(command: Json, benchmark: str) -> Protocol:
    """`command` has what the user chose. A benchmark with no row borrows the settings of another, and no figure."""
    rows = rows_named(command)
    own = [row for row in rows if _is_for(row, benchmark)]
    if own:
        return closest(own, command)
    usual = leaderboard.BENCHMARK
    if benchmark_named(benchmark) == usual or "media" in defaults_of(benchmark):
        names = ", ".join(dict.fromkeys(row.benchmark for row in rows))
        raise ApievalError(
            f"{rows[0].name} has no published settings for {benchmark}. It has them for {names}. "
            f"Give one of those as --benchmark, or `{PUBLISHED}` for all of its report."
        )
    lender = closest([row for row in rows if row.benchmark == usual] or rows, command)
    return replace(lender, scores={}, settings={n: v for n, v in lender.settings.items() if n not in _NOT_LENT})


def closest(rows: list[Protocol], command: Json) -> Protocol:
    def clashes(row: Protocol) -> int:
        ours, theirs = ({n: _variant(n, of[n]) for n in _VARIANTS if n in of} for of in (command, row.settings))
        return sum(ours[name] != theirs[name] for name in ours.keys() & theirs.keys())

    return min((row for row in rows if row.by == rows[0].by), key=clashes)


def _variant(name: str, value: object) -> object:
    return value != "none" if name == "effort" else value


def kept(record: Mapping[str, Any], benchmark: str) -> Protocol | None:
    """That of a stored run, for a command that resumes or repeats it."""
    if record.get("protocol"):
        row = typed(Protocol, record["protocol"], Path("run.json"))
    elif "protocol" not in record and (name := record.get("like") or record["inputs"].get("like")):
        # Earlier releases stored only the name of a TVBench row.
        row = chosen({"like": name}, leaderboard.BENCHMARK)
    else:
        return None
    return row if _is_for(row, benchmark) else replace(row, scores={})


def _is_for(row: Protocol, benchmark: str) -> bool:
    return not row.benchmark or benchmark_named(row.benchmark) == benchmark_named(benchmark)


def layer_of(protocol: Protocol, command: Json) -> Layer:
    if command.get("serve") and protocol.unservable and "model" not in command:
        raise ApievalError(
            f"--serve cannot start {protocol.name}: {protocol.unservable}. "
            "Start a server for it yourself and give --base-url, or name a checkpoint with --model."
        )
    # A cassette has what was assumed when it was recorded.
    assumed = {} if "replay" in command else _assumed(protocol, command)
    stand_in = {"model": protocol.name} if command.get("dry_run") else {}
    values = stand_in | assumed | protocol.settings
    if "model" not in command and values.get("model", "").startswith("-"):
        raise ApievalError(f"{command['like']}: {values['model']} is not the name of a model.")
    values |= {name: Path(value) for name, value in values.items() if SETTINGS[name].is_path}
    return Layer("protocol", {name: values[name] for name in values if name not in command.get("extra_body", {})})


def _assumed(protocol: Protocol, command: Json) -> Json:
    displaced = rivals_of(protocol.settings)
    # Greedy decoding makes a model that thinks repeat itself.
    if _variant("effort", command.get("effort", "none")) and protocol.settings.get("effort") == "none":
        displaced.update(_SAMPLING)
    checkpoint = {"model": protocol.checkpoint} if protocol.checkpoint and command.get("serve") else {}
    return checkpoint | {name: value for name, value in protocol.assumed.items() if name not in displaced}


def in_flags(values: Mapping[str, Any]) -> str:
    """A setting that has no flag is written as in a file."""

    def words(name: str, value: Any) -> str:
        if SETTINGS[name].about.flag == "none":
            return f"{name}={value}"
        if isinstance(value, bool):
            return flag(name if value else f"no_{name}")
        return f"{flag(name)} {value:g}" if isinstance(value, float) else f"{flag(name)} {value}"

    return " ".join(words(name, value) for name, value in values.items())


def note_on(protocol: Protocol, merged: Merged, benchmark: str) -> str:
    """Where the run's settings come from."""
    names = [*protocol.settings, *protocol.assumed, "model"]
    taken = {name: merged.values[name] for name in names if merged.sources.get(name) == "protocol"}
    published = "published" if _is_for(protocol, benchmark) else f"published for {protocol.benchmark}, and only lent"
    lines = {
        published: in_flags({name: value for name, value in taken.items() if name in protocol.settings}),
        "assumed": in_flags({name: value for name, value in taken.items() if name not in protocol.settings}),
        "apieval cannot apply": "; ".join(protocol.not_applied),
        "--serve cannot start it": protocol.unservable,
    }
    heading = f"Like {protocol.name} ({protocol.described})" if protocol.described else f"Like {protocol.name}"
    return "\n  ".join([heading, *(f"{title}: {text}" for title, text in lines.items() if text)])
