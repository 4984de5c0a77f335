"""Roughly how much decoding `--seek keyframe` would save a run."""

import math
from collections.abc import Sequence

from apieval.media.plan.clip import Clip
from apieval.media.plan.layout import Layout, MediaOptions
from apieval.media.store.frames import FrameStore
from apieval.media.store.preparer import frames_key

WORTH_SUGGESTING_MINUTES = 2
# On one core, for H.264 of ordinary quality, with the frames that nothing builds on skipped.
_PIXELS_A_SECOND = 400e6


class KeyframeSaving:
    def __init__(self, options: MediaOptions, store: FrameStore) -> None:
        self._options, self._store = options, store
        # By the store's key, since a clip is decoded once for all its questions.
        self._seconds: dict[str, float] = {}

    def add(self, clips: Sequence[Clip], layout: Layout) -> None:
        if self._options.seek != "exact" or self._options.form in ("none", "source"):
            return
        for clip, count, size in zip(clips, layout.counts, layout.clip_sizes, strict=False):
            if seconds := _seconds_saved(clip, count):
                self._seconds[frames_key(clip, self._options, count, size)] = seconds

    def minutes(self, decoders: int) -> int:
        """0 if it is too little to be worth other frames."""
        left = [seconds for key, seconds in self._seconds.items() if not self._store.has(key)]
        minutes = max([sum(left) / decoders, *left]) / 60
        return round(minutes) if minutes >= WORTH_SUGGESTING_MINUTES else 0


def _seconds_saved(clip: Clip, count: int) -> float:
    """Where the wanted frames lie closer than the keyframes, most of them are decoded exactly all the same."""
    info = clip.info
    if not (info.orderly and info.keyframes) or count * info.seconds > info.keyframes * clip.seconds:
        return 0.0
    frames_on_the_way = (info.frames / info.keyframes - 1) / 2
    return count * frames_on_the_way * math.prod(info.size) / _PIXELS_A_SECOND
