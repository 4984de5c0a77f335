"""What TVBench's authors ask of a result, in their notation."""

from pathlib import Path

from apieval.answers.reading.choice import RULES
from apieval.benchmarks import leaderboard
from apieval.core.config import RunConfig
from apieval.core.records import REPLIES_FROM, Sweep
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.report.study.finding import ReadInFull
from apieval.report.study.privacy import bare_name, public_text, public_value
from apieval.report.study.run_settings import ANSWERED_AS, media_in_words, values_of
from apieval.report.text.table import Table, markdown_text, to_markdown
from apieval.scoring.marked_run import STRICT
from apieval.storage.run_folder import Run
from apieval.text import percent, span

UNKNOWN = "--"
_NAMED_BY_PLACE = ("model", "weights", "endpoint")
# The document has a line for each of these. Any other setting goes under "Other settings".
_STATED = {
    *(*_NAMED_BY_PLACE, "provider", "server", ANSWERED_AS, "media", "sampling", "fps_rule", "max_frames", "size"),
    *("max_pixels", "resolution", "effort", "max_output_tokens", "temperature", "extra_body", "system", "examples"),
    "custom_prompts",
}


def setting_notation(settings: RunConfig, shown: str) -> str:
    """Such as `2 fps≤512f; Native/dynamic; Direct; CC`. `shown` is the form in which the model got the frames."""
    parts: list[str | bool | None] = [
        f"{settings.frames}f" if settings.frames else f"{_rate(settings)}≤{settings.max_frames}f"
    ]
    size = f"≤{settings.max_pixels:,} px/frame" if settings.max_pixels else None
    size = f"{settings.size.replace('x', '×')}/frame" if settings.size else size
    is_native = shown == "native video"
    if settings.resolution and settings.provider == leaderboard.NATIVE_VIDEO_PROVIDER:
        parts += [shown, size, f"{settings.resolution.upper()} media (provider preprocessing)"]
    elif settings.server:
        parts += [not is_native and shown, size or "Native/dynamic"]
    else:
        form = "video" if is_native else shown
        own_size = f"Native {form}" if form in ("video", "images") else "native size"
        parts += [form, size or own_size, settings.resolution and f"detail={settings.resolution}"]
    effort = settings.effort
    parts.append({None: UNKNOWN, "none": "Direct", "on": "Thinking"}.get(effort, f"Thinking ({effort})"))
    parts += [settings.constrain and "CC", settings.timestamps and "time labels", settings.audio and "audio"]
    parts += [
        settings.strategy != RunConfig.strategy and settings.strategy,
        settings.seek == "keyframe" and "keyframes",
    ]
    return "; ".join(str(part) for part in parts if part)


def submission(path: Path, link: str | None, allow_unverified: bool) -> Json:
    run = ReadInFull(Run(path))
    record, result, settings = run.record, run.score, run.marks.config
    benchmark, shown = record["benchmark"], media_in_words(settings.media, run.summary)
    if not leaderboard.is_for(benchmark):
        raise ApievalError(
            f"A submission is for TVBench, and {run.path} is a run of {benchmark['name']}. Other benchmarks need one "
            "only for a --split without labels."
        )
    if tool := record["settings"].get(REPLIES_FROM):
        raise ApievalError(f"{run.path} holds replies from {tool}, whose settings a submission would need.")
    if record["settings"].get("circular"):
        raise ApievalError("The leaderboard asks in one order. Run without --circular: the cache has those answers.")
    if not result.complete:
        raise ApievalError(
            "\n  ".join([f"{run.path} is not a complete result, so it cannot be submitted:", *result.notes])
        )
    if record["replay"] not in (None, "recorded"):
        raise ApievalError(f"{run.path} is a replay of {record['replay']} responses, so it cannot be submitted.")
    verified = benchmark["revision"] == benchmark["pinned_revision"]
    if not verified and not allow_unverified:
        raise ApievalError(
            f"The annotations are not known to be revision {benchmark['pinned_revision']}. Get them with `apieval data "
            "fetch tvbench` and run again (unchanged questions cost nothing), or add --allow-unverified to say so."
        )
    capped = sum("thinned_from" in (row["media"] or {}) for row, _ in run.marks.rows())
    notes = [note if note in benchmark["notes"] else public_text(note, record, run.path) for note in result.notes]
    if capped:
        notes.append(f"{capped} questions got fewer frames, to fit the size of a request.")
    if record["repeats"] > 1:
        notes.append(f"Each question was asked {record['repeats']} times, and the scores are means over those.")
    scores = result.to_json()
    return {
        "model": bare_name(settings.model),
        "setting": setting_notation(settings, shown),
        "shown_as": shown,
        "macro": scores["macro"],
        "micro": scores["micro"],
        "intervals": scores["intervals"],
        "tasks": {
            name: {key: task[key] for key in ("correct", "total", "accuracy")} for name, task in scores["tasks"].items()
        },
        "counts": result.counts,
        "annotation_revision": benchmark["revision"] if verified else f"{benchmark['revision']} (not the pinned one)",
        "annotations_sha256": benchmark["annotations_sha256"],
        "model_version": ", ".join(map(bare_name, run.summary.served_as)) or UNKNOWN,
        "weights": bare_name(settings.weights or UNKNOWN),
        "answer_extraction": _extraction(run),
        "link": link or UNKNOWN,
        "selection": _selection(record["sweep"]),
        "settings": _public_settings(run),
        "other_settings": [one.words for name, one in values_of(run).items() if one.words and name not in _STATED],
        "tool": f"apieval {record['apieval']}",
        "notes": notes,
    }


def _extraction(run: ReadInFull) -> str:
    markers = run.summary.markers
    rules = f"the first of the rules {', '.join(RULES)} to apply"
    reader = f"apieval's choice reader, version {run.score.reader_version}: {rules}."
    if STRICT in markers:
        reader = "The benchmark's own rule (--parser strict)."
    if not (judges := [public_text(words, run.record) for words in markers if words != STRICT]):
        return f"{reader} A reply with no clear, explicit choice is wrong. No model judges answers."
    judged = sum(mark.rule == "judge" for _, mark in run.marks.rows())
    return f"{reader} The run used {' and '.join(judges)}, which marked {judged:,} of the replies."


def _public_settings(run: ReadInFull) -> Json:
    """The prompts are what the model was told, so they stay as they are."""
    settings, prompts = run.record["settings"], ("prompts", "custom_prompts", "system", "examples")
    public = {name: value if name in prompts else public_value(value) for name, value in settings.items()}
    return public | {
        name: value.words for name, value in values_of(run).items() if name in _NAMED_BY_PLACE and value.words
    }


def _selection(sweep: Sweep | None) -> str:
    if not sweep:
        return "None known to apieval: this run is not part of a sweep."
    name, varied = bare_name(sweep["name"]), ", ".join(sweep["varied"])
    return f"Picked from a sweep of {sweep['runs']} settings ({name}), varying {varied}."


def to_document(facts: Json) -> str:
    settings, intervals = RunConfig.from_json(facts["settings"]), facts["intervals"]
    row = [facts["model"], facts["setting"], percent(facts["macro"]), percent(facts["micro"])]
    tasks = [
        [name, f"{task['correct']}/{task['total']}", percent(task["accuracy"])] for name, task in facts["tasks"].items()
    ]
    sampling = (
        f"{settings.frames} frames"
        if settings.frames
        else f"{_rate(settings)} ({settings.fps_rule} fps)"
        if settings.fps_rule
        else _rate(settings)
    )
    details = {
        "95% intervals": ", ".join(f"{name} {span(i['low'], i['high'])}" for name, i in intervals.items()),
        "Annotation revision": f"{facts['annotation_revision']}; content SHA-256 {facts['annotations_sha256']}",
        "Model version": f"{facts['model_version']}, through {settings.server or settings.provider}",
        "Weights": facts["weights"],
        "Frames": f"{sampling}, as {facts['shown_as']}",
        "Frame cap": settings.max_frames or settings.frames,
        "Resolution or pixel budget": "; ".join(
            str(part) for part in (settings.size or settings.max_pixels or "native size", settings.resolution) if part
        ),
        "Thinking": settings.effort or f"{UNKNOWN} (the model's default)",
        "Output limit": f"{settings.max_output_tokens} tokens",
        "Temperature": UNKNOWN if settings.temperature is None else settings.temperature,
        "Extra request fields": settings.extra_body or "none",
        "Other settings": ", ".join(facts["other_settings"]) or "none",
        "Answer extraction": facts["answer_extraction"],
        "Replies without a choice": ", ".join(
            f"{facts['counts'][n]} {n}" for n in ("unparsed", "truncated", "refused")
        ),
        "Selection among settings": facts["selection"],
        "Code or report": facts["link"],
        "Tool": facts["tool"],
    }
    texts = {"System prompt": settings.system} if settings.system else {}
    texts |= {f"Example {number}": "\n".join(example) for number, example in enumerate(settings.examples or (), 1)}
    texts |= {f"Prompt ({name})": text for name, text in (settings.prompts | settings.custom_prompts).items()}
    sections = [
        f"# TVBench result: {markdown_text(facts['model'])}\n",
        to_markdown(Table(["Model", "Setting", "Macro", "Micro"], [row])),
        to_markdown(Table(["Task", "Correct", "Accuracy"], tasks)),
        "".join(f"- **{name}:** {markdown_text(str(value))}\n" for name, value in details.items()),
        *(f"{markdown_text(note)}\n" for note in facts["notes"]),
        *(
            f"{markdown_text(name)}:\n\n" + "".join(f"    {line}\n" for line in text.splitlines())
            for name, text in texts.items()
        ),
        f"Submissions go to {leaderboard.ADDRESS}.\n",
    ]
    return "\n".join(sections)


def _rate(settings: RunConfig) -> str:
    return "dynamic" if settings.fps_rule else f"{settings.fps:g} fps"
