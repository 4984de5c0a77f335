"""The least that a client can do for a small request: python bare_loop.py COUNT plain|stream"""

import asyncio
import base64
import sys

import openai

IN_FLIGHT = 32
# As large as a frame of the tiny clips, and counted as one by the server.
FRAME = "data:image/jpeg;base64,/9j/4AAQSkZJRg" + base64.b64encode(bytes(6000)).decode()[2:]


async def work(client: openai.AsyncOpenAI, numbers: "map[str]", stream: bool) -> None:
    for number in numbers:
        images = [{"type": "input_image", "image_url": FRAME, "detail": "original"}] * 2
        content = [*images, {"type": "input_text", "text": f"Which way does thing {number} move?"}]
        request = {"model": "gpt-6-luna", "input": [{"role": "user", "content": content}]}
        if stream:
            events = await client.responses.create(**request, reasoning={"effort": "low"}, stream=True)
            response = [event async for event in events][-1].response
        else:
            response = await client.responses.create(**request, reasoning={"effort": "low"})
        assert response.output_text


async def main() -> None:
    numbers = map(str, range(int(sys.argv[1])))
    async with openai.AsyncOpenAI() as client:
        await asyncio.gather(*(work(client, numbers, sys.argv[2] == "stream") for _ in range(IN_FLIGHT)))


asyncio.run(main())
