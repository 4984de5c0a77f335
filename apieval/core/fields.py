"""Every setting, declared once. The class that holds it is its role, and `setting` gives the rest."""

# ruff: noqa: RUF009

from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from apieval.core import spellings
from apieval.files import Json

Probe = Literal["text-only", "single-frame", "shuffle", "reverse", "rotate-options", "reorder-clips"]
PROBES: tuple[str, ...] = get_args(Probe)
# When a command that leaves a setting out takes it from the run's folder. `resume`: if it names no model either.
Kept = Literal["always", "resume", "never"]
MODEL, QUESTIONS, PROMPT, MONEY = "Model", "Questions", "Prompt and judge", "Money"
STOPPING, MEDIA, SERVER, PACE, STORAGE = "Stopping early", "Media", "Local server", "Pace", "Storage"
# The heading of the flags that most people need.
COMMON = "Common"
HEADINGS = (MODEL, QUESTIONS, PROMPT, MONEY, STOPPING, MEDIA, SERVER, PACE, STORAGE)
_NUMBER = r"\$?(\d+\.?\d*|\.\d+)"
_RATE = r"(?=[\d.]*[1-9])\d{1,4}(\.\d{1,3})?"


class About(NamedTuple):
    heading: str
    help: str
    # What --help calls the value.
    value: str = ""
    # The settings that it cannot go with, and the one that it cannot do without.
    rivals: tuple[str, ...] = ()
    needs: str | None = None
    # It rewrites what people type, or raises ValueError.
    clean: Callable[[Any], Any] | None = None
    # None takes the role's.
    kept: Kept | None = None
    # `negatable` also gives a --no- flag. `none` is for a key of files and of Python alone.
    flag: Literal["plain", "common", "negatable", "none"] = "plain"
    # Its value is never printed or stored.
    secret: bool = False
    gt: float | None = None
    ge: float | None = None
    le: float | None = None


def setting(default: Any, heading: str, help: str, **details: Any) -> Any:
    about = About(heading, help, **details)
    if isinstance(default, list | dict):
        return field(default_factory=default.copy, repr=not about.secret, metadata={"about": about})
    return field(default=default, repr=not about.secret, metadata={"about": about})


@dataclass(frozen=True, kw_only=True)
class Asking:
    """What can change an answer. Each is part of cache keys once it differs from its default, so none may change."""

    provider: str | None = setting(
        None,
        MODEL,
        "gemini, openai, anthropic, openrouter, azure, chat (a gateway), local (your own server), or a plug-in's name.",
        clean=spellings.lower,
        flag="common",
    )
    model: str | None = setting(
        None,
        MODEL,
        "A model's name, PROVIDER/MODEL, or a name in apieval.toml. Default: a cheap model, or a server's only one.",
        flag="common",
    )
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max", "on"] | None = setting(
        None, MODEL, "How hard the model thinks. `on` is for servers with no levels.", flag="common"
    )
    max_output_tokens: int | None = setting(
        None, MODEL, "The output limit. Thinking counts towards it. The default leaves room to think.", gt=0
    )
    temperature: float | None = setting(None, MODEL, "Default: the model's own.", ge=0)
    top_p: float | None = setting(None, MODEL, "Sample from the likeliest tokens that add up to this.", gt=0, le=1)
    top_k: int | None = setting(None, MODEL, "Sample from this many of the likeliest tokens.", gt=0)
    sampling_seed: int | None = setting(None, MODEL, "The seed of the model's sampling.", ge=0, le=2**31 - 1)
    constrain: bool = setting(False, MODEL, "Allow only well-formed answers while decoding.")
    extra_body: Json = setting(
        {},
        MODEL,
        "A JSON object of more request fields. It is recorded, and part of the cache key.",
        value="JSON",
        clean=spellings.json_object,
    )
    deployment: str | None = setting(
        None, MODEL, "The name that requests give for the model, as on Azure. --model then sets abilities and prices."
    )
    server: Literal["vllm", "sglang", "llama.cpp", "ollama", "transformers", "plain"] | None = setting(
        None, SERVER, "The kind of local server. Default: recognised from what it reports."
    )
    split: str | None = setting(
        None,
        QUESTIONS,
        "Which set of questions, for a benchmark that has several. `apieval benchmarks NAME` lists them.",
        clean=spellings.lower,
    )
    probe: Probe | None = setting(None, QUESTIONS, "Take something away, to see what the score rests on.")
    circular: bool = setting(
        False,
        QUESTIONS,
        "Ask each rotation of a question's options. It counts only if it is right in every order.",
    )
    system: str | None = setting(None, PROMPT, "The text of a system prompt.", value="TEXT")
    option_label: Literal["(A)", "A.", "A)", "A:"] = setting(
        "(A)", PROMPT, "How {options} marks each option.", clean=str, flag="none"
    )
    strategy: Literal["direct", "describe-first", "look-closer", "agentic"] = setting(
        "direct",
        PROMPT,
        "describe-first asks for a description of the video, then the question. look-closer gives the model a tool "
        "that shows more frames. agentic lets Gemini navigate the video itself.",
    )
    max_turns: int | None = setting(
        None, PROMPT, "With look-closer: the model's turns for a question, with its answer. Default: 5.", ge=2, le=50
    )
    look_frames: int | None = setting(
        None, PROMPT, "With look-closer: the frames that the tool may add to a question. Default: 128.", gt=0, le=10_000
    )
    media: Literal["frames", "video"] | None = setting(
        None, MEDIA, "Default: native video for Gemini (unless the benchmark says otherwise), else frames as images."
    )
    fps: float | None = setting(None, MEDIA, "Frames a second. Default: 2.", rivals=("frames",), ge=0.001, le=1000)
    fps_rule: str | None = setting(
        None,
        MEDIA,
        "A rate by the clip's length, in place of --fps. 30:6,300:2,1 is 6 fps up to 30 s, 2 up to 300 s, then 1.",
        value="RULE",
        rivals=("fps", "frames"),
        clean=spellings.shaped(f"({_RATE}:{_RATE},){{1,9}}{_RATE}", "30:6,300:2,1", ","),
    )
    frames: int | None = setting(
        None,
        MEDIA,
        "A fixed number of frames, in place of --fps. Default: the benchmark's.",
        rivals=("max_frames",),
        gt=0,
        le=10_000,
        flag="common",
    )
    max_frames: int | None = setting(
        None,
        MEDIA,
        "The most frames that --fps may give; they are then spread over the whole clip. Default: 512.",
        gt=0,
        le=10_000,
    )
    spacing: Literal["middles", "ends", "starts", "last", "qwen"] = setting(
        "middles",
        MEDIA,
        "Take the middle, start or last frame of equal parts, spread them from end to end, or pick as qwen-vl-utils.",
    )
    seek: Literal["exact", "keyframe"] = setting(
        "exact", MEDIA, "keyframe takes a nearby keyframe in place of the exact frame, which is quicker on long videos."
    )
    max_pixels: int | None = setting(None, MEDIA, "Shrink each frame to at most this area.", ge=256)
    size: str | None = setting(
        None,
        MEDIA,
        "Resize each frame to exactly WIDTHxHEIGHT.",
        value="WxH",
        rivals=("max_pixels",),
        clean=spellings.shaped(r"[1-9]\d{1,3}x[1-9]\d{1,3}", "448x448", "x"),
    )
    patch: int | None = setting(
        None,
        MEDIA,
        "Resize frames to multiples of this, the side of one token: 32 for Qwen3-VL, 28 for Qwen2.5-VL.",
        value="PIXELS",
        rivals=("size",),
        ge=2,
        le=256,
    )
    video_tokens: int | None = setting(
        None,
        MEDIA,
        "With --patch: shrink the frames until the whole video takes at most this many tokens.",
        needs="patch",
        rivals=("size",),
        gt=0,
    )
    frame_tokens: int | None = setting(
        None, MEDIA, "With --patch: the most tokens of a frame.", needs="patch", rivals=("size", "max_pixels"), gt=0
    )
    min_frame_tokens: int | None = setting(
        None,
        MEDIA,
        "With --patch: enlarge a frame of fewer tokens. It counts before --video-tokens.",
        needs="patch",
        rivals=("size",),
        flag="none",
        gt=0,
        le=16_384,
    )
    image_format: Literal["jpeg", "png"] = setting("jpeg", MEDIA, "Of frames that go as images.", flag="none")
    resolution: Literal["low", "medium", "high", "original"] | None = setting(
        None, MEDIA, "Gemini's media resolution or OpenAI's detail. Default: the best."
    )
    timestamps: bool = setting(
        False, MEDIA, "Label each frame with its time. Default: where a question asks for times.", flag="negatable"
    )
    subtitles: bool = setting(
        False,
        MEDIA,
        "Show the subtitles that go with the sampled frames. Default: as the benchmark's authors do.",
        flag="negatable",
    )
    audio: bool = setting(
        False, MEDIA, "Send the video's sound too. Default: for an audio-visual benchmark.", flag="negatable"
    )


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """What the questions, the prompts and the weights are taken from. These act on answers through their content."""

    benchmark: str = setting(
        "tvbench",
        QUESTIONS,
        "The name of a built-in benchmark, a table of questions, or a TOML file that describes one.",
        clean=str,
        flag="common",
    )
    data: Path | None = setting(
        None,
        QUESTIONS,
        "The benchmark's folder. Default: ./<its name>, or else where `apieval data fetch` puts it.",
        value="DIR",
        flag="common",
    )
    videos: Path | None = setting(None, QUESTIONS, "Where the videos are, if they are kept elsewhere.", value="DIR")
    column: list[str] = setting(
        [],
        QUESTIONS,
        "Which column holds a field, as in question=Prompt or candidates=A,B,C,D. Repeat it for each field.",
        value="FIELD=COLUMN",
        clean=spellings.listed,
    )
    answers: Literal["text", "letter", "index0", "index1"] | None = setting(
        None, QUESTIONS, "How the table writes the right option. Default: as its text."
    )
    # A folder has the content of these two.
    prompt: Path | None = setting(
        None, PROMPT, "A file with one template, or a .toml or .json file with one for each task.", kept="never"
    )
    examples: Path | None = setting(
        None, PROMPT, "A table of worked examples, shown as earlier turns of the conversation.", kept="never"
    )
    like: str | None = setting(
        None,
        MODEL,
        "Take the model and settings of a published figure, a protocol's TOML file, or a run's folder.",
        flag="common",
    )
    config: Path | None = setting(
        None, MODEL, "The file of named models. Default: apieval.toml in the working folder.", kept="never"
    )
    revision: str | None = setting(None, SERVER, "Your name for a local model's weights, such as step-100.")


@dataclass(frozen=True, kw_only=True)
class Access:
    """How the model is reached. Folders get passed around, so one never chooses a key's way or a program."""

    base_url: str | list[str] | None = setting(
        None,
        MODEL,
        "The API's address. For local: http://127.0.0.1:8000/v1, and repeat it for each replica.",
        value="URL",
        clean=spellings.one_or_several,
        flag="common",
    )
    key_env: str | None = setting(
        None,
        MODEL,
        "The environment variable that holds the key, in place of the provider's usual one.",
        clean=spellings.variable_name,
        secret=True,
    )
    # A command line is printed, and kept in a shell's history.
    headers: dict[str, str] = setting(
        {},
        MODEL,
        "More HTTP headers. ${NAME} in a value stands for that environment variable.",
        clean=spellings.header_names,
        flag="none",
        secret=True,
    )
    serve: bool = setting(
        False,
        SERVER,
        "Start the engine that --server names (default: the one installed) for this run, and stop it afterwards.",
        rivals=("base_url",),
    )
    gpus: int | None = setting(None, SERVER, "With --serve: spread the model over this many GPUs.", needs="serve", gt=0)
    engine_args: str | None = setting(
        None,
        SERVER,
        'With --serve: more arguments for the engine, as in --engine-args="--max-model-len 32768".',
        value="ARGS",
        needs="serve",
    )
    engine_env: Path | None = setting(
        None, SERVER, "With --serve: the Python environment that has the engine.", value="DIR", needs="serve"
    )
    lmms_eval: Path | None = setting(
        None, QUESTIONS, "For --benchmark lmms-eval:TASK: the Python environment that has lmms-eval.", value="ENV"
    )
    trust_server: bool = setting(
        False,
        SERVER,
        "Go on even if a server seems blind, drops frames or mixes thoughts with answers. The score says so.",
    )


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Which questions are asked, and how often."""

    task: list[str] = setting(
        [],
        QUESTIONS,
        "Tasks by name or glob; for VECTOR also 1 to 5. Repeat it, or separate with commas.",
        clean=spellings.names,
        flag="common",
    )
    level: Literal["1", "2"] | None = setting(None, QUESTIONS, "VECTOR's level.", clean=spellings.level)
    where: list[str] = setting(
        [],
        QUESTIONS,
        "Ask the questions that have this value of a tag. Repeat it for other values, or to require other tags too.",
        value="TAG=VALUE",
        rivals=("precision",),
        clean=spellings.conditions,
    )
    limit: int | None = setting(
        None,
        QUESTIONS,
        "Ask a seeded sample of this many questions, spread over the tasks. A group is kept whole.",
        flag="common",
        gt=0,
    )
    seed: int = setting(0, QUESTIONS, "Of the order, the sample and the probes. It is not sent to the model.")
    skip_missing: bool = setting(
        False, QUESTIONS, "Leave out questions whose videos are missing or do not open. The result is partial."
    )
    repeats: int = setting(1, QUESTIONS, "Ask each question this many times, and also score a vote.", gt=0, le=100)
    shard: str | None = setting(
        None,
        QUESTIONS,
        "Ask one share of the videos, with that share of the cap and rate limits. I counts from 0.",
        value="I/N",
        clean=spellings.shard,
        kept="always",
    )
    precision: float | None = setting(
        None,
        STOPPING,
        "Stop once the estimate of the headline score is within this many points either way.",
        value="POINTS",
        rivals=("shard",),
        gt=0,
    )
    against: Path | None = setting(
        None,
        STOPPING,
        "Ask only until it is sure that this model is better than that finished run, worse, or the same.",
        value="DIR",
        rivals=("shard", "precision"),
    )
    margin: float | None = setting(
        None,
        STOPPING,
        "With --against: the most points by which `same` runs differ. Default: 3.",
        value="POINTS",
        needs="against",
        ge=0,
    )

    @property
    def shard_of(self) -> tuple[int, int]:
        """This shard's index, and how many there are."""
        index, count = (self.shard or "0/1").split("/")
        return int(index), int(count)

    @property
    def may_stop_early(self) -> bool:
        return bool(self.precision or self.against)


@dataclass(frozen=True, kw_only=True)
class Marking:
    """How replies become marks."""

    judge: str | None = setting(
        None,
        PROMPT,
        "The model that grades free-text answers: PROVIDER/MODEL, or a named model. `exact` asks for exact match.",
        value="MODEL",
        clean=spellings.judge,
        flag="common",
    )
    judge_unparsed: bool = setting(
        False, PROMPT, "Also let the judge read replies in which no answer is found.", needs="judge", flag="negatable"
    )
    parser: Literal["standard", "strict"] = setting(
        "standard", PROMPT, "strict reads replies by the rule of the benchmark's authors, to compare with their paper."
    )
    failed_as_wrong: bool = setting(
        False, PROMPT, "Count failed questions as wrong, to close a run whose failures are permanent.", kept="resume"
    )


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What a run may spend, and how fast it may ask."""

    max_cost: float | None = setting(
        None,
        MONEY,
        "The cap: USD that the run may spend, resumes included. Default: the folder's, or else 5.",
        value="USD",
        clean=spellings.without_dollar,
        kept="always",
        flag="common",
        ge=0,
    )
    yes: bool = setting(False, MONEY, "Spend without a cap, where the run has no --max-cost.", kept="never")
    dry_run: bool = setting(False, MONEY, "Show the estimate and stop. It needs no key.", kept="never", flag="common")
    tier: Literal["standard", "flex", "batch"] = setting(
        "standard", MONEY, "flex and batch are slower, at about half the price."
    )
    price: str | None = setting(
        None,
        MONEY,
        "Standard-tier USD per million tokens, in place of the price table.",
        value="IN,OUT",
        clean=spellings.shaped(f"{_NUMBER},{_NUMBER}", "0.30,2.50", ","),
        kept="always",
    )
    budget: Path | None = setting(
        None,
        MONEY,
        "A file in which several runs record their spending, so that --max-cost covers them all.",
        kept="always",
    )
    concurrency: int | None = setting(
        None, PACE, "Requests in flight. Default: rising to 32, or what suits a local server.", gt=0, le=4096
    )
    batch_size: int | None = setting(
        None,
        PACE,
        "A model that is a function gets a list of this many requests, and returns a list.",
        rivals=("max_disk",),
        kept="never",
        flag="none",
        gt=0,
        le=4096,
    )
    rpm: int | None = setting(
        None, PACE, "Requests a minute, at most. Default: found from the provider's replies.", gt=0
    )
    tpm: int | None = setting(None, PACE, "Tokens a minute, at most.", gt=0)
    attempts: int = setting(8, PACE, "Tries for one request. Waiting out a rate limit uses none.", gt=0)
    timeout: float | None = setting(
        None, PACE, "Seconds for one request. Default: 600, and 1800 for local and flex.", value="SECONDS", gt=0
    )
    stall_timeout: float | None = setting(
        None, PACE, "Stop after this long with no answer. Default: 1.5 times --timeout.", value="SECONDS", gt=0
    )
    decode_timeout: float = setting(
        300, PACE, "Seconds for decoding a clip, or each five minutes of a longer one.", value="SECONDS", gt=0
    )


@dataclass(frozen=True, kw_only=True)
class Paths:
    """Where things are kept."""

    out: Path | None = setting(
        None,
        STORAGE,
        "The run's folder. Alone, it resumes that run. Default: runs/<benchmark>-<model>-<hash of the settings>.",
        value="DIR",
        kept="never",
        flag="common",
    )
    fetch: bool = setting(
        False,
        QUESTIONS,
        "Download each video when its question's turn comes.",
        rivals=("videos", "replay"),
        flag="common",
    )
    max_disk: float | None = setting(
        None,
        QUESTIONS,
        "With --fetch: the most that the videos it downloads may take. It deletes those that it has finished with.",
        value="GB",
        needs="fetch",
        gt=0,
    )
    cache_dir: Path | None = setting(
        None, STORAGE, "Default: APIEVAL_CACHE_DIR, or the user's cache folder.", value="DIR"
    )
    no_cache: bool = setting(False, STORAGE, "Share nothing with other runs.", rivals=("cache_dir",))
    frame_dir: Path | None = setting(
        None, STORAGE, "Where prepared frames are kept. Default: in the cache.", value="DIR", kept="never"
    )
    frame_store_gb: float = setting(10, STORAGE, "The most that prepared frames may take.", kept="never", gt=0)
    record: Path | None = setting(
        None, STORAGE, "Save the run's responses as a cassette.", rivals=("replay",), kept="never"
    )
    replay: Path | None = setting(
        None, STORAGE, "Answer from a cassette, with no key, network or videos.", kept="never"
    )


# Each role's name in a `RunSpec` and in run.json, and what a folder keeps of it.
_ROLES: dict[str, tuple[type, Kept]] = {
    "asking": (Asking, "always"),
    "inputs": (Inputs, "always"),
    "access": (Access, "never"),
    "selection": (Selection, "resume"),
    "marking": (Marking, "always"),
    "limits": (Limits, "resume"),
    "paths": (Paths, "resume"),
}
ROLES = {name: role for name, (role, _) in _ROLES.items()}


class Declared(NamedTuple):
    role: str
    type: Any
    default: Any
    kept: Kept
    about: About

    @property
    def is_path(self) -> bool:
        return Path in get_args(self.type)


SETTINGS = {
    item.name: Declared(
        role,
        item.type,
        item.default if item.default_factory is MISSING else item.default_factory(),
        item.metadata["about"].kept or kept,
        item.metadata["about"],
    )
    for role, (holder, kept) in _ROLES.items()
    for item in fields(holder)
}


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def is_on(value: Any) -> bool:
    """A number counts even if it is 0."""
    return value is not None and value is not False


def rivals_of(values: Mapping[str, Any]) -> set[str]:
    """The settings that cannot go with these."""
    given = {name for name, value in values.items() if name in SETTINGS and is_on(value)}
    named = {rival for name in given for rival in SETTINGS[name].about.rivals}
    return named | {name for name, declared in SETTINGS.items() if given.intersection(declared.about.rivals)}
