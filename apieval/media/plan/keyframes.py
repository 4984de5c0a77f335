"""`--seek keyframe`: which frames give way to a keyframe. Pure arithmetic."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

from apieval.media.plan.layout import EPSILON_S, Clip


def snapped(chosen: Sequence[int], times: Sequence[float], keyframe_times: Sequence[float], clip: Clip) -> list[int]:
    """Each chosen frame, or the clip's nearest keyframe if that is less than half the gap to either neighbour away.

    So no two frames meet or change places. A lone frame's gap is the length of the clip.
    """
    frames = clip.frames_among(times)
    keyframes = [time for time in keyframe_times if times[frames[0]] <= time <= times[frames[-1]]]
    gaps = [clip.seconds, *(times[later] - times[earlier] for earlier, later in pairwise(chosen)), clip.seconds]
    moved = []
    for index, around in zip(chosen, pairwise(gaps), strict=True):
        after = bisect_left(keyframes, moment := times[index])
        nearest = min(keyframes[max(0, after - 1) : after + 1], key=lambda time: abs(time - moment), default=math.inf)
        is_near = abs(nearest - moment) < min(around) / 2 - EPSILON_S
        moved.append(bisect_left(times, nearest) if is_near and nearest != moment else index)
    return moved
