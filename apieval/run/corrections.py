"""What a question's cache key needs beyond its files: its clock, its rate under --fps-rule, and its key marks."""

from collections.abc import Iterator
from dataclasses import replace

from apieval.answers.marking import KINDS
from apieval.client.model import Model
from apieval.client.showing import options_for
from apieval.core.config import RunConfig
from apieval.core.identity import rate_mark, sound_mark
from apieval.core.question import Question
from apieval.errors import MediaError
from apieval.media.plan.corrections import clock_corrections
from apieval.media.plan.layout import lay_out
from apieval.media.store.videos import Videos
from apieval.run.ask.strategy import strategy_for
from apieval.storage.key_marks import ollama_marks


def within_duration(question: Question, config: RunConfig) -> Question:
    """LongVideoBench's loader spreads its frames over the duration that the row gives, however long the file is."""
    if len(question.segments) != 1:
        return question
    [first] = question.segments
    duration = first.subtitle_file.duration if first.subtitle_file else None
    if config.spacing != "starts" or not duration or (first.start, first.end) != (None, None):
        return question
    return replace(question, segments=(first._replace(end=duration),))


def with_clock(question: Question, config: RunConfig) -> Question:
    """Says in its segments whether the model must be told when things happen."""
    asks_for_times = KINDS[question.kind].needs_times
    if config.strategy == "agentic" or (config.strategy == "look-closer" and len(question.segments) > 1):
        # The model goes to times of its own choice. A native video is then cut to begin with its interval.
        timed = True
    elif config.media == "frames":
        # With labels on all frames, this matters only where several clips are joined.
        is_labelled = config.span_timestamps or (config.timestamps and len(question.segments) > 1)
        timed = asks_for_times and is_labelled
    else:
        # Among frames, such cues would have been timed by their place.
        subtitles = question.segments[0].subtitles if question.segments else None
        timed = asks_for_times or (subtitles is not None and subtitles.rule == "interleaved")
    return replace(question, segments=tuple(s._replace(timed=True) for s in question.segments)) if timed else question


def corrected(question: Question, model: Model, videos: Videos) -> Question:
    question = with_clock(question, model.config)
    # A video that is not there keeps the marks that the ledger has for it.
    if not all(segment.path for segment in question.segments) or any(map(videos.is_assumed, question.segments)):
        return question
    marks = list(_marks(question, model, videos))
    if not marks:
        return question
    segments = (s._replace(corrections=tuple(dict.fromkeys([*s.corrections, *marks]))) for s in question.segments)
    return replace(question, segments=tuple(segments))


def _marks(question: Question, model: Model, videos: Videos) -> Iterator[str]:
    try:
        clips = videos.clips(question.segments)
    except MediaError:
        return
    options = options_for(model, clips)
    if not clips or any(clip.seconds <= 0 for clip in clips):
        return
    yield from clock_corrections(clips, question.segments[0].subtitles, options)
    if options.form == "none":
        return
    if options.audio:
        yield from (sound_mark(clip.sound_file[1]) for clip in clips if clip.sound_file)
    if model.config.fps_rule and options.fps != model.config.fps:
        yield rate_mark(options.fps)
    if model.config.server == "ollama" and (call := strategy_for(model).next(question, [])):
        frames = (model.provider.tokens([size]).likely for size in lay_out(clips, options).sizes)
        yield from ollama_marks(frames, call.text)
