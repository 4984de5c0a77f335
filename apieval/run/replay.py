"""Runs that stored replies answer, with no model to ask, and the recording of a cassette."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from apieval.client.model import Model
from apieval.client.stored import recall
from apieval.core.call import Call, Step
from apieval.core.config import DEFAULT_MAX_FRAMES, RunConfig
from apieval.core.question import Benchmark, Question
from apieval.core.records import RunRecord
from apieval.core.rows import CacheEntry
from apieval.core.spec import RunSpec
from apieval.errors import ReplayMiss
from apieval.files import Json
from apieval.run.ask.pending import askings
from apieval.run.ask.strategy import Strategy
from apieval.run.plan.remaining import Plan
from apieval.settings.fitting import as_given
from apieval.settings.naming import provider_class
from apieval.storage import cassette
from apieval.storage.cassette import Cassette
from apieval_providers.contract import ModelOptions


class ReplyStore(ABC):
    """Replies that are only read. A run on them needs no key and no videos."""

    # The hashes of the videos by their names, as far as they are known.
    videos: Mapping[str, str] = {}
    # What run.json and the score say of the replies.
    origin: str | None = None
    notes: Sequence[str] = ()
    # If not, a run's judge is asked live.
    has_verdicts = False

    @abstractmethod
    def model(self, spec: RunSpec, benchmark: Benchmark) -> Model:
        """The one that gave the replies."""

    @abstractmethod
    def recall(self, model: Model, call: Call) -> Step | None: ...

    def covers(self, question: Question) -> bool:
        return True

    def settle(self, plan: Plan, model: Model) -> None:  # noqa: B027
        """Takes out of the plan what only the model could answer."""


class Replay(ReplyStore):
    """A cassette. A request that it lacks is an error."""

    has_verdicts = True

    def __init__(self, path: Path) -> None:
        self.tape = Cassette(path)
        self.videos, self.origin = self.tape.videos, self.tape.origin

    def model(self, spec: RunSpec, benchmark: Benchmark) -> Model:
        tape, recorded = self.tape, self.tape.config
        given = as_given(spec, benchmark)
        given["max_frames"] = None if given["frames"] else given["max_frames"] or DEFAULT_MAX_FRAMES
        if recorded.strategy == "agentic":
            given["max_frames"] = None
        if recorded.effort == "on" and given["effort"] != "none":
            # That server had no levels.
            given["effort"] = "on"
        # These are in no key, so no miss would show them.
        if given["fps_rule"] != recorded.fps_rule:
            raise ReplayMiss(f"{tape.path} was not recorded with --fps-rule {given['fps_rule']}.")
        if given["strategy"] != recorded.strategy:
            raise ReplayMiss(f"{tape.path} was recorded with --strategy {recorded.strategy}.")
        config = replace(
            recorded, **{name: value for name, value in given.items() if name not in ("server", "weights")}
        )
        config = replace(
            config, server=given["server"] or recorded.server, weights=given["weights"] or recorded.weights
        )
        model = replace(_reader(config, recorded, tape.sent), second_limit=tape.second_limit)
        judge = RunConfig.from_json(tape.judge["settings"]) if tape.judge else None
        if spec.judge and not (judge and spec.judge.asking.model in (None, judge.model)):
            name = judge.model if judge else "no model"
            raise ReplayMiss(f"{tape.path} was recorded with {name} as its judge. Leave out --judge.")
        if not (judge and tape.judge):
            return model
        unparsed = tape.judge["unparsed"] or spec.marking.judge_unparsed
        return replace(model, judge=_reader(judge, judge, tape.judge["sent"]), judges_unparsed=unparsed)

    def recall(self, model: Model, call: Call) -> Step | None:
        return recall(model, self.tape, call)


def _reader(config: RunConfig, recorded: RunConfig, sent: Json) -> Model:
    """Only its reading of responses is needed, so today's checks of settings cannot break an old replay."""
    return Model(
        provider_class(recorded.provider)(ModelOptions(model=recorded.model, strategy=recorded.strategy)), config, sent
    )


def record_cassette(
    path: Path,
    record: RunRecord,
    questions: Sequence[Question],
    strategy: Strategy,
    stored: Callable[[Call], Step | None],
) -> int:
    """Returns how many questions it lacks."""
    repeats, circular = record["repeats"], "orders" in record
    every = [one for question in questions for one in askings(question, repeats, strategy, circular=circular)]
    lacking = sum(pending.follow(stored) is not None for pending in every)
    entries: dict[str, CacheEntry] = {}
    for step in (step for pending in every for step in pending.steps):
        entries.setdefault(step.key, step.entry | {"id": step.call.question_id})
    videos = {segment.name: segment.sha256 for question in questions for segment in question.segments}
    videos |= {image.name: image.sha256 for question in questions for image in question.images}
    cassette.write(path, record, videos, entries.values())
    return lacking
