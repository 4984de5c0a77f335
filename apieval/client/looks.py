"""The frames that a model asked for with its tool, added to those that it was shown first."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial

from apieval.client.model import Model
from apieval.core.call import Call, Look
from apieval.core.rows import LookRecord
from apieval.files import Json, digest
from apieval.media.plan.clip import Clip
from apieval.media.plan.clock import Moment, on_clock
from apieval.media.plan.layout import MediaOptions
from apieval.media.plan.looks import pieces
from apieval.media.store.preparer import Prepared, Preparer
from apieval.media.store.videos import Videos


@asynccontextmanager
async def with_looks(first: Prepared, call: Call, videos: Videos, model: Model) -> AsyncIterator[Prepared]:
    """The record then lists all of the request's frames, and says in `looks` whose the later ones are."""
    clips = videos.clips(call.segments)
    length = f"The video is {first.record['seconds']:.2f} s long."
    preface = "\n\n".join(filter(None, [first.preface, length]))
    media = replace(first, record=first.record | {"time_note": length}, preface=preface)
    room = model.provider.limits.media_bytes
    options = replace(model.media, fps=None, spacing="middles", seek="exact", max_bytes=None, audio=False, patches=None)
    async with AsyncExitStack() as held:
        prepared = partial(_prepared, first=first.record, clips=clips, videos=videos, options=options, held=held)
        # The question, and then pairs of the model's calls and their results.
        for turn, results in enumerate(call.turns[2::2], 1):
            for look in (part for part in results.parts if isinstance(part, Look)):
                shown = await prepared(look)
                while room and shown.picks and media.size_bytes + shown.size_bytes > room:
                    shown = await prepared(look._replace(frames=len(shown.picks) // 2))
                    media.record.setdefault("thinned_from", first.record["frames"] + sum(n.frames for n in call.looks))
                asked, frames = look.call, len(shown.picks)
                record = LookRecord(
                    turn=turn, tool=asked.name, arguments=asked.arguments, result=look.text, frames=frames
                )
                media = _added(media, shown, record)
        yield media


async def _prepared(
    look: Look, first: Json, clips: Sequence[Clip], videos: Videos, options: MediaOptions, held: AsyncExitStack
) -> Prepared:
    """Its frames have the size of the first ones, whose record is `first`."""
    parts, moments = [], []
    clip_sizes = first.get("clip_sizes") or [(first["width"], first["height"])] * len(clips)
    for number, clip, frames in pieces(clips, look.start, look.end, look.frames):
        preparer = Preparer(replace(options, frames=frames, size=tuple(clip_sizes[number])), videos.store, videos.pool)
        parts.append(await held.enter_async_context(preparer.prepared([clip])))
        moments += [Moment(number, time) for time in parts[-1].record["times"]]
    record = {
        "fps": 0,
        "format": first["format"],
        "times": [moment.time for moment in moments],
        "clips": [moment.clip for moment in moments],
        "bytes": sum(part.size_bytes for part in parts),
        "sha256": [part.record["sha256"] for part in parts],
    }
    picks, sizes = [pick for part in parts for pick in part.picks], [size for part in parts for size in part.sizes]
    return Prepared(record, picks, sizes, [f"{on_clock(moment, clips):.2f} s" for moment in moments])


def _added(media: Prepared, shown: Prepared, look: LookRecord) -> Prepared:
    record = media.record
    record = record | {name: record[name] + shown.record[name] for name in ("times", "clips", "bytes") if record[name]}
    record |= {
        "frames": record["frames"] + look["frames"],
        "sha256": digest([record["sha256"], shown.record["sha256"]]),
        "looks": [*record.get("looks", ()), look],
    }
    return replace(media, record=record, sizes=[*media.sizes, *shown.sizes], looks=[*media.looks, shown])
