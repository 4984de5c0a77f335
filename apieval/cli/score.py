"""The commands that score stored replies: `score` and `compare`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from apieval.answers.kinds.kind import Parser
from apieval.answers.marking import check_parser
from apieval.cli.main import INCOMPLETE, OK, WORSE
from apieval.cli.scores import present_score, tag_named
from apieval.cli.terminal import JsonFlag, complain, say, show, show_json, show_table
from apieval.core.fields import flag
from apieval.errors import ApievalError
from apieval.report.standing import marks_of, scored
from apieval.report.study.privacy import public_value
from apieval.report.text.tables import biased_ratio_table, comparison_table
from apieval.scoring import compare as pairing
from apieval.scoring.gate import Gate, check_allowed, gate
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.score import rounded
from apieval.text import natural_order, p_value, plural, span

ColumnFlag = Annotated[list[str] | None, Parameter(metavar="FIELD=COLUMN")]
AnswersFlag = Literal["text", "letter", "index0", "index1"] | None
Switch = Annotated[bool, Parameter(show_default=False)]
_FLIPS_SHOWN, _TASKS_SHOWN = 8, 10


def score(
    run: Path | None = None,
    /,
    *,
    by: Annotated[str | None, Parameter(metavar="COLUMN")] = None,
    parser: Parser | None = None,
    failed_as_wrong: Switch = False,
    format: Literal["table", "csv", "markdown", "latex"] = "table",
    predictions: Annotated[list[Path] | None, Parameter(consume_multiple=True, metavar="FILE")] = None,
    benchmark: str | None = None,
    split: str | None = None,
    data: Path | None = None,
    column: ColumnFlag = None,
    answers: AnswersFlag = None,
    out: Annotated[Path | None, Parameter(metavar="DIR")] = None,
    model: Annotated[str | None, Parameter(metavar="NAME")] = None,
    judge: Annotated[str | None, Parameter(metavar="MODEL")] = None,
    judge_unparsed: Switch = False,
    max_cost: Annotated[str | None, Parameter(metavar="USD")] = None,
    config: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    dry_run: Switch = False,
    yes: Switch = False,
    json: JsonFlag = False,
) -> int:
    """Score a run again from its folder, or another tool's replies. Only a judge needs a key or the network.

    Args:
        run: The run's folder.
        by: Break the score down by this column of the questions.
        parser: strict is the rule of the benchmark's authors, for comparing with their paper. Default: the run's own.
        failed_as_wrong: Count failed questions as wrong.
        format: Of the table.
        predictions: Score another tool's replies: lmms-eval's logs, VLMEvalKit's results, or a table with id and reply.
        benchmark: With --predictions: a built-in one, a table of questions, or a TOML file. Default: the one in
            the name of lmms-eval's or VLMEvalKit's file, or else tvbench.
        split: With --predictions: the benchmark's split, if it is not the default one.
        data: With --predictions: the benchmark's folder. The videos are not needed.
        column: With --predictions: which column holds a field, as in answer=Gold or reply=Output.
        answers: With --predictions: how the questions' table writes the right option.
        out: With --predictions: save the replies as a run in this folder, for compare, table and report.
        model: With --predictions: the name of the model that replied. Default: taken from the file's path.
        judge: With --predictions: the model that grades free-text answers, as PROVIDER/MODEL or a named model.
            `exact` asks for exact match, and also works on a run's folder.
        judge_unparsed: Also let the judge read the replies in which --parser finds no answer.
        max_cost: What the judge may spend: in this command, or with --out in all commands on that folder.
        config: The file of named models. Default: apieval.toml in the working folder.
        dry_run: Show what the judge would cost, and stop.
        yes: Do not ask before an uncapped judge that will likely cost over $5.
    """
    if json and format != "table":
        raise ApievalError("--json and --format do not go together. Leave one out.")
    if bool(run) == bool(predictions):
        raise ApievalError("Give a run's folder, or --predictions FILE, but not both.")
    of_judge = _given(judge_unparsed=judge_unparsed, max_cost=max_cost, config=config, dry_run=dry_run, yes=yes)
    if run:
        if given := _given(benchmark=benchmark, split=split, data=data, column=column, answers=answers):
            raise ApievalError(
                f"{flag(given[0])} goes only with --predictions: a run is scored against the questions in its own "
                "folder. To use corrected answers, repeat the `apieval run` command, which asks nothing twice."
            )
        exact = (judge or "").strip().lower() == "exact"
        if given := [*_given(judge=None if exact else judge, out=out, model=model), *of_judge]:
            raise ApievalError(
                f"{flag(given[0])} goes only with --predictions. To judge a run, repeat its command with --judge."
            )
        marks, result = scored(run, parser, failed_as_wrong, exact)
        rows = [row for row, _ in marks.rows()]
        check_parser(parser, rows)
        tag = tag_named(by, (tag for row in rows for tag in row.get("tags", {})))
        present_score(result, marks.record, tag, by, format, json)
        return OK

    from apieval.cli.grading import score_predictions

    # A folder remembers its judge.
    if of_judge and judge is None and out is None:
        raise ApievalError(f"{flag(of_judge[0])} needs --judge.")
    assert predictions
    reading = {"benchmark": benchmark, "data": data, "split": split, "column": column, "answers": answers}
    marking = {"judge": judge, "judge_unparsed": judge_unparsed, "parser": parser, "failed_as_wrong": failed_as_wrong}
    others = {"model": model, "out": out, "max_cost": max_cost, "config": config, "dry_run": dry_run, "yes": yes}
    flags = {name: value for name, value in (reading | marking | others).items() if value is not False}
    return score_predictions(predictions, flags, by, format, json)


def _given(**flags: object) -> list[str]:
    return [name for name, value in flags.items() if value is not None and value is not False]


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
        figures = f"{found.a:.2f} in A and {found.b:.2f} in B, {found.difference:+.2f} "
        test = f" ({span(found.low, found.high)}), {_p(found.p_value)}" if comparison.flipped else ""
        show(f"Headline: {headline} {figures.rstrip()}{test}")
    for side, ids in zip("AB", comparison.flipped.values(), strict=False):
        show(f"Right only in {side} ({len(ids)}): {_some(sorted(ids, key=natural_order))}")
    before, after = comparison.per_question
    if before and after and "strategy" in comparison.settings:
        show(f"A question took, on average: {before} in A, and {after} in B.")
        if before.cost_usd and after.cost_usd and (gain := comparison.headline):
            show(f"B gives {gain.difference:+.2f} points at {after.cost_usd / before.cost_usd:.1f} times the cost.")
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
