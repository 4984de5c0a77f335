"""pyproject.toml against what the source imports."""

import ast
import re
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
OURS = {"apieval": ROOT / "apieval", "apieval_providers": ROOT / "providers" / "apieval_providers"}
OTHER_NAMES = {"PIL": "pillow", "dotenv": "python-dotenv", "google.oauth2": "google-auth"}


def by_name(requirements):
    return {re.match(r"[\w-]+", requirement)[0]: requirement for requirement in requirements}


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def package_of(module):
    parts = module.split(".")
    # Several packages share the name `google`.
    name = ".".join(parts[:2]) if parts[0] == "google" else parts[0]
    return OTHER_NAMES.get(name, re.sub("[._]", "-", name))


def test_every_imported_package_is_declared():
    imported = {
        (package_of(module), path.name)
        for folder in OURS.values()
        for path in folder.rglob("*.py")
        for module in imported_modules(path)
        if module.partition(".")[0] not in {*OURS, *sys.stdlib_module_names}
    }
    declared = by_name(PROJECT["dependencies"])
    # Only pytest loads its plugin, and only `apieval plot` draws.
    optional = {("pytest", "pytest_plugin.py"), ("matplotlib", "figures.py")}
    assert {found for found in imported if found[0] not in declared} == optional
    assert "matplotlib" in by_name(PROJECT["optional-dependencies"]["plot"])


def test_new_prices_are_not_shut_out():
    assert re.fullmatch(r"genai-prices>=[\d.]+", by_name(PROJECT["dependencies"])["genai-prices"])
