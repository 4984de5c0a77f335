"""Settings in TOML files: apieval.toml, whose [models.NAME] tables hold flags of `run`."""

from difflib import get_close_matches
from pathlib import Path

from apieval.core.fields import SETTINGS
from apieval.errors import ApievalError
from apieval.files import Json, read_toml
from apieval.settings.fields import checked_values

DEFAULT = Path("apieval.toml")


def spelt_plainly(table: Json, path: Path) -> Json:
    plain = {key.strip().lstrip("-").lower().replace("-", "_"): value for key, value in table.items()}
    if len(plain) < len(table):
        raise ApievalError(f"{path} gives one setting in two spellings. Keep one.")
    return plain


def located(values: Json, path: Path) -> Json:
    """Paths in a file count from the file."""

    def place(name: str, value: object) -> object:
        if isinstance(value, list):
            return [place(name, item) for item in value]
        is_file = name == "benchmark" and Path(str(value)).suffix
        if isinstance(value, str) and (is_file or (name in SETTINGS and SETTINGS[name].is_path)):
            return str(path.parent / Path(value).expanduser())
        return value

    return {name: place(name, value) for name, value in values.items()}


class ModelFile:
    """With no path given, a missing apieval.toml names no models."""

    def __init__(self, given: Path | None) -> None:
        self.path = path = given or DEFAULT
        document = spelt_plainly(read_toml(path), path) if given or path.exists() else {}
        self._models = document.pop("models", {})
        # A sweep file may name its own models. Its other keys are the sweep's.
        is_sweep = document.keys() & {"run", "grid"} or isinstance(document.get("model"), list | str)
        if (document and not is_sweep) or not isinstance(self._models, dict):
            stray = next(iter(document), "models")
            raise ApievalError(f"{path}: `{stray}` is not inside a model's table. Begin each with [models.NAME].")

    def find(self, name: str) -> str | None:
        """The name as the file spells it."""
        alike = (found for found in self._models if found.casefold() == name.strip().casefold())
        return name if name in self._models else next(alike, None)

    def lacks(self, name: str) -> str:
        if not self.path.exists():
            return f"There is no {DEFAULT} here that could say what {name} is."
        close = get_close_matches(name, self._models, 1)
        hint = f" Did you mean {close[0]}?" if close else ""
        dotted = f' Write a name with a dot as [models."{name}"].' if "." in name else ""
        return f"{self.path} has no model {name}.{hint} It names {', '.join(self._models) or 'none'}.{dotted}"

    def values(self, name: str) -> Json:
        """The checked settings of a model that `find` gave."""
        table, place = self._models[name], f"{self.path}: [models.{name}]"
        values = spelt_plainly(table, self.path) if isinstance(table, dict) else {}
        if not values.get("provider"):
            raise ApievalError(f'{place} needs a provider, as in provider = "openai".')
        if "config" in values:
            raise ApievalError(f"{place} cannot name another file. Remove `config`.")
        if "yes" in values:
            raise ApievalError(f"{place} cannot lift the cap. Remove `yes`, and give it a `max_cost`.")
        if "${" in str([value for key, value in values.items() if key in ("base_url", "model", "deployment")]):
            raise ApievalError(f"{place} may use ${{NAME}} only in `headers`. Write it out.")
        try:
            return checked_values(located(values, self.path))
        except ApievalError as error:
            raise ApievalError(f"{self.path}, [models.{name}]: {error}") from None
