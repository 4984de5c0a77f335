"""Batch jobs, as all three providers have them."""

import json
import random
import time
import uuid
from dataclasses import dataclass, field

from starlette.responses import JSONResponse

from tests.fake.core import require

# Small, so that a client which reads only the first page is found out.
PAGE_SIZE = 1


@dataclass
class Job:
    label: str | None
    items: dict
    result: object
    polls_left: int
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:12])
    created: float = field(default_factory=time.time)
    status: str = "running"
    results: list = field(default_factory=list)
    outputs: list = field(default_factory=list)
    deleted: bool = False

    def end(self, state, cancelled=False):
        fates = {name: state.batch_fate(seen) for name, seen in self.items.items()}
        if cancelled:
            fates |= dict.fromkeys(list(fates)[len(fates) // 2 :], "canceled")
        for name, fate in fates.items():
            said = state.answer(self.items[name], share=0.5) if fate in ("ok", "lost") else None
            if fate != "lost":
                self.results.append(self.result(name, self.items[name], fate, said))
        random.Random(0).shuffle(self.results)
        self.status = "cancelled" if cancelled else "expired" if "expired" in fates.values() else "done"


def as_lines(items):
    return "".join(json.dumps(item) + "\n" for item in items).encode()


def create(state, label, items, result, describe):
    require(not any(seen.body.get("stream") for seen in items.values()), "stream is not supported in a batch")
    if hooked := state.batch_hook("creating"):
        return hooked
    job = Job(label, items, result, state.polls_to_finish)
    state.jobs[job.id] = job
    return state.batch_hook("created") or JSONResponse(describe(job))


def page(state, after):
    newest_first = [job for job in reversed(state.jobs.values()) if not job.deleted]
    start = 1 + [job.id for job in newest_first].index(after) if after else 0
    return newest_first[start : start + PAGE_SIZE], start + PAGE_SIZE < len(newest_first)


def act(state, name, method, describe):
    job = state.jobs.get(name)
    require(job and not job.deleted, "No such batch", 404)
    if method == "DELETE":
        job.deleted = True
        return state.batch_hook("deleted") or JSONResponse({})
    job.polls_left -= method == "GET"
    if job.status == "running" and (method == "CANCEL" or job.polls_left <= 0):
        job.end(state, cancelled=method == "CANCEL")
    return state.batch_hook("polled") or JSONResponse(describe(job))
