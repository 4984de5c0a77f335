"""`apieval verify`: a run's questions are planned again from the reader's data, and must lead to its ledger."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, get_args

from apieval.answers.kinds.kind import Parser
from apieval.answers.marking import mark, with_mark
from apieval.answers.reading.text import READER_VERSION
from apieval.client.model import Model
from apieval.core.call import Call, Step
from apieval.core.config import RunConfig
from apieval.core.identity import replies_checksum
from apieval.core.question import Benchmark, Question, question_fields
from apieval.core.records import REPLIES_FROM, RunRecord
from apieval.core.rows import QuestionFields, Row, steps_of
from apieval.core.spec import Layer, RunSpec
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.importing.store import stored_model
from apieval.media.store.videos import Videos
from apieval.run.ask.pending import PendingQuestion, askings
from apieval.run.ask.strategy import strategy_for
from apieval.run.context import Context
from apieval.run.ledger_replies import LedgerReplies
from apieval.run.plan.preflight import Checks, Problems
from apieval.run.plan.selection import select, selected_before
from apieval.run.planning import identify
from apieval.run.preview import recorded_model
from apieval.run.workspace import benchmark_of
from apieval.scoring.marked_run import MarkedRun
from apieval.settings.fitting import as_given
from apieval.settings.merge import merge
from apieval.settings.repeating import recorded_layer
from apieval.storage import study_folder
from apieval.storage.cache import cache_folder
from apieval.storage.jsonlog import JsonLog
from apieval.storage.run_folder import LEDGER, Run, read_rows
from apieval.storage.summaries import SUMMARY, Summarised
from apieval.text import plural
from apieval_providers.contract import ModelOptions
from apieval_providers.function import Function

_NEVER_PROVEN = (
    "That the model gave these replies, or the judge these verdicts. The hashes are not signed, so someone who "
    "rewrites a row together with its hashes passes. To test the replies, ask again with `apieval run --like RUN`.",
    "That this was the only attempt, that the server had the weights that it names, that no warning was deleted, or "
    "what the run cost.",
)
_SUBJECTS = {"gold": "label", "marking": "label", "segments": "video", "video": "video", "images": "picture"}
_LONGEST_SHOWN = 60


class Finding(NamedTuple):
    subject: str
    # None if it is about the whole run.
    id: str | None
    detail: str


@dataclass
class Verification:
    rows: int
    # What it was checked against.
    benchmark: str
    data: str
    differences: list[Finding] = field(default_factory=list)
    # What would be checked, if the file or the answer were there.
    unchecked: list[Finding] = field(default_factory=list)
    cannot_prove: list[str] = field(default_factory=list)

    @property
    def agrees(self) -> bool:
        return not (self.differences or self.unchecked)


def runs_of_a_study(folder: Path) -> Sequence[Path]:
    """Empty for any other folder."""
    return study_folder.folders(folder)


async def verify(folder: Path, given: Json, context: Context) -> Verification:
    """`given` are settings that say where the reader's data is. Nothing is sent, or written into `folder`."""
    run = Run(folder)
    record, ledger = run.record, read_rows(JsonLog(run.path / LEDGER))
    marks = MarkedRun(record, ledger)
    spec, benchmark = _readers_copy(record, given, context)
    rows = [row for row, _ in marks.rows()]
    model = _model_of(record, rows, marks.parser)
    async with Videos.open(cache_folder(given.get("cache_dir"))) as videos:
        checks = Checks(benchmark, model, videos, rows, None, context.observer)
        planned, problems = await identify(selected_before(benchmark, spec, record["order"]), checks, at_once=True)
    questions = {question.id: question for question in planned.values()}

    found = Verification(len(rows), spec.inputs.benchmark, str(benchmark.folder))
    found.differences += _record_differences(record, spec, benchmark)
    _check_selection(found, marks, ledger, spec, benchmark)
    strategy = strategy_for(model)
    for row in rows:
        found.differences += _reply_differences(row)
    for name, question in questions.items():
        every = askings(question, marks.repeats, strategy, circular=model.config.circular)
        if len(every) != marks.rows_needed(name):
            found.differences.append(Finding("selection", name, "it is not asked in every order of its options"))
        for pending in every:
            if stored := marks.marked[name].get(pending.repeat):
                found.differences += _row_differences(stored.row, pending, model)
    found.differences += [*_figure_differences(marks, spec, context), *_reordered(ledger)]
    found.differences += _summary_differences(run, marks)
    found.unchecked += [*_absent_files(problems), *_unfinished(marks)]
    found.cannot_prove += [*_limits(record, rows, questions, benchmark), *_NEVER_PROVEN]
    return found


def _readers_copy(record: RunRecord, given: Json, context: Context) -> tuple[RunSpec, Benchmark]:
    merged = merge([recorded_layer(record), Layer("flag", given)])
    # Imported replies name a column of their own file too.
    columns = [one for one in merged.values.get("column", []) if one.partition("=")[0].strip().lower() != "reply"]
    spec = RunSpec(origins=merged.origins).changed(**merged.values | {"column": columns})
    if harness := context.harness_of(spec.inputs.benchmark):
        return spec, harness.load(spec, context.observer)
    try:
        return spec, benchmark_of(spec)
    except ApievalError as error:
        raise ApievalError(f"{error}\nSay where your copy of the data is with --benchmark or --data.") from None


def _model_of(record: RunRecord, rows: Sequence[Row], parser: Parser) -> Model:
    model = stored_model(record, rows) if record["settings"].get(REPLIES_FROM) else _unconnected(record)
    judge = record["judge"]
    return replace(
        model,
        judge=_unconnected(judge) if judge else None,
        judges_unparsed=bool(judge and judge["unparsed"]),
        parser=parser,
        second_limit=record.get("second_limit"),
    )


def _unconnected(record: Mapping[str, Any]) -> Model:
    try:
        return recorded_model(record)
    except ApievalError:
        # Keys need no provider, and the reader may lack a plug-in.
        config = RunConfig.from_json(record["settings"])
        return Model(Function(ModelOptions(model=config.model)), config, record["sent"])


def _record_differences(record: RunRecord, spec: RunSpec, benchmark: Benchmark) -> Iterator[Finding]:
    theirs: Json = {**record["benchmark"], "full_counts": record["full_counts"]}
    ours: Json = {**benchmark.record(), "full_counts": benchmark.counts}
    for name in ("annotations_sha256", "full_counts", "official_counts", "marked_by"):
        if theirs.get(name) != ours.get(name):
            yield Finding("benchmark", None, _contrast(name, theirs.get(name), ours.get(name)))
    if theirs["revision"] == theirs["pinned_revision"] != benchmark.pinned_revision:
        yield Finding("benchmark", None, _contrast("revision", theirs["revision"], benchmark.pinned_revision))
    # Format 1 recorded no metrics, and another tool's come with its figures.
    for metric in theirs["metrics"] if record["format"] > 1 and not benchmark.marked_by else ():
        definition = {name: value for name, value in metric.items() if name != "counts"}
        if not any(definition.items() <= one.items() for one in ours["metrics"]):
            yield Finding("benchmark", None, f"its metric {metric['name']} is not defined so in your copy")
    if not record["settings"].get(REPLIES_FROM):
        templates = as_given(spec.changed(prompt=None, examples=None), benchmark)["prompts"]
        for name, text in record["settings"]["prompts"].items():
            if templates.get(name, text) != text:
                yield Finding("prompt", None, f"its default template `{name}` is not the benchmark's")


def _check_selection(
    found: Verification, marks: MarkedRun, ledger: Sequence[Row], spec: RunSpec, benchmark: Benchmark
) -> None:
    record, tasks = marks.record, {question.id: question.task for question in benchmark.questions}
    listed = Counter(name for name, _, _ in record["order"])
    for name, task, _ in record["order"]:
        if tasks.get(name) != task or listed[name] > 1:
            detail = "it is listed twice" if listed[name] > 1 else f"your copy has no such question in {task}"
            found.differences.append(Finding("selection", name, detail))
    if Counter(task for _, task, _ in record["order"]) != Counter(record["selected_counts"]):
        found.differences.append(Finding("selection", None, "`selected_counts` is not the count of its questions"))
    # Earlier releases could narrow a folder, and did not record how it was selected.
    is_old = any("checksum" not in row for row in ledger)
    is_recorded = not (is_old or spec.selection.skip_missing or record["settings"].get(REPLIES_FROM))
    if is_recorded:
        needed = {name: marks.rows_needed(name) if name in listed else 0 for name in tasks}
        hidden = (row for row in ledger if row["id"] in tasks and row["repeat"] >= needed[row["id"]])
        detail = "the ledger has a row for it that the score leaves out"
        found.differences += dict.fromkeys(Finding("selection", row["id"], detail) for row in hidden)
    if listed.keys() >= tasks.keys():
        return
    named = _selected(benchmark, spec)
    if not is_recorded or record.get("repeat_of"):
        named = _selected(benchmark, spec.changed(task=list(record["selected_counts"]), limit=len(listed))) or named
    size = f"It has {len(listed):,} of the {len(tasks):,} questions"
    if listed.keys() == named:
        found.cannot_prove.append(f"That its selection was made blind. {size}, chosen by task, tag or seed.")
    elif is_recorded and not record.get("repeat_of") and (lacking := sorted(named - listed.keys())):
        found.differences += (
            Finding("selection", name, "its settings select it, and it is absent") for name in lacking
        )
    else:
        found.cannot_prove.append(f"That its questions were not picked. {size}, and they are not a seeded sample.")


def _selected(benchmark: Benchmark, spec: RunSpec) -> set[str]:
    try:
        return {question.id for question in select(benchmark, spec, lambda _: True).values()}
    except ApievalError:
        # Its settings name a task or a tag that the reader's copy lacks.
        return set()


def _reply_differences(row: Row) -> Iterator[Finding]:
    if row["status"] == "failed":
        return
    if row.get("checksum") not in (None, replies_checksum(steps_of(row))):
        yield Finding("reply", row["id"], "a reply or a verdict is not the one that its checksum was made of")
    # A later command may have chosen another parser or --judge exact, which rewrites no row.
    readings = [with_mark(row, mark(row, *way)) for way in product(get_args(Parser), (False, True))]
    stored = row.get("prediction"), row.get("correct")
    if stored not in [(one["prediction"], one["correct"]) for one in readings]:
        today = readings[0]["prediction"], readings[0]["correct"]
        reader = f" by version {row.get('reader_version')} of the reader" if _is_older(row) else ""
        yield Finding("mark", row["id"], f"it is marked {_mark(*stored)}{reader}, and its reply gives {_mark(*today)}")


def _mark(prediction: Any, correct: bool | None) -> str:
    return f"{_shown(prediction)} ({'unscored' if correct is None else 'right' if correct else 'wrong'})"


def _is_older(row: Row) -> bool:
    return row.get("reader_version") != READER_VERSION


class _NoStores:
    """Only the row itself may answer."""

    def stored(self, call: Call) -> Step | None:
        return None

    def is_stale(self, step: Step) -> bool:
        return False


def _row_differences(row: Row, pending: PendingQuestion, model: Model) -> list[Finding]:
    pending.question = _as_shown_then(pending.question, row)
    found = list(_question_differences(row, pending.question))
    if row["status"] == "failed":
        return found
    call = pending.follow(LedgerReplies([row], model, _NoStores()).recall)
    is_reached = any(step.key == row["key"] for step in pending.steps)
    if call and call.model == "main" and not is_reached:
        planned = pending.failed_row(model, "")
        found += _setting_differences(row, planned, model)
        return found or [_other_request(row, planned, model)]
    planned = pending.final_row(model)
    found += _setting_differences(row, planned, model)
    for name, subject in {"prompt": "prompt", "description": "reply", "reply": "reply", "status": "reply"}.items():
        if dict(row).get(name) not in (None, dict(planned).get(name)):
            found.append(Finding(subject, row["id"], f"its `{name}` is not that of the request or reply in its steps"))
    if "judge" in row and not _is_same_verdict(row, planned, model.parser):
        found.append(Finding("verdict", row["id"], "it is not the run's judge's verdict on this reply"))
    return found


def _as_shown_then(question: Question, row: Row) -> Question:
    """Corrections of the media code depend on the release. The rate that --fps-rule gives is a setting."""
    if len(question.segments) != len(row["segments"]):
        return question
    segments = []
    for ours, theirs in zip(question.segments, row["segments"], strict=True):
        then = tuple(theirs.get("corrections", ()))
        shown = ours._replace(corrections=then) if _rates(then) == _rates(ours.corrections) else ours
        # A question that was asked blind may have had no video.
        segments.append(shown if theirs["sha256"] else shown._replace(sha256=""))
    return replace(question, segments=tuple(segments))


def _rates(corrections: Iterable[str]) -> list[str]:
    return [name for name in corrections if name.startswith("fps-")]


def _question_differences(row: Row, question: Question) -> Iterator[Finding]:
    planned: Json = dict(question_fields(question))
    for name in dict.fromkeys([*planned, *(row.keys() & QuestionFields.__annotations__)]):
        theirs, ours = dict(row).get(name), planned.get(name)
        if name in ("tags", "marking") and _is_older(row) and isinstance(theirs, dict):
            # Benchmarks have gained some since.
            ours = {key: planned[name].get(key) for key in theirs}
        if theirs == ours:
            continue
        if name in ("segments", "images") and isinstance(theirs, list) and len(theirs) == len(ours or ()):
            for their_file, our_file in zip(theirs, planned[name], strict=True):
                yield from _file_differences(row["id"], _SUBJECTS[name], their_file, our_file)
        else:
            yield Finding(_SUBJECTS.get(name, "question"), row["id"], _contrast(name, theirs, ours))


def _file_differences(question_id: str, subject: str, theirs: Json, ours: Json) -> Iterator[Finding]:
    for name in (name for name in theirs | ours if theirs.get(name) != ours.get(name)):
        about = {"subtitles_sha256": "subtitles", "corrections": "setting"}.get(name, subject)
        yield Finding(about, question_id, f"{theirs['name']}: {_contrast(name, theirs.get(name), ours.get(name))}")


def _setting_differences(row: Row, planned: Row, model: Model) -> Iterator[Finding]:
    if model.config.replies_from:
        return
    theirs, ours = row.get("settings") or {}, dict(planned["settings"])
    # A reply that ended normally also serves a higher limit.
    highest = max(model.config.max_output_tokens, model.second_limit or 0)
    ours["max_output_tokens"] = min(theirs.get("max_output_tokens") or highest, highest)
    for name in (name for name in theirs | ours if theirs.get(name) != ours.get(name)):
        detail = f"`{name}` is {_shown(theirs.get(name))} in its row and {_shown(ours.get(name))} in run.json"
        yield Finding("setting", row["id"], detail)


def _other_request(row: Row, planned: Row, model: Model) -> Finding:
    """For a row whose key is not the planned one, though its question, videos and settings are."""
    if model.config.replies_from:
        return Finding("reply", row["id"], "it is not the one that was imported")
    if row.get("prompt") != planned["prompt"]:
        return Finding("prompt", row["id"], "it is not the one that the run's settings make of your question")
    return Finding("request", row["id"], "its key is not the hash of its settings, prompt and videos")


def _is_same_verdict(row: Row, planned: Row, parser: Parser) -> bool:
    if "judge" not in planned:
        # Earlier releases also judged replies that need no judge.
        return mark(row, parser).value == mark(planned, parser).value and not mark(planned, parser).awaits_judge
    return all(dict(row["judge"]).get(name) == dict(planned["judge"])[name] for name in ("key", "reply", "verdict"))


def _figure_differences(marks: MarkedRun, spec: RunSpec, context: Context) -> Iterator[Finding]:
    """The tool that marked the replies marks them again."""
    harness, stored = context.harness_of(spec.inputs.benchmark), marks.record.get("figures")
    if not (stored and stored["metrics"] and marks.is_answered):
        return
    again = {}
    if harness:
        rows = [row for row, _ in marks.rows()]
        replies = [{r["id"]: r["reply"] or "" for r in rows if r["repeat"] == n} for n in range(marks.repeats)]
        with TemporaryDirectory(prefix="apieval-") as scratch:
            again = harness.figures(spec, replies, Path(scratch), context.observer)
    for name in (name for name, figure in stored["metrics"].items() if again.get(name) != figure):
        yield Finding("mark", None, f"its figure {name} is not what its benchmark makes of these replies")


def _reordered(ledger: Sequence[Row]) -> Iterator[Finding]:
    """A question's last row counts, so only the order of its own rows matters."""
    times = defaultdict(list)
    for row in ledger:
        times[row["id"], row["repeat"]].append(str(row.get("time")))
    for (name, _), own in times.items():
        if own[-1] < max(own):
            yield Finding("order", name, "the row that counts is older than one above it")


def _summary_differences(run: Run, marks: MarkedRun) -> Iterator[Finding]:
    """Tables trust the summary that a folder holds."""
    stored, fresh = Summarised(run), Summarised(run, marks)
    if (stored.summary, stored.answers) != (fresh.summary, fresh.answers):
        yield Finding("summary", None, f"{SUMMARY} is not what the ledger gives. Delete that file")


def _absent_files(problems: Problems) -> Iterator[Finding]:
    for name, own in problems.items():
        yield from (Finding(problem.group, name, problem.example) for problem in own)


def _unfinished(marks: MarkedRun) -> Iterator[Finding]:
    for name, _, _ in marks.record["order"]:
        if not marks.has_all_rows(name):
            yield Finding("No answer", name, "it was not asked, or its row was deleted")
        elif not marks.is_finished(name):
            yield Finding("No answer", name, "it failed, or awaits a judge")


def _limits(
    record: RunRecord, rows: Sequence[Row], questions: Mapping[str, Question], benchmark: Benchmark
) -> Iterator[str]:
    """What cannot be proven of this run in particular."""
    settings = record["settings"]
    if benchmark.revision != benchmark.pinned_revision:
        yield "That your copy of the data is its authors'. Get it from them, and not from whoever gave you the run."
    if tool := settings.get(REPLIES_FROM):
        yield f"What the model was shown. Its replies come from {tool}, with no prompts, settings or video hashes."
    elif bare := sum(row["status"] != "failed" and "checksum" not in row for row in rows):
        yield f"That no reply was edited along with its mark. {plural(bare, 'row')} without a checksum may have been."
    own = {"custom_prompts": "own prompt", "system": "system prompt", "examples": "examples"}
    if used := [words for name, words in own.items() if settings.get(name)]:
        yield f"That no answer is given away by its {' or '.join(used)}. Read one request with `apieval show`."
    now = {name: [list(segment.corrections) for segment in question.segments] for name, question in questions.items()}
    then = {row["id"]: [segment.get("corrections", []) for segment in row["segments"]] for row in rows}
    if other := sum(now.get(name, marks) != marks for name, marks in then.items()):
        yield f"That this release shows the same frames. It has other corrections for {plural(other, 'question')}."


def _contrast(name: str, theirs: Any, ours: Any) -> str:
    return f"`{name}` is {_shown(theirs)} in the run and {_shown(ours)} in your copy"


def _shown(value: Any) -> str:
    text = "none" if value is None else str(value)
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}…"
