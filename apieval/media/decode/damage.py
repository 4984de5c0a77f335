"""The one rule for which stretches of a video are too damaged to show."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby, pairwise

from apieval.errors import MediaError
from apieval.media.decode.timeline import Timeline
from apieval.media.plan.clip import EPSILON_S, Span, overlap

# A damaged frame gives way to a neighbour no further off than this, as it would in a player.
STAND_IN_S = 0.5


def spoiled(timeline: Timeline, lost: Collection[float], broken: Collection[float], seconds: float) -> list[Span]:
    """What is spoiled by the frames at some times. The `lost` gave no picture, and the `broken` are known to be bad."""
    spans = []
    times, keyframes = [*timeline.times, seconds], [*timeline.keyframe_times, seconds]
    bad = {*lost, *broken}
    # What decodes between two broken frames that lie close together is no better than they are.
    for earlier, later in pairwise(sorted(broken)):
        if later - earlier <= STAND_IN_S:
            bad.update(times[bisect_left(times, earlier) : bisect_left(times, later)])
    for is_bad, group in groupby(range(len(times) - 1), key=lambda index: times[index] in bad):
        first, *rest = group
        # Some codecs have single packets that are never shown.
        if not is_bad or not (rest or times[first] in broken):
            continue
        start, end = times[first], times[first + len(rest) + 1]
        if first and times[first] not in broken:
            # Frames are dropped in silence when those that they build on have vanished.
            start = min(start, times[first - 1] + timeline.usual_gap_s)
        if end - start > STAND_IN_S + EPSILON_S:
            spans.append((start, _next_of(keyframes, end)))
    return spans


def found_without_decoding(timeline: Timeline, seconds: float) -> list[Span]:
    """What is spoiled by malformed packets, and by packets that were lost with a piece of the container."""
    keyframes = [*timeline.keyframe_times, seconds]
    malformed = [entry for entry in timeline.entries if entry.malformed]
    spans = spoiled(timeline, (), {timeline.seconds(entry.stamp) for entry in malformed}, seconds)
    for start in (timeline.seconds(entry.stamp) for entry in malformed if entry.keyframe):
        if (end := keyframes[min(bisect_right(keyframes, start), len(keyframes) - 1)]) - start > STAND_IN_S:
            spans.append((start, end))
    for position in timeline.read_errors:
        nearby = sorted(
            timeline.seconds(entry.stamp) for entry in timeline.entries[max(0, position - 4) : position + 4]
        )
        longest_s = max(STAND_IN_S, 1.5 * timeline.usual_gap_s)
        spans += [(start, _next_of(keyframes, end)) for start, end in pairwise(nearby) if end - start > longest_s]
    return sorted(set(spans))


def _next_of(keyframes: Sequence[float], moment: float) -> float:
    """Frames that follow lost ones are smeared until a keyframe comes."""
    return keyframes[min(bisect_left(keyframes, moment), len(keyframes) - 1)]


def require_clear_of(damaged: Iterable[Span], watched: Sequence[Span]) -> None:
    for start, end in damaged:
        if any(overlap((start, end), span) for span in watched):
            raise undecodable(start, end)


def undecodable(start: float, end: float) -> MediaError:
    where = f"from {max(0.0, start):.2f} to {end:.2f} s"
    return MediaError(f"it is damaged, and cannot be decoded {where}. Download or copy it again")
