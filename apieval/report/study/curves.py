"""Score against a checkpoint or a setting, with a line for each choice of the other settings."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from apieval.core.config import RENAMED
from apieval.core.records import RunRecord
from apieval.errors import ApievalError
from apieval.report.study.cells import headline_cell
from apieval.report.study.charts import Chart, Dot, Panel, Warn, chance_of, finished, leave_out
from apieval.report.study.columns import columns_of, data_of
from apieval.report.study.privacy import distinct_names
from apieval.report.study.rows import rows_of
from apieval.report.study.run_settings import values_of
from apieval.storage.summaries import Summarised
from apieval.text import natural_order

# A checkpoint is named by one of these.
_CHECKPOINTS = ("weights", "model", "name")
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max", "on")
_NUMBER = re.compile(r"(\d+(?:\.\d+)?(?:[kK](?![a-zA-Z]))?)")
# Settings that change with the one on the axis.
_FOLLOWERS = {"effort": ("max_output_tokens",), "frames": ("fps", "max_frames"), "fps": ("frames",)}
_LABELS = {"weights": "Checkpoint", "fps": "Frames per second", "effort": "Reasoning effort"}
_SETTING_NAMES = {stored: given for given, stored in RENAMED.items()}


class _Place(NamedTuple):
    at: str | float
    # What is left of a checkpoint's name without its number. Each such family has a line.
    family: str = ""


def curve_chart(runs: Sequence[Summarised], x: str | None, warn: Warn) -> Chart:
    runs = finished(runs, warn)
    setting = _setting(runs, x)
    leave_out((run for run in runs if _value(run, setting) is None), f"they have no {_flag_name(setting)}", warn)
    runs = sorted((run for run in runs if _value(run, setting) is not None), key=lambda run: run.record["created"])
    places, labels = _places(runs, setting)
    blank = {setting, *_FOLLOWERS.get(setting, ()), *_in_step(runs, setting)}
    stand_ins = {run.with_record(_on_one_line(run.record, setting, blank, places[run])): run for run in runs}
    columns = columns_of(runs)
    panels = {column: Panel(column.title, labels=labels) for column in columns.values()}
    cells = {run: headline_cell(run, columns[run].metric) for run in runs}
    # With each point as a column, a table's row is a line.
    lines = rows_of(list(stand_ins), lambda stand_in: (columns[stand_ins[stand_in]], places[stand_ins[stand_in]].at))
    if extra := [line.name for line in lines if line.is_extra]:
        warn(f"Runs with the same settings are not merged, and get their own lines: {'; '.join(extra)}")
    for line in lines:
        for run in map(stand_ins.__getitem__, line.runs.values()):
            if score := cells[run].score:
                panels[columns[run]].dots.append(Dot(line.name, places[run].at, score, cells[run].caveats))
    for column, panel in panels.items():
        panel.dots.sort(key=lambda dot: labels.index(dot.at) if isinstance(dot.at, str) else dot.at)
        if (chance := chance_of(cell for run, cell in cells.items() if columns[run] == column)) is not None:
            panel.chance[None] = chance
    numbers = sorted({place.at for place in places.values() if not isinstance(place.at, str)})
    doubling = len(numbers) > 2 and numbers[0] > 0 and numbers[-1] - numbers[-2] >= 3 * (numbers[1] - numbers[0])
    numbered = setting in _CHECKPOINTS and numbers
    label = _word_before_number(places) if numbered else _LABELS.get(setting, setting.replace("_", " ").capitalize())
    series = sorted((line.name for line in lines), key=natural_order)
    return Chart("curve", list(panels.values()), at_label=label, logarithmic=doubling, joined=True, series=series)


def _value(run: Summarised, setting: str) -> Any:
    return run.record.get("name") if setting == "name" else run.record["settings"].get(setting)


def _flag_name(setting: str) -> str:
    return _SETTING_NAMES.get(setting, setting).replace("_", "-")


def _setting(runs: Sequence[Summarised], x: str | None) -> str:
    def varies(name: str) -> bool:
        values = {(data_of(run), repr(value)) for run in runs if (value := _value(run, name)) is not None}
        return len(values) > len({data for data, _ in values})

    names = dict.fromkeys(name for run in runs for name in [*values_of(run), "frames", "fps", "name"])
    varied = [name for name in names if varies(name) and name not in ("endpoint", "probe_seed")]
    if not varied:
        raise ApievalError("A curve needs runs on one benchmark that differ in a checkpoint or a setting.")
    wanted = (x or "").strip().lstrip("-").lower().replace("-", "_")
    checkpoint = next((name for name in _CHECKPOINTS if name in varied), None)
    if wanted in ("checkpoint", "step") and checkpoint:
        return checkpoint
    if (wanted := RENAMED.get(wanted, wanted)) in varied:
        return wanted
    following = {follower for name in varied for follower in _FOLLOWERS.get(name, ()) if follower not in _FOLLOWERS}
    settings = [name for name in varied if name not in {*_CHECKPOINTS, *following, "provider", "server"}]
    if x is None and ((len(settings) == 1 and checkpoint != "weights") or (checkpoint and not settings)):
        return settings[0] if settings else checkpoint or ""
    start = f"--x {x}: these runs do not differ in that." if x is not None else "Say what the curve runs over."
    raise ApievalError(f"{start} --x takes {', '.join(map(_flag_name, varied))}.")


def _in_step(runs: Sequence[Summarised], setting: str) -> list[str]:
    """A checkpoint may be named twice: by its folder as the model, and by a revision."""
    if setting not in _CHECKPOINTS:
        return ["name"]

    def count(*names: str) -> int:
        return len({tuple(_value(run, name) for name in names) for run in runs})

    return ["name", *(name for name in _CHECKPOINTS if count(name) == count(setting) == count(name, setting))]


def _on_one_line(record: RunRecord, setting: str, blank: set[str], place: _Place) -> RunRecord:
    """Without what the axis shows."""
    settings = record["settings"] | dict.fromkeys(blank - {"name"})
    settings["model"] = settings["model"] or ""
    if setting in _CHECKPOINTS:
        settings["model" if "model" in blank else "weights"] = place.family or (
            "checkpoints" if "model" in blank else None
        )
    return record | {"settings": settings, "name": None}


def _places(runs: Sequence[Summarised], setting: str) -> tuple[dict[Summarised, _Place], list[str]]:
    """With the labels in order, unless every run stands at a number."""
    values = {run: _value(run, setting) for run in runs}
    if all(isinstance(value, int | float) and not isinstance(value, bool) for value in values.values()):
        return {run: _Place(value) for run, value in values.items()}, []
    if setting in _CHECKPOINTS:
        short = distinct_names(set(values.values()))
        numbered = _numbered(list(dict.fromkeys(values.values())))
        if len(numbered) == len(short):
            return {run: numbered[value] for run, value in values.items()}, []
        # Such as base, step-100, step-200, final: the others keep the places that the order of the runs gives them.
        by_number = iter(sorted(numbered, key=lambda name: numbered[name].at))
        labels = [short[next(by_number) if name in numbered else name] for name in dict.fromkeys(values.values())]
        return {run: _Place(short[value]) for run, value in values.items()}, labels
    words = {
        run: value if setting == "effort" else values_of(run)[setting].words or "none" for run, value in values.items()
    }
    labels = sorted(set(words.values()), key=natural_order)
    labels.sort(key=lambda label: _EFFORTS.index(label) if label in _EFFORTS else len(_EFFORTS))
    return {run: _Place(label) for run, label in words.items()}, labels


def _numbered(names: Sequence[str]) -> dict[str, _Place]:
    """The names that differ from another in one number, such as step-100 and step-200."""

    def split_at(place: int) -> dict[str, _Place]:
        found = {}
        for name in names:
            if len(parts := _NUMBER.split(name)) >= -place:
                number = float(parts[place].rstrip("kK")) * (1000 if parts[place][-1] in "kK" else 1)
                found[name] = _Place(number, "".join([*parts[:place], "N", *parts[place + 1 :]]))
        families = [family for _, family in found.values()]
        return {name: one for name, one in found.items() if families.count(one.family) > 1}

    most = max(len(_NUMBER.findall(name)) for name in names)
    choices = [split_at(-2 * back) for back in range(1, most + 1)]
    return max(choices, key=lambda found: (len(found), len({one.at for one in found.values()})), default={})


def _word_before_number(places: Mapping[Summarised, _Place]) -> str:
    words = {
        match[1].capitalize()
        for place in places.values()
        if (match := re.search(r"(?i)(step|epoch|iter)\w*?[-_= ]?N", place.family))
    }
    return words.pop().replace("Iter", "Iteration") if len(words) == 1 else "Checkpoint"
