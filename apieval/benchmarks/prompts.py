"""Prompt templates: ours, and a user's in their place."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from apieval.core.cells import BROKEN_CHARACTER, folded
from apieval.core.question import LETTERS, Question
from apieval.core.subtitles import SUBTITLES_FIELD
from apieval.errors import ApievalError
from apieval.files import parse_records, read_text, read_toml

LARGEST_FILE_BYTES = 2**20
_PLACEHOLDER = re.compile(r"(?<![\\\w])\{([^{}\n]+)\}|\{(question|options)\}")
_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z_\d]*")
# What every question has. Any other placeholder is a column.
_OWN_PLACEHOLDERS = {"question", "options", "count", "clips", "task", "subtitles"}


def read_templates(path: Path) -> dict[str, str]:
    """Templates by task name or glob. A file that is not TOML or JSON is one template for every task."""
    templates: object
    if path.suffix.lower() == ".toml":
        templates = read_toml(path)
    elif path.suffix.lower() == ".json":
        records = parse_records(read_text(path, LARGEST_FILE_BYTES), path)
        templates = records[0][1] if len(records) == 1 else None
    else:
        # An editor ends the last line of every file. All else is sent as it is written.
        templates = {"*": read_text(path, LARGEST_FILE_BYTES).removesuffix("\n")}
    if not (
        isinstance(templates, dict) and templates and all(isinstance(t, str) and t.strip() for t in templates.values())
    ):
        raise ApievalError(f'{path} must hold one template, or map task names to templates: action_count = "..."')
    for name, template in templates.items():
        if broken := BROKEN_CHARACTER.search(name + template):
            raise ApievalError(
                f"{path}: the template for {name!a} holds the broken character {broken[0]!a}. Remove it."
            )
    return {name.strip(): template for name, template in templates.items()}


def template_for(question: Question, defaults: Mapping[str, str], custom: Mapping[str, str]) -> str:
    matching = [pattern for pattern in custom if fnmatchcase(question.task.casefold(), pattern.casefold())]
    if not matching:
        return defaults[question.template]
    # The longest pattern is the most particular one.
    template = custom[max(matching, key=lambda pattern: len(pattern.replace("*", "")))]
    if name := left_out(template, defaults[question.template], question):
        raise ApievalError(
            f"The --prompt template for {question.task} has no {{{name}}}, so the model would not see the {name} of "
            f"{question.id}. Add {{{name}}} to it."
        )
    return template


def left_out(template: str, usual: str, question: Question) -> str | None:
    """The name of what the `usual` template shows of a question, and this one does not."""
    used = _placeholders(template)
    unused = _placeholders(usual) - used
    # A column may say what is asked. A sequence's question is always the order.
    is_said = used & question.fields.keys() - _OWN_PLACEHOLDERS or question.text in template
    if "question" in unused and not is_said and question.kind != "sequence":
        return "question"
    if "options" in unused and question.options:
        # The template or a column may spell them out.
        prompt = render(template, question)
        if not all(re.search(rf"(?<!\w){re.escape(option)}(?!\w)", prompt) for option in question.options):
            return "options"
    return None


@lru_cache(256)
def _placeholders(template: str) -> frozenset[str]:
    return frozenset(folded(found[1] or found[2]) for found in _PLACEHOLDER.finditer(template))


def places_subtitles(template: str) -> bool:
    return "subtitles" in _placeholders(template)


def render(template: str, question: Question, option_label: str = "(A)") -> str:
    own = [f"{label}:" for label in question.marking.get("labels", ())]
    labels = [*own, *(option_label.replace("A", letter) for letter in LETTERS[len(own) : len(question.options)])]
    values = {
        "question": question.text,
        "options": "\n".join(f"{label} {text}" for label, text in zip(labels, question.options, strict=False)),
        "count": str(len(question.gold) if isinstance(question.gold, list) else 1),
        "clips": str(len(question.segments)),
    }
    if any(segment.subtitles for segment in question.segments):
        values["subtitles"] = SUBTITLES_FIELD
    # A column named `count` or `options` must not change our own templates.
    return fill(template, {"task": question.task, "subtitles": "", **question.fields, **values})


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
