"""`data fetch` for the layouts that TVBench's does not have."""

import shutil
from pathlib import Path

import pytest

from apieval.benchmarks.spec import built_in
from tests.benchmarks.samples import SAMPLES, P, content
from tests.fake.hub import tarred, zipped

NEWEST = "c" * 40


# For each archive, the start of its members' paths.
ARCHIVES = {
    "mvbench": {"video/star.zip": "video/star/", "video/data0613.zip": "video/data0613/"},
    "videomme": {"videos_chunked_01.zip": "data/-", "videos_chunked_02.zip": "data/", "subtitle.zip": "subtitle/"},
    "tempcompass": {"tempcompass_videos.zip": "videos/"},
    "mlvu": {},
    "longvideobench": {"videos.tar": "videos/", "subtitles.tar": "subtitles/"},
    "egoschema": {"videos_chunked_01.zip": "videos/"},
    "nextqa": {"videos.zip": "NExTVideo/"},
    "tomato": {"part_001.zip": "videos/"},
    "charades_sta": {"Charades_v1_480_part_1.zip": "Charades_v1_480/"},
    "vsibench": {"scannet.zip": "scannet/"},
    "activitynet_qa": {"videos_chunked_01.zip": "all_test/"},
}


@pytest.fixture
def serve(hub):
    def call(name):
        files = {path: content(path, value) for path, value in SAMPLES[name].files.items()}
        for archive, start in ARCHIVES[name].items():
            inside = [path for path in files if path.startswith(start)]
            members = {str(Path(path).relative_to(Path(archive).parent)): files.pop(path) for path in inside}
            files[archive] = (tarred if archive.endswith(".tar") else zipped)(members)
        if whole := files.pop("videos.tar", None):
            files |= {"videos.tar.part.ab": whole[700:], "videos.tar.part.aa": whole[:700]}
        hub.__init__(built_in(name).source.revision.replace("unknown", NEWEST), files)
        return hub

    return call


@pytest.mark.parametrize("name", SAMPLES)
def test_what_is_fetched_passes_the_check(serve, fetch, cli, name):
    hub = serve(name)
    said = fetch(name).err
    assert said.index(built_in(name).terms) < said.index("to download")
    found = cli("data", "check", name, "--json").json
    assert sum(task["ready"] for task in found["tasks"].values()) == len(SAMPLES[name].questions)
    assert (found["revision"], found["pinned"]) == (hub.commit, hub.commit != NEWEST)


def test_annotations_alone_then_one_task(serve, fetch):
    hub = serve("mvbench")
    hub.files["video/perception.zip"] = zipped({"perception/videos/a.mp4": b""})
    fetch("mvbench", "--annotations-only")
    assert sorted(hub.downloads) == ["json/action_sequence.json", "json/moving_count.json"]
    assert "NTU" not in fetch("mvbench", "--task", "action_seq*").out
    assert sorted(hub.downloads[2:]) == ["video/data0613.zip", "video/star.zip"]
    assert [path.name for path in Path("fetched").rglob("*.mp4")] == ["A.mp4"]
    assert "matches no task" in fetch("mvbench", "--task", "nothing", expect=2).err


def test_an_archive_is_not_kept_and_is_fetched_again_only_when_a_video_is_lost(serve, fetch):
    hub = serve("longvideobench")
    fetch("longvideobench", "--data", "d")
    assert not [*Path("d").glob("*.tar*"), *Path("d").rglob("partial/*")]
    hub.sent.clear()
    fetch("longvideobench", "--data", "d")
    assert hub.downloads == []
    Path("d/videos/y.mp4").unlink()
    fetch("longvideobench", "--data", "d")
    assert sorted(hub.downloads) == ["videos.tar.part.aa", "videos.tar.part.ab"]
    assert Path("d/videos/y.mp4").read_bytes() == content("y.mp4", None)


def test_tables_that_the_hub_lacks_come_from_the_authors(serve, fetch, cli):
    hub = serve("nextqa")
    table = hub.files.pop("dataset/nextqa/val.csv")
    said = fetch("nextqa", "--annotations-only").out
    assert "--split validation has no annotations yet" in said and "val.csv as " in said
    # The hub's mirror has nothing of GitHub's.
    hub.on_github["github/doc-doc/NExT-QA/6b92588/dataset/nextqa/val.csv"] = table
    fetch("nextqa", "--annotations-only")
    assert cli("data", "check", "nextqa", "--split", "val", "--json", expect=2).json["pinned"]


def test_an_unpinned_download_keeps_its_commit(serve, fetch, cli):
    hub = serve("activitynet_qa")
    assert f"commit {NEWEST}, and runs record it as unverified" in fetch("activitynet_qa", "--annotations-only").out
    hub.commit = "d" * 40
    fetch("activitynet_qa", expect=2)
    assert hub.downloads == [f"data/{P}"]
    assert f"unverified: they are from commit {NEWEST}" in cli("data", "check", "activitynet_qa", expect=2).out


def test_a_gate_and_a_full_disk_are_explained(serve, fetch, monkeypatch):
    hub = serve("mlvu")
    hub.gated = True
    said = fetch("mlvu", expect=2).err
    assert "Accept the dataset's terms at https://huggingface.co/datasets/MLVU/MVLU" in said
    assert "This token may not read gated repositories." in said
    hub.gated, usage = False, shutil.disk_usage(".")._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "of free space" in fetch("mlvu", expect=2).err
    assert hub.downloads == ["MLVU/json/3_ego.json"]


@pytest.mark.parametrize(
    ("archive", "status", "said"),
    [
        (tarred({"../escaped.json": b"x"}), 2, "lies outside"),
        (tarred({"out/escaped.json": b"x"}, [("out", "..")]), 2, "does not have subtitles/x_en.json"),
        (tarred({"subtitles/a.json": b"x" * 5000})[:2000], 2, "is damaged"),
    ],
    ids=["a path", "a link", "cut off"],
)
def test_a_bad_tar_file_writes_nothing_outside(serve, fetch, archive, status, said):
    serve("longvideobench").files["subtitles.tar"] = archive
    assert said in fetch("longvideobench", "--data", "d", expect=status).err
    assert not Path("escaped.json").exists()
    assert not Path("d/subtitles/a.json").exists()
