from pathlib import Path

import pytest

from tests import clips
from tests.conftest import PRICE
from tests.fake.server import Fake, running


@pytest.fixture
def shard(run, many_questions):
    def call(index, *flags, count=4, expect=0):
        flags = ["--shard", f"{index}/{count}", *PRICE, *flags]
        return run(*flags, provider="anthropic", benchmark=many_questions, expect=expect)

    return call


def test_four_shards_merged_are_one_run(run, cli, fake):
    same = {"provider": "anthropic", "benchmark": clips.write_questions(Path("q"), 36, clips=12)}
    shards = [run("--shard", f"{index}/4", *PRICE, **same) for index in range(4)]
    videos = [{row["video"] for row in result.rows} for result in shards]
    assert ([len(found) for found in videos], len(set.union(*videos)), len(fake.served)) == ([3] * 4, 12, 36)
    assert not any(result.json["complete"] for result in shards)
    merged = cli("merge", *(result.folder for result in reversed(shards)), "--out", "whole", "--json").json
    whole = run("--no-cache", *PRICE, **same).json
    assert merged.pop("out") == "whole"
    assert (merged, merged["complete"]) == ({name: whole[name] for name in merged}, True)
    run("--out", "whole", "--no-cache", **same)
    assert len(fake.served) == 72


def test_merge_names_what_is_missing_or_does_not_match(shard, cli):
    first, second = (shard(index, "--limit", 80, count=3).folder for index in range(2))

    def refusal(*others):
        return cli("merge", first, *others, "--out", "whole", expect=2).err

    assert "Missing shards: 2/3" in refusal(second)
    assert "0/3 is given twice" in refusal(first, second)
    assert "--effort is low, not None" in refusal(second, shard(2, "--limit", 80, "--effort", "low", count=3).folder)
    assert "--limit, --seed or --repeats differs" in refusal(second, shard(2, "--limit", 9, count=3).folder)
    assert "number of shards differs" in refusal(shard(1, "--limit", 8, count=2).folder)


def test_a_shard_that_gets_no_video_is_finished(shard, cli):
    folders = [shard(index, "--limit", 2, count=3).folder for index in range(3)]
    assert cli("merge", *folders, "--out", "whole", "--json").json["counts"]["answered"] == 2


def test_each_shard_has_its_share_of_the_cap_and_an_unfinished_one_gives_no_score(shard, cli, fake):
    flags, folders = ["--max-cost", 0.004, "--max-output-tokens", 50], []
    for index in range(2):
        folders.append(shard(index, *flags, count=2, expect=3).folder)
        assert 0.001 * (index + 1) < fake.bill <= 0.002 * (index + 1)
    merged = cli("merge", *folders, "--out", "whole", "--json", expect=3).json
    assert (merged["macro"], merged["cost_usd"]) == (None, pytest.approx(fake.bill))


def test_a_shard_goes_on_against_a_server_on_another_port(cli, fake, questions):
    flags = ["run", "--provider", "local", "--benchmark", questions, "--shard", "1/2", "--json", "--attempts", 1]
    fake.fault = lambda seen: "503" if len(fake.served) >= 2 else None
    first = cli(*flags, "--base-url", fake.base_url("local"), expect=3)
    with running(other := Fake()) as url:
        second = cli(*flags, "--base-url", url)
    assert (second.folder, len(fake.served), len(other.served)) == (first.folder, 2, 4)
    assert second.json["counts"]["answered"] == 6
