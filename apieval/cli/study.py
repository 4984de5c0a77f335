"""What several runs under one cap print at their end."""

from contextlib import suppress
from dataclasses import asdict

from apieval import api
from apieval.cli.main import BAD_INPUT, INCOMPLETE, INTERRUPTED, OK
from apieval.cli.outcome import exit_status
from apieval.cli.terminal import complain, say, show, show_json, show_table
from apieval.core.config import REORDER_CLIPS
from apieval.errors import ApievalError
from apieval.report.standing import answers_cost
from apieval.report.text.table import Table
from apieval.report.text.tables import biased_ratio_table, probe_tables
from apieval.run.evaluate import Result
from apieval.run.study import Study
from apieval.text import percent, span, usd

_COST_NOTE = "Cost is what the answers cost when they were first asked, whether or not this command paid it."
_LEAST_GRAVE_FIRST = [OK, INCOMPLETE, BAD_INPUT, INTERRUPTED]


def present_scores(study: Study, result: Result, json: bool) -> int:
    if study.is_dry:
        return _present_estimates(study, result, json)
    done = [
        (label, one.run, one.score, answers_cost(one.run.path))
        for label, one in zip(study.labels, result.runs, strict=False)
        if one.run and one.score
    ]
    status = _status(study, result)
    if json:
        facts = [{"name": name, "out": str(run.path), "answers_usd": cost} | s.to_json() for name, run, s, cost in done]
        show_json({"runs": facts})
        return status
    benchmarks = [score.benchmark for _, _, score, _ in done]
    rows = []
    # Cheapest first, within each benchmark.
    for label, _, score, cost in sorted(done, key=lambda one: (benchmarks.index(one[2].benchmark), one[3] or 0)):
        found = score.headline
        figures = [found.name, percent(found.value), span(found.low, found.high)] if found else ["--"] * 3
        state = "complete" if score.complete else "partial" if score.finished else "unfinished"
        rows.append([label, *figures, usd(cost), state])
    rows += [[label, "--", "--", "--", "--", "not started"] for label in study.labels[len(done) :]]
    say("")
    show_table(Table(["run", "metric", "score", "95% interval", "cost", ""], rows, notes=[_COST_NOTE]))
    say(f"Next: apieval table {study.root}, or apieval report {study.root} --out report.html")
    return status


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
    each, total = dict(zip(study.labels, (one.forecast for one in result.runs), strict=True)), result.forecast
    if json:
        show_json({"runs": [{"name": name} | asdict(found) for name, found in each.items()]})
    else:
        rows = [[name, f"{f.requests:,}", usd(f.likely_usd), usd(f.worst_usd)] for name, f in each.items()]
        footer = ["all", f"{total.requests:,}", usd(total.likely_usd), ""]
        show_table(Table(["run", "requests", "likely", "at worst"], rows, [footer]))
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
