import json
import shutil
import zlib

import pytest

from apieval.benchmarks.load import load
from tests import clips


def build(folder, tasks):
    """The official layout, with a drawn clip for each video. Returns the number drawn in each."""
    numbers = {}
    (folder / "json").mkdir(parents=True)
    for task, rows in tasks.items():
        (folder / "json" / f"{task}.json").write_text(json.dumps(rows))
        lengths = {}
        for row in rows:
            lengths[row["video"]] = max(lengths.get(row["video"], 1.2), row.get("end", 0) + 1)
        for name, seconds in lengths.items():
            numbers[task, name] = len(numbers)
            clips.make(folder / "video" / task / name, numbers[task, name], seconds, rate=5, size=(32, 16))
    return numbers


def check_against_independent_figures(run, fake, folder, tasks, numbers, provider):
    """The model picks by the clip that it sees and the words that it reads, so a wrong clip changes the score."""

    def pick(clip, question, candidates):
        return zlib.crc32(repr((clip, question, candidates)).encode()) % len(candidates)

    def asked(seen):
        question, _, *options, _ = seen.text.removeprefix("Question: ").split("\n")
        return seen.codes[0].clip, question, tuple(option[4:] for option in options)

    fake.model = lambda seen: "ABCD"[pick(*asked(seen))]
    effort = [] if provider == "local" else ["--effort", "medium"]
    result = run("--data", folder, *effort, provider=provider, benchmark="tvbench")
    right, windows = dict.fromkeys(tasks, 0), {}
    for task, rows in tasks.items():
        for row in rows:
            identity = numbers[task, row["video"]], row["question"], tuple(row["candidates"])
            right[task] += row["candidates"][pick(*identity)] == row["answer"]
            windows.setdefault(identity, set()).add((row.get("start", 0), row.get("end", 1.2)))
    assert {task: score["correct"] for task, score in result.json["tasks"].items()} == right
    assert result.json["macro"] == round(100 * sum(right[task] / len(tasks[task]) for task in tasks) / len(tasks), 2)
    assert result.json["micro"] == round(100 * sum(right.values()) / sum(map(len, tasks.values())), 2)
    assert len(fake.served) == sum(map(len, windows.values()))
    for seen in fake.served:
        times = [code.time for code in seen.codes]
        assert times == sorted(set(times))
        assert any(
            start - 1e-6 <= times[0] and times[-1] < end and abs(len(times) - 2 * (end - start)) <= 1
            for start, end in windows[asked(seen)]
        )
    assert "accurate_" not in (result.folder / "ledger.jsonl").read_text()
    return result


def row(video, answer="2", **more):
    return {"video": video, "question": "How many?", "candidates": ["2", "3", "5", "4"], "answer": answer} | more


SMALL = {
    "action_antonym": [row(f"S00{n}_rgb.avi", "5") for n in range(3)],
    "action_count": [row(f"video_{n}.mp4", "2345"[n % 4]) for n in range(8)],
    "action_localization": [
        row("A.mp4", start=4.499999999999993, end=9.1, accurate_start=6.0, accurate_end=7.0),
        row("A.mp4", "3", start=1, end=3.3, accurate_start=1.0, accurate_end=2.0),
        row("video_1.mp4", "4", start=0.0, end=2.5),
    ],
    "egocentric_sequence": [row(f"1.{n}/same.MP4", "y", candidates=["x", "y", "y", "z"]) for n in range(6)],
}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("TVBench")
    return folder, build(folder, SMALL)


@pytest.fixture
def copy(small, tmp_path):
    return shutil.copytree(small[0], tmp_path / "TVBench")


@pytest.mark.parametrize("provider", ["gemini", "openai", "local"])
def test_a_small_tvbench(run, fake, small, provider):
    result = check_against_independent_figures(run, fake, small[0], SMALL, small[1], provider)
    assert "action_count has 8, not 536" in result.err
    assert not result.json["complete"]


@pytest.fixture(scope="module")
def whole(shared_data, tmp_path_factory):
    tasks = {path.stem: json.loads(path.read_text()) for path in (shared_data / "tvbench/json").glob("*.json")}
    folder = tmp_path_factory.mktemp("whole")
    return folder, tasks, build(folder, tasks)


@pytest.mark.long
@pytest.mark.parametrize("provider", ["gemini", "openai", "local"])
def test_all_of_tvbench(run, fake, whole, provider):
    result = check_against_independent_figures(run, fake, *whole, provider)
    assert (result.json["complete"], len(result.rows)) == (True, 2525)
    assert (result.json["chance"]["macro"], result.json["chance"]["micro"]) == pytest.approx((33.48, 35.19), abs=0.02)


def test_the_real_annotations_load(shared_data):
    benchmark = load("tvbench", shared_data / "tvbench")
    assert (benchmark.problems, benchmark.count_warning(), benchmark.revision) == ([], None, "unverified")
    for task, counts in {"action_count": [134] * 4, "object_count": [35, 47, 30, 36]}.items():
        golds = [question.gold for question in benchmark.questions if question.task == task]
        assert [golds.count(letter) for letter in "ABCD"] == counts


def test_either_letter_of_a_repeated_candidate_is_right(run, fake, copy):
    fake.model = lambda seen: "BC"[seen.codes[0].clip % 2]
    assert run("--task", "EGO*", benchmark="tvbench").json["macro"] == 100


def test_doubled_folders_and_other_letter_cases_are_found(run, copy):
    for folder in (copy / "video/action_count", copy / "video/egocentric_sequence/1.2"):
        folder.rename(copy / "moving")
        folder.mkdir()
        (copy / "moving").rename(folder / folder.name)
    (copy / "video/action_localization/A.mp4").rename(copy / "video/action_localization/A.MP4")
    assert run(benchmark="tvbench").json["counts"]["answered"] == 20


def test_all_problems_are_reported_at_once_before_any_request(run, fake, copy):
    shutil.rmtree(copy / "video/action_antonym")
    (copy / "video/action_count/video_3.mp4").write_bytes(b"junk")
    clips.make(copy / "video/action_localization/A.mp4", seconds=4)
    said = run(benchmark="tvbench", expect=2).err
    for words in (
        "Missing videos of action_antonym (3)",
        "NTU RGB+D",
        "video_3.mp4",
        "starts at 4.5 s",
        "--skip-missing",
    ):
        assert words in said
    assert not fake.arrived
    partial = run("--skip-missing", benchmark="tvbench").json
    assert (partial["counts"]["answered"], partial["complete"]) == (15, False)
    assert any("15 of 20" in note for note in partial["notes"])


def test_bad_annotations_are_reported_with_the_missing_videos(run, copy):
    (copy / "json/action_count.json").write_text(json.dumps([row("video_0.mp4", "1"), {"video": "x"}, row("gone.mp4")]))
    (copy / "json/object_count.json").write_text("[{")
    (copy / "json/moving_direction.json").touch()
    said = run(benchmark="tvbench", expect=2).err
    for words in ('row 0: `answer` "1"', "row 1: `question` is missing", "object_count.json, line 1", "gone.mp4"):
        assert words in said
    assert "moving_direction.json holds no questions" in said


def test_without_data_the_fetch_command_is_shown(run):
    assert "apieval data fetch tvbench" in run(benchmark="tvbench", expect=2).err
