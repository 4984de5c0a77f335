"""What runs print at their end: the score, what happened, and the command that goes on."""

import math
import shlex
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from apieval import api
from apieval.cli.display import forecast_lines
from apieval.cli.flags import command_line
from apieval.cli.main import BAD_INPUT, INCOMPLETE, INTERRUPTED, OK
from apieval.cli.terminal import complain, say, show, show_json, show_table
from apieval.core.config import REORDER_CLIPS
from apieval.core.fields import Selection
from apieval.core.observer import Forecast
from apieval.core.records import RunRecord
from apieval.errors import ApievalError
from apieval.report.standing import answers_cost
from apieval.report.text.published import in_brief, published_lines, study_lines
from apieval.report.text.table import Table
from apieval.report.text.tables import biased_ratio_table, probe_tables, score_table
from apieval.run.evaluate import Result
from apieval.run.published import Published
from apieval.run.study import Study
from apieval.scoring.marked_run import is_labelled
from apieval.scoring.score import Score, rounded
from apieval.scoring.sequential import Verdict
from apieval.scoring.statistics import Interval
from apieval.text import percent, plural, span, spent, usd

# A suggested cap leaves this much room over the estimate.
_CAP_MARGIN = 1.2
_COST_NOTE = "Cost is what the answers cost when they were first asked, whether or not this command paid it."
_LEAST_GRAVE_FIRST = [OK, INCOMPLETE, BAD_INPUT, INTERRUPTED]


def present(result: Result, json: bool) -> None:
    if result.run is None or result.score is None:
        lines = "\n".join(forecast_lines(result.forecast, dry_run=True))
        if json:
            say(lines)
            show_json(asdict(result.forecast) | published_json(result))
        else:
            show(lines)
    elif json:
        stopped = result.stopped and result.stopped._asdict()
        facts = {"out": str(result.run.path), "stopped": stopped, "remaining": asdict(result.remaining)}
        against = {"against": rounded(asdict(result.against))} if result.against else {}
        show_json(result.score.to_json() | facts | against | published_json(result))
    elif any(task.scored for task in result.score.tasks.values()):
        say("")
        show_table(score_table(result.score, result.run.record))
    if result.published and not json:
        show("\n".join(published_lines(result.published)))
    if result.against and not json:
        show(f"\n{_verdict_in_words(result.against)}")


def published_json(result: Result) -> dict[str, Any]:
    return {"published": asdict(result.published)} if result.published else {}


def _verdict_in_words(found: Verdict) -> str:
    words = {"better": "Better than", "worse": "Worse than", "same": "The same as", None: "No verdict yet against"}
    figures = f"{found.difference:+.2f} points (95% interval {span(found.low, found.high)})"
    return f"{words[found.verdict]} the other run: {figures}, from {plural(found.questions, 'question')}."


def exit_status(result: Result) -> int:
    cause = result.stopped.cause if result.stopped else None
    if cause in ("interrupted", "setup"):
        return INTERRUPTED if cause == "interrupted" else BAD_INPUT
    finished = result.score is None or result.score.finished
    finished |= bool(result.stopped and result.stopped.is_success) or bool(result.against and result.against.verdict)
    # A shard may have got no video.
    finished |= not result.forecast.questions
    return OK if finished and cause != "disk" else INCOMPLETE


def advise(result: Result, given: dict[str, Any]) -> None:
    """What happened, and the command that goes on from here."""
    if result.run is None or result.score is None:
        return
    counts, left, stop, record = result.score.counts, result.remaining, result.stopped, result.run.record
    say(f"Run: {result.run.path}")
    if counts["truncated"]:
        limit = record["second_limit"] or record["settings"]["max_output_tokens"]
        again = given | {"max_output_tokens": 4 * limit, "out": result.run.path}
        fate = "marked as far as it came" if "marked_by" in record["benchmark"] else "never correct"
        say(f"{plural(counts['truncated'], 'question')} hit the output limit of {limit:,} tokens, paid for and {fate}.")
        say(f"To ask only those again:\n  {command_line(again)}")
    if counts["refused"]:
        say(f"The model refused {plural(counts['refused'], 'question')}. They count as wrong. Rows say why.")
    if counts["failed"] and not (stop and stop.cause == "failing") and not result.score.failed_as_wrong:
        example = next(row for row in result.run.rows if row["status"] == "failed")
        say(f"{plural(counts['failed'], 'question')} failed, such as {example['id']}: {example['error']}")
        say("The same command asks them again. If they fail for good, add --failed-as-wrong.")
    if result.score.finished and not is_labelled(record) and not record["shard"]:
        say(f"To write the file for the benchmark's server:\n  apieval submission {shlex.quote(str(result.run.path))}")
    if stop is None:
        return
    complain(stop.message, "Error" if stop.cause == "setup" else "Stopped")
    to_ask = plural(left.questions - left.done, "question")
    if stop.is_success:
        saved = f", which saves about {usd(left.likely_usd)}" if left.likely_usd is not None else ""
        say(f"Asked {left.done:,} of {left.questions:,} questions{saved}. To finish the benchmark:")
        say(f"  {command_line(given | dict.fromkeys(['precision', 'against', 'margin', 'fail_if_worse']))}")
    elif stop.cause == "cap":
        basis = "by real usage so far" if left.from_real_usage else "by our guess"
        say(f"{spent(left.spent_usd, result.score.unknown_usd)}.")
        say(f"Left to ask: {to_ask}, for about {usd(left.likely_usd)} {basis}. To go on:")
        say(f"  {command_line(given | {'max_cost': _cap_to_finish(left, record)})}")
    elif stop.cause != "setup":
        # With no answer there is no table, whose last line says this.
        if (unknown := result.score.unknown_usd) and not any(task.scored for task in result.score.tasks.values()):
            say(f"{spent(left.spent_usd, unknown)}.")
        say(f"Left to ask: {to_ask}. To go on:\n  {command_line(given)}")


def _cap_to_finish(left: Forecast, record: RunRecord) -> str:
    assert left.cap_usd is not None
    committed = left.cap_usd - (left.left_usd or 0)
    # The last request must still fit at its worst.
    room = (left.likely_usd or 0) * _CAP_MARGIN + left.worst_request_usd
    shares = 1 if record["limits"]["budget"] else Selection(shard=record["shard"]).shard_of[1]
    return f"{math.ceil((committed + room) * shares * 100) / 100:.2f}"


def present_scores(study: Study, result: Result, json: bool) -> int:
    if study.is_dry:
        return _present_estimates(study, result, json)
    done = [
        (label, one.run, one.score, answers_cost(one.run.path))
        for label, one in zip(study.labels, result.runs, strict=False)
        if one.run and one.score
    ]
    status = _status(study, result)
    results = dict(zip(study.labels, result.runs, strict=False))
    if json:
        facts = [
            {"name": name, "out": str(run.path), "answers_usd": cost} | score.to_json() | published_json(results[name])
            for name, run, score, cost in done
        ]
        show_json({"runs": facts})
        return status
    benchmarks = [score.benchmark for _, _, score, _ in done]
    rows = []
    # Cheapest first, within each benchmark.
    for label, _, score, cost in sorted(done, key=lambda one: (benchmarks.index(one[2].benchmark), one[3] or 0)):
        name, found = _shown_metric(score, results[label].published)
        figures = [name, percent(found.value), span(found.low, found.high)] if found else ["--"] * 3
        state = "complete" if score.complete else "partial" if score.finished else "unfinished"
        rows.append([label, *figures, usd(cost), state])
    rows += [[label, "--", "--", "--", "--", "not started"] for label in study.labels[len(done) :]]
    say("")
    _show_runs(Table(["run", "metric", "score", "95% interval", "cost", ""], rows, notes=[_COST_NOTE]), results)
    say(f"Next: apieval table {study.root}, or apieval report {study.root} --out report.html")
    return status


def _shown_metric(score: Score, published: Published | None) -> tuple[str, Interval | None]:
    """The one that a protocol's figure is in, or else the headline."""
    if published and not published.command and (name := next(iter(published.ours), "")) in score.metrics:
        return name, score.metrics[name]
    return score.headline.name if score.headline else "", score.headline


def _show_runs(table: Table, results: Mapping[str, Result]) -> None:
    """A table whose rows begin with a run's label, and below it what is published for the runs."""
    published = {label: one.published for label, one in results.items() if one.published}
    if like := {label: in_brief(one) for label, one in published.items() if not one.command}:
        rows, footer = ([[*row, like.get(str(row[0]), "")] for row in part] for part in (table.rows, table.footer))
        table = Table([*table.header, "published"], rows, footer, notes=table.notes)
    show_table(table)
    for line in study_lines(published):
        show(line)


def present_probes(study: Study, result: Result, json: bool) -> int:
    if study.is_dry:
        return _present_estimates(study, result, json)
    status, plain = _status(study, result), result.runs[0]
    assert plain.run and plain.score
    comparisons = {}
    for name, probed in zip(study.labels[1:], result.runs[1:], strict=False):
        assert probed.run
        # The cap may have stopped a probe before its first answer.
        with suppress(ApievalError):
            comparisons[name] = api.compare(plain.run, probed.run)
    if json:
        found = {name: comparison.to_json() for name, comparison in comparisons.items()}
        show_json({"plain": plain.score.to_json(), "probes": found, "runs": [str(one.out) for one in result.runs]})
    elif comparisons:
        for table in probe_tables(comparisons, plain.run.record):
            say("")
            show_table(table)
        if (moved := comparisons.get(REORDER_CLIPS)) and moved.biased_ratio:
            show("")
            show_table(biased_ratio_table(moved.biased_ratio))
    say(f"Next: apieval report {study.root} --out report.html")
    return status


def _present_estimates(study: Study, result: Result, json: bool) -> int:
    results = dict(zip(study.labels, result.runs, strict=True))
    each = {label: one.forecast for label, one in results.items()}
    total = result.forecast
    if json:
        show_json(
            {"runs": [{"name": name} | asdict(one.forecast) | published_json(one) for name, one in results.items()]}
        )
    else:
        rows = [[name, f"{f.requests:,}", usd(f.likely_usd), usd(f.worst_usd)] for name, f in each.items()]
        footer = ["all", f"{total.requests:,}", usd(total.likely_usd), ""]
        _show_runs(Table(["run", "requests", "likely", "at worst"], rows, [footer]), results)
    return OK


def _status(study: Study, result: Result) -> int:
    """It also says what stopped."""
    for one, label in zip(result.runs, study.labels, strict=False):
        if one.stopped and not one.stopped.is_success:
            complain(f"{label}: {one.stopped.message}", "Stopped")
    status = max(map(exit_status, result.runs), key=_LEAST_GRAVE_FIRST.index)
    status = status or (INCOMPLETE if len(result.runs) < len(study.labels) else OK)
    if status != OK:
        capped = result.stopped and result.stopped.cause == "cap"
        say(f"Not every run is finished. The same command{' with a higher --max-cost' if capped else ''} goes on.")
    return status
