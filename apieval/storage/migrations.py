"""What earlier releases stored, in today's shape. It is applied on reading, so nothing else sees an old one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from apieval.core.rows import JUDGE, CacheEntry, Row
from apieval.core.spec import RunSpec
from apieval.files import Json
from apieval.storage.old_origins import guessed_origins

_VECTORS_ORDERS = ("full_sequence_ordering_L", "sub_sequence_ordering_L")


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
    upgraded["second_limit"] = _limit_of_redo(upgraded.pop("redo", []))
    if upgraded["second_limit"]:
        upgraded["origins"]["max_output_tokens"] = "flag"
    # Its rows have these, and only for as long as they hold.
    upgraded["warnings"] = [warning for warning in stored["warnings"] if not warning.startswith(JUDGE)]
    # Only a hash of the flags that selected the questions was kept.
    upgraded["selection"]["tasks"] = upgraded.pop("selection_sha256", None)
    if judge:
        upgraded["judge"] = judge | _spec(judge | {"prices": stored["prices"]}, {}, "judge")
    return upgraded


def cassette_header(stored: Json) -> Json:
    return {"second_limit": _limit_of_redo(stored.get("redo", []))} | stored


def _limit_of_redo(redo: list[Json]) -> int | None:
    """The flag --redo asked truncated questions again with a higher output limit."""
    return max((step["max_output_tokens"] for step in redo), default=None)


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


def row(stored: Mapping[str, Any]) -> Row:
    if "steps" in stored:
        return cast(Row, stored)
    upgraded = {"tags": {}, "marking": {}, **stored, "steps": _steps_of_flat_row(stored)}
    if stored["kind"] in ("position", "positions") or stored["task"].startswith(_VECTORS_ORDERS):
        upgraded["marking"] = {"strict": "vector", **stored.get("marking", {})}
    return cast(Row, upgraded)


def entry(stored: Json) -> CacheEntry:
    stored.setdefault("warnings", {})
    return cast(CacheEntry, stored)


def _steps_of_flat_row(flat: Mapping[str, Any]) -> list[Json]:
    """Formats 1 and 2 kept the last answer, the description and the last verdict, each in fields of its own."""
    warnings: dict[str, str] = flat.get("warnings") or {}
    own = {kind: text for kind, text in warnings.items() if not kind.startswith(JUDGE)}
    judges = {kind.removeprefix(JUDGE): text.removeprefix(JUDGE) for kind, text in warnings.items() if kind not in own}
    judge = flat.get("judge")
    steps: list[Json] = []
    if "description_key" in flat:
        steps.append(
            {
                "role": "description",
                "key": flat["description_key"],
                "status": "answered",
                "reply": flat.get("description"),
                "usage": flat.get("description_usage"),
                "cost_usd": flat.get("description_cost_usd"),
                "media": flat.get("media"),
                "warnings": own,
            }
        )
    if flat["status"] != "failed" or judge:
        limit = (flat.get("settings") or {}).get("max_output_tokens")
        # A question that the judge failed has its answer all the same.
        status = "answered" if judge else flat["status"]
        steps.append(
            {"role": "answer", "key": flat["key"], "status": status, "max_output_tokens": limit, "warnings": own}
        )
    if judge and judge["reply"] is not None:
        steps.append(
            {
                "role": "verdict",
                "key": judge["key"],
                # Whatever was wrong with a reply that gave no verdict, it must give none now either.
                "status": "answered" if judge["verdict"] else "refused",
                "reply": judge["reply"],
                "usage": judge["usage"],
                "cost_usd": judge["cost_usd"],
                "warnings": judges,
            }
        )
    return steps
