import hashlib
import json
from pathlib import Path

import huggingface_hub
import pytest

from apieval.benchmarks.spec import TaskSpec
from tests import clips
from tests.fake.hub import Hub, zipped
from tests.fake.server import running
from tests.specs import TVBENCH, VECTOR


def annotations(*videos):
    return json.dumps([{"video": v, "question": "?", "candidates": ["x", "y"], "answer": "x"} for v in videos]).encode()


@pytest.fixture
def hub(hub, monkeypatch, tmp_path):
    clip = clips.make(Path("clip.mp4")).read_bytes()
    files = {
        "json/action_antonym.json": annotations("S001_rgb.avi"),
        "json/action_count.json": annotations("1.mp4", "2.mp4", "broken.mp4"),
        "json/egocentric_sequence.json": annotations("1.1/a.mp4"),
        "video/action_count.zip": zipped({"1.mp4": clip, "2.mp4": clip, "broken.mp4": b"not a video"}),
        "video/egocentric_sequence.zip": zipped({"egocentric_sequence/1.1.zip": zipped({"1.1/a.MP4": clip})}),
    }
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    hub.__init__(TVBENCH.source.revision, files)
    return hub


def test_fetch_resumes_unpacks_and_run_finds_it(cli, run, hub):
    hub.withheld = {"video/egocentric_sequence.zip"}
    assert "The same command goes on" in cli("data", "fetch", "tvbench", "--source", hub.url, expect=2).err
    hub.withheld = set()
    assert "NTU RGB+D" in cli("data", "fetch", "tvbench", "--source", hub.url).out
    assert sorted(hub.downloads) == sorted(hub.files)
    found = cli("data", "check", "--json", expect=2).json
    assert (found["pinned"], found["revision"]) == (True, TVBENCH.source.revision)
    assert {task: list(counts.values()) for task, counts in found["tasks"].items()} == {
        "action_antonym": [1, 0, 0, 1, 0],
        "action_count": [3, 2, 2, 0, 1],
        "egocentric_sequence": [1, 1, 1, 0, 0],
    }
    result = run("--skip-missing", provider="anthropic", benchmark="tvbench")
    assert (result.json["counts"]["answered"], result.json["complete"]) == (3, False)
    assert json.loads((result.folder / "run.json").read_text())["benchmark"]["revision"] == TVBENCH.source.revision


@pytest.mark.parametrize("into", [{"local_dir": "TVBench"}, {}], ids=["a folder", "the hub's cache"])
def test_a_copy_by_hf_download_is_verified_until_it_changes(cli, hub, into):
    where = {"repo_type": "dataset", "revision": TVBENCH.source.revision, "endpoint": hub.url}
    folder = Path(huggingface_hub.snapshot_download(TVBENCH.source.repository, **where, **into))
    before = cli("data", "check", "--data", folder, "--json", expect=2).json
    (folder / "json/action_count.json").write_bytes(annotations("1.mp4", "2.mp4", "3.mp4"))
    after = cli("data", "check", "--data", folder, "--json", expect=2).json
    assert (before["pinned"], after["pinned"], after["revision"]) == (True, False, "unverified")
    assert before["annotations_sha256"] != after["annotations_sha256"]
    assert "unverified" in cli("data", "check", "--data", folder, expect=2).out


@pytest.mark.parametrize(
    ("archive", "said"),
    [
        (lambda: zipped({"../../../escaped.mp4": b""}), "lies outside"),
        (lambda: zipped({"in.zip": zipped({str(Path("escaped.mp4").absolute()): b""})}), "lies outside"),
        (lambda: b"PK cut off", "is damaged"),
    ],
)
def test_a_bad_archive_writes_nothing_outside(cli, hub, tmp_path, archive, said):
    hub.files["video/action_count.zip"] = archive()
    assert said in cli("data", "fetch", "tvbench", "--source", hub.url, expect=2).err
    assert not list(tmp_path.rglob("escaped.mp4"))


def test_fetch_vector_checks_each_hash(cli, monkeypatch, hub):
    contents = {"task1/a.jsonl": b"first", "task2/b.jsonl": b"second"}
    tasks = {
        name[6]: TaskSpec(prompt=name[:5], sha256=hashlib.sha256(data).hexdigest()) for name, data in contents.items()
    }
    monkeypatch.setitem(vars(VECTOR), "tasks", tasks)
    hub.__init__(
        VECTOR.source.revision, {f"kinetics-dataset/kinetics_jsonl/{name}": data for name, data in contents.items()}
    )
    second = list(hub.files)[1]
    hub.files[second] = b"tampered"
    with running(hub) as url:
        assert "was not saved" in cli("data", "fetch", "vector", "--source", url, "--data", "v", expect=2).err
        assert [path.name for path in Path("v").rglob("*.jsonl")] == ["a.jsonl"]
        hub.files[second] = b"second"
        assert "Kinetics-700" in cli("data", "fetch", "vector", "--source", url, "--data", "v").out
    assert (Path("v/kinetics_jsonl/task2/b.jsonl").read_bytes(), len(hub.sent)) == (b"second", 3)


def test_the_real_vector_annotations_have_the_pinned_hashes(cli, shared_data, hub):
    files = (shared_data / "vector").rglob("task*/*.jsonl")
    served = {f"kinetics-dataset/kinetics_jsonl/{path.parent.name}/{path.name}": path.read_bytes() for path in files}
    with running(Hub(VECTOR.source.revision, served)) as url:
        cli("data", "fetch", "vector", "--source", url)
    found = cli("data", "check", "vector", "--json", expect=2).json
    assert (found["pinned"], [task["questions"] for task in found["tasks"].values()]) == (True, [300] * 16)


@pytest.mark.parametrize("name", ["json/action_count.json", "video/action_count/1.mp4"])
def test_fetch_leaves_a_users_file_alone(cli, hub, name):
    mine = clips.write_lines(Path("mine", name), ["corrected"])
    assert "left alone" in cli("data", "fetch", "tvbench", "--source", hub.url, "--data", "mine", expect=2).err
    assert clips.read_lines(mine) == ["corrected"]


def test_fetch_leaves_corrected_annotations_alone(cli, hub):
    for _ in range(2):
        cli("data", "fetch", "tvbench", "--source", hub.url, "--data", "mine")
    edited = clips.write_lines(Path("mine/json/action_count.json"), ["corrected"])
    assert "left alone" in cli("data", "fetch", "tvbench", "--source", hub.url, "--data", "mine", expect=2).err
    assert clips.read_lines(edited) == ["corrected"]
