"""Reading the replies that another tool got, and finding the question of each."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from apieval.benchmarks.columns import from_flags, header_of
from apieval.benchmarks.load import load
from apieval.benchmarks.tables.rows import Rows, read_table
from apieval.core.cells import FIELDS, InputRow, RowError, folded, shown
from apieval.core.question import Benchmark, Problem, describe
from apieval.errors import ApievalError
from apieval.importing import other_tools
from apieval.importing.matching import Matcher
from apieval.importing.other_tools import cell_named, reply_in
from apieval_providers.contract import Reply

_OPEN_ENDED = "Replies to open-ended tasks, which apieval does not score, are left out: {:,}."
_MISREAD = (
    "The tool took {:,} right answers that are numbers for positions of options, so its own score is wrong. "
    "This one uses the benchmark's answers."
)
_INTERCHANGEABLE = (
    "{:,} rows fit several questions that have the same words and answer, and do not name their video. The tasks' "
    "scores are exact. Intervals, tags and comparisons may put these replies with another video."
)


class ImportedReplies(NamedTuple):
    benchmark: Benchmark
    model: str
    tool: str
    # Sentences to show beside the score.
    notes: list[str]
    # What the tool's files say of its run, under the names of our own settings.
    settings: dict[str, Any]
    # By question id, in the benchmark's order. A string says why the tool has no reply.
    replies: dict[str, Reply | str]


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


def read_replies(
    paths: Sequence[Path],
    benchmark_name: str | None,
    data: Path | None,
    *,
    column: Sequence[str] = (),
    answers: str | None = None,
    split: str | None = None,
    model: str | None = None,
) -> ImportedReplies:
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
    by_id = {q.id: _as_reply(replies.texts[q.id]) for q in benchmark.questions if q.id in replies.texts}
    model = (model or "").strip() or (other_tools.model_named_in(path, tool) if tool else path.stem)
    notes = [warning.format(count) for warning, count in replies.warnings.items() if count]
    return ImportedReplies(benchmark, model, tool or "another tool", notes, {}, by_id)


def _as_reply(text: str | None) -> Reply | str:
    return "the other tool got no reply" if text is None else Reply("answered", text, None, None)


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
