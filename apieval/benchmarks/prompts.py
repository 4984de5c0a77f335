"""Prompt templates: ours, and a user's in their place."""

import re
import tomllib
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from apieval.core.cells import BROKEN_CHARACTER, folded
from apieval.core.question import LETTERS, Question
from apieval.errors import ApievalError
from apieval.files import parse_records, read_text

LARGEST_FILE_BYTES = 2**20
_PLACEHOLDER = re.compile(r"(?<![\\\w])\{([^{}\n]+)\}|\{(question|options)\}")
_PLAIN_NAME = re.compile(r"[A-Za-z_]+")


def read_templates(path: Path) -> dict[str, str]:
    """Templates by task name or glob. A file that is not TOML or JSON is one template for every task."""
    text = read_text(path, LARGEST_FILE_BYTES)
    templates: object = {"*": text}
    if path.suffix.lower() == ".toml":
        try:
            templates = tomllib.loads(text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise ApievalError(f"{path} is not valid TOML: {error}") from None
    elif path.suffix.lower() == ".json":
        records = parse_records(text, path)
        templates = records[0][1] if len(records) == 1 else None
    if not (
        isinstance(templates, dict) and templates and all(isinstance(t, str) and t.strip() for t in templates.values())
    ):
        raise ApievalError(f'{path} must hold one template, or map task names to templates: action_count = "..."')
    for name, template in templates.items():
        if broken := BROKEN_CHARACTER.search(name + template):
            raise ApievalError(
                f"{path}: the template for {name!a} holds the broken character {broken[0]!a}. Remove it."
            )
    return {name.strip(): template.strip() for name, template in templates.items()}


def template_for(question: Question, defaults: Mapping[str, str], custom: Mapping[str, str]) -> str:
    matching = [pattern for pattern in custom if fnmatchcase(question.task.casefold(), pattern.casefold())]
    # The longest pattern is the most particular one.
    return (
        custom[max(matching, key=lambda pattern: len(pattern.replace("*", "")))]
        if matching
        else defaults[question.template]
    )


def render(template: str, question: Question) -> str:
    values = {
        "question": question.text,
        "options": "\n".join(f"({letter}) {text}" for letter, text in zip(LETTERS, question.options, strict=False)),
        "count": str(len(question.gold) if isinstance(question.gold, list) else 1),
        "clips": str(len(question.segments)),
    }
    # A column named `count` or `options` must not change our own templates.
    return fill(template, {"task": question.task, **question.fields, **values})


def fill(template: str, values: Mapping[str, str]) -> str:
    """In one pass, so that braces in a question stay as they are. So do those of JSON and of `\\boxed{X}`."""

    def value(match: re.Match[str]) -> str:
        name = folded(match[1] or match[2])
        if name not in values:
            if not _PLAIN_NAME.fullmatch(name):
                return match[0]
            known = ", ".join(f"{{{name}}}" for name in values)
            raise ApievalError(f"The prompt uses {match[0]}, which has no value here. It may use {known}.")
        return values[name]

    return _PLACEHOLDER.sub(value, template)
