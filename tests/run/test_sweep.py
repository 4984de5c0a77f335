from pathlib import Path

import pytest

from tests.fake.core import Said


@pytest.fixture
def sweep(fake, questions):
    def write(text):
        shared = f'provider = "anthropic"\nbase-url = "{fake.url}"\nbenchmark = "{questions}"\nprice = [1, 4]\n'
        Path("study.toml").write_text(f"{shared}max_output_tokens = 200\n{text}")
        return "study.toml"

    def thinks_its_way_to_the_answer(seen):
        hard = seen.body.get("output_config", {}).get("effort") == "high"
        return Said("ABCD"[seen.codes[0].clip % 4 if hard else 0], thinking_tokens=100 * hard)

    fake.model = thinks_its_way_to_the_answer
    return write


GRID = '[grid]\neffort = ["low", "high"]\nfps = [1, 2]\n'


def test_a_grid_runs_under_one_cap_resumes_and_ends_in_a_table(cli, sweep, fake):
    file = sweep(f'max_cost = 0.004\nframe_dir = "frames"\n{GRID}')
    assert "not started" in cli("sweep", file, expect=3).out
    assert 0.002 < fake.bill <= 0.004
    runs = cli("sweep", file, "--max-cost", 1, "--json").json["runs"]
    assert {run["name"]: run["macro"] for run in runs} == {
        f"effort={effort} fps={fps}": macro for effort, macro in (("low", 25), ("high", 100)) for fps in (1, 2)
    }
    assert (len(fake.served), sum(run["answers_usd"] for run in runs)) == (48, pytest.approx(fake.bill))
    assert len(list(Path("frames").iterdir())) == 12 * 2
    costs = [float(line.split("$")[1].split()[0]) for line in cli("sweep", file).out.splitlines() if "$" in line]
    assert (costs == sorted(costs), len(costs), len(fake.served)) == (True, 4, 48)


def test_a_dry_run_prices_a_list_times_a_grid(cli, sweep, fake):
    file = sweep(f'{GRID}[[run]]\nmodel = "claude-haiku-5-5"\n[[run]]\nModel = "claude-opus-5-5"\nsize = "32x32"')
    runs = cli("sweep", file, "--dry-run", "--json").json["runs"]
    assert ([run["requests"] for run in runs], fake.paths, Path("runs").exists()) == ([12] * 8, [], False)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("effort = low", "study.toml is not valid TOML"),
        ('[grid]\nefort = ["low"]', "Did you mean `effort`"),
        ('[grid]\neffort = ["low", "minimal"]', "effort=minimal: claude-haiku-5-5 on anthropic cannot honour"),
        ("[grid]\neffort = []", "makes 0 runs"),
        ("[grid]\nmax_cost = [1, 2]", "holds for the whole sweep"),
        ('[run]\neffort = "low"', "[[run]]"),
        ('record = "tape.jsonl"', "--record is for a single run"),
        (f"[grid]\nseed = {list(range(40))}\nlimit = {list(range(1, 40))}", "makes 1,560 runs"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_sweep_is_refused_before_any_run_is_paid_for(cli, sweep, fake, text, said):
    assert said in cli("sweep", sweep(text), expect=2).err
    assert not fake.arrived
