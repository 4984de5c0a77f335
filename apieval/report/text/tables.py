"""Scores and comparisons as tables."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import TypeVar

from apieval.benchmarks.spec import spec_of
from apieval.core.question import MACRO, MICRO
from apieval.core.records import RunRecord
from apieval.report.text.table import Table, to_terminal
from apieval.scoring.compare import BiasedRatio, Comparison, Paired, Share
from apieval.scoring.marked_run import metrics_of
from apieval.scoring.score import Estimate, GroupedTagScore, Headline, Score, TaskScore
from apieval.scoring.statistics import SIGNIFICANCE, Interval
from apieval.text import natural_order, p_value, percent, plural, span, spent

T = TypeVar("T")

_NOT_A_CHOICE = ("unparsed", "truncated", "refused", "failed", "not_attempted")
_SAME = "same if reversed"
# For a table of probes that would not fit the terminal otherwise.
_SHORT_NAMES = {
    "text-only": "text",
    "single-frame": "frame",
    "rotate-options": "rotate",
    "reorder-clips": "clips",
    _SAME: "same",
}
_TERMINAL_COLUMNS = 80


def levels_of(score: Score, record: RunRecord) -> dict[str, list[TaskScore | None]]:
    """L1 and L2 of each family of tasks. Empty unless the benchmark's description tags its tasks so."""
    levels: dict[str, list[TaskScore | None]] = {}
    for name, (family, level) in spec_of(record["benchmark"]).levels().items():
        if name in score.tasks:
            levels.setdefault(family, [None, None])[int(level) - 1] = score.tasks[name]
    return levels


def chance(value: float | None) -> str:
    return "<0.01" if value is not None and value < 0.005 else percent(value)


def score_table(score: Score, record: RunRecord, *, flat: bool = False) -> Table:
    levels = levels_of(score, record)
    if score.metrics and not score.labelled:
        table = Table(["metric", "score"], [[name, percent(found.value)] for name, found in score.metrics.items()])
    elif not score.labelled:
        tasks = _in_described_order(score.tasks, record)
        rows = [[name, str(task.scored), str(task.total)] for name, task in tasks.items()]
        table = Table(["task", "done", "questions"], rows)
    else:
        table = _by_level(score, levels) if levels and not flat else _by_task(score, record, flat)
    took = []
    if score.per_question and record["settings"]["strategy"] != "direct":
        took.append(f"A question took, on average: {score.per_question}.")
    table.notes = [*_summary_lines(score, record, bool(levels)), *took, *score.notes]
    return table


def _in_described_order(tasks: dict[str, T], record: RunRecord) -> dict[str, T]:
    spec = spec_of(record["benchmark"])
    names = dict.fromkeys([*spec.tasks, *(name for split in spec.splits.values() for name in split.counts)])
    return {name: tasks[name] for name in names if name in tasks} | tasks


def _own_names(record: RunRecord) -> dict[str, str]:
    """A benchmark's own names for the macro and the micro mean, each with the usual name."""
    pairs = product(metrics_of(record), (MACRO, MICRO))
    return {own.name: usual.name for own, usual in pairs if own != usual == replace(own, name=usual.name)}


def _by_task(score: Score, record: RunRecord, flat: bool) -> Table:
    """Unless `flat`, a mean that has two names is shown once."""
    usual, by_name = _own_names(record), _in_described_order(score.tasks, record)
    repeated = {*usual.values(), *(["macro", "micro"] if usual and len(record["full_counts"]) == 1 else [])}
    sequences = any(task.om is not None for task in score.tasks.values())
    extra = ["PM", "LM", "OM"] if sequences else []
    rows = []
    for name, task in by_name.items():
        count = f"{task.correct}/{task.total}"
        if task.scored < task.total:
            count = f"{task.correct}/{task.scored} of {task.total}"
        partial = [percent(task.pm), percent(task.lm), percent(task.om)] if sequences else []
        rows.append([name, count, percent(task.accuracy), span(task.low, task.high), chance(task.chance), *partial])
    tasks = list(by_name.values())
    right, total = sum(task.correct for task in tasks), sum(task.total for task in tasks)
    numbers = [_numbers(task.correct, task.total, task.low, task.high) for task in tasks]
    footer = []
    for name, interval in score.metrics.items():
        if name in repeated and not flat:
            continue
        is_micro = usual.get(name, name) == "micro"
        cells = [
            percent(interval.value),
            span(interval.low, interval.high),
            chance((score.chance or {}).get(usual.get(name, name)) or None),
        ]
        footer.append([name, f"{right}/{total}" if is_micro else "", *cells, *[""] * len(extra)])
        counts = (right, total) if is_micro else (None, None)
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
    measure = metrics_of(record)[0].of
    label = measure if measure != "value" else "score" if _has_partial_credit(score) else "accuracy"
    values = sorted(score.by_tag.get(tag, {}).items(), key=lambda item: natural_order(item[0]))
    if any(isinstance(found, GroupedTagScore) for _, found in values):
        label = metrics_of(record)[0].name
    rows = [[value, str(found.total), percent(found.value), span(found.low, found.high)] for value, found in values]
    numbers = _by_name(("low", "high"), [[percent(found.low), percent(found.high)] for _, found in values])
    notes = [*_summary_lines(score, record, False), *score.notes]
    without = sum(task.total for task in score.tasks.values()) - sum(found.total for _, found in values)
    if without < 0:
        notes.insert(0, f"A question with several values of {tag} counts in each.")
    elif values and without:
        notes.insert(0, f"Not shown: {plural(without, 'question')} with no {tag}.")
    return Table([tag, "total", label, "95% interval"], rows, notes=notes, numbers=numbers)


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


def _figures(found: Interval) -> str:
    return f"{percent(found.value)} ({'no interval' if found.is_bare else span(found.low, found.high)})"


def headline_line(headline: Headline) -> str:
    return f"Headline: {headline.name} {_figures(headline)}"


def estimate_line(found: Estimate) -> str:
    means = [f"macro {_figures(found.macro)}", f"micro {_figures(found.micro)}"]
    if found.headline and found.headline not in (found.macro, found.micro):
        means.insert(0, f"headline {_figures(found.headline)}")
    basis = f"from {found.questions:,} of these tasks' {found.of:,} questions"
    return f"Estimate, not a result, {basis}: {', '.join(means)}"


def _summary_lines(score: Score, record: RunRecord, by_level: bool) -> list[str]:
    lines = []
    if score.intervals and by_level:
        lines.append(f"Mean EM over files (ours): {_figures(score.intervals['macro'])}")
    if score.headline and score.headline.name != "macro":
        lines.append(headline_line(score.headline))
    if score.deviation is not None:
        lines.append(f"Standard deviation between the {len(score.by_repeat)} repeats: {percent(score.deviation)}")
    if part := score.subset:
        lines.append(f"On the {plural(part.questions, 'question')} with a reply, not a result. {headline_line(part)}")
    if score.metrics and _has_partial_credit(score):
        lines.append(
            "A score is a mean with partial credit. Correct means full credit, or a span's IoU of 0.5 or more."
        )
    if found := score.estimate:
        lines.append(estimate_line(found))
        if score.subset:
            lines.append("That holds only if the questions with a reply are a random sample.")
        elif sum(task.scored for task in score.tasks.values()) // record["repeats"] > found.questions:
            lines.append("It leaves out answers that came ahead of their turn, since those are not a random sample.")
    counts = ", ".join(f"{score.counts[name]} {name.replace('_', ' ')}" for name in _NOT_A_CHOICE)
    lines.append(counts + ("" if score.cost_usd is None else f". {spent(score.cost_usd, score.unknown_usd)}"))
    if score.parser_disagreements is not None and (score.parser_disagreements or score.parser == "strict"):
        answers = plural(score.parser_disagreements, "answer")
        lines.append(f"Read by the {score.parser} parser; the two parsers disagree on {answers}.")
    return lines


def comparison_table(comparison: Comparison, record: RunRecord) -> Table:
    def row(name: str, paired: Paired) -> list[str]:
        scores = [percent(paired.a), percent(paired.b), f"{paired.difference:+.2f}"]
        return [name, str(paired.questions), *scores, span(paired.low, paired.high), p_value(paired.p_value)]

    return Table(
        ["task", "n", "A", "B", "B-A", "95% interval", "p"],
        [row(name, paired) for name, paired in _in_described_order(comparison.tasks, record).items()],
        [row("macro", comparison.macro), row("micro", comparison.micro)] if comparison.flipped else [],
        ["The p-values of single tasks are not corrected for their number.", *_note_on_measure(record)],
    )


def _note_on_measure(record: RunRecord) -> list[str]:
    headline = metrics_of(record)[0]
    if headline.of == MICRO.of:
        return []
    return [f"The tasks and their means show the mean score, with partial credit, and not {headline.name}."]


def biased_ratio_table(ratio: BiasedRatio) -> Table:
    def row(name: str, share: Share) -> list[str]:
        return [name, str(share.questions), percent(share.value), span(share.low, share.high)]

    return Table(
        ["task", "n", "biased ratio", "95% interval"],
        [row(name, share) for name, share in ratio.tasks.items()],
        [row("micro", ratio.micro)],
        ["The biased ratio is how often the model gave its old answer to reordered clips."],
    )


def on_the_same_questions(probes: Mapping[T, Comparison]) -> list[dict[T, Comparison]]:
    """Probes share a column of plain scores only if those are over as many questions, and equal."""
    groups: dict[tuple[object, ...], dict[T, Comparison]] = {}
    for probe, found in probes.items():
        plain = tuple((task, paired.questions, paired.a) for task, paired in found.tasks.items())
        groups.setdefault(plain, {})[probe] = found
    return list(groups.values())


def probe_tables(probes: Mapping[str, Comparison], record: RunRecord) -> list[Table]:
    """Each comparison has the plain run as A, and `record` is that run's."""
    return [_probe_table(group, record) for group in on_the_same_questions(probes)]


def _probe_table(probes: Mapping[str, Comparison], record: RunRecord) -> Table:
    def row(name: str, by_probe: Mapping[str, Paired]) -> list[str]:
        drops = [f"{0 - p.difference + 0:.1f}{'*' if p.p_value < SIGNIFICANCE else ' '}" for p in by_probe.values()]
        same = [percent(by_probe["reverse"].same_answer)] if "reverse" in probes else []
        return [name, percent(next(iter(by_probe.values())).a), *drops, *same]

    first, headline = next(iter(probes.values())), metrics_of(record)[0].name
    means = {"macro": {probe: found.macro for probe, found in probes.items()}}
    if first.headline:
        means = {headline: {probe: found.headline or found.macro for probe, found in probes.items()}} | means
    table = Table(
        ["task", "score", *probes, *([_SAME] if "reverse" in probes else [])],
        [row(task, {probe: found.tasks[task] for probe, found in probes.items()}) for task in first.tasks],
        [row(name, by_probe) for name, by_probe in means.items()],
    )
    short_names = []
    if max(map(len, to_terminal(table).splitlines())) > _TERMINAL_COLUMNS:
        short_names = [f"{_SHORT_NAMES[name]}: {name}" for name in table.header if name in _SHORT_NAMES]
        table.header = [_SHORT_NAMES.get(name, name) for name in table.header]
    table.notes = [
        "Each probe's column is the drop in points; * marks p < 0.05.",
        *_note_on_measure(record),
        *short_names,
        f"Scores and drops are on the {plural(first.micro.questions, 'question')} that the runs share.",
        "A probed run is not a benchmark result.",
        *(
            textwrap.fill(f"{probe}: {text}", _TERMINAL_COLUMNS)
            for probe, one in probes.items()
            for text in one.warnings
        ),
    ]
    return table
