"""Runs in lmms-eval's own environment, so it imports nothing of apieval.

It reads requests from one pipe and writes replies to another, as lines of JSON. What tasks print goes to a log.
"""

import ast
import ctypes
import fnmatch
import hashlib
import inspect
import json
import math
import numbers
import os
import queue
import random
import signal
import sys
import tempfile
import textwrap
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from types import SimpleNamespace
from typing import Any

Json = dict[str, Any]
# Prompts can differ by lmms-eval's name for the kind of model. This is its name for an API.
MODEL = "openai"
# lmms-eval's command removes what stands between these before a task sees a reply.
THOUGHTS = '[["<think>", "</think>"], ["<analysis>", "</analysis>"]]'
NETWORK_EVENTS = {"socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto", "socket.sendmsg"}
PROGRAM_EVENTS = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn"}
NEW_USER_AND_NETWORK_NAMESPACES = 0x10000000 | 0x40000000
# The ends of the calls by which tasks ask a judge.
JUDGE_CALLS = ("requests.post", "completions.create", "server.evaluate", ".evaluate_binary", ".generate_content")
TRIAL_QUESTIONS, TRIAL_REPLIES = 8, ("A", "B", "yes", "no", "1", "2")


def send(**message: Any) -> None:
    with open(int(sys.argv[2]), "w", encoding="utf-8", closefd=False) as channel:
        channel.write(json.dumps(message) + "\n")


def in_words(error: BaseException) -> str:
    traceback.print_exception(error)
    # lmms-eval retries a download, and wraps the last failure.
    error = error.__cause__ if type(error).__name__ == "RetryError" and error.__cause__ else error
    return f"{type(error).__name__}: {error}"[:500]


def seed() -> None:
    """As lmms-eval does. Some tasks shuffle options, or guess when they cannot read a reply."""
    random.seed(0)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(1234)


@cache
def manager() -> Any:
    return import_module("lmms_eval.tasks").TaskManager(model_name=MODEL)


def config_of(name: str, mode: str) -> Json:
    """The mode `full` imports the task's code, and `simple` does not."""
    config: Json = import_module("lmms_eval.utils").load_yaml_config(manager().task_index[name]["yaml_path"], mode=mode)
    return config


def shows_video(name: str) -> bool:
    with suppress(Exception):
        return bool(config_of(name, "simple")["dataset_kwargs"]["video"])
    return False


def tasks_in(name: str) -> Iterator[str]:
    entry = manager().task_index[name]
    if entry["type"] not in ("group", "tag"):
        yield name
        return
    for member in entry["task"] if entry["type"] == "tag" else config_of(name, "simple")["task"]:
        if not isinstance(member, str):
            raise ValueError(f"the group {name} changes its tasks, so name the tasks themselves")
        yield from tasks_in(member)


def find(pattern: str) -> Json:
    """A glob finds only video tasks."""
    index = manager().task_index
    if pattern in index:
        return {"tasks": list(dict.fromkeys(tasks_in(pattern)))}
    names = [name for name in sorted(fnmatch.filter(index, pattern)) if index[name]["type"] not in ("group", "tag")]
    return {"tasks": list(filter(shows_video, names)), "known": list(index)}


def always_asks_judge(function: Any, callers: tuple[Any, ...] = ()) -> bool:
    """By its source: a call to a judge that no `if` guards. It can be told before any data is downloaded."""
    if not inspect.isfunction(function) or function in callers:
        return False

    def asks(node: ast.AST) -> bool:
        if isinstance(node, ast.If):
            return in_order(node.body) and in_order(node.orelse)
        if isinstance(node, ast.IfExp | ast.BoolOp | ast.FunctionDef):
            return False
        if isinstance(node, ast.Try | ast.For | ast.While | ast.With):
            return in_order(node.body)
        if isinstance(node, ast.Call):
            called = ast.unparse(node.func)
            if called.endswith(JUDGE_CALLS) or always_asks_judge(names.get(called), (*callers, function)):
                return True
        return any(map(asks, ast.iter_child_nodes(node)))

    def in_order(statements: list[ast.stmt]) -> bool:
        for statement in statements:
            if asks(statement):
                return True
            if any(isinstance(node, ast.Return | ast.Continue) for node in ast.walk(statement)):
                break
        return False

    names = inspect.unwrap(function).__globals__
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    return isinstance(definition, ast.FunctionDef) and in_order(definition.body)


def describe(name: str) -> Json:
    """What the task's files say. It needs no data."""
    config = config_of(name, "full")
    by_model = config.get("model_specific_generation_kwargs") or {}
    scoring = [config.get("process_results"), *(one.get("aggregation") for one in config.get("metric_list") or ())]
    return {
        "output_type": config.get("output_type", "generate_until"),
        "generation": (config.get("generation_kwargs") or {}) | by_model.get(MODEL, by_model.get("default", {})),
        "needs_judge": any(map(always_asks_judge, scoring)),
    }


@cache
def task_named(name: str) -> Any:
    seed()
    return import_module("lmms_eval.tasks").get_task_dict([name], manager(), "chat")[name]


def part_of(part: Json, pictures: Path) -> Json:
    """With a picture that is only in memory saved as a file."""
    if hasattr(picture := part.get("url"), "save"):
        assert picture is not None
        content = f"{picture.mode} {picture.size} {picture.getpalette()}".encode() + picture.tobytes()
        path = pictures / f"{hashlib.sha256(content).hexdigest()}.png"
        if not path.exists():
            pictures.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_suffix(f".{os.getpid()}")
            (picture.convert("RGB") if picture.mode == "CMYK" else picture).save(unfinished, "PNG", compress_level=1)
            unfinished.replace(path)
        return part | {"url": str(path)}
    plain: Json = json.loads(json.dumps(part, default=lambda value: type(value).__name__))
    return plain


def questions(name: str, pictures: str) -> Json:
    task, found, content = task_named(name), [], hashlib.sha256()
    docs = task.eval_docs
    for number, (doc, plain) in enumerate(zip(docs, task.eval_docs_no_media, strict=True)):
        send(progress=[number, len(docs)])
        content.update(json.dumps(plain, default=lambda value: type(value).__name__).encode())
        question: Json = {"target": str(task.doc_to_target(doc))}
        try:
            question["messages"] = [
                {"role": message["role"], "content": [part_of(part, Path(pictures)) for part in message["content"]]}
                for message in task.doc_to_messages(doc)
            ]
        except (Exception, SystemExit) as error:
            # That is how tasks tell of a missing video.
            question["error"] = in_words(error)
        found.append(question)
    return {"questions": found, "sha256": content.hexdigest(), "needs_judge": fails_trial(task)}


def offline(work: Callable[..., Json], *arguments: Any) -> Json:
    """Does the work in a child process that has no network. Its first try to reach one ends it."""
    with tempfile.TemporaryFile("w+") as outcome:

        def end(result: Json) -> None:
            json.dump(result, outcome)
            outcome.flush()
            os._exit(0)

        if child := os.fork():
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            outcome.seek(0)
            result: Json = json.loads(outcome.read() or "null") or {"error": f"it crashed with status {status}"}
            return result
        try:
            # Without a namespace, nothing would hold back a program that the task starts.
            isolated = sys.platform == "linux" and ctypes.CDLL(None).unshare(NEW_USER_AND_NETWORK_NAMESPACES) == 0
            forbidden = NETWORK_EVENTS if isolated else NETWORK_EVENTS | PROGRAM_EVENTS

            def guard(event: str, _: object) -> None:
                if event in forbidden:
                    end({"network": True} if event in NETWORK_EVENTS else {"error": "it tried to start a program"})

            sys.addaudithook(guard)
            seed()
            end(work(*arguments))
        except BaseException as error:
            end({"error": in_words(error)})
        os._exit(1)


def processed(task: Any, replies: dict[int, str]) -> Iterator[tuple[str, str, dict[int, Any]]]:
    """For each figure: its name, its metric, and what the task made of each reply that it counts."""
    reasoning = import_module("lmms_eval.api.reasoning")
    thoughts = reasoning.parse_reasoning_tags_config(THOUGHTS, task.config.reasoning_tags) or []
    docs = task.eval_docs_no_media
    for ensemble in task._filters:
        instances = [SimpleNamespace(resps=[reply], filtered_resps={}) for reply in replies.values()]
        ensemble.apply(instances, task.eval_docs.select(list(replies)))
        items: dict[str, dict[int, Any]] = {metric: {} for metric in task.aggregation()}
        for done, (number, instance) in enumerate(zip(replies, instances, strict=True)):
            send(progress=[done, len(replies)])
            reply = instance.filtered_resps[ensemble.name]
            if isinstance(reply, list):
                reply = [reasoning.strip_reasoning_tags(one, thoughts) for one in reply]
            elif isinstance(reply, str):
                reply = reasoning.strip_reasoning_tags(reply, thoughts)
            for metric, item in task.process_results(docs[number], [reply]).items():
                items.get(metric, {})[number] = item
        suffix = f",{ensemble.name}" if len(task._filters) > 1 else ""
        yield from ((metric + suffix, metric, own) for metric, own in items.items() if own)


def aggregated(task: Any, metric: str, items: list[Any], folder: str) -> dict[str, float]:
    """The metric's numbers, by the ending of their names. It has none if it only writes a file for a server."""
    function = task.aggregation()[metric]
    takes_folder = "args" in inspect.signature(function).parameters
    figure = function(items, args=SimpleNamespace(output_path=folder)) if takes_folder else function(items)
    parts = dict(enumerate(figure, 1)) if isinstance(figure, tuple) else figure
    named = {f".{name}": part for name, part in parts.items()} if isinstance(parts, dict) else {"": figure}
    return {name: float(part) for name, part in named.items() if isinstance(part, numbers.Real) and math.isfinite(part)}


def figures(task: Any, replies: dict[int, str], folder: str) -> Json:
    found = {}
    for name, metric, items in processed(task, replies):
        for ending, figure in aggregated(task, metric, list(items.values()), folder).items():
            higher_is_better = bool(task.higher_is_better().get(metric))
            found[name + ending] = {"figure": figure, "questions": len(items), "higher_is_better": higher_is_better}
    return {"metrics": found}


def single_figures(task: Any, replies: dict[int, str], folder: str) -> Json:
    """Each metric's figure for each question alone, as far as the task can give one."""
    found: Json = {}
    for name, metric, items in processed(task, replies):
        with suppress(Exception):
            for done, (number, item) in enumerate(items.items()):
                send(progress=[done, len(items)])
                for ending, figure in aggregated(task, metric, [item], folder).items():
                    found.setdefault(name + ending, {})[number] = figure
    return {"metrics": found}


def fails_trial(task: Any) -> bool:
    """Whether some question goes to a judge for every reply, or for all but the right one."""
    docs = task.eval_docs_no_media

    def is_settled(number: int, reply: str) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            return "network" not in offline(figures, task, {number: reply}, folder)

    for number in range(0, len(docs), math.ceil(len(docs) / TRIAL_QUESTIONS)):
        replies = {reply.lower(): reply for reply in (str(task.doc_to_target(docs[number])), *TRIAL_REPLIES)}
        settled = (reply for reply in replies.values() if is_settled(number, reply))
        if not (next(settled, None) is not None and next(settled, None)):
            return True
    return False


def score(name: str, replies: list[tuple[int, str]], folder: str) -> Json:
    """Each metric also gets its figures for single questions, and for the right answers, which tells its scale."""
    task, given = task_named(name), dict(replies)
    found = offline(figures, task, given, folder)
    if found.get("metrics"):
        right = {number: str(task.doc_to_target(task.eval_docs_no_media[number])) for number in given}
        with tempfile.TemporaryDirectory() as scratch:
            singles = offline(single_figures, task, given, scratch).get("metrics", {})
            best = offline(figures, task, right, scratch).get("metrics", {})
        for metric, facts in found["metrics"].items():
            facts |= {"singles": singles.get(metric, {}), "best": best.get(metric, {}).get("figure", 0)}
    return found


def version() -> Json:
    return {"version": metadata.version("lmms_eval")}


def listen(requests: queue.SimpleQueue[Json]) -> None:
    """The pipe closes however apieval ends. Whatever a task is doing must then end too."""
    with os.fdopen(int(sys.argv[1]), encoding="utf-8") as channel:
        for line in channel:
            requests.put(json.loads(line))
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    # This script's neighbours must not stand in for a task's imports.
    sys.path[:] = [place for place in sys.path if Path(place).resolve() != Path(__file__).resolve().parent]
    with suppress(ImportError):
        # lmms-eval would read the user's keys from a .env file.
        vars(import_module("dotenv"))["load_dotenv"] = lambda *_, **__: False
    requests: queue.SimpleQueue[Json] = queue.SimpleQueue()
    threading.Thread(target=listen, args=[requests], daemon=True).start()
    actions: dict[str, Callable[..., Json]] = {one.__name__: one for one in (version, find, describe, questions, score)}
    while request := requests.get():
        try:
            send(reply=actions[request.pop("action")](**request))
        except (Exception, SystemExit) as error:
            send(reply={"error": in_words(error)})


if __name__ == "__main__":
    main()
