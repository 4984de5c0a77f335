"""apieval deletes or replaces only what it can tell that it wrote, whichever flag names the path."""

import hashlib
import zipfile
from pathlib import Path

import pytest

from tests import clips
from tests.conftest import PRICE

LIKE_A_KEY = hashlib.sha256(b"the user's").hexdigest()


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)
    return Path(name)


def test_the_frame_store_and_prune_spare_other_files(run, cli):
    Path("own/frames").mkdir(parents=True)
    for name in ("videos", LIKE_A_KEY):
        with zipfile.ZipFile(f"own/frames/{name}.zip", "w") as archive:
            archive.writestr("clip.mp4", bytes(300_000))
    write(f"own/videos/{LIKE_A_KEY}.json", b'{"caption": "mine"}')
    write(f"own/responses/ab/{LIKE_A_KEY}.json", b"[]")
    write(f"own/videos/.{'z' * 32}.tmp", b"mine")
    mine = {path: path.read_bytes() for path in Path("own").rglob("*.*")}
    run("--cache-dir", "own", "--frame-store-gb", 0.00002, provider="anthropic")
    run("--cache-dir", "own", "--frame-store-gb", 0.00002, "--fps", 1, "--limit", 3, provider="anthropic")
    assert 2 < len(list(Path("own/frames").iterdir())) < 17
    cli("cache", "prune", "--responses", "--cache-dir", "own")
    assert {path: path.read_bytes() for path in Path("own").rglob("*.*")} == mine


@pytest.mark.parametrize("content", [b'[{"usd": 30}]', b"30 dollars", b'{"usd": 30,', b'{"usd": 30}', b"\0\0", b"a\nb"])
def test_a_foreign_budget_file_is_refused(run, fake, content):
    budget = write("budget.json", content)
    assert "budget.json" in run(*PRICE, "--max-cost", 1, "--budget", budget, expect=2).err
    assert (budget.read_bytes(), fake.arrived) == (content, [])


def test_only_a_cassette_is_recorded_over(run, fake, questions):
    mine = write("mine.jsonl", questions.read_bytes())
    said = run("--record", mine, "--videos", questions.parent, benchmark=mine, expect=2).err
    assert ("is not a cassette" in said, mine.read_bytes(), fake.arrived) == (True, questions.read_bytes(), [])
    for limit in (1, 2):
        run("--record", "tape.jsonl", "--limit", limit, "--out", limit)
        assert len(Path("tape.jsonl").read_text().splitlines()) == 1 + limit
    run("--limit", 1, "--out", "new", "--record", "new/ledger.jsonl", expect=2)
    assert [row["status"] for row in clips.read_lines(Path("new/ledger.jsonl"))] == ["answered"]


@pytest.mark.parametrize("name", ["run.json", "ledger.jsonl", "spend.jsonl", "batches.jsonl"])
def test_an_out_folder_with_a_users_file_of_our_name_is_refused(run, name):
    mine = write(f"out/{name}", b'{"name": "mine",')
    run("--out", "out", expect=2)
    assert mine.read_bytes() == b'{"name": "mine",'


def test_a_lock_does_not_empty_a_users_file(run):
    mine = [write("out/.lock", b"mine"), write("uv.lock", b"mine")]
    run(*PRICE, "--out", "out", "--limit", 1, "--max-cost", 1, "--budget", "uv")
    assert [path.read_bytes() for path in mine] == [b"mine"] * 2


@pytest.mark.parametrize(
    ("command", "name"), [(["report"], "index.html"), (["submission", "--allow-unverified"], "a.md")]
)
def test_only_our_own_document_is_written_over(run, cli, tiny_tvbench, command, name):
    folder, mine = run(benchmark="tvbench").folder, write(name, b"<!doctype html> # My page")
    assert "Move it" in cli(*command, folder, "--out", mine, expect=2).err
    assert mine.read_bytes() == b"<!doctype html> # My page"
    mine.write_bytes(b"")
    for _ in range(2):
        cli(*command, folder, "--out", mine)
