"""A synthetic stand-in for lmms-eval: the calls that the worker makes, and a task for each way of behaving.

The tests copy it into an environment as the package `lmms_eval`. It reads `docs.json` in HF_HOME.
"""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

HOME = Path(os.environ["HF_HOME"])
print('{"reply": "tasks print whatever they like"}')
(HOME / "variables.json").write_text(json.dumps(dict(os.environ)))


def matches(doc, reply):
    return float(reply == doc["answer"])


def ask_judge():
    """It swallows its failure, as real tasks do."""
    with contextlib.suppress(Exception):
        socket.create_connection(("127.0.0.1", int((HOME / "judge_port").read_text())), 1).close()
    return 0.0


def falls_back(doc, reply):
    return matches(doc, reply) if len(reply) < 4 else ask_judge()


def judged_unless_right(doc, reply):
    return matches(doc, reply) or ask_judge()


def always_judged(doc, replies):
    return requests.post("the judge")  # noqa: F821


def through_a_program(doc, reply):
    if reply == "program":
        port = (HOME / "judge_port").read_text()
        subprocess.run([sys.executable, "-c", f"import socket; socket.create_connection(('127.0.0.1', {port}), 1)"])
    return matches(doc, reply)


def moody(doc, reply):
    mood = (HOME / "mood").read_text() if reply == "C" else ""
    if mood == "crashes":
        os._exit(9)
    if mood == "exits":
        sys.exit("no way")
    time.sleep(600 * (mood == "hangs"))
    return matches(doc, reply)


def percent(items):
    return round(100 * fmean(value for _, value in items), 2)


def share(items):
    return fmean(value for _, value in items)


def by_category(items):
    parts = defaultdict(list)
    for category, value in items:
        parts[category].append(value)
    return fmean(map(fmean, parts.values()))


def errors(items):
    return sum(1 - value for _, value in items)


def submission(items, args):
    Path(args.output_path).mkdir(parents=True, exist_ok=True)
    Path(args.output_path, "submission.json").write_text(json.dumps(items))


TASKS = {
    "quiz": {"metrics": [percent, share, errors]},
    "quiz_macro": {"metrics": [by_category], "generation_kwargs": {"max_new_tokens": 32}},
    "pictures": {"shows": ["image", "image"]},
    "heard": {"shows": ["video", "audio"], "system": "Listen well."},
    "two_videos": {"shows": ["video", "video"]},
    "withheld": {"metrics": [submission]},
    "fallback": {"mark": falls_back},
    "mostly_judged": {"mark": judged_unless_right},
    "judged": {"process_results": always_judged},
    "program": {"mark": through_a_program},
    "moody": {"mark": moody},
    "likelihoods": {"output_type": "multiple_choice"},
    "broken": {},
}
GROUPS = {"quizzes": ["quiz", "quiz_macro"], "mixed": ["quiz", "judged"]}


class Docs(list):
    def select(self, numbers):
        return [self[number] for number in numbers]


class TakeFirst:
    name = "none"

    def apply(self, instances, docs):
        for instance in instances:
            instance.filtered_resps[self.name] = instance.resps[0]


class Task:
    config = SimpleNamespace(reasoning_tags=None)
    _filters = (TakeFirst(),)

    def __init__(self, name):
        self.own = TASKS[name]
        self.eval_docs = self.eval_docs_no_media = Docs(json.loads((HOME / "docs.json").read_text()))

    def doc_to_target(self, doc):
        return doc["answer"]

    def doc_to_messages(self, doc):
        if not (HOME / doc["video"]).exists():
            sys.exit(f"no {doc['video']}")
        media = [{"type": kind, "url": str(HOME / doc[kind])} for kind in self.own.get("shows", ["video"])]
        system = [{"role": "system", "content": [{"type": "text", "text": self.own.get("system")}]}]
        user = [{"role": "user", "content": [*media, {"type": "text", "text": doc["text"]}]}]
        return system + user if "system" in self.own else user

    def aggregation(self):
        return {function.__name__: function for function in self.own.get("metrics", [percent])}

    def higher_is_better(self):
        return {name: name != "errors" for name in self.aggregation()}

    def process_results(self, doc, replies):
        print("marking", replies)
        with (HOME / "marked").open("a") as marked:
            marked.write(json.dumps(replies[0]) + "\n")
        return dict.fromkeys(self.aggregation(), (doc["category"], self.own.get("mark", matches)(doc, replies[0])))


def TaskManager(model_name):
    kinds = dict.fromkeys(TASKS, "task") | dict.fromkeys(GROUPS, "group")
    return SimpleNamespace(task_index={name: {"type": kind, "yaml_path": name} for name, kind in kinds.items()})


def get_task_dict(names, manager, kind):
    return {name: Task(name) for name in names}


def load_yaml_config(name, mode):
    if name in GROUPS:
        return {"task": GROUPS[name]}
    if name == "broken" and mode == "full":
        raise ModuleNotFoundError("No module named 'absent'")
    return {"dataset_kwargs": {"video": True}, "generation_kwargs": {"max_new_tokens": 24, "top_p": 0.5}} | TASKS[name]


def parse_reasoning_tags_config(usual, own):
    return json.loads(usual)


def strip_reasoning_tags(reply, tags):
    return reply.rpartition(tags[-1][1])[2].strip()


for module in ("tasks", "utils", "api", "api.reasoning"):
    sys.modules[f"lmms_eval.{module}"] = sys.modules[__name__]
