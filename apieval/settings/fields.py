"""The settings that a user gives, checked one by one. Nothing is filled in yet."""

import os
from copy import copy
from typing import Any

from apieval.core import spellings
from apieval.core.field_checks import checked
from apieval.core.fields import SETTINGS, Access, Asking, Inputs, Limits, Marking, Paths, Selection
from apieval.files import Json


class Settings(Asking, Inputs, Access, Selection, Marking, Limits, Paths):
    """The flags of `apieval run`, with underscores. Bad values raise `ApievalError`."""

    given: Json

    def __init__(self, **values: Any) -> None:
        given = checked_values(values)
        defaults = {name: copy(declared.default) for name, declared in SETTINGS.items()}
        vars(self).update(defaults | given, given=given)

    def changed(self, **values: Any) -> "Settings":
        """A copy with these values. None leaves a setting out."""
        return Settings(**self.given | values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Settings) and self.given == other.given

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in self.given.items() if not SETTINGS[name].about.secret)
        return f"Settings({', '.join(shown)})"


def checked_values(values: Json) -> Json:
    """`benchmark` stays a list if it names several, for a study to take apart."""
    found = checked({name: value for name, value in values.items() if name != "benchmark"})
    if names := _benchmarks(values.get("benchmark")):
        found["benchmark"] = names if len(names) > 1 else names[0]
    return found


def _benchmarks(given: Any) -> list[str]:
    """Commas separate them too, unless they are part of a file's name."""
    words = [] if given is None else map(str, spellings.listed(given))
    names = (name for word in words for name in ([word] if os.path.exists(word) else word.split(",")))  # noqa: PTH110
    return list(dict.fromkeys(name.strip() for name in names))
