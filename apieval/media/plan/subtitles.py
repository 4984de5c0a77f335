"""Which cues go with the frames that a model is shown, and where they stand. Pure arithmetic."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from apieval.core.subtitles import SUBTITLES_FIELD, Cue, SubtitleRule, Subtitles
from apieval.errors import ApievalError
from apieval.files import digest
from apieval.media.plan.clip import EPSILON_S, Clip
from apieval.media.plan.clock import Moment, nominal_moments, on_clock, time_note
from apieval.media.plan.layout import MediaOptions, showing_order

BLOCK_HEADING = "The subtitles of the video include these lines:"
_SHORTEST_INTERLEAVED_S = 1.0


class Placed(NamedTuple):
    # The lines before each frame, and then those after the last.
    slots: Sequence[Sequence[str]]

    @property
    def text(self) -> str:
        return "\n".join(line for slot in self.slots for line in slot)

    @property
    def block(self) -> str:
        return self.text and f"{BLOCK_HEADING}\n{self.text}"


def after_preface(preface: str, text: str) -> str:
    """The text that follows the media. Cues go where its template put them, if it did."""
    if SUBTITLES_FIELD in text:
        note, _, cues = preface.partition(f"{BLOCK_HEADING}\n")
        preface, text = note.strip(), text.replace(SUBTITLES_FIELD, cues)
    return f"{preface}\n\n{text}" if preface else text


def nominal_text(subtitles: Subtitles | None, clips: Sequence[Clip], options: MediaOptions) -> str:
    """The words that would go with the media. A frame's true time may differ a little, so this is no bound."""
    if not (subtitles or (clips and clips[0].timed)):
        return ""
    note = time_note(nominal_moments(clips, options), clips, options)
    return note + (place(subtitles, clips, nominally_shown(clips, options), options).text if subtitles else "")


def nominally_shown(clips: Sequence[Clip], options: MediaOptions) -> list[Moment]:
    """In the order of showing."""
    moments = nominal_moments(clips, options)
    return [moments[index] for index in showing_order(len(moments), options, " ".join(c.sha256 for c in clips))]


def goes_in_a_block(rule: SubtitleRule, options: MediaOptions) -> bool:
    return rule != "interleaved" or options.form != "frames"


def states_cue_times(rule: SubtitleRule, options: MediaOptions) -> bool:
    """Among frames, a cue's place would have told when it is said."""
    return rule == "interleaved" and options.form not in ("frames", "none")


def place(subtitles: Subtitles, clips: Sequence[Clip], shown: Sequence[Moment], options: MediaOptions) -> Placed:
    if len({clip.sha256 for clip in clips}) > 1:
        names = ", ".join(clip.path.name for clip in clips)
        raise ApievalError(f"Subtitles follow the clock of one video, and a question joins {names}. Leave them out.")
    by_time = sorted(range(len(shown)), key=lambda position: shown[position].time)
    times = [shown[position].time for position in by_time]
    slots: list[list[str]] = [[] for _ in range(len(shown) + 1)]
    is_reordered = options.probe in ("shuffle", "reverse")
    in_turn = sorted(shown)
    for cue in _in_order(subtitles, options):
        within = by_time[_frames_within(cue, subtitles.rule, times, clips[0])]
        if _is_late(cue, subtitles, clips[0]) or not within:
            continue
        # Under a probe a cue moves with its frame. Left in its true place, it would tell the true order.
        slot = min(within)
        clip, line = shown[slot].clip, cue.text
        if states_cue_times(subtitles.rule, options):
            said = [in_turn[slot]] if is_reordered else [Moment(clip, cue.start), Moment(clip, cue.end)]
            line = f"[{' - '.join(f'{on_clock(moment, clips):.2f}' for moment in said)} s] {line}"
        if subtitles.rule == "interleaved" and not is_reordered:
            while slot < len(shown) and shown[slot].clip == clip and shown[slot].time <= _midpoint(cue):
                slot += 1
        slots[slot].append(line)
    return Placed(slots)


def _is_late(cue: Cue, subtitles: Subtitles, clip: Clip) -> bool:
    is_cut = subtitles.until is not None and clip.end < clip.info.seconds - EPSILON_S
    return is_cut and cue.end > clip.end + EPSILON_S


def had_late_cues(subtitles: Subtitles, clip: Clip) -> bool:
    """Whether earlier releases may have shown a cue that runs past the question's end."""
    late = (cue for cue in subtitles.cues if _is_late(cue, subtitles, clip))
    return any(_on_show(cue, subtitles.rule)[0] < clip.end for cue in late)


def _in_order(subtitles: Subtitles, options: MediaOptions) -> list[Cue]:
    """The order of the cues that share a frame."""
    if options.probe == "shuffle":
        return sorted(subtitles.cues, key=lambda cue: digest([options.seed, cue]))
    cues = sorted(subtitles.cues, key=_midpoint if subtitles.rule == "interleaved" else lambda cue: cue.start)
    return cues[::-1] if options.probe == "reverse" else cues


def _frames_within(cue: Cue, rule: SubtitleRule, times: Sequence[float], clip: Clip) -> slice:
    if rule == "whole" and clip.start < cue.end and cue.start < clip.end:
        before = max(0, bisect_right(times, cue.start) - 1)
        return slice(before, before + 1)
    start, end = _on_show(cue, rule)
    return slice((bisect_left if rule == "block" else bisect_right)(times, start), bisect_left(times, end))


def _on_show(cue: Cue, rule: SubtitleRule) -> tuple[float, float]:
    if rule == "block" or cue.end - cue.start >= _SHORTEST_INTERLEAVED_S:
        return cue.start, cue.end
    return _midpoint(cue) - _SHORTEST_INTERLEAVED_S / 2, _midpoint(cue) + _SHORTEST_INTERLEAVED_S / 2


def _midpoint(cue: Cue) -> float:
    return (cue.start + cue.end) / 2
