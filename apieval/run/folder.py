"""Which folder a run goes to, and whether a command may continue the run that is there."""

from dataclasses import replace
from pathlib import Path
from typing import cast

from apieval.benchmarks.spec import built_in
from apieval.client.model import Model, second_limit
from apieval.core.config import RunConfig
from apieval.core.external import is_external
from apieval.core.identity import folder_name
from apieval.core.records import REPLIES_FROM, RunRecord
from apieval.core.spec import RunSpec
from apieval.errors import ApievalError
from apieval.run.replay import ReplyStore
from apieval.storage import cassette, run_folder


def default_name(spec: RunSpec, config: RunConfig) -> str:
    benchmark = spec.inputs.benchmark
    source = None if is_external(benchmark) or built_in(benchmark) else str(Path(benchmark).resolve())
    shard = "-shard-{}-of-{}".format(*spec.selection.shard_of) if spec.selection.shard else ""
    name = folder_name(config, source) + shard
    if spec.original:
        name += "-repeat"
    while spec.original and name == spec.original.folder.resolve().name:
        name += "-repeat"
    return name


def check_kind(out: Path, spec: RunSpec, replies: ReplyStore | None) -> RunRecord | None:
    """The folder's record, once it is clear that this kind of run may be written there."""
    if out.is_file():
        raise ApievalError(f"--out {out} is a file. Give a folder.")
    if spec.paths.record:
        cassette.require_writable(spec.paths.record)
    earlier = run_folder.read_record(out)
    if earlier is None:
        if (out / run_folder.LEDGER).exists():
            raise ApievalError(f"{out} has a ledger but no {run_folder.RECORD}. Restore that, or give another --out.")
        return None
    tool, imports = earlier["settings"].get(REPLIES_FROM), bool(replies and not replies.has_verdicts)
    provider, shard = earlier["settings"]["provider"], earlier["shard"]
    if tool and not imports:
        refusal = f"holds replies from {tool}, so a run cannot continue it"
    elif imports and not tool:
        refusal = "holds a run that apieval asked itself"
    elif bool(earlier["replay"]) != bool(spec.paths.replay):
        refusal = "would mix replayed and live answers"
    elif shard != spec.selection.shard:
        refusal = f"holds --shard {shard}, not {spec.selection.shard}"
    elif provider != spec.asking.provider and not imports:
        refusal = f"holds a run with other settings: there --provider is {provider}, not {spec.asking.provider}"
    else:
        return earlier
    raise ApievalError(f"{out} {refusal}. Give another --out.")


def continued(out: Path, earlier: RunRecord | None, spec: RunSpec, config: RunConfig) -> RunConfig:
    """The run's settings, once it is clear that today's command continues it. It may raise the output limit."""
    if earlier is None or config.replies_from:
        return config
    recorded = RunConfig.from_json(earlier["settings"])
    # A default folder is found only once the model is open, and it may remember a higher limit.
    limit = max(config.max_output_tokens, spec.asking.max_output_tokens or 0)
    config = replace(config, max_output_tokens=limit)
    recorded = replace(recorded, max_output_tokens=max(limit, recorded.max_output_tokens))
    # Which templates are in use depends on the questions, so only those that both use must agree.
    recorded = replace(recorded, prompts=config.prompts | recorded.prompts)
    config = replace(config, prompts=recorded.prompts | config.prompts)
    if not spec.chose("timestamps"):
        # The file may have gained or lost a question that asks for times.
        recorded = replace(recorded, span_timestamps=recorded.span_timestamps or config.span_timestamps)
        config = replace(config, span_timestamps=recorded.span_timestamps)
    if differences := recorded.differences(config):
        raise ApievalError(
            f"{out} holds a run with other settings: there {'; '.join(differences.values())}. "
            "Use those, or give another --out."
        )
    return recorded


def second_limit_in(earlier: RunRecord | None, spec: RunSpec, model: Model) -> int | None:
    """Only a limit that nobody chose gets a second. A folder keeps its own, until a command first names a limit."""
    is_the_tasks = is_external(spec.inputs.benchmark) and spec.origins.get("max_output_tokens") == "benchmark"
    chosen = spec.chose("max_output_tokens") and not is_the_tasks
    if earlier is None and spec.original and spec.original.same_model:
        earlier = cast(RunRecord, spec.original.record)
    if earlier is None:
        return None if chosen else second_limit(model.provider)
    if chosen and "max_output_tokens" not in earlier["origins"]:
        return None
    kept = earlier.get("second_limit")
    return kept if kept and kept > model.config.max_output_tokens else None
