"""One request as the model gets it: its prompt, its media and its body. Nothing is sent, and no key is needed."""

import json
import mimetypes
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain
from pathlib import Path
from typing import Any

from apieval.client.model import Model
from apieval.client.showing import Showing
from apieval.core.call import Call, one_turn
from apieval.core.config import RunConfig
from apieval.core.fields import Paths
from apieval.core.question import Attachment, Question, Segment, require_id
from apieval.core.records import RunRecord
from apieval.core.rows import AttachmentRecord, Row, SegmentRecord, steps_of
from apieval.core.subtitles import SubtitleFile
from apieval.errors import ApievalError, MediaError
from apieval.files import Json, is_own, read_own, write_whole
from apieval.media.store.videos import Videos
from apieval.run.ask.first_questions import ReadVideos
from apieval.run.ask.looking import next_turn
from apieval.run.ask.pending import PendingQuestion
from apieval.run.ask.strategy import strategy_for
from apieval.run.corrections import with_clock
from apieval.run.ledger_replies import as_step
from apieval.run.locate import Attached, Folders, has_sound_file, locate_attached, locate_videos, recorded_questions
from apieval.run.plan.remaining import Plan
from apieval.run.plan.subtitles import with_subtitles
from apieval.settings.naming import provider_class
from apieval.storage import run_folder
from apieval_providers.contract import Frames, ModelOptions, Picture, Request, Sound, ToolResult, Unsupported, Video
from apieval_providers.wire.http_provider import HttpProvider

CONTENTS = "preview.json"
_SIGNATURE = re.compile(rb'\{\s*"apieval_preview"')


@dataclass(frozen=True)
class Preview:
    question_id: str
    request: Request
    # The ledger's account of the media.
    media: Json
    # None for a function or a plug-in, which gets Python objects.
    body: bytes | None
    notes: list[str]
    settings: Json

    def to_json(self) -> Json:
        return {"id": self.question_id, "prompt": self.request.text, "media": self.media, "notes": self.notes}

    def files(self) -> dict[str, bytes]:
        """Frames are numbered in the order shown."""
        files = {"prompt.txt": self.request.text.encode(errors="backslashreplace")}
        for media in self.request.media:
            if isinstance(media, Frames):
                digits = max(3, len(str(len(media.jpegs))))
                suffix = mimetypes.guess_extension(media.mime)
                files |= {f"frame-{number:0{digits}}{suffix}": jpeg for number, jpeg in enumerate(media.jpegs, 1)}
            elif isinstance(media, Video):
                files[f"video{mimetypes.guess_extension(media.mime) or '.mp4'}"] = media.data
            elif isinstance(media, Sound):
                files[f"sound.{media.format}"] = media.data
        pictures = [media.jpeg for media in self.request.media if isinstance(media, Picture)]
        files |= {f"image-{number}.jpeg": jpeg for number, jpeg in enumerate(pictures, 1)}
        results = [part for turn in self.request.turns for part in turn.parts if isinstance(part, ToolResult)]
        for look, result in enumerate(results, 1):
            jpegs = result.frames.jpegs if result.frames else ()
            files |= {f"call-{look}-frame-{number:03}.jpg": jpeg for number, jpeg in enumerate(jpegs, 1)}
        return files | ({"request.json": self.body} if self.body else {})


async def preview_planned(
    question_id: str, plan: Plan, read_videos: ReadVideos, model: Model, videos: Videos
) -> Preview:
    """The first request of a planned question."""
    questions = {question.id: question for question in plan.questions.values()}
    require_id(question_id, list(questions))
    strategy = strategy_for(model)
    pending = PendingQuestion(questions[question_id], 0, strategy)
    sharing = sum(question.segments == pending.question.segments for question in questions.values())
    try:
        async with read_videos(pending):
            call = pending.next_call()
            assert call
            return await preview_call(call, model, videos, reused=sharing > 1 or call.purpose == "description")
    except MediaError as error:
        raise ApievalError(str(error)) from None


async def preview_call(call: Call, model: Model, videos: Videos, *, reused: bool = False) -> Preview:
    """`reused` says that the run shows the same media more than once, which some providers are told."""
    provider, notes = model.provider, []
    try:
        await videos.inspect(call.segments)
        async with Showing(model, videos).of_call(call) as media:
            request = model.request(call, media.load(), media.preface, reused, media.load_looks())
    except MediaError as error:
        raise ApievalError(f"The video of {call.question_id} cannot be shown: {error}") from None
    if media.video and provider.needs_upload(media.size_bytes):
        notes.append("A run uploads a video of this size and sends its address. This body holds the video itself.")
    if not (speaks_http := isinstance(provider, HttpProvider)):
        notes.append("This model is called in Python, so its request has no body.")
    return Preview(
        call.question_id,
        request,
        media.record,
        provider.body(request) if speaks_http else None,
        notes,
        model.settings | model.sent,
    )


async def preview_row(
    record: RunRecord, row: Row, moved: tuple[Path | None, Path | None], *, reused: bool = False
) -> Preview:
    """The request that a ledger row answers, made again."""
    model = recorded_model(record, row.get("tier"))
    folders = Folders(*moved)
    async with Videos.open(run_folder.cache_of(record), store_gb=Paths.frame_store_gb) as videos:
        paths = locate_videos(record, row["segments"], folders, videos.index)
        attached = locate_attached(record, [row], folders, videos.index)
        segments = tuple(_found(segment, paths, attached, videos) for segment in row["segments"])
        images = [_found_image(image, attached) for image in row.get("images", ())]
        call = _recorded_call(row, model, segments, _subtitle_file(row, record, folders), images)
        if model.key(call) != row["key"]:
            raise ApievalError(
                f"The request of {row['id']} cannot be made again: its subtitles or the run's files have changed."
            )
        preview = await preview_call(call, model, videos, reused=reused)
    if (sent := row.get("media")) and dict(sent).get("sha256") != preview.media.get("sha256"):
        preview.notes.append("The media differs from what the run sent, as another version of a decoder made that.")
    return preview


def recorded_model(record: Mapping[str, Any], tier: str | None = None) -> Model:
    """Of a run or its judge. It can give keys and bodies, and is never connected."""
    config = RunConfig.from_json(record["settings"])
    shared = {item.name: getattr(config, item.name) for item in fields(ModelOptions) if hasattr(config, item.name)}
    try:
        options = ModelOptions(**shared, base_url=config.endpoint, tier=tier or "standard")  # type: ignore[arg-type]
        return Model(provider_class(config.provider)(options), config, record["sent"])
    except Unsupported as error:
        raise ApievalError(f"This run's requests cannot be made again: {error}") from None


def _recorded_call(
    row: Row, model: Model, segments: tuple[Segment, ...], subtitles: SubtitleFile | None, images: Sequence[Attachment]
) -> Call:
    """The row has the prompt as it was sent, so the benchmark's templates and an earlier step are not needed."""
    config, segments = model.config, (segments[0]._replace(subtitle_file=subtitles), *segments[1:])
    question = Question(
        row["id"], row["task"], row["kind"], row["question"], row["options"], row["gold"], segments, template="",
        asked=row["asked"], marking=row.get("marking", {}),
    )  # fmt: skip
    question = with_clock(with_subtitles({0: question}, {}, {})[0], config)
    limit = row["settings"]["max_output_tokens"]
    bare = replace(config, strategy=RunConfig.strategy, prompts={"": ""}, custom_prompts={}, max_output_tokens=limit)
    call = strategy_for(replace(model, config=bare)).next(question, [])
    assert call
    # A describe-first question that ended at its first step was asked for no form of answer.
    describing = config.strategy == "describe-first" and "description" not in row
    call = call._replace(
        turns=one_turn(row["prompt"], call.segments, () if describing else images),
        repeat=row["repeat"],
        task=row["task"],
        answer_format=None if describing else call.answer_format,
    )
    if config.strategy == "look-closer":
        earlier = [as_step(call, step) for step in steps_of(row) if step["tool_use"] and step["key"] != row["key"]]
        return next_turn(call, earlier, config) or call
    return call


def _found(segment: SegmentRecord, paths: dict[str, Path], attached: Attached, videos: Videos) -> Segment:
    name, sha256 = segment["name"], segment["sha256"]
    if not sha256:
        return videos.assume(Segment(name, None, segment["start"], segment["end"], rate=segment.get("rate")), "")
    if sha256 not in paths:
        raise _not_found(name)
    if has_sound_file(segment) and not attached.sound_of(segment):
        raise _not_found(f"The sound file of {name}")
    corrections = tuple(segment.get("corrections", ()))
    found = Segment(name, paths[sha256], segment["start"], segment["end"], sha256, corrections, segment.get("rate"))
    return found._replace(sound_file=attached.sound_of(segment))


def _found_image(image: AttachmentRecord, attached: Attached) -> Attachment:
    if image["sha256"] not in attached.images:
        raise _not_found(image["name"])
    return Attachment(image["name"], attached.images[image["sha256"]], image["sha256"])


def _not_found(name: str) -> ApievalError:
    return ApievalError(
        f"{name} was not found, or is not the file that the run used. Give its folder as --data or --videos."
    )


def _subtitle_file(row: Row, record: RunRecord, folders: Folders) -> SubtitleFile | None:
    if "subtitles_sha256" not in row["segments"][0]:
        return None
    for question in chain.from_iterable(recorded_questions(record, folders)):
        if question.id == row["id"] and (file := question.segments[0].subtitle_file) and file.path:
            return file
    raise ApievalError(f"The subtitles of {row['id']} were not found. Give the benchmark's folder as --data.")


def save(preview: Preview, folder: Path, flag: str = "--save") -> list[Path]:
    """Takes the place of an earlier preview in that folder, and of nothing else."""
    if folder.exists() and not folder.is_dir():
        raise ApievalError(f"{flag} {folder} is a file. Give a folder.")
    contents, files = folder / CONTENTS, preview.files()
    listed = (read_own(contents) or {}).get("files") if is_own(contents, _SIGNATURE) else None
    ours = [path for path in folder.glob("*") if isinstance(listed, list) and path.name in [CONTENTS, *listed]]
    if foreign := [name for name in [CONTENTS, *files] if (folder / name).exists() and folder / name not in ours]:
        raise ApievalError(f"{flag} {folder} holds a {foreign[0]} that is not from apieval. Give another folder.")
    for path in ours:
        path.unlink()
    write_whole(
        contents, json.dumps({"apieval_preview": 1, **preview.to_json(), "files": list(files)}, indent=2).encode()
    )
    for name, data in files.items():
        write_whole(folder / name, data)
    return [folder / name for name in files]
