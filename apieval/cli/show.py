"""One question in words, for `show` and for `run --dry-run --show`."""

import asyncio
import json
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from cyclopts import Parameter

from apieval.answers.kinds.kind import Mark
from apieval.answers.marking import KINDS, with_mark
from apieval.cli import terminal
from apieval.cli.main import OK
from apieval.cli.terminal import JsonFlag
from apieval.core.question import LETTERS, require_id
from apieval.core.records import REPLIES_FROM
from apieval.core.rows import MediaRecord, Row, split_looks
from apieval.errors import ApievalError
from apieval.report.standing import marks_of
from apieval.report.turns import tool_turns
from apieval.scoring.marked_run import Marked, MarkedRun
from apieval.scoring.summary import per_question
from apieval.text import plural, usd

if TYPE_CHECKING:
    from apieval.run.preview import Preview

Sections = Iterable[tuple[str, str | None]]
_TIMES_SHOWN = 12


def show_sections(sections: Sections, saved: Sequence[Path]) -> None:
    for title, text in sections:
        if text is not None:
            terminal.show(f"\n{title}\n{textwrap.indent(text or '(empty)', '  ')}")
    if saved:
        names = [path.name for path in saved if not path.name.startswith("frame-")]
        frames = [plural(count, "frame")] if (count := len(saved) - len(names)) else []
        terminal.show(f"\nSaved in {saved[0].parent}: {', '.join([*frames, *names])}")


def turns(system: str | None, examples: Sequence[Sequence[str]]) -> Iterator[tuple[str, str | None]]:
    yield "System prompt", system
    for number, (prompt, reply) in enumerate(examples, 1):
        yield f"Example {number}", f"{prompt}\n{reply}"


def sections_of(preview: "Preview") -> Iterator[tuple[str, str | None]]:
    yield "Settings", pairs(preview.settings)
    yield "Video", media_in_words(cast(MediaRecord, preview.media))
    yield from turns(preview.request.system, preview.request.examples)
    subtitles = preview.media.get("subtitles") or ""
    yield "Subtitles among the frames", None if subtitles in preview.request.text else subtitles
    yield "Prompt", preview.request.text


def plain(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def pairs(values: dict[str, Any]) -> str:
    given = {name: value for name, value in values.items() if value is not False and value not in (None, {})}
    given = {name: value for name, value in given.items() if name not in ("system", "examples")}
    return "\n".join(f"{name}: {plain(value)}" for name, value in given.items())


def media_in_words(media: MediaRecord) -> str:
    beside = []
    if media.get("audio"):
        beside.append(f"{media['sound']['seconds']:g} s of sound" if "sound" in media else "its sound")
    if images := media.get("images"):
        beside.append(plural(len(images), "picture"))
    return _video_in_words(media) + (f" Also sent: {' and '.join(beside)}." if beside else "")


def _video_in_words(media: MediaRecord) -> str:
    if media["kind"] == "none":
        return "The model is shown no video."
    size = f"{media['width']}×{media['height']}"
    if media["kind"] == "frames" and not media["times"]:
        return f"{plural(media['frames'], 'picture')} that the task chose, the first of {size}."
    if media.get("agentic"):
        return f"Native video of {media['seconds']:g} s and {size}, which the model navigates by itself."
    if not (times := media["times"]):
        return f"Native video of {media['seconds']:g} s and {size}, which the server samples at {media['fps']:g} fps."
    unit = " s of their clips" if media.get("clips") else " s"
    listed = ", ".join(f"{time:g}" for time in times[:_TIMES_SHOWN]) + unit + " and so on" * (len(times) > _TIMES_SHOWN)
    return (
        f"{plural(len(times), 'frame')} of {size}{', joined into a video' * (media['kind'] == 'video')}, at {listed}."
    )


def show(
    run: Path,
    id: str,
    /,
    *,
    repeat: int = 0,
    save: Annotated[Path | None, Parameter(metavar="DIR")] = None,
    data: Annotated[Path | None, Parameter(metavar="DIR")] = None,
    videos: Annotated[Path | None, Parameter(metavar="DIR")] = None,
    json: JsonFlag = False,
) -> int:
    """Show one question of a run: its prompt, settings, reply and reading. It needs no key or network.

    Args:
        run: The run's folder.
        id: The question's id, as `compare` and the report give it.
        repeat: Which of the question's repeats, counted from 0. With --circular, each order is one.
        save: Write the frames or video, the prompt and the request's body into this folder.
        data: With --save: the benchmark's folder, if it has moved since the run.
        videos: With --save: where the videos are, if they have moved since the run.
    """
    data, videos = data and data.expanduser(), videos and videos.expanduser()
    for flag, folder in (("--data", data), ("--videos", videos)):
        if folder and not save:
            raise ApievalError(f"{flag} is for finding the video, so it needs --save.")
        if folder and not folder.is_dir():
            raise ApievalError(f"{flag} {folder} is not a folder. Check the path.")
    marks = marks_of(run)
    row, mark = _chosen(marks, id, repeat)
    saved = _save(marks, row, save.expanduser(), data, videos) if save else []
    if json:
        terminal.show_json({**with_mark(row, mark), "value": mark.value, "saved": list(map(str, saved))})
        return OK
    last = marks.rows_needed(row["id"]) - 1
    repeats = f", repeat {repeat} of 0 to {last}" if last else ""
    terminal.show(f"{row['id']}{repeats}: {marks.config.model} on {marks.config.benchmark}")
    show_sections(_sections(marks, row, mark), saved)
    return OK


def _chosen(marks: MarkedRun, question: str, repeat: int) -> Marked:
    require_id(question, [entry[0] for entry in marks.record["order"]])
    if not 0 <= repeat < (count := marks.rows_needed(question)):
        raise ApievalError(f"--repeat {repeat}: this run has {plural(count, 'repeat')}, counted from 0.")
    if repeat not in marks.marked[question]:
        raise ApievalError(f"{question} has not been asked yet. The run's own command continues it.")
    return marks.marked[question][repeat]


def _save(marks: MarkedRun, row: Row, folder: Path, data: Path | None, videos: Path | None) -> list[Path]:
    from apieval.run.preview import preview_row, save

    if tool := marks.record["settings"].get(REPLIES_FROM):
        raise ApievalError(f"These replies come from {tool}, so their requests are unknown. Leave out --save.")
    reused = "description" in row or sum(other["segments"] == row["segments"] for other, _ in marks.rows()) > 1
    preview = asyncio.run(preview_row(marks.record, row, (data, videos), reused=reused))
    for note in preview.notes:
        terminal.complain(note, "Warning")
    return save(preview, folder)


def _sections(marks: MarkedRun, row: Row, mark: Mark) -> Iterator[tuple[str, str | None]]:
    yield "Question", pairs({"task": row["task"], **row.get("tags", {})})
    yield "Settings", pairs(row["settings"]) or None
    yield "Video", "\n".join(_video(row))
    yield from turns(marks.config.system, marks.config.examples or ())
    yield "Subtitles", media.get("subtitles") if (media := row.get("media")) else None
    yield "Description", row.get("description")
    yield "Prompt", row.get("prompt")
    for turn in tool_turns(row):
        lines = [turn.said]
        for call in turn.calls:
            lines += [call.words, f"  {call.result}"]
            if call.media:
                lines.append(f"  {_video_in_words(call.media)}")
        yield turn.title, "\n".join(filter(None, lines))
    yield "Thoughts", row.get("thoughts") or None
    yield "Reply", row["reply"]
    yield "Error", row.get("error")
    if judge := row.get("judge"):
        yield (
            f"Judge ({judge['model']})",
            f"{judge['reply'] or '(no reply)'}\nVerdict: {plain(judge['verdict'] or 'none')}",
        )
    yield "Reading", "\n".join(_reading(row, mark))
    yield "Warnings", "\n".join(row.get("warnings", {}).values()) or None
    if usage := row.get("usage"):
        tokens = f"{usage['input_tokens']:,} tokens in and {usage['output_tokens']:,} out"
        latency = f", {seconds:g} s" if (seconds := row.get("latency_s")) else ""
        cost = f"{usd(row['cost_usd'])} for {tokens}{latency}{', from the cache' if row['cached'] else ''}"
        if (whole := per_question([row])) and whole.turns > 1:
            cost = f"The last turn: {cost}\nIn all: {whole}"
        yield "Cost", cost


def _video(row: Row) -> Iterator[str]:
    for segment in row["segments"]:
        end = "its end" if segment["end"] is None else f"{segment['end']:g} s"
        whole = segment["start"] is None and segment["end"] is None
        yield segment["name"] + ("" if whole else f", from {segment['start'] or 0:g} s to {end}")
    if media := row.get("media"):
        yield media_in_words(split_looks(media)[0])


def _reading(row: Row, mark: Mark) -> Iterator[str]:
    def answer(value: Any) -> str:
        lettered = KINDS[row["kind"]].lettered and value in list(LETTERS[: len(row["options"])])
        return f"{value} ({row['options'][LETTERS.index(value)]})" if lettered else plain(value)

    if row["status"] != "answered":
        yield f"No answer: {row['status']}" + (f" ({reason})" if (reason := row.get("stop_reason")) else "")
    elif mark.prediction is None:
        yield "No answer could be read from the reply."
    else:
        yield f"Read as: {answer(mark.prediction)}"
        if mark.rule:
            yield "Decided by the judge" if mark.rule == "judge" else f"Found by the rule `{mark.rule}`"
    if row["gold"] is None:
        yield "Not scored: the right answer is not public."
        return
    yield f"Right answer: {answer(row['gold'])}"
    credit = f", with a credit of {mark.value:.2f}" if 0 < mark.value < 1 else ""
    yield "Not scored" if row["status"] == "failed" else f"Marked {'right' if mark.correct else 'wrong'}{credit}"
