"""One question on its way to an outcome: the calls that it needs, their cache keys, and its ledger row."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

from apieval.answers.reading.text import READER_VERSION
from apieval.benchmarks import prompts
from apieval.core.question import LETTERS, Question
from apieval.files import Json, digest
from apieval.media.layout import MEDIA_VERSION, Clip
from apieval.run.resolve import RunConfig
from apieval.run.selection import video_of
from apieval.scoring.marking import OUTCOMES, mark
from apieval.storage.run_folder import now
from apieval_providers.contract import AnswerFormat, Reply

# These shape the prompt, and the prompt itself is in the key.
_NOT_IN_KEY = ("benchmark", "strategy", "prompts", "custom_prompts")


@dataclass(eq=False)
class PendingQuestion:
    question: Question
    repeat: int
    # The content hash of each segment's file.
    hashes: tuple[str, ...]
    output_limit: int
    # Under describe-first, the ledger's fields for the first step once that is done.
    described: Json | None = None
    # Known once the videos have been checked.
    clips: Sequence[Clip] = ()
    attempts: int = 0

    @property
    def shown(self) -> tuple[object, ...]:
        """Equal for jobs that show the same media."""
        return (self.hashes, *(segment[2:] for segment in self.question.segments))


class Call(NamedTuple):
    key: str
    fields: Json
    answer_format: AnswerFormat | None = None

    @property
    def text(self) -> str:
        return str(self.fields["prompt"])


class Steps:
    """What a job asks next, and what a reply makes of it."""

    def __init__(self, setup: RunConfig, sent: Json, output_limits: Sequence[int]) -> None:
        self.setup, self._sent = setup, sent
        # The run's own limit, then each that `--redo truncated` has added.
        self.output_limits = output_limits
        self._settings = {name: value for name, value in asdict(setup).items() if name not in _NOT_IN_KEY}

    def describing(self, job: PendingQuestion) -> bool:
        return self.setup.strategy == "describe-first" and job.described is None

    def call(self, job: PendingQuestion) -> Call:
        question = job.question
        form = _answer_format(question) if self.setup.constrain and not self.describing(job) else None
        fields = self._settings | {
            "max_output_tokens": job.output_limit,
            "sent": self._sent,
            "media_version": MEDIA_VERSION,
            "video": list(job.hashes),
            "interval": [[segment.start, segment.end] for segment in question.segments],
            "prompt": self._prompt(job),
            "answer_format": form and [list(form.symbols), form.length],
            "repeat": job.repeat,
        }
        return Call(digest(fields), fields, form)

    def _prompt(self, job: PendingQuestion) -> str:
        templates = self.setup.prompts | self.setup.custom_prompts
        if self.describing(job):
            return prompts.fill(templates["describe"], {"clips": str(len(job.question.segments))})
        template = prompts.template_for(job.question, self.setup.prompts, self.setup.custom_prompts)
        prompt = prompts.render(template, job.question)
        if job.described is None:
            return prompt
        values = {"prompt": prompt, "description": job.described["description"], "last_line": prompt.splitlines()[-1]}
        return prompts.fill(templates["described"], values)

    def advance(self, job: PendingQuestion, call: Call, entry: Json, reply: Reply, *, cached: bool) -> Json | None:
        """The job's ledger row if `reply` ends it. Otherwise the job now has another call to make."""
        if reply.outcome == "truncated" and self._raise_limit(job):
            return None
        if reply.outcome == "answered" and self.describing(job):
            job.described = {
                "description": reply.text.strip(),
                "description_key": call.key,
                "description_usage": reply.usage and asdict(reply.usage),
                "description_cost_usd": entry["cost_usd"],
            }
            job.output_limit = self.output_limits[0]
            return None
        return self.row(
            job,
            call,
            status=reply.outcome,
            reply=reply.text,
            thoughts=reply.thoughts,
            stop_reason=reply.stop_reason,
            media=entry["media"],
            model=reply.model,
            usage=reply.usage and asdict(reply.usage),
            tier=entry["tier"],
            cost_usd=entry["cost_usd"],
            cached=cached,
            latency_s=entry["latency_s"],
        )

    def resumed(self, job: PendingQuestion, row: Json) -> PendingQuestion | None:
        """`job` as it stood when `row` was written, or None if the row is not the outcome of today's request."""
        described = {name: value for name, value in row.items() if name.startswith("description")}
        limit = row["settings"]["max_output_tokens"]
        then = replace(job, described=described or None, output_limit=limit)
        return then if limit in self.output_limits and self.call(then).key == row["key"] else None

    def is_final(self, job: PendingQuestion, row: Json) -> bool:
        """False also for a truncated row that has a higher limit to go to, which `job` then takes."""
        return row["status"] in OUTCOMES and not (row["status"] == "truncated" and self._raise_limit(job))

    def _raise_limit(self, job: PendingQuestion) -> bool:
        higher = [limit for limit in self.output_limits if limit > job.output_limit]
        job.output_limit = higher[0] if higher else job.output_limit
        return bool(higher)

    def row(self, job: PendingQuestion, call: Call, **outcome: object) -> Json:
        blank = dict.fromkeys(("status", "reply", "prediction", "gold", "correct", "rule", "error"))
        details = dict.fromkeys(("media", "model", "usage", "tier", "cost_usd", "latency_s", "stop_reason", "thoughts"))
        row: Json = {"id": job.question.id, "task": job.question.task, "repeat": job.repeat, "key": call.key}
        row |= blank | {"settings": self._settings | self._sent | {"max_output_tokens": job.output_limit}}
        row |= details | {"cached": False, "attempts": job.attempts, "prompt": call.text}
        return with_question(row | outcome | (job.described or {}), job)


def question_fields(job: PendingQuestion) -> Json:
    question = job.question
    return {
        "task": question.task,
        "kind": question.kind,
        "question": question.text,
        "options": list(question.options),
        "asked": list(question.asked),
        "gold": question.gold,
        "video": video_of(question),
        "segments": [
            {"name": segment.name, "sha256": sha256, "start": segment.start, "end": segment.end}
            for segment, sha256 in zip(question.segments, job.hashes, strict=True)
        ],
    }


def with_question(row: Json, job: PendingQuestion) -> Json:
    """`row`, marked against the question as it now stands."""
    row = row | question_fields(job)
    marked = mark(row)
    correct = marked.correct if row["status"] in OUTCOMES else None
    read = {"prediction": marked.prediction, "correct": correct, "rule": marked.rule, "reader_version": READER_VERSION}
    return row | read | {"time": now()}


def _answer_format(question: Question) -> AnswerFormat:
    symbols = list(LETTERS[: len(question.options)] if question.kind in ("choice", "sequence") else question.options)
    return AnswerFormat(symbols, len(question.gold) if question.kind in ("sequence", "positions") else None)
