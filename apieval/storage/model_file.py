"""For the batch jobs, until they are given their access."""

from apieval.settings.model_file import ModelFile as ModelFile
