"""From a model's name in apieval.toml to its settings, for the run's own model and for the judge."""

from pathlib import Path

from apieval.errors import ApievalError
from apieval.settings.fields import Settings, rivals_of
from apieval.storage.model_file import DEFAULT, ModelFile
from apieval_providers import registry


def expanded(settings: Settings) -> Settings:
    """`settings` with the values of the model that they name, wherever the user gave none."""
    if settings.provider or not settings.model:
        return settings
    file = _model_file(settings.config)
    if file and file.find(settings.model):
        return _merged(settings, file, settings.model)
    # These two bring a provider of their own.
    if settings.like or settings.replay:
        return settings
    raise ApievalError(f"{_lacks(file, settings.model)} Say whom to ask with --provider, or name the model there.")


def judge_settings(settings: Settings) -> Settings:
    """Fresh settings for the model that `settings.judge` names."""
    settings = expanded(settings)
    assert settings.judge
    provider, _, model = (part.strip() for part in settings.judge.partition("/"))
    if model and provider.lower() in registry.names():
        judge = Settings(provider=provider, model=model)
        if judge.provider != settings.provider:
            return judge
        inherited = {"base_url", "key_env", "headers", *(["price"] if model == settings.model else [])}
        judge = judge.changed(**settings.model_dump(include=inherited, exclude_defaults=True))
        judge._named_in = settings._named_in
        return judge
    file = _model_file(settings.config)
    if file and file.find(settings.judge):
        return _merged(Settings(), file, settings.judge)
    raise ApievalError(
        f"--judge takes a named model, or PROVIDER/MODEL with one of {', '.join(registry.names())}. "
        + _lacks(file, settings.judge)
    )


def _model_file(given: Path | None) -> ModelFile | None:
    return ModelFile(given or DEFAULT) if given or DEFAULT.exists() else None


def _lacks(file: ModelFile | None, name: str) -> str:
    return file.lacks(name) if file else f"There is no {DEFAULT} here that could say what {name} is."


def _merged(settings: Settings, file: ModelFile, name: str) -> Settings:
    own = settings.model_dump(exclude_unset=True, exclude={"provider", "model"})
    values = {key: value for key, value in file.values(name).items() if key not in rivals_of(own)}
    try:
        merged = Settings(**values | own)
    except ApievalError as error:
        raise ApievalError(f"{file.path}, [models.{name}]: {error}") from None
    merged._named_in = None if "headers" in own else (file.path.absolute(), name)
    return merged
