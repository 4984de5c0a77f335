"""What a hosted model's name stands for: its maker, the model behind an alias or a snapshot, and its retirement."""

import re
from datetime import UTC, date, datetime
from functools import lru_cache
from typing import NamedTuple

from apieval_providers.catalogue import models, prices

# By the start of a model's name: the maker's --provider, and its name in genai-prices.
_MAKERS = {
    r"gemini-": ("gemini", "google"),
    r"(chat)?gpt-\d|o\d(-|$)": ("openai", "openai"),
    r"claude-": ("anthropic", "anthropic"),
}
# What a gateway or a cloud puts before and after the maker's name, as in us.anthropic.claude-haiku-4-5-v1:0.
_ROUTE = re.compile(r"^.*/|^(\w+\.)?anthropic\.|(-v\d+)?[:@].*$")
_SNAPSHOT = re.compile(r"(-(preview|\d{4}-?\d\d-?\d\d|\d\d-\d\d|\d\d-\d{4}|\d{3,4}))+$")


class Known(NamedTuple):
    maker: str
    model: str


class Retirement(NamedTuple):
    names: str
    # None: it is gone, on a day that we do not know.
    day: date | None = None
    # The model that has answered under the retired name since.
    answered_by: str | None = None


def maker_of(name: str) -> str | None:
    """The --provider of the maker that serves a model under exactly this name."""
    found = None if _ROUTE.search(name) else known(name)
    return found.maker if found else None


@lru_cache(256)
def known(name: str) -> Known | None:
    """The model that `name` stands for, whatever its route, alias or snapshot."""
    name = _ROUTE.sub("", name.lower())
    bare = _SNAPSHOT.sub("", name)
    for start, (maker, price_list) in _MAKERS.items():
        if re.match(start, name) and (listed := prices.look_up(price_list, bare) or prices.look_up(price_list, name)):
            model = _SNAPSHOT.sub("", listed.model.id)
            # The price list takes some names by their start, but gemini-3.8-flash-mine may be anything.
            return None if bare.startswith(f"{model}-") else Known(maker, model)
    return None


def is_other_model(asked: str, answered: str | None, deployment: str | None = None) -> bool:
    """Whether a reply that names `answered` is surely from another model than `asked`. Unknown names never are."""
    if not answered or answered in (asked, deployment):
        return False
    ours, theirs = known(asked), known(answered)
    if not ours or not theirs:
        return False
    # An alias such as gemini-flash-latest or gpt-5.6 may have moved since the price list was made.
    bare = _ROUTE.sub("", asked.lower())
    if bare.endswith("-latest") or ours.model.startswith(f"{bare}-"):
        return ours.maker != theirs.maker
    return ours != theirs


def retirement(name: str) -> Retirement | None:
    bare = _SNAPSHOT.sub("", name)
    rows = models.tables("retirements")["retired"]
    return next((Retirement(**row) for row in rows if re.fullmatch(row["names"], bare)), None)


def retirement_notes(name: str, today: date | None = None) -> list[str]:
    """The API stays the judge of what it serves."""
    if not (retired := retirement(name)):
        return []
    if retired.day and retired.day > (today or datetime.now(UTC).date()):
        return [f"{name} is due to be retired on {retired.day}. After that, this run cannot be resumed or repeated."]
    since = f" since {retired.day}" if retired.day else ""
    if retired.answered_by:
        return [f"{name} is retired{since}, and {retired.answered_by} answers in its place, so it cannot be asked."]
    return [f"{name} is listed as retired{since}. The API may refuse it."]
