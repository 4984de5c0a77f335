"""Replies that another tool got, as the record and the ledger rows of a run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, cast

from apieval.answers.kinds.kind import Parser
from apieval.answers.marking import KINDS
from apieval.benchmarks.columns import from_flags, header_of
from apieval.benchmarks.load import load
from apieval.benchmarks.tables.rows import Rows, read_table
from apieval.core.cells import FIELDS, InputRow, RowError, folded, shown
from apieval.core.config import RunConfig
from apieval.core.identity import stored_settings
from apieval.core.question import Benchmark, Problem, Question, describe, question_fields
from apieval.core.records import REPLIES_FROM, Row, RunRecord
from apieval.errors import ApievalError
from apieval.files import digest, now
from apieval.importing import other_tools
from apieval.importing.matching import Matcher
from apieval.importing.other_tools import cell_named, reply_in
from apieval.scoring.marked_run import MarkedRun
from apieval.storage.run_folder import FORMAT
from apieval.version import __version__

# What a run's own rows know of their requests.
_UNKNOWN = dict.fromkeys(
    ["error", "media", "model", "usage", "tier", "cost_usd", "latency_s", "stop_reason", "thoughts"]
)
_OPEN_ENDED = "Replies to open-ended tasks, which apieval does not score, are left out: {:,}."
_MISREAD = (
    "The tool took {:,} right answers that are numbers for positions of options, so its own score is wrong. "
    "This one uses the benchmark's answers."
)
_INTERCHANGEABLE = (
    "{:,} rows fit several questions that have the same words and answer, and do not name their video. The tasks' "
    "scores are exact. Intervals, tags and comparisons may put these replies with another video."
)


class Predictions(NamedTuple):
    benchmark: Benchmark
    record: RunRecord
    # By id, and not yet marked.
    rows: dict[str, Row]

    def marked(self, parser: Parser) -> MarkedRun:
        return MarkedRun(self.record, self.rows.values(), parser)

    def without_a_judge(self) -> "Predictions":
        """A reply that only a judge can mark has then failed."""
        failure = {"status": "failed", "error": "only a judge can mark this reply"}
        unjudged = {
            name: cast(Row, row | failure)
            for name, row in self.rows.items()
            if KINDS[row["kind"]].needs_judge and row["status"] == "answered"
        }
        said = f"Only a judge can mark {len(unjudged):,} of these replies, so they count as failed. Add --judge."
        warnings = [*self.record["warnings"], *[said] * bool(unjudged)]
        return Predictions(self.benchmark, self.record | {"warnings": warnings}, self.rows | unjudged)


@dataclass
class _Replies:
    """What the files hold, so far."""

    benchmark: Benchmark
    # By id. None where the other tool got no reply.
    texts: dict[str, str | None] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    # How many rows each warning is about.
    warnings: Counter[str] = field(default_factory=Counter)

    def add_by_id(self, path: Path, table: Rows, id_column: str, reply_column: str) -> None:
        ids = dict.fromkeys(question.id for question in self.benchmark.questions)
        remedy = f"Each needs a `reply` and an `id` such as {next(iter(ids), '')}. Check --benchmark."
        for place, value in table:
            try:
                if (question_id := InputRow(value).text(id_column)) not in ids:
                    raise RowError(f"the benchmark has no question {shown(question_id)}")
                self._add(question_id, reply_in(cell_named(value, reply_column)))
            except RowError as error:
                self.problems.append(Problem(f"Bad rows in {path}", remedy, f"{place}: {error}"))

    def add_by_content(self, path: Path, table: Rows, tool: str) -> None:
        rows, refused = [], {}
        for place, value in table:
            try:
                rows.append(other_tools.read_row(place, value, tool))
            except RowError as error:
                refused[place] = str(error)
        if len(rows) > 1 and all(row.reply == "" for row in rows):
            raise ApievalError(f"Every reply in {path} is empty. Check that it is the right file.")
        matches = self._matcher.match(kept := [row for row in rows if not other_tools.is_open_ended(row)], path.stem)
        self.warnings.update({_OPEN_ENDED: len(rows) - len(kept), _MISREAD: matches.misread})
        self.warnings[_INTERCHANGEABLE] += matches.interchangeable
        refused |= {row.place: reason for row, reason in matches.refused.items()}
        for row, question in matches.questions.items():
            try:
                self._add(question.id, row.reply)
            except RowError as error:
                refused[row.place] = str(error)
        group = f"Rows in {path} that do not match {self.benchmark.name}"
        remedy = f"Check --benchmark, --split and --data, and give the files of one {tool} run on the same annotations."
        self.problems += [Problem(group, remedy, f"{place}: {reason}") for place, reason in refused.items()]

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.benchmark)

    def _add(self, question_id: str, reply: str | None) -> None:
        if question_id in self.texts:
            raise RowError(f"the id {shown(question_id)} is given twice")
        self.texts[question_id] = reply


def read_predictions(
    paths: Sequence[Path],
    benchmark_name: str | None,
    data: Path | None,
    *,
    column: Sequence[str] = (),
    answers: str | None = None,
    split: str | None = None,
    model: str | None = None,
) -> Predictions:
    """`column` and `answers` describe the benchmark's table, but for reply=COLUMN. An id=COLUMN may be in either."""
    columns = from_flags(column, (*FIELDS, "reply"))
    reply_column, id_column = folded(columns.pop("reply", "reply")), folded(columns.get("id", "id"))
    files = [_File.read(path, id_column, reply_column) for path in dict.fromkeys(paths)]
    path, _, tool, _ = files[0]
    name = benchmark_name or (tool and other_tools.benchmark_named_in(path)) or "tvbench"

    def loaded() -> Benchmark:
        return load(name, data, None, [f"{ours}={theirs}" for ours, theirs in columns.items()], answers, split)

    try:
        benchmark = loaded()
    except ApievalError:
        # The column of ids may be the predictions' alone.
        if files[0].id_column == "id":
            raise
        del columns["id"]
        benchmark = loaded()
    replies = _Replies(benchmark, problems=list(benchmark.problems))
    for file in files:
        if file.tool:
            replies.add_by_content(file.path, file.table, file.tool)
        else:
            replies.add_by_id(file.path, file.table, file.id_column, reply_column)
    if replies.problems or not replies.texts:
        raise ApievalError(describe(replies.problems) or f"{path} holds no replies.")
    rows = {q.id: _as_ledger_row(q, replies.texts[q.id]) for q in benchmark.questions if q.id in replies.texts}
    model = (model or "").strip() or (other_tools.model_named_in(path, tool) if tool else path.stem)
    record = _record(benchmark, model, tool or "another tool", rows)
    record["warnings"] += [warning.format(count) for warning, count in replies.warnings.items() if count]
    return Predictions(benchmark, record, rows)


class _File(NamedTuple):
    path: Path
    table: Rows
    # None for a plain table of ids and replies.
    tool: str | None
    id_column: str

    @classmethod
    def read(cls, path: Path, id_column: str, reply_column: str) -> "_File":
        if path.is_dir():
            raise ApievalError(f"--predictions {path} is a folder. Name its files, as in {path}/*_samples_*.jsonl.")
        table = other_tools.unwrapped(read_table(path, ("id", id_column, reply_column, *other_tools.HEADER)))
        header = header_of(table)
        id_column = id_column if id_column in header else "id"
        absent = [ours for ours, name in (("id", id_column), ("reply", reply_column)) if name not in header]
        tool = other_tools.tool_of(header) if absent and reply_column == "reply" else None
        if header and absent and not tool:
            flags = " ".join(f"--column {ours}=NAME" for ours in absent)
            raise ApievalError(
                f"{path} has no column for {' or '.join(f'`{ours}`' for ours in absent)}. "
                f"Its columns are {', '.join(header.values())[:400]}. Say which to use: {flags}\n"
                "lmms-eval's logs have `doc_id` and `filtered_resps`. VLMEvalKit's have `question` and `prediction`."
            )
        return cls(path, table, tool, id_column)


def _as_ledger_row(question: Question, reply: str | None) -> Row:
    outcome = {"status": "failed", "error": "the other tool got no reply"} if reply is None else {"status": "answered"}
    asked = {"repeat": 0, "key": digest([question.id, reply]), "settings": {}, "cached": False}
    return cast(Row, {**question_fields(question), **_UNKNOWN, **asked, **outcome, "reply": reply})


def _record(benchmark: Benchmark, model: str, tool: str, rows: dict[str, Row]) -> RunRecord:
    """Every question of a task that the file touches is selected, so leaving out the hard ones cannot raise a score."""
    tasks = {row["task"] for row in rows.values()}
    settings = stored_settings(RunConfig(benchmark.name, "", model, split=benchmark.split))
    settings |= {"media": None, REPLIES_FROM: tool}
    return {
        "format": FORMAT,
        "apieval": __version__,
        "created": now(),
        "benchmark": benchmark.record(),
        "settings": settings,
        "sent": {},
        "server": None,
        "judge": None,
        "prices": [],
        "max_cost": None,
        "redo": [],
        "failed_as_wrong": False,
        "replay": None,
        "like": None,
        "sweep": None,
        "stopped": None,
        "warnings": [
            f"These replies come from {tool}. apieval has not seen what the model was shown.",
            *benchmark.warnings,
        ],
        "selected_counts": {task: count for task, count in benchmark.counts.items() if task in tasks},
        "full_counts": benchmark.counts,
        "seed": 0,
        "repeats": 1,
        "shard": None,
        "outdated": [],
        "order": [(q.id, q.task, place) for place, q in enumerate(benchmark.questions) if q.task in tasks],
    }
