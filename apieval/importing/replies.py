"""Reading the replies that another tool got, and finding the question of each."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from apieval.benchmarks.columns import from_flags, header_of
from apieval.benchmarks.load import load
from apieval.benchmarks.spec import described
from apieval.benchmarks.tables.rows import read_table
from apieval.benchmarks.tables.shapes import Wanted, rows_within
from apieval.benchmarks.tables.spreadsheets import TypedCells
from apieval.benchmarks.tables.table import Rows, SheetRows
from apieval.core.cells import TABLE_FIELDS, InputRow, RowError, folded, shown
from apieval.core.question import LETTERS, Benchmark, Problem, describe
from apieval.errors import ApievalError
from apieval.importing import losses, origin, other_tools
from apieval.importing.losses import Given
from apieval.importing.matching import Matcher
from apieval.importing.other_tools import LMMS_EVAL, VLMEVALKIT, cell_named, reply_in
from apieval_providers.contract import Reply

_OPEN_ENDED = "Replies to open-ended tasks, which apieval does not score, are left out: {:,}."
_OTHER_SPLIT = "Replies to the questions of another --split are left out: {:,}."
_MISREAD = (
    "The tool took {:,} right answers that are numbers for positions of options, so its own score is wrong. "
    "This one uses the benchmark's answers."
)
_INTERCHANGEABLE = (
    "{:,} rows fit several questions that have the same words and answer, and do not name their video. The tasks' "
    "scores are exact. Intervals, tags and comparisons may put these replies with another video."
)
_EMPTY = "Empty replies, which are few or scattered and so count as wrong: {:,}."
_CUT = "Replies that break off before their answer, as at an output limit, and so count as wrong: {:,}."
_FAILED = {
    losses.OUTAGE: "Empty replies that count as failed, since so many, or so many in a row, suggest an outage: {:,}.",
    losses.CUT_BY_SPREADSHEET: "Replies that count as failed, since a spreadsheet cut them at 32,767 characters: {:,}.",
}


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


class _File(NamedTuple):
    path: Path
    table: Rows
    # None for a plain table of ids and replies.
    tool: str | None
    id_column: str = "id"
    reply_column: str = "reply"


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
    columns = from_flags(column, (*TABLE_FIELDS, "reply"))
    reply_column = folded(columns.pop("reply", "reply"))
    id_column = folded(columns.get("id", "id"))
    # A pattern for a folder's logs may also catch its results file.
    logs = [path for path in dict.fromkeys(paths) if not origin.is_results_file(path)] or paths
    files = [_read_file(path, id_column, reply_column) for path in logs]
    name = origin.benchmark_of([file.path for file in files if file.tool], benchmark_name) or "tvbench"

    split = split or origin.split_of([file.path for file in files if file.tool], name)

    def loaded(split: str | None = split) -> Benchmark:
        return load(name, data, None, [f"{ours}={theirs}" for ours, theirs in columns.items()], answers, split)

    try:
        benchmark = loaded()
    except ApievalError:
        # The column of ids may be the predictions' alone.
        if "id" not in columns or files[0].id_column != id_column:
            raise
        del columns["id"]
        benchmark = loaded()
    if benchmark.problems:
        raise ApievalError(describe(benchmark.problems))
    settings = [origin.settings_of(file.path, benchmark) if file.tool else {} for file in files]

    @cache
    def of_other_splits() -> set[str]:
        ids = set()
        for other in found.splits if (found := described(name)) else ():
            with suppress(ApievalError):
                ids |= {question.id for question in loaded(other).questions}
        return ids

    gathered = _Gathered(benchmark, of_other_splits)
    given = [gathered.of_file(file, own.get("max_output_tokens")) for file, own in zip(files, settings, strict=True)]
    if gathered.problems:
        _require_one_run(files, settings)
        raise ApievalError(describe(gathered.problems))
    if not gathered.ids:
        hint = " They answer another split. Name it with --split." if gathered.notes[_OTHER_SPLIT] else ""
        raise ApievalError(f"{files[0].path} holds no replies that apieval can score.{hint}")
    replies = losses.as_replies(given, from_tool=any(file.tool for file in files))
    shared = {name: value for name, value in settings[0].items() if all(own.get(name) == value for own in settings)}
    counts = gathered.notes + Counter(note for reply in replies.values() if (note := _note_on(reply)))
    return ImportedReplies(
        benchmark=benchmark,
        model=(model or "").strip() or _model_of(files),
        tool=files[0].tool or "another tool",
        notes=[*(note.format(count) for note, count in counts.items()), *_notes_on_variant(shared, benchmark)],
        settings=shared,
        replies={question.id: replies[question.id] for question in benchmark.questions if question.id in replies},
    )


def _read_file(path: Path, id_column: str, reply_column: str) -> _File:
    if path.is_dir():
        raise ApievalError(f"--predictions {path} is a folder. Name its files, as in {path}/*_samples_*.jsonl.")
    table = other_tools.unwrapped(read_table(path, ("id", id_column, reply_column, *other_tools.HEADER)))
    if not table:
        raise ApievalError(f"{path} holds no replies. Restore it, or leave it out.")
    header = header_of(table)
    own_id = id_column if id_column in header else "id"
    absent = [ours for ours, name in (("id", own_id), ("reply", reply_column)) if name not in header]
    if not absent:
        return _File(path, table, None, own_id, reply_column)
    if reply_column == "reply" and (tool := other_tools.tool_of(header)):
        return _File(path, table, tool)
    # What `apieval submission` writes.
    if list(header) in (["id", "answer"], ["q_uid", "answer"]):
        return _File(path, table, None, *header)
    if len(absent) == 2 and len(table) == 1 and _is_keyed_by_id(whole := table[0][1]):
        rows = [(f"id {shown(key)}", {"id": key, "answer": value}) for key, value in whole.items()]
        return _File(path, rows, None, "id", "answer")
    if reply_column not in header:
        within = rows_within(table, path, Wanted(reply_column, from_keys=["id"]))
        if reply_column in (inner := header_of(within)):
            return _File(path, within, None, id_column if id_column in inner else "id", reply_column)
    flags = " ".join(f"--column {ours}=NAME" for ours in absent)
    raise ApievalError(
        f"{path} has no column for {' or '.join(f'`{ours}`' for ours in absent)}. "
        f"Its columns are {', '.join(header.values())[:400]}. Say which to use: {flags}\n"
        "lmms-eval's logs have `doc_id` and `filtered_resps`. VLMEvalKit's have `question` and `prediction`."
    )


def _is_keyed_by_id(value: Any) -> bool:
    """Unlike the names of columns, ids hold digits."""
    if not isinstance(value, dict) or any(isinstance(cell, dict) for cell in value.values()):
        return False
    return any(character.isdigit() for key in value for character in key)


@dataclass
class _Gathered:
    """What the files hold, so far."""

    benchmark: Benchmark
    ids_of_other_splits: Callable[[], set[str]]
    ids: set[str] = field(default_factory=set)
    problems: list[Problem] = field(default_factory=list)
    # How many rows each note is about.
    notes: Counter[str] = field(default_factory=Counter)

    def of_file(self, file: _File, output_limit: int | None) -> list[Given]:
        given = self._by_content(file, file.tool, output_limit) if file.tool else self._by_id(file)
        if len(given) > 1 and not self.problems and not any((text or "").strip() for _, text, _ in given):
            raise ApievalError(f"Every reply in {file.path} is empty or failed. Check that it is the right file.")
        return given

    def _by_id(self, file: _File) -> list[Given]:
        questions = {question.id: question for question in self.benchmark.questions}
        remedy = f"Each needs a `reply` and an `id` such as {next(iter(questions), '')}. Check --benchmark."
        by_position = file.reply_column == "answer" and self.benchmark.name == "egoschema"
        typed = _typed_cells(file)
        given = []
        for place, value in file.table:
            try:
                if (question_id := InputRow(value).text(file.id_column)) not in questions:
                    if question_id in self.ids_of_other_splits():
                        self.notes[_OTHER_SPLIT] += 1
                        continue
                    raise RowError(f"the benchmark has no question {shown(question_id)}")
                reply = reply_in(cell_named(value, file.reply_column))
                if typed and reply and not questions[question_id].options:
                    reply = _as_typed(reply, questions[question_id].kind, typed)
                self._claim(question_id)
                given.append(Given(questions[question_id], _as_letter(reply) if by_position else reply))
            except RowError as error:
                self.problems.append(Problem(f"Bad rows in {file.path}", remedy, f"{place}: {error}"))
        return given

    def _by_content(self, file: _File, tool: str, output_limit: int | None) -> list[Given]:
        rows = []
        refused = {}
        for place, value in file.table:
            try:
                rows.append(other_tools.read_row(place, value, tool))
            except RowError as error:
                refused[place] = str(error)
        kept = [row for row in rows if not other_tools.is_open_ended(row)]
        matches = self._matcher.match(kept, file.path.stem)
        self.notes[_OPEN_ENDED] += len(rows) - len(kept)
        self.notes[_MISREAD] += matches.misread
        self.notes[_INTERCHANGEABLE] += matches.interchangeable
        refused |= {row.place: reason for row, reason in matches.refused.items()}
        given = []
        for row in filter(matches.questions.__contains__, kept):
            try:
                self._claim(matches.questions[row].id)
            except RowError as error:
                refused[row.place] = str(error)
            at_limit = output_limit is not None and row.output_tokens >= output_limit
            given.append(Given(matches.questions[row], row.reply, at_limit))
        group = f"Rows in {file.path} that do not match {self.benchmark.name}"
        remedy = f"Check --benchmark, --split and --data, and give the files of one {tool} run on the same annotations."
        self.problems += [Problem(group, remedy, f"{place}: {reason}") for place, reason in refused.items()]
        return given

    @cached_property
    def _matcher(self) -> Matcher:
        return Matcher(self.benchmark)

    def _claim(self, question_id: str) -> None:
        if question_id in self.ids:
            raise RowError(f"the id {shown(question_id)} is given twice")
        self.ids.add(question_id)


def _typed_cells(file: _File) -> TypedCells | None:
    if not isinstance(file.table, SheetRows):
        return None
    return TypedCells(file.table, {"answer": [InputRow(row).fields.get(file.reply_column) for _, row in file.table]})


def _as_typed(reply: str, kind: str, typed: TypedCells) -> str:
    """A spreadsheet changes a reply such as 1-2 or 1,250 as it does an answer."""
    try:
        return str(typed.answer(reply, kind))
    except RowError as error:
        raise RowError(str(error).replace("`answer`", "the reply").partition(", or set `kind`")[0]) from None


def _as_letter(position: str | None) -> str | None:
    """EgoSchema's server takes an option's position from 0, and -1 for none."""
    return {"-1": "none", **{str(index): letter for index, letter in enumerate(LETTERS)}}.get(position or "", position)


def _require_one_run(files: Sequence[_File], settings: Sequence[Mapping[str, Any]]) -> None:
    variants = {own.get("variant"): file.path.name for file, own in zip(files, settings, strict=True)}
    if len(variants) > 1:
        first, second, *_ = variants.values()
        raise ApievalError(f"{first} and {second} are of different variants of the benchmark. Score each by itself.")


def _model_of(files: Sequence[_File]) -> str:
    if files[0].tool == LMMS_EVAL:
        return origin.model_of_log(files[0].path)
    return origin.model_of_table(files[0].path) if files[0].tool == VLMEVALKIT else files[0].path.stem


def _note_on(reply: Reply | str) -> str | None:
    if isinstance(reply, str):
        return _FAILED.get(reply)
    if reply.outcome == "truncated":
        return _CUT
    return None if reply.text.strip() else _EMPTY


def _notes_on_variant(settings: Mapping[str, Any], benchmark: Benchmark) -> list[str]:
    usual = bool(benchmark.defaults.get("subtitles"))
    if settings.get("subtitles", usual) == usual:
        return []
    theirs, ours = ("no subtitles", "them") if usual else ("subtitles", "none")
    return [f"The variant {settings['variant']} shows {theirs}, whereas apieval shows {ours} by default."]
