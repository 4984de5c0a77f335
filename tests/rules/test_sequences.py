"""Drawn sequences of commands on one folder, judged by the fake server's own bill and record of requests.

The bill stays within the last cap given, no answer is bought twice, and no stored score is lost.
"""

import itertools
import json
import random
from collections import Counter
from pathlib import Path

import pytest

import apieval
from tests import clips
from tests.conftest import wait_until
from tests.fake.core import Said
from tests.rules.drawn import flags, toml
from tests.seeds import seeds

QUESTIONS = 6
LIMIT = 400
# Every reply fills the output limit, so a request costs about this at the fake's prices. The listed prices are lower.
REQUEST_USD = 0.0017
# How many runs each makes. The two runs of `budget` are two commands that share a journal.
SHAPES = {"run": 1, "sweep": 2, "benchmarks": 2, "probe": 2, "budget": 2}
REMEMBERED = ("max_cost", "price", "judge", "budget")


def write_benchmark(name, videos, judged):
    """The model gets the even questions right. If they are free text, only a judge can tell."""
    rows = []
    for number in range(QUESTIONS):
        row = {"id": f"q{number}", "video": str(videos / f"{number}.mp4"), "question": f"{name} {number}?"}
        if judged and number % 2 == 0:
            rows.append(row | {"question": f"Describe {row['question']}", "answer": "a sofa"})
        else:
            rows.append(row | {"candidates": ["x", "y"], "answer": "xy"[number % 2]})
    return clips.write_lines(Path(f"{name}.jsonl"), rows)


def model(seen):
    text = "yes" if "Reference answer:" in seen.text else "It is a couch." if "Describe" in seen.text else "A"
    return Said(text, output_tokens=LIMIT)


class User:
    """Types the commands, and after each holds apieval to the rules."""

    def __init__(self, shape, cap_is_named, judged, cli, spawn, fake, videos):
        self.shape, self.cap_is_named = shape, cap_is_named
        self.cli, self.spawn, self.fake = cli, spawn, fake
        self.model = {"provider": "openai", "base_url": fake.base_url("openai"), "max_output_tokens": LIMIT}
        self.model |= {"concurrency": 1}
        self.benchmarks = [write_benchmark(name, videos, judged) for name in ("first", "second")]
        self.given = {"price": "1,4"}
        if judged:
            self.given["judge"] = "grader"
        if shape == "budget":
            self.given["budget"] = "budget.jsonl"
        self.named_cap = None
        self.caps, self.scores, self.typed = {}, {}, []
        self.may_be_lost = 0

    def command(self, place, values):
        """Writes the files that the command reads, and returns its words."""
        named = self.model | ({"max_cost": self.named_cap} if self.named_cap else {})
        grader = self.model | {"price": "1,4"}
        Path("apieval.toml").write_text(f"[models.m]\n{toml(named)}[models.grader]\n{toml(grader)}")
        values = {"model": "m", "benchmark": str(self.benchmarks[place]), "frames": 1} | values
        out = ["--out", f"runs/{place}"]
        if self.shape == "sweep":
            typed = {name: values.pop(name) for name in ("max_cost", "limit") if name in values}
            del values["frames"]
            Path("study.toml").write_text(f"{toml(values)}[grid]\nframes = [1, 2]\n")
            return ["sweep", "study.toml", *flags(typed), *out]
        if self.shape == "probe":
            return ["probe", "--only", "text-only", *flags(values), *out]
        second = ["--benchmark", self.benchmarks[1]] if self.shape == "benchmarks" else []
        return ["run", *flags(values), *second, *out]

    def give_cap(self, place, cap, **more):
        self.caps[place] = cap
        if self.cap_is_named:
            self.named_cap = cap
            # The name is every folder's. One that holds a lower cap may keep it.
            self.caps = dict.fromkeys(self.caps, cap)
            self.type(place, self.command(place, self.given | more))
        else:
            self.type(place, self.command(place, self.given | more | {"max_cost": cap}))

    def leave_out(self, place, names, **more):
        values = self.given | ({} if self.cap_is_named else {"max_cost": self.caps[place]})
        return self.command(place, {name: value for name, value in values.items() if name not in names} | more)

    def type(self, place, words, kill_at=None, statuses=(0, 3)):
        self.typed.append(" ".join(map(str, words)) + (f"  # killed at request {kill_at}" if kill_at else ""))
        billed = self.fake.bill
        if kill_at:
            self.kill(words, kill_at)
        else:
            outcome = self.cli(*words, expect=None)
            assert outcome.status in statuses, self.story(outcome.err)
        cap = self.caps[place]
        assert self.fake.bill <= max(cap, billed), self.story(f"${self.fake.bill:.4f} is billed under a cap of ${cap}")
        bought = Counter(json.dumps(seen.body, sort_keys=True) for seen in self.fake.served)
        assert bought.total() - len(bought) <= self.may_be_lost, self.story("an answer was bought twice")
        self.check_scores()

    def kill(self, words, at):
        arrivals = itertools.count(1)

        def kill_in_flight(seen):
            if next(arrivals) == at:
                # The model and the judge may each have a request in flight.
                self.may_be_lost += 2 if "judge" in self.given else 1
                process.kill()
            return 0

        self.fake.latency = kill_in_flight
        process = self.spawn(*words)
        process.communicate()
        wait_until(lambda: not self.fake.in_flight)
        self.fake.latency = lambda seen: 0

    def check_scores(self):
        now = {path.parent: apieval.score(apieval.load_run(path.parent)) for path in Path("runs").rglob("run.json")}
        for folder, then in self.scores.items():
            lost = self.story(f"{folder} lost some of its score")
            assert all(now[folder].counts[name] >= then.counts[name] for name in ("answered", "correct")), lost
            assert not then.complete or (now[folder].complete and now[folder].micro == then.micro), lost
        self.scores = now

    def story(self, what):
        return "\n".join([f"{what}, after:", *self.typed, Path("apieval.toml").read_text()])


@pytest.mark.parametrize("seed", seeds(6, 200))
def test_sequences_keep_the_rules(seed, cli, spawn, fake, questions):
    draw = random.Random(seed)
    shape = list(SHAPES)[seed % len(SHAPES)]
    fake.model = model
    user = User(shape, seed % 2 == 1, draw.random() < 0.5, cli, spawn, fake, questions.parent)
    places = [0, 1] if shape == "budget" else [0]

    def some_more():
        return round(fake.bill + draw.uniform(2.5, 4) * REQUEST_USD, 5)

    def forgotten():
        return draw.sample(REMEMBERED, draw.randint(1, len(REMEMBERED)))

    for place in places:
        user.give_cap(place, some_more(), **draw.choice([{}, {}, {"limit": 2}]))
    for step in draw.sample(["leave out", "leave out", "trial", "kill", "folder alone", "raise", "lower"], 4):
        place = draw.choice(places)
        if step == "trial":
            user.type(place, user.leave_out(place, forgotten(), limit=draw.randint(1, 3)))
        elif step == "kill":
            cap = some_more()
            if not user.cap_is_named:
                user.caps[place] = cap
            user.type(place, user.leave_out(place, []), kill_at=draw.randint(1, 2))
        elif step == "folder alone" and shape in ("run", "budget"):
            user.type(place, ["run", "--out", f"runs/{place}"])
        elif step == "raise":
            user.give_cap(place, some_more())
        elif step == "lower":
            user.give_cap(place, round(user.caps[place] / 2, 5))
        else:
            user.type(place, user.leave_out(place, forgotten()))

    # A new cap alone finishes the work, at the remembered price and with the remembered judge.
    user.named_cap = None
    for place in places:
        user.caps[place] = 1
        user.type(place, user.leave_out(place, REMEMBERED, max_cost=1), statuses=[0])
    user.type(0, user.leave_out(0, REMEMBERED, limit=2), statuses=[0])
    finished = [(score.counts["answered"], score.micro) for score in user.scores.values()]
    assert finished == [(QUESTIONS, 50)] * SHAPES[shape], user.story("the scores are wrong")
    assert sum(score.cost_usd for score in user.scores.values()) >= fake.bill - 1e-6, user.story("spending was lost")
