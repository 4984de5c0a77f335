"""What earlier releases stored, in today's shape. It is applied on reading, so nothing else sees an old one."""

from pathlib import Path

from apieval.core.spec import RunSpec
from apieval.files import Json
from apieval.storage.old_origins import guessed_origins


def record(stored: Json, folder: Path) -> Json:
    if stored["format"] >= 3:
        return stored
    source, judge = stored.get("source") or {}, stored.get("judge")
    chosen = {
        "benchmark": source.get("benchmark") or stored["benchmark"]["name"],
        "data": None if "/" in (source.get("benchmark") or "") else source.get("data"),
        "videos": source.get("videos"),
        "like": stored.get("like"),
        "judge": judge and "{provider}/{model}".format(**judge["settings"]),
        "judge_unparsed": judge and judge["unparsed"],
        **{name: stored.get(name) for name in ("seed", "repeats", "shard", "max_cost", "failed_as_wrong")},
    }
    # The runs of a capped study had its journal beside them.
    if stored.get("max_cost") is not None and (journal := folder.resolve().parent / "budget.jsonl").exists():
        chosen["budget"] = str(journal)
    upgraded: Json = stored | _spec(stored, chosen, "") | {"name": stored.get("name"), "judge": None}
    upgraded["origins"] |= guessed_origins(stored)
    # Only a hash of the flags that selected the questions was kept.
    upgraded["selection"]["tasks"] = upgraded.pop("selection_sha256", None)
    if judge:
        upgraded["judge"] = judge | _spec(judge | {"prices": stored["prices"]}, {}, "judge")
    return upgraded


def _spec(stored: Json, chosen: Json, role: str) -> Json:
    """The parts of a `RunSpec`, from what a run or its judge kept of them."""
    settings, server = stored["settings"], stored.get("server") or {}
    chosen = chosen | {"base_url": server.get("replicas") or server.get("address") or settings.get("endpoint")}
    if "command" in server:
        chosen["serve"] = True
    else:
        chosen["revision"] = settings.get("weights")
    prices = [price for price in stored.get("prices", []) if price.get("role", "") == role]
    if prices and prices[-1].get("source") == "--price" and (any(prices[-1]["usd"].values()) or not settings["server"]):
        share = 1 if prices[-1]["tier"] == "standard" else 0.5
        chosen["price"] = ",".join(f"{prices[-1]['usd'][rate] / share:.12f}" for rate in ("input_mtok", "output_mtok"))
    chosen = {name: value for name, value in chosen.items() if value is not None}
    return {**RunSpec().changed(**chosen).to_json(), "origins": dict.fromkeys(chosen, "flag")}
