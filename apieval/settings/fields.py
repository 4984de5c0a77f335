"""Everything that a user can set. Each field is also a flag, and its docstring is the flag's help."""

import json
import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from apieval.core.config import flag
from apieval.errors import ApievalError

Probe = Literal["text-only", "single-frame", "shuffle", "reverse", "rotate-options", "reorder-clips"]
PROBES: tuple[str, ...] = get_args(Probe)
Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(gt=0)]
Place = Annotated[Path, AfterValidator(Path.expanduser)]
Lower = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
_NUMBER = r"\$?(\d+\.?\d*|\.\d+)"
_RATE = r"(?=[\d.]*[1-9])\d{1,4}(\.\d{1,3})?"


def _shaped(pattern: str, example: str, separator: str) -> BeforeValidator:
    """Two values in one word, such as `448x448`. Python may give them as a pair."""

    def check(value: Any) -> str:
        text = separator.join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        if not re.fullmatch(pattern, text := text.lower().replace(" ", "").replace("×", "x")):
            raise ValueError(f"write it like {example}")
        return text.replace("$", "")

    return BeforeValidator(check)


def _json_object(value: Any) -> str:
    try:
        parsed = json.loads(value) if isinstance(value, str) else value
        text = json.dumps(parsed, sort_keys=True, allow_nan=False)
    except (ValueError, TypeError, RecursionError):
        parsed = None
    if not isinstance(parsed, dict):
        raise ValueError("""it must be a JSON object, such as '{"top_k": 20}'""")
    return text


def _without_dollar(value: Any) -> Any:
    return value.strip().removeprefix("$") if isinstance(value, str) else value


def _names(value: Any) -> Any:
    items = [value] if isinstance(value, str) else value
    return [name.strip() for item in items for name in str(item).split(",") if name.strip()]


def _one_or_several(value: str | list[str] | None) -> str | list[str] | None:
    if not isinstance(value, list):
        return value
    distinct = list(dict.fromkeys(value))
    return distinct if len(distinct) > 1 else next(iter(distinct), None)


class _Group(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


def _variable_name(value: str) -> str:
    # Some keys are valid names too, but those are long and hold small letters.
    if not re.fullmatch(r"[A-Za-z_]\w*", value := value.strip()) or (len(value) >= 30 and not value.isupper()):
        raise ValueError("give the name of the variable, such as GATEWAY_KEY, and not the key itself")
    return value


def _header_names(headers: dict[str, str]) -> dict[str, str]:
    if not all(re.fullmatch(r"[\w.-]+", name, re.ASCII) for name in headers):
        raise ValueError('a name holds only letters, digits and hyphens, as in { "X-Team" = "${TEAM_TOKEN}" }')
    if own := {name.lower() for name in headers} & {"host", "content-length", "content-type", "transfer-encoding"}:
        raise ValueError(f"apieval sets {min(own)} itself. Leave it out")
    return headers


class ModelSettings(_Group):
    # The file and the name of the model whose `headers` these are, so that `status` can read them again.
    _named_in: tuple[Path, str] | None = None

    provider: Annotated[str | None, Lower] = None
    """gemini, openai, anthropic, openrouter, azure, chat (a gateway), local (your own server), or a plug-in's name."""
    model: str | None = None
    """With no --provider, a name in apieval.toml. Default: a cheap current model, or a local server's only one."""
    effort: Annotated[Literal["none", "minimal", "low", "medium", "high", "xhigh", "max", "on"] | None, Lower] = None
    """How hard the model thinks. `none` is the leaderboard's Direct; `on` is for servers with no levels."""
    max_output_tokens: Count | None = None
    """Thinking counts towards it. The default leaves room to think."""
    temperature: Annotated[float, Field(ge=0)] | None = None
    """Default: the model's own."""
    constrain: bool = False
    """Allow only well-formed answers while decoding (the leaderboard's CC)."""
    like: str | None = None
    """Take the model and settings of a published TVBench row, such as "Gemini 3.8 Flash"."""
    base_url: Annotated[str | list[str] | None, AfterValidator(_one_or_several)] = None
    """The API's address. For local: http://127.0.0.1:8000/v1, and repeat it for each replica."""
    extra_body: Annotated[str, BeforeValidator(_json_object)] | None = None
    """A JSON object of more request fields. It is recorded, and part of the cache key."""
    config: Place | None = None
    """The file of named models. Default: apieval.toml in the working folder."""
    key_env: Annotated[str, AfterValidator(_variable_name)] | None = None
    """The environment variable that holds the key, in place of the provider's usual one."""
    headers: Annotated[dict[str, str], AfterValidator(_header_names), Field(repr=False)] = {}
    """More HTTP headers. ${NAME} in a value stands for that environment variable."""
    deployment: str | None = None
    """The name that requests give for the model, as on Azure. --model then sets abilities and prices."""


class QuestionSettings(_Group):
    benchmark: Annotated[str, BeforeValidator(str)] = "tvbench"
    """The name of a built-in benchmark, a table of questions, or a TOML file that describes one."""
    split: Annotated[str | None, Lower] = None
    """Which set of questions, for a benchmark that has several. `apieval benchmarks NAME` lists them."""
    data: Place | None = None
    """The benchmark's folder. Default: one of its usual name here, or else where `apieval data fetch` puts it."""
    videos: Place | None = None
    """Where the videos are, if they are kept elsewhere."""
    column: Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)] = []
    """Which column holds a field, as in question=Prompt or candidates=A,B,C,D. Repeat it for each field."""
    answers: Annotated[Literal["text", "letter", "index0", "index1"] | None, Lower] = None
    """How the table writes the right option. Default: as its text."""
    task: Annotated[list[str], BeforeValidator(_names)] = []
    """Tasks by name or glob; for VECTOR also 1 to 5. Repeat it, or separate with commas."""
    level: Annotated[Literal["1", "2"] | None, BeforeValidator(lambda v: v and str(v).lstrip("Ll"))] = None
    """VECTOR's level."""
    limit: Count | None = None
    """Ask a seeded sample of this many questions, spread over the tasks."""
    seed: int = 0
    """Of the order, the sample and the probes."""
    skip_missing: bool = False
    """Leave out questions whose videos are missing or do not open. The result is partial."""
    probe: Annotated[Probe | None, Lower] = None
    """Take something away, to see what the score rests on."""
    repeats: Annotated[int, Field(gt=0, le=100)] = 1
    """Ask each question this many times."""
    shard: Annotated[str, _shaped(r"\d{1,6}/\d{1,6}", "0/4", "/")] | None = None
    """Ask one share of the videos, with that share of the cap and rate limits. I counts from 0."""


class PromptSettings(_Group):
    prompt: Place | None = None
    """A file with one template, or a .toml or .json file with one for each task."""
    system: str | None = None
    """A system prompt."""
    examples: Place | None = None
    """A table of worked examples, shown as earlier turns of the conversation."""
    judge: str | None = None
    """The model that grades free-text answers: PROVIDER/MODEL, or a named model."""
    judge_unparsed: bool = False
    """Also let the judge read the choices that apieval's reader cannot."""
    strategy: Annotated[Literal["direct", "describe-first"], Lower] = "direct"
    """describe-first asks for a description of the video, then the question."""


class MoneySettings(_Group):
    max_cost: Annotated[float, Field(ge=0), BeforeValidator(_without_dollar)] | None = None
    """USD that the run may spend in its whole life."""
    dry_run: bool = False
    """Show the estimate and stop. It needs no key."""
    tier: Annotated[Literal["standard", "flex", "batch"], Lower] = "standard"
    """flex and batch are slower, at about half the price."""
    price: Annotated[str, _shaped(f"{_NUMBER},{_NUMBER}", "0.30,2.50", ",")] | None = None
    """Standard-tier USD per million tokens, in place of the price table."""
    budget: Place | None = None
    """A spend journal that several runs share, so that --max-cost covers them all."""


class StoppingSettings(_Group):
    precision: Positive | None = None
    """Stop once the estimate of the headline score is within this many points either way."""
    against: Place | None = None
    """Ask only until it is sure that this model is better than that finished run, worse, or the same."""
    margin: Annotated[float, Field(ge=0)] | None = None
    """With --against: the most points by which `same` runs differ. Default: 3."""


class MediaSettings(_Group):
    media: Annotated[Literal["frames", "video"] | None, Lower] = None
    """Default: native video for Gemini (unless the benchmark says otherwise), else frames as images."""
    fps: Annotated[float, Field(ge=0.001, le=1000)] | None = None
    """Frames a second. Default: 2."""
    fps_rule: Annotated[str, _shaped(f"({_RATE}:{_RATE},){{1,9}}{_RATE}", "30:6,300:2,1", ",")] | None = None
    """A rate by the clip's length, in place of --fps. 30:6,300:2,1 is 6 fps up to 30 s, 2 up to 300 s, then 1."""
    frames: Annotated[int, Field(gt=0, le=10_000)] | None = None
    """A fixed number of frames, in place of --fps. Default: the benchmark's."""
    max_frames: Annotated[int, Field(gt=0, le=10_000)] | None = None
    """The most frames that --fps may give; they are then spread over the whole clip. Default: 512."""
    seek: Annotated[Literal["exact", "keyframe"], Lower] = "exact"
    """keyframe takes a nearby keyframe in place of the exact frame, which is much quicker on long videos."""
    max_pixels: Annotated[int, Field(ge=256)] | None = None
    """Shrink each frame to at most this area."""
    size: Annotated[str, _shaped(r"[1-9]\d{1,3}x[1-9]\d{1,3}", "448x448", "x")] | None = None
    """Resize each frame to exactly WIDTHxHEIGHT."""
    resolution: Annotated[Literal["low", "medium", "high", "original"] | None, Lower] = None
    """Gemini's media resolution or OpenAI's detail. Default: the best."""
    timestamps: bool = False
    """Label each frame with its time, counted from the interval's start. Default: where a question asks for times."""
    subtitles: bool = False
    """Show the subtitles that go with the sampled frames. Default: as the benchmark's authors do."""
    audio: bool = False
    """Keep the sound of native video."""


class ServerSettings(_Group):
    server: Annotated[Literal["vllm", "sglang", "llama.cpp", "ollama", "transformers", "plain"] | None, Lower] = None
    """The kind of local server. Default: recognised from what it reports."""
    revision: str | None = None
    """Your name for a local model's weights. Without it, runs share no answers."""
    serve: bool = False
    """Start the engine that --server names (default: the one installed) for this run, and stop it afterwards."""
    gpus: Count | None = None
    """With --serve: spread the model over this many GPUs."""
    engine_args: str | None = None
    """With --serve: more arguments for the engine, as in --engine-args="--max-model-len 32768"."""
    engine_env: Place | None = None
    """With --serve: the Python environment that has the engine."""
    trust_server: bool = False
    """Go on even if a local server seems blind, drops frames or mixes thoughts with answers. The score says so."""


class PaceSettings(_Group):
    concurrency: Annotated[int, Field(gt=0, le=4096)] | None = None
    """Requests in flight. Default: rising to 32, or what suits a local server."""
    rpm: Count | None = None
    """Requests a minute, at most. Default: found from the provider's replies."""
    tpm: Count | None = None
    """Tokens a minute, at most."""
    attempts: Count = 8
    """Tries for one request. Waiting out a rate limit uses none."""
    timeout: Positive | None = None
    """Seconds for one request. Default: 600, and 1800 for local and flex."""
    stall_timeout: Positive | None = None
    """Stop after this many seconds with no answer. Default: 1.5 times --timeout."""
    decode_timeout: Positive = 300
    """Seconds for decoding one clip."""


class StorageSettings(_Group):
    out: Place | None = None
    """The run's folder. Default: runs/<benchmark>-<model>-<hash of the settings>, so the same command resumes."""
    cache_dir: Place | None = None
    """Default: APIEVAL_CACHE_DIR, or the user's cache folder."""
    no_cache: bool = False
    """Share nothing with other runs."""
    frame_dir: Place | None = None
    """Where prepared frames are kept. Default: in the cache."""
    frame_store_gb: Positive = 10
    """The most that prepared frames may take."""
    record: Place | None = None
    """Save the run's responses as a cassette."""
    replay: Place | None = None
    """Answer from a cassette, with no key, network or videos."""
    redo: Annotated[Literal["truncated"] | None, Lower] = None
    """Ask the truncated questions again, with the higher --max-output-tokens."""
    failed_as_wrong: bool = False
    """Count failed questions as wrong, to close a run whose last failures are permanent."""


_EXCLUSIVE = [
    ("fps", "frames"),
    ("fps", "fps_rule"),
    ("frames", "fps_rule"),
    ("frames", "max_frames"),
    ("size", "max_pixels"),
    ("record", "replay"),
    ("no_cache", "cache_dir"),
    ("serve", "base_url"),
    ("precision", "shard"),
    ("against", "shard"),
    ("against", "precision"),
]
_NEEDS = {
    "margin": "against",
    "gpus": "serve",
    "engine_args": "serve",
    "engine_env": "serve",
    "budget": "max_cost",
    "judge_unparsed": "judge",
    "redo": "max_output_tokens",
}


def rivals_of(given: Mapping[str, Any]) -> set[str]:
    """The settings that cannot go with these. A user's --frames wins over a file's fps, too."""
    return {rival for pair in _EXCLUSIVE for mine, rival in (pair, pair[::-1]) if given.get(mine)}


class Settings(
    StorageSettings,
    PaceSettings,
    ServerSettings,
    MediaSettings,
    StoppingSettings,
    MoneySettings,
    PromptSettings,
    QuestionSettings,
    ModelSettings,
):
    """The flags of `apieval run`, with underscores. Bad values raise `ApievalError`."""

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise ApievalError(explain(error)) from None

    def changed(self, **values: Any) -> "Settings":
        """A copy with these values."""
        copy = Settings(**self.model_dump(exclude_unset=True) | values)
        copy._named_in = None if "headers" in values else self._named_in
        return copy

    @property
    def shard_of(self) -> tuple[int, int]:
        """This shard's index, and how many there are."""
        index, count = (self.shard or "0/1").split("/")
        return int(index), int(count)

    @property
    def may_stop_early(self) -> bool:
        return bool(self.precision or self.against)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        present = {name for name, value in self if value is not None and value is not False}
        for one, other in _EXCLUSIVE:
            if {one, other} <= present:
                raise ValueError(f"{flag(one)} and {flag(other)} do not go together. Leave one out")
        for one, other in _NEEDS.items():
            if one in present and other not in present:
                raise ValueError(f"{flag(one)} needs {flag(other)}")
        if self.shard_of[0] >= self.shard_of[1]:
            raise ValueError(f"--shard {self.shard}: I counts from 0, so it must be below N")
        return self


def explain(error: ValidationError) -> str:
    lines = []
    for problem in error.errors():
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it must")
        reason = reason.partition(", unable to parse")[0]
        name = str(problem["loc"][0]) if problem["loc"] else ""
        if problem["type"] == "extra_forbidden":
            close = get_close_matches(name, Settings.model_fields, 1)
            lines.append(f"There is no setting `{name}`." + (f" Did you mean `{close[0]}`?" if close else ""))
        elif name in ("headers", "key_env"):
            # What was given may be a secret.
            lines.append(f"`{name}`: {reason}.")
        else:
            lines.append(f"{flag(name)} {str(problem['input'])[:80]}: {reason}." if name else f"{reason}.")
    return "\n".join(lines)
