"""Writes docs/flags.md from the program. Run it from the repository's root: python -m scripts.write_flags"""

import re
from pathlib import Path

from apieval.cli.main import COMMANDS, build_app

PAGE = Path(__file__).parents[1] / "docs/flags.md"
HEAD = "# Commands and flags\n\nGenerated from the program by `python -m scripts.write_flags`.\n\n"
SHARING = {
    "doctor": "It takes the flags of `run`.",
    "probe": "It also takes the flags of `run`, except those for a single run.",
}


def page():
    parts = re.split(r"^(?=## )", build_app().generate_docs(), flags=re.MULTILINE)
    sections = {part.split()[2]: part for part in parts if part.startswith("## apieval ")}
    # cyclopts puts this script's own name into the usage of nested commands.
    sections["data"] = re.sub(r"(?m)^(apieval data \w+) .*\[OPTIONS\]", r"\1 [OPTIONS]", sections["data"])
    of_run = set(sections["run"].splitlines())
    for name, note in SHARING.items():
        own = [line for line in sections[name].splitlines() if not (line.startswith("*") and line in of_run)]
        sections[name] = re.sub(r"\n{3,}", "\n\n", "\n".join(own) + "\n") + f"{note}\n\n"
    return (HEAD + "".join(sections[name] for commands in COMMANDS.values() for name in commands)).rstrip() + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
