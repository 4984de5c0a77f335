"""How both baselines get their frames: the ones that apieval picks, by ordinary use of PyAV and Pillow."""

import base64
import io
from typing import Any

import av

FPS, JOINED_FRAMES, JPEG_QUALITY = 2, 32, 90


def image_urls(question: dict[str, Any]) -> list[str]:
    videos = question["video"]
    if isinstance(videos, str):
        return _sample(videos, question.get("start", 0), question.get("end"))
    return [url for video in videos for url in _sample(video, count=JOINED_FRAMES // len(videos))]


def _sample(path: str, start: float = 0, end: float | None = None, count: int | None = None) -> list[str]:
    """Seeks to `start`, then decodes every frame up to the last one that is wanted."""
    with av.open(path) as container:
        stream = container.streams.video[0]
        rate = stream.guessed_rate
        if count:
            wanted = [index * (stream.frames - 1) // (count - 1) for index in range(count)]
        else:
            seconds = (end or stream.frames / rate) - start
            wanted = [int((start + (index + 0.5) / FPS) * rate) for index in range(round(seconds * FPS))]
        if start:
            container.seek(int(start / stream.time_base), stream=stream)
        urls = []
        for frame in container.decode(stream):
            if round(frame.time * rate) in wanted:
                jpeg = io.BytesIO()
                frame.to_image().save(jpeg, "JPEG", quality=JPEG_QUALITY)
                urls.append(f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}")
            if len(urls) == len(wanted):
                break
        return urls
