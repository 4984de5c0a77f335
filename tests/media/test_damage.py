"""A file that is cut off or damaged is refused, whichever way it would be sent."""

import struct

import pytest

from apieval.errors import MediaError
from apieval.media.decode.inspection import inspect
from apieval.media.plan.corrections import corrections
from apieval.media.plan.layout import MediaOptions
from tests import clips
from tests.media.odd_files import FRAMES, NATIVE, clip_of, copy, overwrite, places, rewrite_box, shown, thumbnail

FRAGMENTS = "frag_keyframe+empty_moov+default_base_moof"
CONTAINERS = {
    "faststart.mp4": {"movflags": "faststart"},
    "fragmented.mp4": {"movflags": FRAGMENTS},
    "copy.mkv": {},
    "copy.flv": {},
    "own.webm": None,
    "own.avi": None,
}


def six_seconds(folder, name, **how):
    if CONTAINERS.get(name) is None:
        return clips.make(folder / name, seconds=6, **how)
    return copy(folder / name, clips.make(folder / "plain.mp4", seconds=6, **how), **CONTAINERS[name])


@pytest.mark.parametrize("name", CONTAINERS)
@pytest.mark.parametrize("into_packet", [0, 3])
def test_half_a_file_is_refused(tmp_path, name, into_packet):
    path = six_seconds(tmp_path, name)
    assert inspect(path).seconds == pytest.approx(6)
    path.write_bytes(path.read_bytes()[: places(path)[30].start + into_packet])
    with pytest.raises(MediaError, match="damaged or cut off"):
        inspect(path)


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_download_whose_second_half_is_still_zeros_is_refused(tmp_path, name):
    path = six_seconds(tmp_path, name)
    overwrite(path, [slice(places(path)[30].start, None)])
    with pytest.raises(MediaError, match="damaged"):
        shown(clip_of(path), MediaOptions(fps=None, frames=1))


def test_missing_fragments_are_noticed_by_the_announced_length(tmp_path):
    path = six_seconds(tmp_path, "fragmented.mp4", options={"sc_threshold": "0"})
    rewrite_box(path, [b"moov", b"mvex"], lambda content: struct.pack(">I4sII", 16, b"mehd", 0, 6000) + content)
    assert inspect(path).frames == 60
    path.write_bytes(path.read_bytes()[: path.read_bytes().rindex(b"moof") - 4])
    with pytest.raises(MediaError, match=r"promises 6\.00 s"):
        inspect(path)


@pytest.mark.parametrize("name", ["faststart.mp4", "fragmented.mp4", "copy.mkv", "own.avi"])
def test_sound_may_outlast_the_picture(tmp_path, name):
    path = six_seconds(tmp_path, name, sound=True, times=[index / 10 for index in range(20)])
    assert inspect(path).frames == 20


@pytest.mark.parametrize("name", ["copy.mkv", "own.avi"])
def test_a_file_that_lacks_only_its_index_is_whole(tmp_path, name):
    path = six_seconds(tmp_path, name)
    path.write_bytes(path.read_bytes()[: places(path)[-1].stop + 1])
    assert shown(clip_of(path)).times[-1] == 5.7


@pytest.mark.parametrize("options", [FRAMES, NATIVE, MediaOptions(fps=None, frames=2, spacing="ends")])
@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("a.mp4", {}),
        ("a.mkv", {}),
        ("a.webm", {}),
        ("a.avi", {"options": {"bf": "0"}}),
        ("a.flv", {"codec": "libx264"}),
    ],
)
def test_damage_fails_just_the_intervals_that_it_spoils(tmp_path, name, how, options):
    path = clips.make(tmp_path / name, seconds=6, **{"options": {"sc_threshold": "0"}} | how)
    before = shown(clip_of(path, 4.2), options).times
    overwrite(path, places(path)[24:33])
    for start, end in [(0, None), (3.5, 3.9)]:
        with pytest.raises(MediaError, match=rf"{name}: it is damaged, and cannot be decoded from 2\.\d\d to 4\.00 s"):
            shown(clip_of(path, start, end), options)
    assert shown(clip_of(path, 4.2), options).times == before
    assert [corrections(clip_of(path, 0, end), options) for end in (2, 6)] == [(), ("damage",)]
    assert clips.read(thumbnail(clip_of(path), 1.0)).time == 1.0


@pytest.mark.parametrize("options", [FRAMES, NATIVE])
def test_damage_that_only_decoding_shows_is_found_in_a_copy_too(tmp_path, options):
    path = clips.make(tmp_path / "a.mp4", seconds=6)
    overwrite(path, [slice(place.start + 5, place.stop) for place in places(path)[24:36]], b"\1")
    assert not inspect(path).damaged
    with pytest.raises(MediaError, match="cannot be decoded"):
        shown(clip_of(path), options)


@pytest.mark.parametrize("options", [FRAMES, NATIVE])
def test_a_hole_in_the_container_is_not_taken_for_a_pause(tmp_path, options):
    path = six_seconds(tmp_path, "copy.mkv", options={"sc_threshold": "0"})
    overwrite(path, [slice(places(path)[24].start, places(path)[34].stop)])
    with pytest.raises(MediaError, match="cannot be decoded"):
        shown(clip_of(path), options)


def test_one_bad_frame_gives_way_to_its_neighbour(tmp_path):
    path = clips.make(tmp_path / "a.mp4", seconds=1, options={"sc_threshold": "0"})
    overwrite(path, places(path)[3:4])
    assert shown(clip_of(path)).times == [0.3, 0.7]
    assert shown(clip_of(path), MediaOptions(form="source", max_pixels=2000)).times == [0, 0.5]
