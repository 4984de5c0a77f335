"""Scores and comparisons as tables."""

import math
from collections.abc import Mapping, Sequence

from apieval.benchmarks.spec import spec_of
from apieval.core.cells import NUMBER
from apieval.core.records import RunRecord
from apieval.report.table import Table
from apieval.scoring.compare import Comparison, Paired
from apieval.scoring.score import Score, TaskScore
from apieval.text import p_value, percent, plural, span, spent

_NOT_A_CHOICE = ("unparsed", "truncated", "refused", "failed", "not_attempted")
_SAME = "same if reversed"
# For a table of probes that would not fit the terminal otherwise.
_SHORT_NAMES = {"text-only": "text", "single-frame": "frame", "rotate-options": "rotate", _SAME: "same"}
_TERMINAL_COLUMNS = 80


def levels_of(score: Score, record: RunRecord) -> dict[str, list[TaskScore | None]]:
    """L1 and L2 of each family of tasks. Empty unless the benchmark's description tags its tasks so."""
    levels: dict[str, list[TaskScore | None]] = {}
    for name, task in spec_of(record["benchmark"]).tasks.items():
        if "family" in task.tags and name in score.tasks:
            levels.setdefault(task.tags["family"], [None, None])[int(task.tags["level"]) - 1] = score.tasks[name]
    return levels


def chance(value: float | None) -> str:
    return "<0.01" if value is not None and value < 0.005 else percent(value)


def score_table(score: Score, record: RunRecord, *, flat: bool = False) -> Table:
    levels = levels_of(score, record)
    table = _by_level(score, levels) if levels and not flat else _by_task(score)
    table.notes = [*_summary_lines(score, bool(levels)), *score.notes]
    return table


def _by_task(score: Score) -> Table:
    sequences = any(task.om is not None for task in score.tasks.values())
    extra = ["PM", "LM", "OM"] if sequences else []
    rows = []
    for name, task in score.tasks.items():
        count = f"{task.correct}/{task.total}"
        if task.scored < task.total:
            count = f"{task.correct}/{task.scored} of {task.total}"
        partial = [percent(task.pm), percent(task.lm), percent(task.om)] if sequences else []
        rows.append([name, count, percent(task.accuracy), span(task.low, task.high), chance(task.chance), *partial])
    tasks = list(score.tasks.values())
    right, total = sum(task.correct for task in tasks), sum(task.total for task in tasks)
    numbers = [_numbers(task.correct, task.total, task.low, task.high) for task in tasks]
    footer = []
    for name, interval in score.metrics.items():
        cells = [
            percent(interval.value),
            span(interval.low, interval.high),
            chance((score.chance or {}).get(name) or None),
        ]
        footer.append([name, f"{right}/{total}" if name == "micro" else "", *cells, *[""] * len(extra)])
        counts = (right, total) if name == "micro" else (None, None)
        numbers.append(_numbers(counts[0], counts[1], interval.low, interval.high))
    label = "score" if _has_partial_credit(score) else "EM" if sequences else "accuracy"
    header = ["task", "correct", label, "95% interval", "chance", *extra]
    return Table(header, rows, footer, numbers=_by_name(("right", "total", "low", "high"), numbers))


def _has_partial_credit(score: Score) -> bool:
    return any(abs((task.accuracy or 0) - (task.em or 0)) > 1e-9 for task in score.tasks.values())


def _numbers(right: int | None, total: int | None, low: float | None, high: float | None) -> list[str]:
    return [*("" if count is None else str(count) for count in (right, total)), percent(low), percent(high)]


def _by_name(names: Sequence[str], rows: Sequence[Sequence[str]]) -> dict[str, list[str]]:
    return {name: [row[place] for row in rows] for place, name in enumerate(names)}


def tag_table(score: Score, record: RunRecord, tag: str) -> Table:
    """What the headline measures, for each value of a tag."""
    metrics = record["benchmark"].get("metrics")
    measure = metrics[0]["of"] if metrics else "value"
    label = measure if measure != "value" else "score" if _has_partial_credit(score) else "accuracy"
    values = sorted(score.by_tag.get(tag, {}).items(), key=lambda item: _natural_order(item[0]))
    rows = [[value, str(found.total), percent(found.value), span(found.low, found.high)] for value, found in values]
    numbers = _by_name(("low", "high"), [[percent(found.low), percent(found.high)] for _, found in values])
    notes = [*_summary_lines(score, False), *score.notes]
    if values and (without := sum(t.total for t in score.tasks.values()) - sum(found.total for _, found in values)):
        notes.insert(0, f"Not shown: {plural(without, 'question')} with no {tag}.")
    return Table([tag, "total", label, "95% interval"], rows, notes=notes, numbers=numbers)


def _natural_order(value: str) -> tuple[float, str]:
    return float(value) if NUMBER.fullmatch(value) else math.inf, value.casefold()


def _by_level(score: Score, levels: Mapping[str, list[TaskScore | None]]) -> Table:
    def em(task: TaskScore | None) -> list[str]:
        if task is None:
            return ["", "", ""]
        interval = "--" if task.low is None else f"{task.low:.0f}-{task.high:.0f}"
        return [percent(task.em), interval, chance(task.chance)]

    rows = []
    for name, (first, second) in levels.items():
        rows.append([name, *em(first), *em(second)])
        for metric in ("pm", "lm", "om"):
            values = [getattr(task, metric, None) for task in (first, second)]
            if any(value is not None for value in values):
                one, two = (percent(value) if task else "" for task, value in zip((first, second), values, strict=True))
                rows.append([f"· {metric.upper()}", one, "", "", two, "", ""])
    return Table(["task", "L1 EM", "95%", "chance", "L2 EM", "95%", "chance"], rows)


def _summary_lines(score: Score, by_level: bool) -> list[str]:
    lines = []
    if score.intervals and by_level:
        mean = score.intervals["macro"]
        lines.append(f"Mean EM over files (ours): {percent(mean.value)} ({span(mean.low, mean.high)})")
    if (headline := score.headline) and headline.name != "macro":
        lines.append(f"Headline: {headline.name} {percent(headline.value)} ({span(headline.low, headline.high)})")
    if score.metrics and _has_partial_credit(score):
        lines.append("A score is a mean with partial credit. Only an answer with full credit counts as correct.")
    if found := score.estimate:
        macro, micro = (f"{percent(i.value)} ({span(i.low, i.high)})" for i in (found.macro, found.micro))
        basis = f"from {found.questions:,} of these tasks' {found.of:,} questions"
        own = found.headline if found.headline not in (found.macro, found.micro) else None
        first = f"headline {percent(own.value)} ({span(own.low, own.high)}), " if own else ""
        lines.append(f"Estimate, not a result, {basis}: {first}macro {macro}, micro {micro}")
    counts = ", ".join(f"{score.counts[name]} {name.replace('_', ' ')}" for name in _NOT_A_CHOICE)
    lines.append(
        counts + ("" if score.cost_usd is None else f". {spent(score.cost_usd - score.unknown_usd, score.unknown_usd)}")
    )
    if score.parser_disagreements is not None and (score.parser_disagreements or score.parser == "strict"):
        lines.append(
            f"Read by the {score.parser} parser; the two parsers disagree on {score.parser_disagreements} answers."
        )
    return lines


def comparison_table(comparison: Comparison) -> Table:
    def row(name: str, paired: Paired) -> list[str]:
        scores = [percent(paired.a), percent(paired.b), f"{paired.difference:+.2f}"]
        return [name, str(paired.questions), *scores, span(paired.low, paired.high), p_value(paired.p_value)]

    return Table(
        ["task", "n", "A", "B", "B-A", "95% interval", "p"],
        [row(name, paired) for name, paired in comparison.tasks.items()],
        [row("macro", comparison.macro), row("micro", comparison.micro)],
        ["The p-values of single tasks are not corrected for their number."],
    )


def probe_table(probes: Mapping[str, Comparison]) -> Table:
    """Each comparison has the plain run as A."""
    first = next(iter(probes.values()))

    def row(name: str, by_probe: Mapping[str, Paired | None]) -> list[str]:
        drops = [
            "--" if paired is None else f"{0 - paired.difference + 0:.1f}{'*' if paired.p_value < 0.05 else ' '}"
            for paired in by_probe.values()
        ]
        plain = next(paired for paired in by_probe.values() if paired)
        reversed_ = by_probe.get("reverse")
        same = [percent(reversed_.same_answer if reversed_ else None)] if "reverse" in probes else []
        return [name, percent(plain.a), *drops, *same]

    table = Table(
        ["task", "score", *probes, *([_SAME] if "reverse" in probes else [])],
        [row(task, {probe: found.tasks.get(task) for probe, found in probes.items()}) for task in first.tasks],
        [row("macro", {probe: found.macro for probe, found in probes.items()})],
        ["Each probe's column is the drop in points; * marks p < 0.05.", "A probed run is not a benchmark result."],
    )
    if sum(max(map(len, column)) + 2 for column in zip(*table.lines(), strict=True)) - 2 > _TERMINAL_COLUMNS:
        table.notes[1:1] = [f"{_SHORT_NAMES[name]}: {name}" for name in table.header if name in _SHORT_NAMES]
        table.header = [_SHORT_NAMES.get(name, name) for name in table.header]
    return table
