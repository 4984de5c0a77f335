"""For a drawn run, every command gives one headline and describes the requests that the server really got."""

import json
import random
import re
from pathlib import Path
from statistics import mean

import pytest

import apieval
from tests import clips
from tests.rules.drawn import flags, toml
from tests.seeds import seeds

PROVIDERS = ("openai", "gemini", "anthropic", "openrouter")
QUESTIONS = 7
# Each setting's values. A later layer overrides an earlier one.
SETTINGS = {
    "effort": ["low", "medium", "high"],
    "frames": [1, 2, 3],
    "max_output_tokens": [3000, 4000, 5000],
    "system": ["Be brief.", "Be exact.", "Be calm."],
}
LAYERS = ("benchmark", "named model", "command")
EFFORT_FIELDS = ("reasoning", "thinking", "output_config", "thinkingConfig")


def mean_over(field, rows):
    groups = {row[field] for row in rows}
    return mean(mean(row["points"] for row in rows if row[field] == group) for group in groups)


# Each with the right way to work it out.
HEADLINES = [
    ('mean_over = "room"', lambda rows: mean_over("room", rows)),
    ('of = "r@0.5"', lambda rows: mean(row["points"] for row in rows)),
    ('where = { room = "yard" }', lambda rows: mean(row["points"] for row in rows if row["room"] == "yard")),
]


def draw_questions(draw, spans):
    """`points` is what the reply earns. A wrong span still overlaps, so the mean IoU is not the headline."""
    rows = []
    for number in range(QUESTIONS):
        right = number == 0 or (number > 1 and draw.random() < 0.5)
        row = {"id": f"q{number}", "video": f"{number}.mp4", "question": f"Question {number}?", "points": 100 * right}
        row |= {"task": "odd" if number % 2 else "even", "room": "hall" if number in (1, 2) else "yard"}
        if spans:
            rows.append(row | {"answer": [0, 2], "reply": "0 - 1.6" if right else "0 - 0.8"})
        else:
            rows.append(row | {"candidates": ["x", "y"], "answer": "x", "reply": "A" if right else "B"})
    return rows


def draw_layers(draw):
    layers = {layer: {} for layer in LAYERS}
    for name, values in SETTINGS.items():
        for layer, value in zip(draw.sample(LAYERS, draw.randint(1, 2)), draw.sample(values, 2), strict=False):
            layers[layer][name] = value
    return layers


def effort_in(body):
    fields = body | body.get("generationConfig", {})
    return {name: fields[name] for name in EFFORT_FIELDS if name in fields}


def text_of(page):
    return re.sub(r"(?s)<(style|script).*?</\1>|<[^>]*>", " ", page)


@pytest.mark.parametrize("seed", seeds(4, 48))
def test_commands_agree(seed, cli, fake, questions):
    draw = random.Random(seed)
    provider = PROVIDERS[seed % len(PROVIDERS)]
    metric, work_out = HEADLINES[seed % len(HEADLINES)]
    rows, layers = draw_questions(draw, spans="r@" in metric), draw_layers(draw)
    meant = layers["benchmark"] | layers["named model"] | layers["command"]

    secret = ("points", "reply")
    clips.write_lines(Path("lab.jsonl"), [{name: row[name] for name in row if name not in secret} for row in rows])
    description = f'annotations = "lab.jsonl"\nmetrics = [{{ name = "ours", {metric} }}]\n'
    Path("lab.toml").write_text(f"{description}[defaults]\n{toml(layers['benchmark'])}")
    model = {"provider": provider, "base_url": fake.base_url(provider), "price": "1,4", "media": "frames"}
    Path("apieval.toml").write_text(f"[models.m]\n{toml(model | layers['named model'])}")
    given = {"model": "m", "benchmark": "lab.toml", "videos": questions.parent} | layers["command"]
    fake.server = "openrouter" if provider == "openrouter" else "plain"
    fake.model = lambda seen: next((row["reply"] for row in rows if row["question"] in seen.text), "red")

    shown = draw.choice(rows)
    planned = cli("run", *flags(given), "--dry-run", "--show", shown["id"], "--save", "planned", "--json").json
    assert not fake.arrived
    ran = cli("run", *flags(given), "--json")
    sent, folder = list(fake.served), ran.folder

    # The requests.
    assert (planned["requests"], planned["frames"]) == (len(sent), sum(len(seen.pictures) for seen in sent))
    for seen in sent:
        assert len(seen.pictures) == meant["frames"]
        assert (seen.limit, seen.system) == (meant["max_output_tokens"], meant["system"])
        assert meant["effort"] in json.dumps(effort_in(seen.body)).lower()
    [body] = [seen.body for seen in sent if shown["question"] in seen.text]
    row = cli("show", folder, shown["id"], "--save", "shown", "--json").json
    for saved in ("planned", "shown"):
        assert json.loads(Path(saved, "request.json").read_text()) == body
    run = apieval.load_run(folder)
    assert {name: run.record["settings"][name] for name in meant} == meant
    assert (row["reply"], row["settings"]["effort"]) == (shown["reply"], meant["effort"])

    # The headline.
    again = apieval.evaluate_sync(apieval.Settings(**given))
    assert (again.run.path.resolve(), len(fake.served)) == (folder.resolve(), len(sent))
    table = cli("table", folder, "--json").json
    headlines = {
        "run": ran.json["headline"]["value"],
        "score": cli("score", folder, "--json").json["headline"]["value"],
        "status": cli("status", folder, "--json").json["headline"]["value"],
        "ls": cli("ls", folder, "--json").json["runs"][0]["score"],
        "table": table["rows"][0]["cells"]["lab"]["value"],
        "table --by": cli("table", folder, "--by", "task", "--json").json["rows"][0]["overall"]["value"],
        "compare": cli("compare", folder, folder, "--json").json["headline"]["a"],
        "evaluate": again.score.headline.value,
        "Python's score": apieval.score(run).headline.value,
        "Python's compare": apieval.compare(run, run).headline.b,
    }
    right = work_out(rows)
    assert headlines == pytest.approx(dict.fromkeys(headlines, right), abs=0.006)
    cli("report", folder, "--no-frames", "--out", "report.html")
    page = text_of(Path("report.html").read_text(encoding="utf-8"))
    for printed in (page, cli("status", folder).out, cli("score", folder).out):
        assert f"{right:.2f}" in printed
    assert ran.json["cost_usd"] == pytest.approx(fake.bill, abs=1e-6)

    # The settings in words, and those that doctor tries.
    for prose in (page, table["methods"]):
        assert f"effort {meant['effort']}" in prose
        assert f"{meant['frames']} frame" in prose
        assert f"{meant['max_output_tokens']:,}" in prose
    cli("doctor", *flags(given), expect=None)
    assert effort_in(body) in [effort_in(seen.body) for seen in fake.served[len(sent) :]]
