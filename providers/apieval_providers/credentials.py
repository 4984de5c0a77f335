"""Finding keys and header values, and keeping them out of whatever is printed or stored."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from apieval_providers.contract import Unsupported

# Shorter keys are placeholders such as "EMPTY", and masking those would garble replies.
_SHORTEST_SECRET = 8
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SCHEME = re.compile(r"^(bearer|basic|token) +", re.IGNORECASE)
_SECRET_NAME = re.compile(
    r"(^|api|access|secret|private|subscription|virtual|master|auth)[_-]?key$|secret|passw(or)?d|credential"
    r"|(^|api|access|auth|bearer|session|refresh|\bid|_ad|hf|user)[_-]?token$|(^|[_-])auth(orization)?$|cookie",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(r"\b(sk-|AIza|hf_|gsk_|xai-)[\w-]{16,}|^Bearer \S{8,}$|://[^/\s:]+:[^/\s@]+@")
_fallback: ContextVar[Callable[[], Mapping[str, str]]] = ContextVar("fallback", default=dict)


@contextmanager
def falling_back_on(values: Callable[[], Mapping[str, str]]) -> Iterator[None]:
    """Where to look for a key or a header's value that the environment lacks. No address is ever read from there."""
    token = _fallback.set(values)
    try:
        yield
    finally:
        _fallback.reset(token)


def _first_set(variables: Sequence[str]) -> tuple[str, str]:
    for source in (lambda: os.environ, _fallback.get()):
        for variable in variables:
            if value := source().get(variable, "").strip():
                return variable, value
    return "", ""


def find_key(variables: Sequence[str]) -> str:
    variable, key = _first_set(variables)
    if not re.fullmatch(r"[!-~]*", key):
        raise Unsupported(f"{variable} holds a space or a character that no key has. Copy the key again.")
    return key


def refuse_secret_address(url: str) -> None:
    """An address is recorded, and printed in messages."""
    if "@" in url or "?" in url:
        raise Unsupported("--base-url may hold no password or query. Put the key in its environment variable.")


def refuse_secrets(value: object, name: str = "") -> None:
    """--extra-body is recorded, and printed in reports and tables."""
    if isinstance(value, dict):
        for inner, item in value.items():
            refuse_secrets(item, str(inner))
    elif isinstance(value, list):
        for item in value:
            refuse_secrets(item, name)
    elif isinstance(value, str) and len(value) >= _SHORTEST_SECRET:
        of_the_environment = any(value == text and _SECRET_NAME.search(n) for n, text in os.environ.items())
        if _SECRET_NAME.search(name) or _SECRET_VALUE.search(value) or of_the_environment:
            raise Unsupported(
                f"--extra-body holds a secret in `{name}`, and it is recorded with the run. Put the key in the "
                "provider's variable, name another with --key-env, or use `headers` in apieval.toml."
            )


class Secrets:
    """`headers` are the user's own, with each ${NAME} filled in."""

    def __init__(self, key: str = "", headers: Mapping[str, str] | None = None, model: str = "") -> None:
        self._labels: dict[str, str] = {}
        self.headers = {name: self._filled(name, value) for name, value in (headers or {}).items()}
        if len(key) >= _SHORTEST_SECRET:
            self._labels[key] = "[key]"
        # A plain word that stands in the file, such as a team's name, may be a model's answer as well.
        words = {model, *(value for value in (headers or {}).values() if value.isalpha())}
        self._longest_first = sorted(self._labels, key=len, reverse=True)
        self._distinct = [text for text in self._longest_first if len(text) >= _SHORTEST_SECRET and text not in words]

    def _filled(self, name: str, written: str) -> str:
        def look_up(found: re.Match[str]) -> str:
            if not (value := _first_set([found[1]])[1]):
                raise Unsupported(f"The header {name} needs the variable {found[1]}. Set it.")
            self._labels[value] = "[header]"
            return value

        value = _VARIABLE.sub(look_up, written).strip()
        if not re.fullmatch(r"[ -~]+", value):
            raise Unsupported(f"The header {name} is empty, or holds a line break or a character outside ASCII.")
        self._labels |= dict.fromkeys([value, _SCHEME.sub("", value)], "[header]")
        return value

    def out_of_body(self, text: str) -> str:
        """A response without the secrets, however JSON spells them."""
        for secret in self._distinct:
            escaped = json.dumps(secret)[1:-1]
            for spelling in (escaped.replace("/", "\\/"), escaped, secret):
                text = text.replace(spelling, self._labels[secret])
        return text

    def out_of_message(self, text: str) -> str:
        """Nothing is scored from an error's words, so here short values go too."""
        text = self.out_of_body(text)
        for secret in self._longest_first:
            text = re.sub(rf"(?<![\w\[]){re.escape(secret)}(?!\w)", self._labels[secret], text)
        return text
