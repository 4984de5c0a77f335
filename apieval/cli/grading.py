"""`score --predictions`: a run that another tool's replies answer. It is slow to import, so `score` loads it late."""

import tempfile
from dataclasses import asdict
from pathlib import Path

from apieval.cli.display import Display, forecast_lines, run_interruptibly
from apieval.cli.main import BAD_INPUT, INCOMPLETE, INTERRUPTED, OK
from apieval.cli.scores import present_score, tag_named
from apieval.cli.terminal import complain, say, show, show_json
from apieval.core.spec import Layer
from apieval.files import Json
from apieval.importing.replies import read_replies
from apieval.importing.store import Imported
from apieval.report.standing import marks_of
from apieval.run.context import Context
from apieval.run.evaluate import Result, evaluate
from apieval.settings.fields import checked_values
from apieval.settings.resolve import resolve
from apieval.text import plural, usd


def score_predictions(files: list[Path], flags: Json, by: str | None, format: str, json: bool) -> int:
    """`flags` are settings of a run, as they were typed."""
    given = checked_values(flags)
    reading = {name: given.get(name) for name in ("answers", "split", "model")}
    read = read_replies(files, given.get("benchmark"), given.get("data"), column=given.get("column", ()), **reading)
    tag = tag_named(by, (tag for question in read.benchmark.questions for tag in question.tags))
    saved = given.get("out")
    with tempfile.TemporaryDirectory(prefix="apieval-") as scratch:
        out = saved or Path(scratch)
        theirs = {"provider": "", "model": read.model, "benchmark": given.get("benchmark", read.benchmark.name)}
        spec = resolve(Layer("flag", given | theirs | {"out": out}))
        display = Display(dry_run=spec.limits.dry_run, quiet=spec.judge is None)
        context = Context(display, benchmark=read.benchmark, replies=Imported(read, out, display))
        result = run_interruptibly(evaluate(spec, context), context)
        if not (result.run and result.score):
            (say if json else show)("\n".join(forecast_lines(result.remaining)))
            if json:
                show_json(asdict(result.remaining))
            return OK
        facts = {"out": saved and str(saved), "stopped": result.stopped and result.stopped._asdict()}
        present_score(result.score, result.run.record, tag, by, format, json, facts)
        status = _advise(result, saved=bool(saved))
    if saved:
        say(f"Run: {saved}")
    return status


def _advise(result: Result, *, saved: bool) -> int:
    """Says what the judge left undone, and returns the exit status."""
    assert result.run and result.score
    stop, left = result.stopped, result.remaining
    lacks_verdicts = result.score.counts["failed"] and not result.score.failed_as_wrong
    failed = [row for row in result.run.rows if row["status"] == "failed" and "judge" in row] if lacks_verdicts else []
    if failed:
        say(f"{plural(len(failed), 'question')} failed, such as {failed[0]['id']}: {failed[0]['error']}")
        say("The same command asks the judge again. If they fail for good, add --failed-as-wrong.")
    if stop is None:
        awaits_judge = not result.score.finished and marks_of(result.run.path).unjudged()
        return INCOMPLETE if failed or awaits_judge else OK
    complain(stop.message, "Error" if stop.cause == "setup" else "Stopped")
    if stop.cause != "setup":
        cost = "" if left.likely_usd is None else f", for about {usd(left.likely_usd)}"
        higher = " with a higher --max-cost" if stop.cause == "cap" and saved else ""
        say(f"Left to ask: {plural(left.requests, 'verdict')}{cost}. To go on, repeat the command{higher}.")
    return {"interrupted": INTERRUPTED, "setup": BAD_INPUT}.get(stop.cause, INCOMPLETE)
