"""What a container does to the stored pictures reaches frames, native video and thumbnails alike."""

import struct
from fractions import Fraction
from pathlib import Path

import av
import pytest
from av.stream import Disposition
from PIL import Image

from apieval.errors import MediaError
from apieval.media.decode.inspection import inspect
from apieval.media.plan.corrections import corrections
from apieval.media.plan.layout import MediaOptions
from tests import clips
from tests.media.odd_files import FRAMES, NATIVE, clip_of, copy, rewrite_box, shown, thumbnail, with_edits

ONE_KEYFRAME = {"g": "999", "sc_threshold": "0"}
UPRIGHT = clips.draw(1234, 5.67, (128, 96))


def still(path, picture, matrix=None, aspect=None):
    with av.open(str(path), "w") as output:
        stream = output.add_stream("libx264", rate=1, width=picture.width, height=picture.height)
        if matrix:
            a, b, c, d = (round(value * 2**16) for value in matrix)
            stream.set_display_matrix([a, b, 0, c, d, 0, 0, 0, 2**30])
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        output.mux([*stream.encode(av.VideoFrame.from_image(picture)), *stream.encode(None)])
    return path


def assert_upright_every_way(clip):
    for picture in (shown(clip).pictures[0], shown(clip, NATIVE).pictures[0], thumbnail(clip, 0)):
        assert (picture.size, clips.read(picture)) == ((128, 96), (1234, 5.67))


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize(("x", "y"), [(1, 1), (1, -1), (-1, 1), (-1, -1)])
def test_all_eight_orientations(tmp_path, swapped, x, y):
    a, b, c, d = (0, x, y, 0) if swapped else (x, 0, 0, y)
    # By the MP4 standard, the stored point (p, q) is shown at (ap + cq, bp + dq).
    shown_at = (a, c, 128 * (a + c < 0), b, d, 96 * (b + d < 0))
    stored = UPRIGHT.transform((96, 128) if swapped else (128, 96), Image.Transform.AFFINE, shown_at)
    clip = clip_of(still(tmp_path / "a.mp4", stored, (a, b, c, d)))
    assert_upright_every_way(clip)
    assert corrections(clip, FRAMES) == (("orientation",) if a * d < b * c else ())
    assert corrections(clip, MediaOptions(form="none")) == ()


def test_a_tilted_video_is_refused(tmp_path):
    with pytest.raises(MediaError, match="tilted"):
        inspect(still(tmp_path / "a.mp4", UPRIGHT, (0.8, 0.6, -0.6, 0.8)))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_crop_comes_before_the_stretch_and_the_turn(tmp_path, name):
    stored = Image.new("RGB", (80, 160), "white")
    stored.paste(UPRIGHT.rotate(-90, expand=True).resize((48, 128), Image.Resampling.NEAREST), (8, 24))
    aperture = struct.pack(">I4s8i", 40, b"clap", 48, 1, 128, 1, -8, 1, 8, 1)
    path = still(tmp_path / "cropped.mp4", stored, (0, -1, 1, 0), Fraction(2))
    rewrite_box(path, [b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"], lambda old: old + aperture)
    clip = clip_of(copy(tmp_path / name, path))
    assert_upright_every_way(clip)
    assert corrections(clip, FRAMES) == ("crop",)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_the_default_track_is_shown(tmp_path, name):
    def choose_second(first, second):
        first.disposition, second.disposition = Disposition(0), Disposition.default

    tracks = clips.make(tmp_path / "first.mp4", seconds=1), still(tmp_path / "second.mp4", UPRIGHT)
    clip = clip_of(copy(tmp_path / name, *tracks, prepare=choose_second))
    assert_upright_every_way(clip)
    assert corrections(clip, FRAMES) == ("default-track",)


def test_a_trim_that_hides_the_only_keyframe(tmp_path):
    whole = clips.make(tmp_path / "whole.mp4", seconds=5, options=ONE_KEYFRAME)
    clip = clip_of(copy(tmp_path / "trim.mp4", whole, shifts=[-2.5]))
    frames = shown(clip, MediaOptions(fps=10))
    assert (frames.times, frames.record["times"]) == ([n / 10 for n in range(25, 50)], [n / 10 for n in range(25)])
    assert shown(clip, NATIVE).times == [2.5, 3, 3.5, 4, 4.5]
    assert shown(clip_of(clip.path, 1, 2)).times == [3.7, 4.2]
    assert clips.read(thumbnail(clip, 0)).time == 2.5


@pytest.mark.parametrize("how", [ONE_KEYFRAME, {"sc_threshold": "0"}])
def test_an_edit_list_of_several_pieces(tmp_path, how):
    path = clips.make(tmp_path / "a.mp4", seconds=6, options=how | {"bf": "0"})
    clip = clip_of(with_edits(path, (4.5, 1, 1), (0.5, 1, 1)))
    assert shown(clip).times == [4.7, 5.2, 0.7, 1.2]
    assert shown(clip, NATIVE).times == [4.5, 5, 0.5, 1]
    assert clips.read(thumbnail(clip, 1.3)).time == 0.8
    assert corrections(clip, FRAMES) == ("edit-list",)


@pytest.mark.parametrize(
    ("pieces", "said"), [([(0, 1, 2)], "changes the speed"), ([(0, 1, 1), (None, 1, 1), (1, 1, 1)], "blank")]
)
def test_an_edit_list_that_ffmpeg_plays_wrongly_is_refused(tmp_path, pieces, said):
    with pytest.raises(MediaError, match=said):
        inspect(with_edits(clips.make(tmp_path / "a.mp4"), *pieces))


def test_a_picture_that_starts_after_the_sound_keeps_its_times(tmp_path):
    def choose_first(picture, *_):
        picture.disposition = Disposition.default

    late, early = clips.make(tmp_path / "late.mp4"), clips.make(tmp_path / "early.mp4", 2, sound=True)
    clip = clip_of(copy(tmp_path / "a.mp4", late, early, shifts=[1, 0], prepare=choose_first))
    assert shown(clip, NATIVE).times == [0, 0, 0, 0.5, 1, 1.5]
    assert corrections(clip, NATIVE) == ("variable-rate",)


def test_a_broadcast_clock_that_leaps_is_no_pause(tmp_path):
    times = [start + n / 10 for start in (0, 500) for n in range(20)]
    clip = clip_of(clips.make(tmp_path / "a.ts", times=times, options={"bf": "0", "sc_threshold": "0"}))
    assert clip.seconds == pytest.approx(4, abs=0.2)
    assert shown(clip, MediaOptions(fps=None, frames=4, spacing="ends")).times == [0, 1.3, 500.6, 501.9]


def test_joined_streams_play_one_after_the_other_with_bars_for_a_new_shape(tmp_path):
    wide, tall = clips.make(tmp_path / "1.mp4", 1, size=(128, 96)), clips.make(tmp_path / "2.mp4", 2, size=(64, 96))
    parts = copy(tmp_path / "1.ts", wide, shifts=[1]), copy(tmp_path / "2.ts", tall, shifts=[1])
    (tmp_path / "a.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    clip = clip_of(tmp_path / "a.ts")
    frames, native = (shown(clip, MediaOptions(form=form, fps=1)).pictures for form in ("frames", "source"))
    assert list(map(clips.read, frames)) == [(1, 0.5), (1, 1.5), (2, 0.5), (2, 1.5)]
    assert list(map(clips.read, native)) == [(1, 0), (1, 1), (2, 0), (2, 1)]
    for picture in (frames[-1], native[-1], thumbnail(clip, 3)):
        assert picture.convert("L").point(lambda value: value > 50).getbbox() == (32, 0, 96, 96)
    assert corrections(clip, FRAMES) == ("size-change", "timestamp-reset")
    assert corrections(clip_of(clip.path, 0, 2), FRAMES) == ("timestamp-reset",)


def _in_matrix(matrix, planes):
    with av.open(str(path := Path("tagged.mkv")), "w") as output:
        stream = output.add_stream("ffv1", rate=5)
        stream.width, stream.height, stream.pix_fmt = 64, 48, "yuv420p"
        stream.codec_context.colorspace = matrix
        frame = av.VideoFrame(64, 48, "yuv420p")
        for plane, value in zip(frame.planes, planes, strict=True):
            plane.update(bytes([value]) * plane.buffer_size)
        for frame.pts in range(5):
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return path


# Each is the colour (200, 40, 40) in that matrix, or in the nearest one.
@pytest.mark.parametrize(("matrix", "planes"), [(8, (85, 93, 198)), (10, (86, 108, 198)), (14, (86, 108, 198))])
def test_a_colour_matrix_that_the_scaler_refuses(matrix, planes):
    picture = shown(clip_of(_in_matrix(matrix, planes))).pictures[0]
    assert picture.getpixel((9, 9)) == pytest.approx((200, 40, 40), abs=6)


def test_an_unknown_colour_matrix_is_named_at_the_check():
    with pytest.raises(MediaError, match="matrix 11"):
        clip_of(_in_matrix(11, (85, 93, 198)))
