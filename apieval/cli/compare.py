from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from apieval.cli.main import INCOMPLETE, OK, WORSE
from apieval.cli.terminal import JsonFlag, complain, say, show, show_json, show_table
from apieval.report.standing import marks_of
from apieval.report.study.privacy import public_value
from apieval.report.text.tables import biased_ratio_table, comparison_table
from apieval.scoring import compare as pairing
from apieval.scoring.gate import Gate, check_allowed, gate
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.score import rounded
from apieval.text import natural_order, p_value, plural, span

_FLIPS_SHOWN, _TASKS_SHOWN = 8, 10


def compare(
    a: Path,
    b: Path,
    /,
    *,
    fail_if_worse: Annotated[float | None, Parameter(metavar="POINTS")] = None,
    json: JsonFlag = False,
) -> int:
    """Test the difference between two runs, paired on the questions that they share. Differences are B minus A.

    Args:
        a: A run's folder.
        b: Another.
        fail_if_worse: Exit with 4 if B is lower by more than this many points and the test is sure of a drop.
    """
    if fail_if_worse is not None:
        check_allowed(fail_if_worse)
    runs = marks_of(a), marks_of(b)
    comparison = pairing.compare(*runs)
    if "extra_body" in comparison.settings:
        comparison.settings["extra_body"] = public_value(comparison.settings["extra_body"])
    verdict = None if fail_if_worse is None else gate(*runs, comparison, fail_if_worse)
    for warning in comparison.warnings:
        complain(warning, "Warning")
    if json:
        show_json(comparison.to_json() | ({"gate": rounded(asdict(verdict))} if verdict else {}))
    else:
        show(f"A: {a}\nB: {b}")
        _show_comparison(comparison, runs[0])
    return _close_gate(verdict, *runs) if verdict else OK


def _show_comparison(comparison: pairing.Comparison, a: MarkedRun) -> None:
    headline = a.metrics[0].name
    settings_known = not a.config.replies_from
    for name, (first, second) in comparison.settings.items():
        show(f"  {name}: {'differs' if 'prompts' in name else f'{first} in A, {second} in B'}")
    show("" if comparison.settings or not settings_known else "  The settings are the same.\n")
    show_table(comparison_table(comparison, a.record))
    if headline not in ("macro", "micro") and (found := comparison.headline):
        figures = f"{found.a:.2f} in A and {found.b:.2f} in B, {found.difference:+.2f} ({span(found.low, found.high)})"
        show(f"Headline: {headline} {figures}, {_p(found.p_value)}")
    for side, ids in zip("AB", comparison.flipped.values(), strict=True):
        show(f"Right only in {side} ({len(ids)}): {_some(sorted(ids, key=natural_order))}")
    if comparison.biased_ratio:
        show("")
        show_table(biased_ratio_table(comparison.biased_ratio))


def _some(ids: list[str]) -> str:
    return (", ".join(ids[:_FLIPS_SHOWN]) or "none") + (", and more in --json" if len(ids) > _FLIPS_SHOWN else "")


def _p(value: float) -> str:
    return f"p = {p_value(value)}".replace("= <", "< ")


def _close_gate(verdict: Gate, a: MarkedRun, b: MarkedRun) -> int:
    lower, allowed = f"B is {verdict.drop:.2f} points lower than A", f"the {verdict.allowed:g} allowed"
    if verdict.failed:
        lines = [f"{lower} ({_p(verdict.p_value)}), which is more than {allowed}."]
        worse = sorted(verdict.questions, key=natural_order)
        for task, drop in list(verdict.tasks.items())[:_TASKS_SHOWN]:
            ids = [question for question in worse if a.marked[question][0].row["task"] == task]
            lines.append(f"  {task}: down {drop:.2f} points. Worse on {plural(len(ids), 'question')}: {_some(ids)}")
        if (more := len(verdict.tasks) - _TASKS_SHOWN) > 0:
            lines.append(f"  And {plural(more, 'more task')}, which --json lists.")
        complain("\n".join(lines), "Gate failed")
        return WORSE
    for name, run in (("A", a), ("B", b)):
        if lacking := sum(not run.is_finished(question) for question, _, _ in run.record["order"]):
            complain(f"{name} lacks answers to {plural(lacking, 'question')}. Finish it first.", "Gate undecided")
            return INCOMPLETE
    if verdict.drop > verdict.allowed:
        say(f"Gate passed: {lower}, but the test is not sure of a drop ({_p(verdict.p_value)}).")
    else:
        say(f"Gate passed: {f'{lower}, within {allowed}' if verdict.drop > 0 else 'B is not lower than A'}.")
    return OK
