"""Ways to make a plain clip into one of the odd files that people have, and to see what a model would get of it."""

import io
import struct
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import anyio
import av
from PIL import Image

from apieval.media.decode import worker
from apieval.media.decode.inspection import inspect
from apieval.media.plan.clip import Clip
from apieval.media.plan.layout import MediaOptions
from apieval.media.store import fingerprint
from apieval.media.store.frames import FrameStore
from apieval.media.store.preparer import Preparer
from tests import clips

FRAMES, NATIVE = MediaOptions(), MediaOptions(form="source")


class InProcess:
    """A decoder pool without the cost of starting processes."""

    size = threads_for_a_job = 1

    async def run(self, job, *arguments):
        return worker.JOBS[job](*arguments)


class Shown(NamedTuple):
    record: dict
    pictures: list

    @property
    def times(self):
        return [clips.read(picture).time for picture in self.pictures]


def clip_of(path, start=0.0, end=None, rate=None):
    info = inspect(path).at_rate(rate)
    return Clip(path, fingerprint.hash_of(path), info, start, min(end or info.seconds, info.seconds))


def shown(clip, options=FRAMES):
    """The frames sent, or those that a server would take from the video sent."""

    async def prepare(folder):
        async with Preparer(options, FrameStore(folder, 1e9), InProcess()).prepared([clip]) as media:
            return media.record, next(iter(media.load()), None)

    with TemporaryDirectory() as folder:
        record, media = anyio.run(prepare, Path(folder))
    if record["kind"] == "frames":
        return Shown(record, [Image.open(io.BytesIO(jpeg)) for jpeg in media.jpegs])
    return Shown(record, clips.watch(media.data).sampled(record["fps"], *(record["offsets"] or ())))


def thumbnail(clip, moment):
    return Image.open(io.BytesIO(worker.JOBS["thumbnails"](clip, [moment], clip.info.size, 10_000)[0]))


def copy(path, *sources, shifts=None, prepare=None, **options):
    """The tracks of some files in a new one, each file's moved by its shift in seconds."""
    with av.open(str(path), "w", options=options) as output:
        packets = []
        for source, shift in zip(sources, shifts or [0] * len(sources), strict=True):
            container = av.open(str(source))
            tracks = [output.add_stream_from_template(stream, opaque=True) for stream in container.streams]
            for packet in (packet for packet in container.demux() if packet.size):
                ticks = round(shift / packet.time_base)
                packet.pts, packet.dts = packet.pts + ticks, packet.dts + ticks
                packets.append((packet, tracks[packet.stream_index], container))
        if prepare:
            prepare(*output.streams)
        for packet, track, _ in sorted(packets, key=lambda item: item[0].dts * item[0].time_base):
            packet.stream = track
            output.mux(packet)
    return path


def places(path):
    """Where each packet of the picture lies in the file."""
    data = path.read_bytes()
    with av.open(str(path)) as container:
        found = [(data.index(bytes(p), p.pos), p.size) for p in container.demux(video=0) if p.size]
    return [slice(start, start + size) for start, size in found]


def overwrite(path, stretches, byte=b"\0"):
    data = bytearray(path.read_bytes())
    for stretch in stretches:
        data[stretch] = byte * len(data[stretch])
    path.write_bytes(data)
    return path


def rewrite_box(path, kinds, change):
    """Changes the content of the last of some nested MP4 boxes. Only a header that ends its file may grow."""
    data, starts = bytearray(path.read_bytes()), []
    for kind in kinds:
        starts.append((data.index(kind, starts[-1]) if starts else data.rindex(kind)) - 4)
    content = slice(starts[-1] + 8, starts[-1] + int.from_bytes(data[starts[-1] : starts[-1] + 4]))
    before = len(data)
    data[content] = change(bytes(data[content]))
    for start in starts:
        data[start : start + 4] = (int.from_bytes(data[start : start + 4]) + len(data) - before).to_bytes(4)
    path.write_bytes(data)
    return path


def with_edits(path, *pieces):
    """Each piece is where it starts (None for a blank screen), how long it lasts, and its speed."""
    with av.open(str(path)) as container:
        tick = container.streams.video[0].time_base

    def table(old):
        delay = int.from_bytes(old[12:16])
        rows = [(round(1000 * s), -1 if at is None else round(at / tick) + delay, x << 16) for at, s, x in pieces]
        return struct.pack(">II", 0, len(rows)) + b"".join(struct.pack(">Iii", *row) for row in rows)

    return rewrite_box(path, [b"moov", b"trak", b"edts", b"elst"], table)
