"""The extra requests whose token counts show whether a server gets every frame, the sound and the tools."""

from collections.abc import Sequence
from contextlib import suppress

from apieval.client import checks
from apieval.client.client import ModelClient
from apieval.client.showing import first_frames, only_a_hum
from apieval.core.call import Call, one_turn
from apieval.core.question import Segment
from apieval.media.store.frames import Gone
from apieval.media.store.preparer import Prepared
from apieval_providers.contract import Failure, FailureKind, Tool, Usage

_FRAMES_OF_A_PAID_CHECK = 4


async def count_fewer_frames(client: ModelClient, call: Call) -> None:
    """Sends it with half of its frames and no room to answer, so that the check has a count to compare with.

    Sound and pictures would blur the count of the question's own request, so all its frames then go alone too.
    """
    self_hosted = client.model.provider.self_hosted
    call = call._replace(turns=call.turns[:1], max_output_tokens=1, answer_format=None)
    if not self_hosted:
        call = _short_check(call.segments)
    with suppress(Gone):
        async with client.prepared(call) as whole:
            frames = len(whole.sizes)
            if whole.record["kind"] != "frames" or (frames < 2 and not whole.beside):
                return
            counts = [min(frames - 1, max(2, frames // 2))] if frames > 1 else []
            if not self_hosted:
                # These cost money, and need only show that the model sees.
                counts = [min(frames, _FRAMES_OF_A_PAID_CHECK)]
            elif whole.beside:
                counts.append(frames)
            for count in counts:
                await _count(client, call, first_frames(whole, count))


async def count_sound(client: ModelClient, longest_s: float) -> int | None:
    """Sends a shorter and a longer sound. Returns the tokens that the longer added, if the counts tell."""
    # Any footage gives the sound its place in the turn.
    call = _short_check([Segment("hum", None)])
    lengths = checks.sound_lengths(longest_s)
    return client.check.hears(lengths, [await _count(client, call, only_a_hum(seconds)) for seconds in lengths])


async def count_tools(client: ModelClient, tools: tuple[Tool, ...]) -> None:
    """Sends a few words without the tools and with them."""
    bare = _short_check([])
    nothing = Prepared({"kind": "none", "frames": 0})
    without = await _count(client, bare, nothing)
    declared = await _count(client, bare._replace(tools=tools, spare_frames=1), nothing)
    client.check.review_tools(tools, without, declared)


def _short_check(segments: Sequence[Segment]) -> Call:
    # As a description, it gets no worked examples.
    return Call("check", one_turn(checks.CHECK_QUESTION, segments), checks.LEAST_OUTPUT_LIMIT, purpose="description")


async def _count(client: ModelClient, call: Call, media: Prepared) -> Usage | None:
    try:
        return await client.count(call, media)
    except Failure as failure:
        if client.check.found_a_fault or failure.kind is FailureKind.QUOTA:
            raise
    # An honest server may refuse a very low output limit, or reply to it with nothing.
    return await client.count(call._replace(max_output_tokens=client.model.config.max_output_tokens), media)
