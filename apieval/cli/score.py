from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from apieval.answers.kind import Parser
from apieval.cli.main import OK
from apieval.cli.terminal import JsonFlag, show_json, show_table
from apieval.core.cells import folded
from apieval.errors import ApievalError
from apieval.report.table import FORMATS
from apieval.report.tables import score_table, tag_table
from apieval.scoring import score as scoring
from apieval.scoring.marked_run import MarkedRun
from apieval.storage.run_folder import Run, marked, score_with_cost

ColumnFlag = Annotated[list[str] | None, Parameter(metavar="FIELD=COLUMN")]
AnswersFlag = Literal["text", "letter", "index0", "index1"] | None


def score(
    run: Path | None = None,
    /,
    *,
    by: Annotated[str | None, Parameter(metavar="COLUMN")] = None,
    parser: Parser = "standard",
    failed_as_wrong: Annotated[bool, Parameter(show_default=False)] = False,
    format: Literal["table", "csv", "markdown", "latex"] = "table",
    predictions: Path | None = None,
    benchmark: str | None = None,
    data: Path | None = None,
    column: ColumnFlag = None,
    answers: AnswersFlag = None,
    json: JsonFlag = False,
) -> int:
    """Score a run again from its folder. It needs no key, network or videos.

    Args:
        run: The run's folder.
        by: Break the score down by this column of the questions.
        parser: strict is the rule of the benchmark's authors, for comparing with their paper.
        failed_as_wrong: Count failed questions as wrong.
        format: Of the table.
        predictions: Score another tool's replies: a table with id and reply.
        benchmark: With --predictions: a built-in one, a table of questions, or a TOML file. Default: tvbench.
        data: With --predictions: the benchmark's folder. The videos are not needed.
        column: With --predictions: which column holds a field, as in answer=Gold or reply=Output.
        answers: With --predictions: how the questions' table writes the right option.
    """
    if json and format != "table":
        raise ApievalError("--json and --format do not go together. Leave one out.")
    if predictions and not run:
        from apieval.run.predictions import mark_predictions

        marks = mark_predictions(
            predictions,
            benchmark or "tvbench",
            data,
            parser,
            failed_as_wrong=failed_as_wrong,
            column=column or (),
            answers=answers,
        )
        result = scoring.score(marks)
    elif run and not predictions:
        about_questions = {"--benchmark": benchmark, "--data": data, "--column": column, "--answers": answers}
        if given := [flag for flag, value in about_questions.items() if value is not None]:
            raise ApievalError(
                f"{given[0]} goes only with --predictions: a run is scored against the questions in its own folder. "
                "To use corrected answers, repeat the `apieval run` command, which asks nothing twice."
            )
        marks = marked(found := Run(run), parser, failed_as_wrong)
        result = score_with_cost(found, marks)
    else:
        raise ApievalError("Give a run's folder, or --predictions FILE, but not both.")
    if parser == "strict" and result.parser_disagreements is None:
        raise ApievalError(
            "--parser strict follows a benchmark's own rule, and these questions have none. Leave it out."
        )
    tag = None if by is None else _tag_named(by, marks)
    if json:
        show_json(result.to_json())
        return OK
    flat = format == "csv" or by is not None
    table = tag_table(result, marks.record, tag) if tag else score_table(result, marks.record, flat=flat)
    if format == "table":
        show_table(table)
    else:
        print(FORMATS[format](table), end="")
    return OK


def _tag_named(name: str, marks: MarkedRun) -> str | None:
    """The tag's own spelling. None for the task, which the ordinary table goes by."""
    tags = {folded(tag): tag for row, _ in marks.rows() for tag in row.get("tags", {})}
    if (wanted := folded(name.strip())) in tags or wanted == "task":
        return tags.get(wanted)
    raise ApievalError(
        f"--by {name}: these questions can be broken down by {', '.join(['task', *tags.values()])}. "
        "A column with long or mostly different values counts only if a TOML file lists it in `tags`."
    )
