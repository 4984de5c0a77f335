"""Where every outcome goes: the ledger, the progress and the run's warnings."""

from typing import cast

from apieval.answers.kinds.kind import Mark
from apieval.answers.marking import with_mark
from apieval.core.observer import Observer, Progress
from apieval.core.rows import OUTCOMES, Row, key_of
from apieval.scoring.marked_run import MarkedRun
from apieval.scoring.repeats import rows_expected
from apieval.scoring.score import distinct_warnings
from apieval.storage.jsonlog import JsonLog

_ONLY_IN_THE_LEDGER = {
    *("settings", "segments", "thoughts", "stop_reason", "latency_s", "cached", "attempts", "time", "tier"),
    *("prediction", "correct", "rule", "error", "description", "description_usage"),
}


class Recorder:
    def __init__(self, run: MarkedRun, ledger: JsonLog[Row], observer: Observer) -> None:
        """`run` has the rows that need no request."""
        self.run, self._ledger, self._observer = run, ledger, observer
        self.progress = Progress(total=rows_expected(run.record), labelled=run.labelled)
        self._models: set[str] = set()
        self._said: set[str] = set()
        self._outdated = set(run.record["outdated"])
        for row, marked in run.rows():
            self._tally(row, marked)
        self.progress.free = self.progress.done

    def record(self, row: Row) -> None:
        marked = self.run.ledger_mark(row)
        self._ledger.append(with_mark(row, marked))
        # A question can come back to an outdated key, which would hide its new row from whoever reads the ledger.
        if (again := (row["id"], key_of(row))) in self._outdated:
            self.run.record["outdated"] = [entry for entry in self.run.record["outdated"] if entry != again]
        # A long run keeps only what scores and forecasts read.
        kept = cast(Row, {name: value for name, value in row.items() if name not in _ONLY_IN_THE_LEDGER})
        self._tally(kept, self.run.add(kept, marked))

    def has_outcome(self, question_id: str, repeat: int) -> bool:
        marked = self.run.marked[question_id].get(repeat)
        return marked is not None and marked.row["status"] in OUTCOMES

    def _tally(self, row: Row, marked: Mark) -> None:
        progress = self.progress
        progress.done += 1
        progress.scored += row["status"] in OUTCOMES
        progress.points += marked.value
        # The replies that need no judge are mostly the right ones.
        progress.labelled &= not marked.awaits_judge
        progress.failed += row["status"] == "failed"
        for kind, message in row.get("warnings", {}).items():
            # It stays in the row alone, so that it goes when a later row takes that one's place.
            self._say(kind, message)
        if self.run.config.constrain and row["status"] == "answered" and marked.prediction is None:
            self._warn("constraint", f"The reply to {row['id']} is not well-formed. The server may ignore --constrain.")
        self._models.update(filter(None, [row["model"]]))
        if len(self._models) > 1:
            self._warn("model changed", f"The served model changed during the run: {', '.join(sorted(self._models))}.")

    def _warn(self, kind: str, message: str) -> None:
        if kind not in self._said:
            self.run.record["warnings"] = distinct_warnings([*self.run.record["warnings"], message])
        self._say(kind, message)

    def _say(self, kind: str, message: str) -> None:
        if kind not in self._said:
            self._said.add(kind)
            self._observer.warn(message)
