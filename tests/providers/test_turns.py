import io
import re

import pytest
from PIL import Image

from apieval_providers.contract import Frames, Request, Text, Turn, asking
from apieval_providers.registry import PROVIDERS
from tests.providers.conftest import made


def jpeg():
    Image.new("RGB", (64, 64)).save(data := io.BytesIO(), "JPEG")
    return data.getvalue()


@pytest.mark.parametrize("name", PROVIDERS)
def test_a_system_prompt_and_examples_arrive_as_turns_and_are_counted(name, on_fake, fake):
    examples = [("One and one?", "Two"), ("Two and two?", "Four")]
    requests = [
        Request(asking("Three and three?"), 100),
        Request(asking("Three and three?", examples=examples), 100, system="Be brief"),
        Request(asking("?", Frames([jpeg()] * 3, 1, ["", "Hello", ""]), examples=examples), 100, system="Be brief"),
    ]

    async def ask(provider):
        return [provider.read((await provider.send(provider.body(request)))[0]).outcome for request in requests]

    assert on_fake(name, ask, media="frames") == ["answered"] * 3
    bare, told, shown = fake.served
    assert (bare.system, bare.examples, bare.texts) == (None, [], ["Three and three?"])
    assert (told.system, told.examples, told.texts) == ("Be brief", examples, bare.texts)
    assert told.input_tokens == bare.input_tokens + 10
    assert (shown.examples, shown.texts, len(shown.pictures)) == (examples, ["Hello", "?"], 3)


@pytest.mark.parametrize("name", PROVIDERS)
def test_media_in_any_turn_keeps_its_place_in_the_body(name):
    turns = [
        Turn("user", [Text("first"), Frames([b"one"], 1), Text("second"), Frames([b"two", b"six"], 1, ["", "third"])]),
        Turn("assistant", [Text("fourth")]),
        Turn("user", [Frames([b"ten"], 1), Text("fifth")]),
    ]
    body = made(name, media="frames").body(Request(turns, 100)).decode()
    expected = ["first", "b25l", "second", "dHdv", "third", "c2l4", "fourth", "dGVu", "fifth"]
    assert re.findall("|".join(expected), body) == expected
