"""What TVBench's authors ask of a result, in their notation."""

from apieval.answers.reading.choice import RULES
from apieval.benchmarks import leaderboard
from apieval.core.config import RunConfig
from apieval.core.records import REPLIES_FROM, Sweep
from apieval.errors import ApievalError
from apieval.files import Json
from apieval.report.text.table import Table, markdown_text, to_markdown
from apieval.storage.run_folder import Run, score_of
from apieval.text import percent, span

UNKNOWN = "--"


def setting_notation(settings: RunConfig) -> str:
    """Such as `2 fps≤512f; Native/dynamic; Direct; CC`."""
    parts: list[str | bool | None] = [
        f"{settings.frames}f" if settings.frames else f"{_rate(settings)}≤{settings.max_frames}f"
    ]
    size = f"≤{settings.max_pixels:,} px/frame" if settings.max_pixels else None
    size = f"{settings.size.replace('x', '×')}/frame" if settings.size else size
    if settings.resolution and settings.provider == leaderboard.NATIVE_VIDEO_PROVIDER:
        form = "native video" if settings.media == "video" else "images"
        parts += [form, size, f"{settings.resolution.upper()} media (provider preprocessing)"]
    elif settings.server:
        parts += [settings.media == "frames" and "images", size or "Native/dynamic"]
    else:
        form = "video" if settings.media == "video" else "images"
        parts += [form, size or f"Native {form}", settings.resolution and f"detail={settings.resolution}"]
    effort = settings.effort
    parts.append({None: UNKNOWN, "none": "Direct", "on": "Thinking"}.get(effort, f"Thinking ({effort})"))
    parts += [settings.constrain and "CC", settings.timestamps and "time labels", settings.audio and "audio"]
    parts += [
        settings.strategy != RunConfig.strategy and settings.strategy,
        settings.seek == "keyframe" and "keyframes",
    ]
    return "; ".join(str(part) for part in parts if part)


def submission(run: Run, link: str | None, allow_unverified: bool) -> Json:
    record, result = run.record, score_of(run)
    benchmark, settings, rows = record["benchmark"], RunConfig.from_json(record["settings"]), run.rows
    if not leaderboard.is_for(benchmark):
        raise ApievalError(
            f"A submission is for TVBench, and {run.path} is a run of {benchmark['name']}. Other benchmarks need one "
            "only for a --split without labels."
        )
    if tool := record["settings"].get(REPLIES_FROM):
        raise ApievalError(f"{run.path} holds replies from {tool}, whose settings a submission would need.")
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
    capped = sum("thinned_from" in (row["media"] or {}) for row in rows)
    notes = [
        *result.notes,
        *([f"{capped} questions got fewer frames, to fit the size of a request."] if capped else []),
    ]
    if record["repeats"] > 1:
        notes.append(f"Each question was asked {record['repeats']} times, and the scores are means over those.")
    scores = result.to_json()
    return {
        "model": settings.model,
        "setting": setting_notation(settings),
        "macro": scores["macro"],
        "micro": scores["micro"],
        "intervals": scores["intervals"],
        "tasks": {
            name: {key: task[key] for key in ("correct", "total", "accuracy")} for name, task in scores["tasks"].items()
        },
        "counts": result.counts,
        "annotation_revision": benchmark["revision"] if verified else f"{benchmark['revision']} (not the pinned one)",
        "annotations_sha256": benchmark["annotations_sha256"],
        "model_version": ", ".join(sorted({name for row in rows if (name := row["model"])})) or UNKNOWN,
        "weights": settings.weights or UNKNOWN,
        "answer_extraction": f"apieval's choice reader, version {result.reader_version}: the first of the rules "
        f"{', '.join(RULES)} to apply. A reply with no clear, explicit choice is wrong. No model judges answers.",
        "link": link or UNKNOWN,
        "selection": _selection(record["sweep"]),
        "settings": record["settings"],
        "tool": f"apieval {record['apieval']}",
        "notes": notes,
    }


def _selection(sweep: Sweep | None) -> str:
    if not sweep:
        return "None known to apieval: this run is not part of a sweep."
    return f"Picked from a sweep of {sweep['runs']} settings ({sweep['name']}), varying {', '.join(sweep['varied'])}."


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
        "Frames": f"{sampling}, as {settings.media}",
        "Frame cap": settings.max_frames or settings.frames,
        "Resolution or pixel budget": "; ".join(
            str(part) for part in (settings.size or settings.max_pixels or "native size", settings.resolution) if part
        ),
        "Thinking": settings.effort or f"{UNKNOWN} (the model's default)",
        "Output limit": f"{settings.max_output_tokens} tokens",
        "Temperature": UNKNOWN if settings.temperature is None else settings.temperature,
        "Extra request fields": settings.extra_body or "none",
        "Answer extraction": facts["answer_extraction"],
        "Replies without a choice": ", ".join(
            f"{facts['counts'][n]} {n}" for n in ("unparsed", "truncated", "refused")
        ),
        "Selection among settings": facts["selection"],
        "Code or report": facts["link"],
        "Tool": facts["tool"],
    }
    templates = settings.prompts | settings.custom_prompts
    sections = [
        f"# TVBench result: {markdown_text(facts['model'])}\n",
        to_markdown(Table(["Model", "Setting", "Macro", "Micro"], [row])),
        to_markdown(Table(["Task", "Correct", "Accuracy"], tasks)),
        "".join(f"- **{name}:** {markdown_text(str(value))}\n" for name, value in details.items()),
        *(f"{markdown_text(note)}\n" for note in facts["notes"]),
        *(
            f"Prompt ({markdown_text(name)}):\n\n" + "".join(f"    {line}\n" for line in text.splitlines())
            for name, text in templates.items()
        ),
        f"Submissions go to {leaderboard.ADDRESS}.\n",
    ]
    return "\n".join(sections)


def _rate(settings: RunConfig) -> str:
    return "dynamic" if settings.fps_rule else f"{settings.fps:g} fps"
