"""The Python API. Scoring must not wait for the runner to load, so that is imported where it is used."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from apieval.answers.kinds.kind import Parser
from apieval.errors import ApievalError, first_of, in_words
from apieval.scoring import compare as pairing
from apieval.scoring.score import Score
from apieval.storage.run_folder import Run, marked, score_of

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from apieval.client.pace.stop import StopSignal
    from apieval.core.question import Benchmark
    from apieval.core.spec import RunSpec
    from apieval.run.evaluate import Result
    from apieval.settings.fields import Settings
    from apieval_providers.function import ModelFunction

Place = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Question:
    """A row of a question file. A relative `video` counts from `Settings.videos`, or else the current folder."""

    video: Place | Sequence[Place]
    question: str
    candidates: Sequence[str] = ()
    # A candidate's text, or several in order. Without candidates: a number, a span of time or a text.
    answer: str | float | Sequence[str | float]
    id: str | None = None
    task: str | None = None
    start: float | None = None
    end: float | None = None
    kind: str | None = None
    tolerance: float | str | None = None
    unit: str | None = None
    judge_question: str | None = None
    # Frames a second, if `video` is a folder of frames.
    frame_rate: float | None = None
    # An SRT or WebVTT file, which `Settings.subtitles` shows.
    subtitles: Place | None = None
    # Pictures that are shown beside the video: paths, or the bytes of image files.
    images: Place | bytes | Sequence[Place | bytes] = ()
    # Labels that the score is broken down by. A list gives a tag several values.
    tags: Mapping[str, str | Sequence[str]] = field(default_factory=dict, hash=False)


async def evaluate(
    settings: Settings, *, questions: Iterable[Question] | None = None, model: ModelFunction | None = None
) -> Result:
    """What `apieval run` does. `questions` take the place of `settings.benchmark`.

    `model` takes the place of a provider: a plain or async function from a `Request` to a `Reply` or its text.
    With `settings.batch_size`, it takes a list of requests and returns a list.
    A plain one is called on a worker thread, always the same one unless `settings.concurrency` is above 1.

    Bad settings, data or credentials raise `ApievalError`. A run that stops early, at its cap for example,
    returns with `stopped` set, and the same call goes on from there.
    """
    return await _evaluate(settings, questions, model)


def evaluate_sync(
    settings: Settings, *, questions: Iterable[Question] | None = None, model: ModelFunction | None = None
) -> Result:
    """`evaluate`, blocking. It has a thread of its own, so it also works where a loop is running, as in a notebook.

    A plain `model` is called on the caller's thread, unless `settings.concurrency` is above 1.
    """
    from anyio.from_thread import start_blocking_portal

    from apieval.client.pace.stop import StopSignal
    from apieval.run.functions import CallersThread

    signal, here = StopSignal(), CallersThread()
    with start_blocking_portal() as portal:
        running = portal.start_task_soon(_evaluate, settings, questions, model, signal, here)
        try:
            here.work_until(running)
        except BaseException:
            # The replies in flight are paid for. A second interrupt gives them up.
            here.shutdown()
            portal.call(signal.interrupt)
            try:
                if signal.asking:
                    running.exception()
            finally:
                portal.call(signal.interrupt)
            raise
        return running.result()


def load_run(path: Place) -> Run:
    """A run's folder, as it stands now."""
    with _errors_in_words():
        return Run(path)


def score(
    run: Run | Place, *, parser: Literal["standard", "strict"] | None = None, failed_as_wrong: bool = False
) -> Score:
    """What `apieval score` does. It needs no key, network or videos. The default parser is the run's own."""
    if parser not in (None, *get_args(Parser)):
        raise ApievalError(f"There is no parser {parser!r}. Choose standard or strict.")
    with _errors_in_words():
        return score_of(_loaded(run), parser, failed_as_wrong)


def compare(a: Run | Place, b: Run | Place) -> pairing.Comparison:
    """What `apieval compare` does. Differences are B minus A."""
    with _errors_in_words():
        return pairing.compare(marked(_loaded(a)), marked(_loaded(b)))


@contextmanager
def _errors_in_words() -> Iterator[None]:
    try:
        yield
    except (OSError, MemoryError, BaseExceptionGroup) as raised:
        if isinstance(error := first_of(raised), OSError | MemoryError):
            raise ApievalError(in_words(error)) from error
        raise error if isinstance(error, ApievalError) else raised from None


def _loaded(run: Run | Place) -> Run:
    return run if isinstance(run, Run) else Run(run)


async def _evaluate(
    settings: Settings,
    questions: Iterable[Question] | None,
    function: ModelFunction | None,
    signal: StopSignal | None = None,
    callers_thread: Executor | None = None,
) -> Result:
    from concurrent.futures import ThreadPoolExecutor

    from apieval.client.pace.stop import StopSignal
    from apieval.core.spec import Layer
    from apieval.importing.lmms.tasks import LmmsEval
    from apieval.run import functions, studies
    from apieval.run.context import Context
    from apieval.run.evaluate import evaluate
    from apieval.settings.resolve import resolve

    if questions is not None and "benchmark" in settings.given:
        raise ApievalError("Give `questions` or a `benchmark`, not both.")
    with _errors_in_words(), ExitStack() as stack:
        context = Context(signal=signal or StopSignal(), harness=stack.enter_context(closing(LmmsEval())))
        if function is not None:
            pool = ThreadPoolExecutor(count := settings.concurrency or 1, "apieval-model")
            stack.callback(pool.shutdown, wait=False, cancel_futures=True)
            threads = callers_thread if callers_thread and count == 1 else pool
            settings, provider, root = functions.function_run(settings, function, threads)
            stack.callback(provider.release)
            context = replace(context, provider=provider, root=root)
        if questions is not None:
            benchmark = _as_benchmark(questions, resolve(Layer("flag", settings.given)))
            # Each set of questions gets a default folder of its own.
            settings = settings.changed(benchmark=f"questions-{benchmark.annotations_sha256[:8]}")
            context = replace(context, benchmark=benchmark)
        study = studies.of_command(settings.given, context)
        result = await (study.run() if study else evaluate(context.resolve(Layer("flag", settings.given)), context))
    if result.stopped and result.stopped.cause == "setup":
        raise ApievalError(result.stopped.message)
    return result


def _as_benchmark(questions: Iterable[Question], spec: RunSpec) -> Benchmark:
    from apieval.benchmarks.load import from_rows
    from apieval.benchmarks.spec import Spec
    from apieval.core.cells import TABLE_FIELDS, folded

    if spec.inputs.column:
        raise ApievalError("`column` is for a table, and `questions` have no columns. Leave it out.")
    rows, tags = [], dict[str, None]()
    for index, question in enumerate(questions):
        if not isinstance(question, Question):
            raise ApievalError(f"questions[{index}] is a {type(question).__name__}. Make it an apieval.Question.")
        if not isinstance(question.tags, Mapping) or not all(
            isinstance(tag, str) and folded(tag.strip()) not in TABLE_FIELDS for tag in question.tags
        ):
            raise ApievalError(f'questions[{index}].tags must be like {{"level": "hard"}}, and use no field\'s name.')
        tags |= dict.fromkeys(tag.strip() for tag in question.tags)
        rows.append((f"row {index}", {**question.tags, **{name: getattr(question, name) for name in TABLE_FIELDS}}))
    folder = spec.inputs.videos or spec.inputs.data or Path()
    described = Spec("questions", columns={"kind": "kind"}, answers=spec.inputs.answers or "text", tags=list(tags))
    return from_rows(described, "`questions`", rows, folder.absolute())
