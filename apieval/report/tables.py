"""Scores and comparisons as tables."""

from collections.abc import Mapping

from apieval.benchmarks.spec import spec_of
from apieval.core.records import RunRecord
from apieval.report.table import Table
from apieval.scoring.compare import Comparison, Paired
from apieval.scoring.score import Score, TaskScore
from apieval.text import p_value, percent, span, spent

_NOT_A_CHOICE = ("unparsed", "truncated", "refused", "failed", "not_attempted")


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
    footer = []
    for mean in ("macro", "micro") if score.intervals else ():
        assert score.intervals
        interval = score.intervals[mean]
        total = f"{sum(t.correct for t in score.tasks.values())}/{sum(t.total for t in score.tasks.values())}"
        cells = [
            percent(interval.value),
            span(interval.low, interval.high),
            chance((score.chance and score.chance[mean]) or None),
        ]
        footer.append([mean, total if mean == "micro" else "", *cells, *[""] * len(extra)])
    return Table(["task", "correct", "EM" if sequences else "accuracy", "95% interval", "chance", *extra], rows, footer)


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
    if found := score.estimate:
        macro, micro = (f"{percent(i.value)} ({span(i.low, i.high)})" for i in (found.macro, found.micro))
        basis = f"from {found.questions:,} of these tasks' {found.of:,} questions"
        lines.append(f"Estimate, not a result, {basis}: macro {macro}, micro {micro}")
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

    return Table(
        ["task", "score", *probes, *(["same if reversed"] if "reverse" in probes else [])],
        [row(task, {probe: found.tasks.get(task) for probe, found in probes.items()}) for task in first.tasks],
        [row("macro", {probe: found.macro for probe, found in probes.items()})],
        ["Each probe's column is the drop in points; * marks p < 0.05. A probed run is not a benchmark result."],
    )
