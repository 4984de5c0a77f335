from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from apieval.answers.kinds.kind import Parser
from apieval.answers.marking import check_parser
from apieval.cli.main import OK
from apieval.cli.scores import present_score, tag_named
from apieval.cli.terminal import JsonFlag
from apieval.core.fields import flag
from apieval.errors import ApievalError
from apieval.report.standing import scored

ColumnFlag = Annotated[list[str] | None, Parameter(metavar="FIELD=COLUMN")]
AnswersFlag = Literal["text", "letter", "index0", "index1"] | None
Switch = Annotated[bool, Parameter(show_default=False)]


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
