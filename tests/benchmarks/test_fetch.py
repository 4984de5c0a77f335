"""`data fetch` for the layouts that TVBench's does not have."""

import io
import shutil
import tarfile
from pathlib import Path

import pytest

from apieval.benchmarks.spec import built_in
from tests.benchmarks.samples import SAMPLES, P, content
from tests.benchmarks.test_data import zipped
from tests.fake.hub import Hub
from tests.fake.server import running

NEWEST = "c" * 40


def tarred(members, links=()):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, target in links:
            (link := tarfile.TarInfo(name)).type, link.linkname = tarfile.SYMTYPE, target
            archive.addfile(link)
        for name, data in members.items():
            (member := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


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


@pytest.fixture(scope="module")
def _hub():
    with running(hub := Hub("", {})) as hub.url:
        yield hub


@pytest.fixture
def serve(_hub, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)

    def call(name):
        files = {path: content(path, value) for path, value in SAMPLES[name].files.items()}
        for archive, start in ARCHIVES[name].items():
            inside = [path for path in files if path.startswith(start)]
            members = {str(Path(path).relative_to(Path(archive).parent)): files.pop(path) for path in inside}
            files[archive] = (tarred if archive.endswith(".tar") else zipped)(members)
        if whole := files.pop("videos.tar", None):
            files |= {"videos.tar.part.ab": whole[700:], "videos.tar.part.aa": whole[:700]}
        _hub.__init__(built_in(name).source.revision.replace("unknown", NEWEST), files)
        return _hub

    return call


@pytest.fixture
def fetch(cli, _hub):
    return lambda name, *words, **options: cli("data", "fetch", name, "--source", _hub.url, *words, **options)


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
    assert "matches no task" in fetch("mvbench", "--task", "nothing", expect=2).err


def test_deleted_archives_are_fetched_again_only_when_a_video_is_lost(serve, fetch):
    hub = serve("longvideobench")
    fetch("longvideobench", "--data", "d")
    for path in Path("d").glob("*.tar*"):
        path.unlink()
    hub.downloads.clear()
    fetch("longvideobench", "--data", "d")
    assert hub.downloads == []
    Path("d/videos/y.mp4").unlink()
    fetch("longvideobench", "--data", "d")
    assert sorted(hub.downloads) == ["videos.tar.part.aa", "videos.tar.part.ab"]
    assert Path("d/videos/y.mp4").read_bytes() == content("y.mp4", None)


def test_tables_that_the_hub_lacks_come_from_the_authors(serve, fetch, cli):
    hub = serve("nextqa")
    table = hub.files.pop("dataset/nextqa/val.csv")
    assert "--split validation has no annotations yet" in fetch("nextqa", "--annotations-only").out
    hub.on_github["doc-doc/NExT-QA/6b92588/dataset/nextqa/val.csv"] = table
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
    assert "Accept the dataset's terms at https://huggingface.co/datasets/MLVU/MVLU" in fetch("mlvu", expect=2).err
    hub.gated, usage = False, shutil.disk_usage(".")._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "of free space, so nothing was fetched" in fetch("mlvu", expect=2).err
    assert hub.downloads == []


@pytest.mark.parametrize(
    ("archive", "status", "said"),
    [
        (tarred({"../escaped.json": b"x"}), 2, "lies outside"),
        (tarred({"out/escaped.json": b"x"}, [("out", "..")]), 0, ""),
        (tarred({"subtitles/a.json": b"x" * 5000})[:2000], 2, "is damaged"),
    ],
    ids=["a path", "a link", "cut off"],
)
def test_a_bad_tar_file_writes_nothing_outside(serve, fetch, archive, status, said):
    serve("longvideobench").files["subtitles.tar"] = archive
    assert said in fetch("longvideobench", "--data", "d", expect=status).err
    assert not Path("escaped.json").exists()
    assert not Path("d/subtitles/a.json").exists()
