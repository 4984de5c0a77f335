"""lmms-eval's sample logs and VLMEvalKit's result tables: each row's reply, and what it says of its question."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from apieval.benchmarks.tables.table import Rows
from apieval.core.cells import (
    SPREADSHEET_ERRORS,
    InputRow,
    RowError,
    Unreadable,
    as_list,
    as_text,
    folded,
    is_empty,
    plain,
    shown,
)

LMMS_EVAL, VLMEVALKIT = "lmms-eval", "VLMEvalKit"
# The columns that tell a result table's header from a title above it.
HEADER = ("index", "prediction")
# What each tool writes in place of a reply when a request fails.
_FAILURES = ("[LMMS_EVAL_REQUEST_FAILED", "Failed to obtain answer via API")
# Names that the benchmarks' own files, which both tools pass on, have for one thing. The most exact comes first.
_VIDEOS = ("video_path", "videoid", "video", "video_name", "video_idx", "scene_name", "key", "video_id", "video id")
_IDS = ("question_id", "id", "q_uid", "video_idx", "uid", "idx", "question id")
_TASKS = ("task_type", "reason_type", "question_type", "question type")
_GOLDS = ("target", "answer", "correct_choice", "ground_truth", "timestamp", "gt_answer")
_JUDGES_GOLDS = ("mc_answer", "gt-answer")
# A misspelling in its task file makes lmms-eval log a function's name as TOMATO's target. TemporalBench's
# target is the word answer.
_NO_GOLD = re.compile(r"utils\.\w+|None|nan|answer")


@dataclass(eq=False)
class TheirRow:
    """Whatever a row does not say is empty."""

    place: str
    # None if the tool got no reply.
    reply: str | None
    # 0 if the tool did not count them.
    output_tokens: int
    # Its place in the tool's own order of the questions.
    number: int | None
    ids: Sequence[str]
    task: str
    video: str
    # The question may have its options in it, and the prompt has both among other words.
    question: str
    prompt: str
    options: Sequence[str]
    # The right answer, as often as the row gives it, and that to a judge's question about a caption.
    golds: Sequence[str]
    judges_golds: Sequence[str]


def unwrapped(table: Rows) -> Rows:
    """Early versions of lmms-eval wrote one object, with the rows under `logs`."""
    if len(table) == 1 and isinstance(whole := table[0][1], dict) and isinstance(logs := whole.get("logs"), list):
        return [(f"row {index}", row) for index, row in enumerate(logs)]
    return table


def tool_of(header: Collection[str]) -> str | None:
    if "doc_id" in header and ("resps" in header or "filtered_resps" in header):
        return LMMS_EVAL
    return VLMEVALKIT if "prediction" in header and "question" in header else None


def is_open_ended(row: TheirRow) -> bool:
    """VLMEvalKit's table for MLVU also has these two tasks."""
    return row.task in ("sub_scene", "summary") and not row.options


def cell_named(row: Mapping[str, Any], *names: str) -> Any:
    """That of the first name that the row has. Unlike `InputRow`, it tells an empty cell from a missing one."""
    cells = {folded(name.strip()): cell for name, cell in row.items()}
    if not (name := next((name for name in names if name in cells), None)):
        raise RowError(f"`{names[-1]}` is missing (the row has {', '.join(row)[:200]})")
    if isinstance(cell := plain(cells[name]), Unreadable):
        raise RowError(f"`{name}` holds {cell}")
    return cell


def reply_in(cell: Any) -> str | None:
    """An empty reply is the model's. A null one means that the other tool got none."""
    if cell in SPREADSHEET_ERRORS:
        raise RowError(f"the reply is {cell}, which a spreadsheet wrote over it. Use the file as it was before")
    if isinstance(cell, str):
        return cell
    return None if is_empty(cell) else json.dumps(cell, default=str)


def read_row(place: str, value: Any, tool: str) -> TheirRow:
    facts = InputRow(value).fields
    if tool == LMMS_EVAL:
        # `filtered_resps` may be what the tool extracted. A log has `resps` if the two differ.
        cell = cell_named(value, "resps" if "resps" in facts else "filtered_resps")
        while isinstance(cell, list) and len(cell) == 1:
            cell = cell[0]
        if isinstance(cell, list):
            raise RowError(f"it holds {len(cell)} replies or likelihoods, and apieval needs one written reply")
        facts = _with_nested_facts(facts)
    else:
        cell = cell_named(value, "prediction")
    reply = reply_in(cell)
    number = "".join(_texts(facts, "doc_id", "index")[:1])
    tokens = _tokens(facts)
    # A request that was answered has input tokens.
    unanswered = not reply and tokens.get("input_tokens") == 0
    return TheirRow(
        place=place,
        reply=None if unanswered or (reply or "").lstrip().startswith(_FAILURES) else reply,
        output_tokens=tokens.get("output_tokens", 0),
        number=int(number) if re.fullmatch("[0-9]{1,9}", number) else None,
        ids=[*_texts(facts, *_IDS), *(["_".join(_texts(facts, "video", "qid"))] if "qid" in facts else [])],
        task="".join(_texts(facts, *_TASKS)[:1]),
        video="".join(_texts(facts, *_VIDEOS)[:1]),
        question="".join(_texts(facts, "question", "caption")[:1]),
        prompt=prompt if isinstance(prompt := facts.get("input"), str) else "",
        options=_options(facts),
        golds=[gold for gold in _texts(facts, *_GOLDS) if not _NO_GOLD.fullmatch(gold)],
        judges_golds=_texts(facts, *_JUDGES_GOLDS),
    )


def _tokens(facts: Mapping[str, Any]) -> dict[str, int]:
    counts = facts.get("token_counts")
    if not (isinstance(counts, list) and counts and isinstance(counts[0], dict)):
        return {}
    return {name: count for name, count in counts[0].items() if isinstance(count, int)}


def _with_nested_facts(facts: dict[str, Any]) -> dict[str, Any]:
    """Newer logs leave out `doc`, the benchmark's own row, but many metrics repeat parts of it."""
    found: dict[str, Any] = {}
    for name, nested in sorted(facts.items(), key=lambda item: item[0] == "doc"):
        if not isinstance(nested, dict):
            continue
        found |= InputRow(nested).fields
        for key in nested if len(nested) == 1 else ():
            if key.count(">>>") == 2:
                found |= dict(zip(("video", "caption", "timestamp"), key.split(">>>"), strict=True))
            elif name == "submission":
                found["q_uid"] = key
    if "back_real_acc" in facts:
        # OVO-Bench's target is often worded otherwise than its option. The metric has the letter.
        return found | facts | {"target": "None"}
    return found | facts


def _texts(facts: Mapping[str, Any], *names: str) -> list[str]:
    cells = ((name, facts[name]) for name in names if name in facts)
    return [
        str(cell) if isinstance(cell, list) else as_text(cell, name) for name, cell in cells if type(cell) is not dict
    ]


def _options(facts: Mapping[str, Any]) -> list[str]:
    name = next((name for name in ("candidates", "options", "option") if name in facts), None)
    if name is None:
        # LongVideoBench fills up its five columns with N/A.
        numbered = _texts(facts, *(f"{start}{number}" for start in ("a", "option") for number in range(5)))
        return [option for option in numbered if option != "N/A"]
    if not isinstance(cells := as_list(facts[name]), list):
        raise RowError(f"`{name}` must be a list, not {shown(cells)}")
    return ["" if is_empty(cell) else as_text(cell, name) for cell in cells]
