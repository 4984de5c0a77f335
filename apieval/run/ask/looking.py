"""--strategy look-closer: the model's one tool, and the turn that answers its calls. Pure, like every strategy."""

import math
from collections.abc import Sequence

from apieval.core.call import Call, Look, Step, Turn
from apieval.core.config import RunConfig
from apieval_providers.contract import Tool, ToolCall, ToolUse
from apieval_providers.json_values import parsed

GET_FRAMES = Tool(
    "get_frames",
    "Shows more frames from a span of the video, each with its time. Use it to check a short moment or a detail.",
    {
        "type": "object",
        "properties": {
            "start": {"type": "number", "description": "Where the span begins, in seconds from the video's start."},
            "end": {"type": "number", "description": "Where the span ends, in seconds."},
            "fps": {"type": "number", "description": "Frames a second. The default is 2."},
        },
        "required": ["start", "end"],
    },
)
_USUAL_FPS = 2
_MOST_CALLS_A_TURN = 8
# For a result's text and what an API wraps it in.
_RESULT_TOKENS = 160
# No video is this long or this fast, and arithmetic on such numbers stays finite.
_LARGEST_NUMBER = 10**9


class _Refused(Exception):
    """Its message is the call's result."""


def frames_a_call(config: RunConfig) -> int:
    """An equal share for each turn, so that one wide call cannot use up the question's frames."""
    assert config.look_frames and config.max_turns
    return math.ceil(config.look_frames / (config.max_turns - 1))


def most_exchanged(written: int) -> int:
    """What a turn of so many tokens adds with its results. A call too many gets an error no longer than itself."""
    return 2 * written + _MOST_CALLS_A_TURN * _RESULT_TOKENS


def next_turn(first: Call, steps: Sequence[Step], config: RunConfig) -> Call | None:
    """`first` asks the question. Each turn is the one before it with two more, so what was sent never changes."""
    assert config.look_frames and config.max_turns
    if steps and not steps[-1].reply.tool_use:
        return None
    call = first._replace(tools=(GET_FRAMES,), spare_frames=config.look_frames)
    turns_left = config.max_turns - 1
    for step in steps:
        # Any other was cut, and asked again.
        if use := step.reply.tool_use:
            if not call.spare_frames:
                return None
            turns_left -= 1
            call = _answering(call, step, use, turns_left, frames_a_call(config))
    return call


def _answering(call: Call, step: Step, use: ToolUse, turns_left: int, most: int) -> Call:
    seconds, spare = step.entry["media"].get("seconds", 0), call.spare_frames
    looks: list[Look] = []
    for number, asked in enumerate(use.calls):
        try:
            if number >= _MOST_CALLS_A_TURN:
                raise _Refused("too many calls.")
            looks.append(_look(asked, seconds, min(most, spare), [*call.looks, *looks]))
        except _Refused as refused:
            looks.append(Look(asked, f"Error: {refused}"))
        spare -= looks[-1].frames
    if turns_left and spare:
        outlook = f"Turns left for calls: {turns_left}. Frames left: {spare}."
    else:
        outlook = "You can make no more calls. Answer the question now, in the form that it asks for."
    looks[-1] = looks[-1]._replace(text=f"{looks[-1].text} {outlook}")
    # The model reads its own turn again, with thoughts that the reply may not show.
    written = step.reply.usage.output_tokens if step.reply.usage else step.call.max_output_tokens
    return call._replace(
        turns=(*call.turns, Turn("assistant", (use,)), Turn("user", tuple(looks))),
        spare_frames=spare if turns_left else 0,
        exchanged_tokens=call.exchanged_tokens + written + _RESULT_TOKENS * len(looks),
    )


def _look(asked: ToolCall, seconds: float, most: int, earlier: Sequence[Look]) -> Look:
    start, end, fps = _arguments(asked)
    start, end = round(max(start, 0), 3), min(round(end, 3), seconds)
    if start >= end:
        raise _Refused(f"start must be before end, within the video, which runs from 0 to {seconds:.2f} s.")
    if not most:
        raise _Refused("no frames are left.")
    wanted = max(1, round((end - start) * fps))
    frames = min(wanted, most)
    if any((look.start, look.end, look.frames) == (start, end, frames) for look in earlier):
        raise _Refused("you already have these frames.")
    fewer = f", thinned to {frames}. A shorter span gets the full rate" if frames < wanted else ""
    return Look(asked, f"Frames from {start:.2f} s to {end:.2f} s{fewer}.", start, end, frames)


def _arguments(asked: ToolCall) -> tuple[float, float, float]:
    given = parsed(asked.arguments)
    if asked.name != GET_FRAMES.name or not isinstance(given, dict):
        raise _Refused('the only tool is get_frames, and it takes a JSON object such as {"start": 3, "end": 9}.')
    fps = _USUAL_FPS if given.get("fps") is None else given["fps"]
    start, end, fps = map(_number, (given.get("start"), given.get("end"), fps))
    if fps <= 0:
        raise _Refused("fps must be above 0.")
    return start, end, fps


def _number(value: object) -> float:
    # Some servers' tool parsers leave every argument a string.
    value = parsed(value) if isinstance(value, str) else value
    if isinstance(value, bool) or not isinstance(value, int | float) or abs(value) > _LARGEST_NUMBER:
        raise _Refused("start and end must be numbers of seconds, and fps a number.")
    return float(value)
