"""The one description of a run: every setting in its role, and where each came from."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from apieval.core.config import RunConfig
from apieval.core.fields import ROLES, SETTINGS, Access, Asking, Inputs, Limits, Marking, Paths, Selection
from apieval.core.protocol import Protocol
from apieval.core.records import SpecRecord
from apieval.files import Json

# The cap of a run that was given none.
DEFAULT_CAP_USD = 5.0
Source = Literal[
    "benchmark", "folder's default", "judged run", "cassette", "protocol", "named model", "folder", "study", "flag"
]
# The origin of a value that a folder keeps, though nobody chose it.
DEFAULT = "default"


class Layer(NamedTuple):
    """The settings that one source gives."""

    source: Source
    values: Mapping[str, Any]
    # A folder passes on where its values first came from.
    origins: Mapping[str, str] = {}


class Original(NamedTuple):
    """The run that `--like RUN` repeats."""

    folder: Path
    record: Json
    same_model: bool
    # The command selects no others.
    same_questions: bool


@dataclass(frozen=True, kw_only=True)
class RunSpec:
    asking: Asking = field(default_factory=Asking)
    inputs: Inputs = field(default_factory=Inputs)
    access: Access = field(default_factory=Access)
    selection: Selection = field(default_factory=Selection)
    marking: Marking = field(default_factory=Marking)
    limits: Limits = field(default_factory=Limits)
    paths: Paths = field(default_factory=Paths)
    # By setting. One that is absent is left to apieval and the provider.
    origins: Mapping[str, str] = field(default_factory=dict)
    judge: "RunSpec | None" = None
    # What --like names, or named when the run began.
    protocol: Protocol | None = None
    # The name of its row in a table.
    name: str | None = None
    # Its model's name in apieval.toml, and the cap that it has there.
    named_model: str | None = None
    named_cap: float | None = None
    # Nothing that it asks can cost money.
    free: bool = False
    # The effective settings of the folder or cassette that it continues.
    earlier: RunConfig | None = None
    original: Original | None = field(default=None, repr=False)
    # The command chose no model and no questions, so it asks all that its folder lacks.
    resumes: bool = False
    # What the command said, for resolving again once the folder is known, and what to tell the user.
    said: tuple[Layer, ...] = field(default=(), repr=False)
    notes: tuple[str, ...] = ()

    @property
    def cap(self) -> float | None:
        return DEFAULT_CAP_USD if self.has_default_cap else self.limits.max_cost

    @property
    def has_default_cap(self) -> bool:
        return self.limits.max_cost is None and not (self.limits.yes or self.limits.dry_run or self.free)

    def chose(self, name: str) -> bool:
        """Whether the value is somebody's choice, and not a default of apieval or the provider."""
        return self.origins.get(name, DEFAULT) != DEFAULT

    def changed(self, **values: Any) -> "RunSpec":
        """A copy with these settings, which are not checked."""
        parts = {}
        for role in {SETTINGS[name].role for name in values}:
            own = {name: value for name, value in values.items() if SETTINGS[name].role == role}
            parts[role] = replace(getattr(self, role), **own)
        return replace(self, **parts)

    def with_limits(self, **values: Any) -> "RunSpec":
        """For the model and its judge alike, and for any later resolving."""
        judge = self.judge and self.judge.with_limits(**values)
        return replace(self.changed(**values), judge=judge, said=(*self.said, Layer("flag", values)))

    def to_json(self) -> SpecRecord:
        """What run.json holds beside `settings`, which has the effective form of `asking`."""
        stored: Any = {
            role: {
                name: str(value.absolute()) if isinstance(value, Path) else value
                for name, value in vars(getattr(self, role)).items()
                if not SETTINGS[name].about.secret and name not in ("out", "dry_run")
            }
            for role in ROLES
            if role != "asking"
        }
        origins = {name: origin for name, origin in self.origins.items() if self.chose(name) and name != "out"}
        names = {"name": self.name, "named_model": self.named_model, "named_cap": self.named_cap}
        record: SpecRecord = stored | names | {"origins": origins, "protocol": self.protocol and asdict(self.protocol)}
        return record
