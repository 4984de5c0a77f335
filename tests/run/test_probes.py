"""Probes must tell apart a model that reads order, one that looks at a single frame, and one that reads only text."""

import pytest

from tests import clips
from tests.conftest import PRICE
from tests.seeds import long

BLIND = "A"


@pytest.fixture(scope="module")
def benchmark(tmp_path_factory):
    """Every clip runs forwards. Its direction, its number and the question's words each give the answer."""
    folder, rows = tmp_path_factory.mktemp("probes"), []
    for clip in range(8):
        clips.make(folder / f"{clip}.mp4", clip, seconds=3)
        candidates = [f"{way} {parity}" for way in ("backwards", "forwards") for parity in ("even", "odd")]
        answer = candidates[2 + clip % 2]
        rows.append(
            {"video": f"{clip}.mp4", "question": f"Is it {answer}?", "candidates": candidates, "answer": answer}
        )
    return clips.write_lines(folder / "probes.jsonl", rows)


def letter(seen, text):
    return next(line[1] for line in seen.text.splitlines() if line[4:] == text)


def reads_order(seen):
    times = [code.time for code in seen.codes]
    if len(times) < 2:
        return BLIND
    return letter(seen, f"{'forwards' if times == sorted(times) else 'backwards'} {parity(seen)}")


def parity(seen):
    return ("even", "odd")[seen.codes[0].clip % 2]


def looks_at_one_frame(seen):
    return letter(seen, f"forwards {parity(seen)}") if seen.pictures else BLIND


def reads_only_text(seen):
    return letter(seen, seen.text.split("?")[0].partition("Is it ")[2])


@pytest.mark.parametrize(
    ("provider", "model", "drops", "same_if_reversed"),
    [
        ("gemini", reads_order, [100, 100, 100, 100, 0], 0),
        ("anthropic", reads_order, [100, 100, 100, 100, 0], 0),
        ("anthropic", looks_at_one_frame, [100, 0, 0, 0, 0], 100),
        long("gemini", looks_at_one_frame, [100, 0, 0, 0, 0], 100),
        long("anthropic", reads_only_text, [0, 0, 0, 0, 0], 100),
        long("gemini", reads_only_text, [0, 0, 0, 0, 0], 100),
    ],
)
def test_probes_tell_models_apart(cli, aimed, fake, benchmark, provider, model, drops, same_if_reversed):
    fake.model = model
    result = cli("probe", *aimed(provider, benchmark), "--json").json
    assert list(result["probes"]) == ["text-only", "single-frame", "shuffle", "reverse", "rotate-options"]
    assert [-found["macro"]["difference"] for found in result["probes"].values()] == drops
    assert (result["plain"]["macro"], result["probes"]["reverse"]["macro"]["same_answer"]) == (100, same_if_reversed)
    assert [cli("score", folder, "--json").json["complete"] for folder in result["runs"]] == [True] + [False] * 5
    assert all(bool(seen.video) == (provider == "gemini" and bool(seen.pictures)) for seen in fake.served)


def test_the_table_shows_each_drop(cli, aimed, fake, benchmark):
    fake.model = looks_at_one_frame
    header, _, task, *_ = cli("probe", *aimed("anthropic", benchmark), "--only", "text-only,Reverse").out.splitlines()
    assert header.split() == ["task", "score", "text-only", "reverse", "same", "if", "reversed"]
    assert task.split() == ["probes", "100.00", "100.0*", "0.0", "100.00"]


def test_rotating_options_finds_a_model_that_likes_one_letter(run, fake, benchmark):
    fake.model = lambda seen: "C"
    assert run(benchmark=benchmark, provider="anthropic").json["macro"] == 50
    rotated = run("--probe", "rotate-options", benchmark=benchmark, provider="anthropic")
    assert all(row["options"][2] != "forwards even" for row in rotated.rows)
    assert not any(row["correct"] for row in rotated.rows if "even?" in row["question"])


@pytest.mark.parametrize("probe", ["shuffle", "reverse"])
def test_nothing_else_gives_the_order_away_and_the_seed_fixes_it(run, fake, benchmark, probe):
    def sent(*flags):
        fake.served.clear()
        run("--timestamps", "--no-cache", *flags, benchmark=benchmark, provider="anthropic")
        return {seen.codes[0].clip: (seen.texts, seen.codes) for seen in fake.served}

    plain, probed = sent(), sent("--probe", probe)
    for clip, (texts, codes) in probed.items():
        assert (texts, sorted(codes)) == plain[clip]
        assert codes != sorted(codes)
    assert sent("--probe", probe, "--out", "again") == probed
    assert (sent("--probe", probe, "--seed", 1) == probed) == (probe == "reverse")


def test_all_probes_share_one_cap(cli, aimed, fake, benchmark):
    flags = ["probe", *aimed("anthropic", benchmark), *PRICE, "--max-output-tokens", 20]
    assert "with a higher --max-cost" in cli(*flags, "--max-cost", 0.002, expect=3).err
    assert 0.001 < fake.bill <= 0.002
    cli(*flags, "--max-cost", 1)
    assert len(fake.served) == 48
