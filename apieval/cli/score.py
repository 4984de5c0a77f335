from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from apieval.answers.kinds.kind import Parser
from apieval.answers.marking import KINDS
from apieval.cli.main import OK
from apieval.cli.terminal import JsonFlag, show_json, show_table
from apieval.core.config import flag
from apieval.core.rows import Row
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.report.standing import scored
from apieval.report.text.table import FORMATS
from apieval.report.text.tables import score_table, tag_table
from apieval.scoring import score as scoring
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.metrics import TASK, spellings_of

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
        if given := [*_given(judge=judge, out=out, model=model), *of_judge]:
            raise ApievalError(
                f"{flag(given[0])} goes only with --predictions. To judge a run, repeat its command with --judge."
            )
        marks, result = scored(run, parser, failed_as_wrong)
        check_parser(parser, (row for row, _ in marks.rows()))
        present(result, marks, tag_named(by, (row for row, _ in marks.rows())), by, format, json)
        return OK

    from apieval.cli.grading import score_predictions

    if of_judge and judge is None:
        raise ApievalError(f"{flag(of_judge[0])} needs --judge.")
    assert predictions
    reading = {"column": column or (), "answers": answers, "split": split, "model": model}
    judging = {"judge_unparsed": judge_unparsed, "max_cost": max_cost, "config": config, "dry_run": dry_run}
    return score_predictions(
        predictions,
        benchmark,
        data,
        reading,
        judge=judge,
        judging=judging,
        yes=yes,
        out=out,
        parser=parser or "standard",
        failed_as_wrong=failed_as_wrong,
        by=by,
        format=format,
        json=json,
    )


def _given(**flags: object) -> list[str]:
    return [name for name, value in flags.items() if value is not None and value is not False]


def check_parser(parser: Parser | None, rows: Iterable[Row]) -> None:
    if parser == "strict" and not any(KINDS[row["kind"]].has_strict_parser(row) for row in rows):
        raise ApievalError(
            "--parser strict follows a benchmark's own rule, and these questions have none. Leave it out."
        )


def present(
    result: scoring.Score,
    marks: MarkedRun,
    tag: str | None,
    by: str | None,
    format: str,
    json: bool,
    facts: Json | None = None,
) -> None:
    if json:
        return show_json(result.to_json() | (facts or {}))
    flat = format == "csv" or by is not None
    table = tag_table(result, marks.record, tag) if tag else score_table(result, marks.record, flat=flat)
    return show_table(table) if format == "table" else print(FORMATS[format](table), end="")


def tag_named(name: str | None, rows: Iterable[Row]) -> str | None:
    """The tag's own spelling. None for the task, which the ordinary table goes by."""
    if name is None:
        return None
    [spelling, *_] = spellings_of(name, (tag for row in rows for tag in row.get("tags", {})))
    return None if spelling == TASK else spelling
