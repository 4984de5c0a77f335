"""The script that a researcher would write: python plain.py QUESTIONS EFFORT"""

import json
import sys
from pathlib import Path

import openai
from sampler import image_urls

client = openai.OpenAI()
for line in Path(sys.argv[1]).read_text().splitlines():
    question = json.loads(line)
    images = [{"type": "input_image", "image_url": url, "detail": "original"} for url in image_urls(question)]
    text = {"type": "input_text", "text": "\n".join([question["question"], *question["candidates"]])}
    response = client.responses.create(
        model="gpt-6-luna", input=[{"role": "user", "content": [*images, text]}], reasoning={"effort": sys.argv[2]}
    )
    print(response.output_text)
