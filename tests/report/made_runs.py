"""Synthetic runs with chosen answers, written without asking any model."""

import json
from itertools import count
from pathlib import Path

from apieval.core.config import RunConfig
from apieval.files import digest
from apieval.storage.run_folder import FORMAT, read_record
from tests.clips import read_lines, write_lines

_minutes = count()


def make_run(
    folder, model="m", benchmark="quiz", right=range(30), size=40, tasks=("one", "two"), record=(), **settings
):
    """Question `n` has its own video and the tasks in turn. It is answered correctly if `n` is in `right`.

    `selected` and `answered` cut the run short, `usd` is each answer's cost, and `about` describes the benchmark.
    """
    selected, usd, about = settings.pop("selected", size), settings.pop("usd", 0.001), settings.pop("about", {})
    answered = settings.pop("answered", selected)
    sampling = {} if settings.get("frames") else {"fps": 2.0, "max_frames": 512}
    settings = (
        vars(RunConfig(benchmark=benchmark, provider="openai", model=model, max_output_tokens=16384))
        | sampling
        | settings
    )

    def counts(questions):
        return {
            task: number for place, task in enumerate(tasks) if (number := len(range(place, questions, len(tasks))))
        }

    hours, minutes = divmod(next(_minutes) % 1440, 60)
    folder = Path(folder)
    rows = [
        {
            **{"id": f"q{n}", "task": tasks[n % len(tasks)], "repeat": 0, "key": f"{folder.name} {n}"},
            **{"status": "answered", "reply": "A" if n in right else "B", "gold": "A", "cost_usd": usd},
            **{"kind": "choice", "question": f"Question {n}?", "options": list("wxyz"), "asked": []},
            **{"video": f"{n}.mp4", "segments": [], "tags": {"length": "short" if n < size / 2 else "long"}},
        }
        for n in range(selected)
    ]
    write_lines(folder / "ledger.jsonl", rows[:answered])
    known = {"revision": "unverified", "pinned_revision": None, "official_counts": True, "notes": []}
    stored = {
        **{"format": 1, "apieval": "0.1.0", "created": f"2026-01-05T{hours:02}:{minutes:02}:00.000+00:00"},
        "benchmark": {"name": benchmark, "annotations_sha256": digest([benchmark, size]), **known, **about},
        **{"settings": settings, "selected_counts": counts(selected), "full_counts": counts(size)},
        **{"seed": 0, "repeats": 1, "redo": [], "warnings": [], "outdated": []},
        "order": [[row["id"], row["task"], place] for place, row in enumerate(rows)],
    }
    newer = {name: value for name, value in dict(record).items() if name in ("marking", "judge", "origins", "protocol")}
    (folder / "run.json").write_text(json.dumps(stored | dict(record) | dict.fromkeys(newer)))
    if newer:
        (folder / "run.json").write_text(json.dumps(read_record(folder) | newer | {"format": FORMAT}))
    return folder


def edited(folder, change):
    """`change` gives the new fields of the row of question `n`."""
    ledger = folder / "ledger.jsonl"
    write_lines(ledger, [row | change(n) for n, row in enumerate(read_lines(ledger))])
    return folder
