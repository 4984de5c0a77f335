"""Reading apieval.toml, whose [models.NAME] tables hold flags of `run`."""

import tomllib
from difflib import get_close_matches
from pathlib import Path

from apieval.errors import ApievalError
from apieval.files import Json, read_text
from apieval.settings.fields import Settings

DEFAULT = Path("apieval.toml")
LARGEST_BYTES = 2**20
PATHS = [name for name, field in Settings.model_fields.items() if "Path" in str(field.annotation)]


class ModelFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            document = tomllib.loads(read_text(path, LARGEST_BYTES))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise ApievalError(f'{path} is not valid TOML: {error}. Text needs quotes, as in effort = "low".') from None
        document = self._spelt_plainly(document)
        self._models = document.pop("models", {})
        # A sweep file may name its own models. Its other keys are the sweep's.
        is_sweep = document.keys() & {"run", "runs", "grid"} or isinstance(document.get("model"), list | str)
        if (document and not is_sweep) or not isinstance(self._models, dict):
            stray = next(iter(document), "models")
            raise ApievalError(f"{path}: `{stray}` is not inside a model's table. Begin each with [models.NAME].")

    def find(self, name: str) -> str | None:
        """The name as the file spells it."""
        alike = (found for found in self._models if found.casefold() == name.strip().casefold())
        return name if name in self._models else next(alike, None)

    def lacks(self, name: str) -> str:
        close = get_close_matches(name, self._models, 1)
        hint = f" Did you mean {close[0]}?" if close else ""
        dotted = f' Write a name with a dot as [models."{name}"].' if "." in name else ""
        return f"{self.path} has no model {name}.{hint} It names {', '.join(self._models) or 'none'}.{dotted}"

    def values(self, name: str) -> Json:
        """A model's settings, unchecked. Its paths count from the file."""
        if not (found := self.find(name)):
            raise ApievalError(self.lacks(name))
        table = self._models[found]
        values = self._spelt_plainly(table) if isinstance(table, dict) else {}
        if not values.get("provider"):
            raise ApievalError(f'{self.path}: [models.{found}] needs a provider, as in provider = "openai".')
        if "config" in values:
            raise ApievalError(f"{self.path}: [models.{found}] cannot name another file. Remove `config`.")
        if "${" in str([value for key, value in values.items() if key in ("base_url", "model", "deployment")]):
            raise ApievalError(f"{self.path}: [models.{found}] may use ${{NAME}} only in `headers`. Write it out.")
        paths = [*PATHS, *(["benchmark"] if Path(str(values.get("benchmark", ""))).suffix else [])]
        located = (key for key in paths if isinstance(values.get(key), str))
        return values | {key: str(self.path.parent / Path(values[key]).expanduser()) for key in located}

    def _spelt_plainly(self, table: Json) -> Json:
        plain = {key.strip().lstrip("-").lower().replace("-", "_"): value for key, value in table.items()}
        if len(plain) < len(table):
            raise ApievalError(f"{self.path} gives one setting in two spellings. Keep one.")
        return plain
