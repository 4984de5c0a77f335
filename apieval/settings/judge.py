"""A judge's settings: its own, its folder's, and the few that it takes from the run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from apieval.core.fields import SETTINGS
from apieval.core.spec import Layer
from apieval.errors import ApievalError
from apieval.settings.merge import Merged, merge
from apieval.settings.model_file import ModelFile
from apieval.settings.naming import default_model, look_up
from apieval.settings.remembered import folder_layers, require_access
from apieval_providers import registry

EXACT = "exact"
# A named model may also have settings for questions and media, which mean nothing to a judge.
_OF_A_JUDGE = {
    *("provider", "model", "effort", "max_output_tokens", "temperature", "extra_body", "deployment", "server"),
    *("top_p", "top_k", "sampling_seed"),
    *("revision", "price", "tier", "concurrency", "rpm", "tpm", "attempts", "timeout", "stall_timeout"),
    *(name for name, declared in SETTINGS.items() if declared.role == "access"),
}
_FROM_THE_RUN = {"max_cost", "yes", "budget", "dry_run", "shard", "attempts", "timeout", "stall_timeout"}


def judge_settings(run: Merged, record: Mapping[str, Any] | None) -> Merged | None:
    name = run.values.get("judge")
    if name is None or name == EXACT:
        return None
    stored = record["judge"] if record and record["judge"] and record["marking"]["judge"] == name else None
    file = ModelFile(run.values.get("config"))
    named = look_up(name, file)
    if not (named or stored):
        raise ApievalError(
            f"--judge takes a named model, `{EXACT}`, or PROVIDER/MODEL with one of {', '.join(registry.names())}. "
            + file.lacks(name)
        )
    own = {name: value for name, value in named.values.items() if name in _OF_A_JUDGE} if named else {}
    if named and not named.name and own["provider"] == run.values.get("provider"):
        shared = {"base_url", "key_env", "headers"}
        if own["model"] == (run.values.get("model") or default_model(own["provider"])):
            shared.add("price")
        own |= {name: run.values[name] for name in shared & run.values.keys()}
    if own.get("tier") == "batch":
        # A second round of batch jobs could take another day, to save little.
        own["tier"] = "standard"
    if stored and any(own.get(name) not in (None, stored["settings"][name]) for name in ("provider", "model")):
        stored = None
    of_the_run = {name: run.values[name] for name in _FROM_THE_RUN & run.values.keys()}
    layers = [Layer("judged run", of_the_run, run.origins), Layer("named model", own)]
    for layer in folder_layers(stored, resumes=False) if stored else ():
        layers.append(layer._replace(values={n: v for n, v in layer.values.items() if n in _OF_A_JUDGE}))
    merged = merge(layers)
    if stored and "replay" not in run.values:
        try:
            require_access(stored, merged.values, Path())
        except ApievalError:
            raise ApievalError(
                f"This run's judge, {name}, was reached at an address or on an engine that a folder may not choose. "
                "Name it in apieval.toml, and give that name as --judge."
            ) from None
    return merged
