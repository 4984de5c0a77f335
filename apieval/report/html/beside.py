"""What went beside the video, for the page's cards: a question's pictures, and its sound."""

import io
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from pybase64 import b64encode_as_string

from apieval.client.model import sound_s
from apieval.core.question import Segment
from apieval.errors import MediaError
from apieval.files import Json
from apieval.media.store import frames as store
from apieval.media.store.videos import Videos
from apieval.report.html.strips import Showing
from apieval.run.locate import Attached
from apieval.text import plural

# The longest side and the area of a picture, which a reader can enlarge.
_PICTURE = (640, 640 * 360)
# What a second of MP3 takes, and what an ordinary picture does.
_SECOND_BYTES, _PICTURE_BYTES = 4200, 30_000
# With these, the video's own sound is not what the model heard.
_PROBES_OF_FRAMES = ("single-frame", "shuffle", "reverse")


class Shown(NamedTuple):
    caption: str
    # Places among the contents. Each picture has its label.
    pictures: tuple[tuple[int, str], ...] = ()
    sound: int | None = None


class Beside:
    """Earlier showings get theirs first, until the room is used up."""

    def __init__(self, videos: Videos, files: Mapping[str, Path], attached: Attached, room_bytes: int) -> None:
        self._videos, self._files, self._attached = videos, files, attached
        self._room_bytes = room_bytes
        self._places: dict[object, int] = {}
        self.contents: list[bytes] = []

    async def of(self, showing: Showing) -> Shown | None:
        row, config, _ = showing
        media = row.get("media")
        seconds, images = sound_s(media) if media else 0, row.get("images", [])
        if not (media and (seconds or images)):
            return Shown("The video has no sound.") if config.audio and media and media.get("audio") is False else None
        pictures = [await self._picture(image["sha256"]) for image in images]
        plays = await self._sound(showing, seconds) if seconds and config.probe not in _PROBES_OF_FRAMES else None
        sent = [f"{seconds:g} s of sound"] if seconds else []
        sent += [plural(len(images), "picture")] if images else []
        is_whole = None not in pictures and (plays is not None or not seconds)
        caption = f"Also sent: {' and '.join(sent)}" + ("." if is_whole else ", not all of which this page holds.")
        labelled = [(place, f"Image {number}") for number, place in enumerate(pictures, 1) if place is not None]
        return Shown(caption, tuple(labelled), plays)

    async def _picture(self, sha256: str) -> int | None:
        source = self._attached.images.get(sha256)
        if sha256 not in self._places and source and self._room_bytes >= _PICTURE_BYTES:
            with suppress(MediaError, OSError):
                jpeg = await self._made("picture", source, sha256, _PICTURE)
                Image.open(io.BytesIO(jpeg)).save(small := io.BytesIO(), "WEBP", quality=60)
                self._keep(sha256, small.getvalue())
        return self._places.get(sha256)

    async def _sound(self, showing: Showing, seconds: float) -> int | None:
        segments = tuple(
            Segment(
                s["name"],
                self._files.get(s["sha256"]),
                s["start"],
                s["end"],
                s["sha256"],
                rate=s.get("rate"),
                sound_file=self._attached.sound_of(s),
            )
            for s in showing.row["segments"]
        )
        if segments not in self._places and self._room_bytes >= seconds * _SECOND_BYTES:
            with suppress(MediaError, OSError):
                await self._videos.inspect(segments)
                clips = self._videos.clips(segments)
                if any(clip.has_sound for clip in clips):
                    self._keep(
                        segments, await self._made("soundtrack", clips, [1] * len(clips), range(len(clips)), "mp3")
                    )
        return self._places.get(segments)

    async def _made(self, job: str, *arguments: object) -> bytes:
        """A report adds nothing to the frame store."""
        with tempfile.TemporaryDirectory(prefix="apieval-") as folder:
            await self._videos.pool.run(job, entry := Path(folder, "entry.zip"), *arguments)
            return store.read(entry, [0])[0]

    def _keep(self, name: object, content: bytes) -> None:
        if len(content) <= self._room_bytes:
            self._room_bytes -= len(content)
            self._places[name] = len(self.contents)
            self.contents.append(content)


def listing_bytes(shown: Sequence[Shown | None]) -> int:
    """About what the page needs to list them, besides their contents."""
    return 6 * len(shown) + 130 * len(set(shown)) if any(shown) else 0


def to_json(shown: Sequence[Shown | None], contents: Sequence[bytes]) -> Json | None:
    """`of` has each answer's place in `shown`."""
    if not any(shown):
        return None
    places = {one: place for place, one in enumerate(dict.fromkeys(shown))}
    return {
        "of": [places[one] for one in shown],
        "shown": [one and one._asdict() for one in places],
        "contents": list(map(b64encode_as_string, contents)),
    }
