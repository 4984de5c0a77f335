"""`score --predictions`. It is slow to import, so `score` loads it only then."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from apieval.answers.kinds.kind import Parser
from apieval.cli.display import Display, forecast_lines
from apieval.cli.main import BAD_INPUT, INCOMPLETE, INTERRUPTED, OK
from apieval.cli.score import check_parser, present, tag_named
from apieval.cli.signals import run_interruptibly
from apieval.cli.terminal import complain, say, show, show_json
from apieval.errors import ApievalError
from apieval.importing.grading import Graded, grade
from apieval.importing.imported_run import save
from apieval.importing.predictions import Predictions, read_predictions
from apieval.scoring import score as scoring
from apieval.settings.fields import Settings
from apieval.text import plural, usd


def score_predictions(
    predictions: list[Path],
    benchmark: str | None,
    data: Path | None,
    reading: dict[str, Any],
    *,
    judge: str | None,
    judging: dict[str, Any],
    yes: bool,
    out: Path | None,
    parser: Parser,
    failed_as_wrong: bool,
    by: str | None,
    format: str,
    json: bool,
) -> int:
    replies = read_predictions(predictions, benchmark, data, **reading)
    replies.record["failed_as_wrong"] = failed_as_wrong
    # Before anything is paid for or saved.
    check_parser(parser, replies.rows.values())
    tag, out, status = tag_named(by, replies.rows.values()), out and out.expanduser(), OK
    if judge is None:
        replies = replies.without_a_judge()
        marks = replies.marked(parser)
        result = scoring.score(marks)
        if out:
            save(replies, out, lambda warning: complain(warning, "Warning"))
        present(result, marks, tag, by, format, json, {"out": str(out)} if out else {})
    else:
        graded = grade_interruptibly(replies, {"judge": judge, "out": out, **judging}, parser, yes)
        if not (graded.marks and graded.score):
            return show_estimate(graded, json)
        facts = {"out": out and str(out), "stopped": graded.stopped and graded.stopped._asdict()}
        present(graded.score, graded.marks, tag, by, format, json, facts)
        status = advise(graded, saved=bool(out))
    if out:
        say(f"Run: {out}")
    return status


def grade_interruptibly(predictions: Predictions, flags: dict[str, Any], parser: Parser, yes: bool) -> Graded:
    settings = Settings(**{name: value for name, value in flags.items() if value is not None})
    if not settings.judge:
        raise ApievalError("--judge is empty. Give PROVIDER/MODEL or a named model.")
    display = Display(yes=yes, dry_run=settings.dry_run)
    return run_interruptibly(lambda signal: grade(predictions, settings, parser, display, signal))


def show_estimate(graded: Graded, json: bool) -> int:
    (say if json else show)("\n".join(forecast_lines(graded.remaining)))
    if json:
        show_json(asdict(graded.remaining))
    return OK


def advise(graded: Graded, *, saved: bool) -> int:
    """Says what the judge left undone, and returns the exit status."""
    assert graded.marks
    stop, left = graded.stopped, graded.remaining
    failed = [row for row, _ in graded.marks.rows() if row["status"] == "failed" and "judge" in row]
    if failed := [] if graded.marks.failed_as_wrong else failed:
        say(f"{plural(len(failed), 'question')} failed, such as {failed[0]['id']}: {failed[0]['error']}")
        say("The same command asks the judge again. If they fail for good, add --failed-as-wrong.")
    if stop is None:
        return INCOMPLETE if failed else OK
    complain(stop.message, "Error" if stop.cause == "setup" else "Stopped")
    if stop.cause != "setup":
        cost = "" if left.likely_usd is None else f", for about {usd(left.likely_usd)}"
        higher = " with a higher --max-cost" * (stop.cause == "cap" and saved)
        say(
            f"Left to ask: {plural(left.questions - left.done, 'verdict')}{cost}. To go on, repeat the command{higher}."
        )
    return {"interrupted": INTERRUPTED, "setup": BAD_INPUT}.get(stop.cause, INCOMPLETE)
