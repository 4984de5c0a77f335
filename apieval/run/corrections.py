"""Marks in the cache keys of the questions that a model now sees otherwise than in the first release.

Like those of `media/corrections.py`, a mark is never renamed.
"""

from collections.abc import Iterator
from dataclasses import replace

from apieval.client.model import Model
from apieval.client.showing import options_for
from apieval.core.question import Question
from apieval.errors import MediaError
from apieval.media.plan.layout import lay_out
from apieval.media.store.videos import Videos
from apieval.run.ask.strategy import strategy_for
from apieval_providers.local import ollama


def corrected(question: Question, model: Model, videos: Videos) -> Question:
    # A video that has gone keeps the marks that the ledger has for it.
    if not (model.config.fps_rule or model.config.server == "ollama") or not all(s.path for s in question.segments):
        return question
    marks = list(_marks(question, model, videos))
    segments = (s._replace(corrections=tuple(dict.fromkeys([*s.corrections, *marks]))) for s in question.segments)
    return replace(question, segments=tuple(segments))


def _marks(question: Question, model: Model, videos: Videos) -> Iterator[str]:
    try:
        clips = videos.clips(question.segments)
    except MediaError:
        return
    options = options_for(model, clips)
    if options.form == "none" or not clips or any(clip.seconds <= 0 for clip in clips):
        return
    if options.fps != model.config.fps:
        yield f"fps-{options.fps:g}"
    if model.config.server == "ollama" and (
        call := strategy_for(model, [model.config.max_output_tokens])(question, [])
    ):
        # Ollama reckoned with a fixed number for a frame, or else with its real tokens.
        frames = (model.provider.tokens([size], 0).likely for size in lay_out(clips, options).sizes)
        tokens = sum(max(ollama.OLD_IMAGE_TOKENS, frame) for frame in frames) + len(call.text) // 3
        if tokens > ollama.OLD_CONTEXT:
            yield "ollama-context"
