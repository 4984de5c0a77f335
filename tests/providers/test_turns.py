import io

import pytest
from PIL import Image

from apieval_providers.contract import Frames, Request
from apieval_providers.registry import PROVIDERS


def jpeg():
    Image.new("RGB", (64, 64)).save(data := io.BytesIO(), "JPEG")
    return data.getvalue()


@pytest.mark.parametrize("name", PROVIDERS)
def test_a_system_prompt_and_examples_arrive_as_turns_and_are_counted(name, on_fake, fake):
    examples = [("One and one?", "Two"), ("Two and two?", "Four")]
    requests = [
        Request("Three and three?", None, 100),
        Request("Three and three?", None, 100, system="Be brief", examples=examples),
        Request("?", Frames([jpeg()] * 3, 1, ["", "Hello", ""]), 100, system="Be brief", examples=examples),
    ]

    async def ask(provider):
        return [provider.read((await provider.send(provider.body(request)))[0]).outcome for request in requests]

    assert on_fake(name, ask, media="frames") == ["answered"] * 3
    bare, told, shown = fake.served
    assert (bare.system, bare.examples, bare.texts) == (None, [], ["Three and three?"])
    assert (told.system, told.examples, told.texts) == ("Be brief", examples, bare.texts)
    assert told.input_tokens == bare.input_tokens + 10
    assert (shown.examples, shown.texts, len(shown.pictures)) == (examples, ["Hello", "?"], 3)
