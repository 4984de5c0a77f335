from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from apieval.answers.kind import Parser
from apieval.cli.main import OK
from apieval.cli.terminal import JsonFlag, show_json, show_table
from apieval.errors import ApievalError
from apieval.report.table import FORMATS
from apieval.report.tables import score_table
from apieval.scoring import score as scoring
from apieval.storage.run_folder import Run, score_of


def score(
    run: Path | None = None,
    /,
    *,
    parser: Parser = "standard",
    failed_as_wrong: Annotated[bool, Parameter(show_default=False)] = False,
    format: Literal["table", "csv", "markdown", "latex"] = "table",
    predictions: Path | None = None,
    benchmark: str = "tvbench",
    data: Path | None = None,
    json: JsonFlag = False,
) -> int:
    """Score a run again from its folder. It needs no key, network or videos.

    Args:
        run: The run's folder.
        parser: strict is the rule of VECTOR's authors, for comparing with their paper.
        failed_as_wrong: Count failed questions as wrong.
        format: Of the table.
        predictions: Score another tool's replies: JSON Lines, a JSON array or CSV, with id and reply.
        benchmark: With --predictions: tvbench, vector, demo, or a question file.
        data: With --predictions: the benchmark's folder. The videos are not needed.
    """
    if predictions and not run:
        from apieval.run.predictions import mark_predictions

        marks = mark_predictions(predictions, benchmark, data, parser)
        result, record = scoring.score(marks), marks.record
    elif run and not predictions:
        result, record = score_of(found := Run(run), parser, failed_as_wrong), found.record
    else:
        raise ApievalError("Give a run's folder, or --predictions FILE, but not both.")
    if parser == "strict" and result.parser_disagreements is None:
        raise ApievalError("--parser strict reads sequences and positions, and there are no such answers here.")
    if json:
        show_json(result.to_json())
    elif format == "table":
        show_table(score_table(result, record))
    else:
        print(FORMATS[format](score_table(result, record, flat=format == "csv")), end="")
    return OK
