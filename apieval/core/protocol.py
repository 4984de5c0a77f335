"""A protocol: how one published figure was got, as far as its source says."""

from dataclasses import dataclass, field
from typing import Any, Literal

# Of several rows for one model, the first of these is the default.
Reporter = Literal["model authors", "benchmark authors", "third party"]


@dataclass(frozen=True, kw_only=True)
class Protocol:
    # The model, as the source names it, and the word that tells its rows apart, such as Thinking.
    name: str
    variant: str = ""
    # Empty for settings that go with any benchmark.
    benchmark: str = ""
    # Percentages by metric. The first is the one that a card shows.
    scores: dict[str, float] = field(default_factory=dict)
    source: str = ""
    # Whom the source credits for the figure.
    reference: str = ""
    by: Reporter = "third party"
    # Whether the figure was read at its source, or in somebody's copy of that.
    seen_in: Literal["source", "copy"] = "source"
    # Its settings in a few words.
    described: str = ""
    # Those that the source states, and those that it takes to run and that the source leaves out.
    settings: dict[str, Any] = field(default_factory=dict)
    assumed: dict[str, Any] = field(default_factory=dict)
    # The source says that frames kept their own size.
    native_size: bool = False
    # What the source states and no setting can do, and what it leaves open besides the usual things.
    not_applied: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    # A likely checkpoint. It is assumed only under --serve: on the user's own server, the model that it has is asked.
    checkpoint: str = ""
    # Why --serve cannot start it.
    unservable: str = ""

    @property
    def title(self) -> str:
        """What --like takes for this very row."""
        return f"{self.name} {self.variant}".strip()

    @property
    def model(self) -> str:
        """Its name at its provider or on the hub, if that is known."""
        return str(self.settings.get("model") or self.assumed.get("model") or self.checkpoint)
