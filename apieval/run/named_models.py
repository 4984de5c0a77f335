"""Models that a configuration file names."""

from apieval.core.settings import Settings


def expanded(settings: Settings) -> Settings:
    return settings
