"""The working folder's .env file. It is never put into the environment, where it could change an address."""

import io
import os
import re
from pathlib import Path

from apieval.files import read_text

DOTENV = Path(".env")
LARGEST_BYTES = 2**20
_ADDRESS = re.compile(r"(OPENAI|ANTHROPIC|GOOGLE|AZURE_OPENAI)_\w*(BASE_URL|ENDPOINT|USE_VERTEXAI|USE_ENTERPRISE)")


def read_dotenv() -> dict[str, str]:
    # Some people give a virtual environment this name.
    if not DOTENV.is_file():
        return {}
    from dotenv import dotenv_values

    from apieval.cli.terminal import complain

    found = dotenv_values(stream=io.StringIO(read_text(DOTENV, LARGEST_BYTES)), interpolate=False)
    values = {name: value for name, value in found.items() if value}
    if ignored := [name for name in values if _ADDRESS.fullmatch(name) and name not in os.environ]:
        complain(f"{DOTENV} gives only keys and header values, so its {', '.join(ignored)} is not used.", "Warning")
    return values
