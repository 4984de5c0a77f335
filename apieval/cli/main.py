"""The `apieval` command. Each subcommand is imported only when it is called."""

import errno
import gc
import io
import os
import re
import sys
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

from cyclopts import App, CycloptsError, Group, Parameter, UnknownOptionError, UnusedCliTokensError

from apieval.core.fields import COMMON, HEADINGS
from apieval.errors import ApievalError, first_of, in_words
from apieval.files import read_text
from apieval.version import __version__
from apieval_providers.credentials import falling_back_on

OK, BAD_INPUT, INCOMPLETE, INTERRUPTED = 0, 2, 3, 130
WORSE = 4
COMMANDS = {
    "Start here": {
        "demo": "Run a small real model on the bundled questions. It needs no key.",
        "run": "Ask a model a benchmark's questions, and score it.",
        "score": "Score a run again from its folder.",
        "benchmarks": "List the benchmarks, and whether their data is here.",
        "data": "Fetch or check a benchmark's data.",
        "doctor": "Check that a model gets what a run would send.",
    },
    "Findings": {
        "compare": "Test the difference between two runs.",
        "probe": "See whether a score rests on time.",
        "sweep": "Run a list or grid of settings under one cap.",
        "table": "Make a paper's table of models and benchmarks.",
        "plot": "Draw tasks, cost, probes or a curve over checkpoints.",
        "report": "Write runs up as one HTML file.",
        "verify": "Check a run against your own copy of the data.",
        "submission": "Write the file that a benchmark's authors or server take.",
    },
    "Upkeep": {
        "ls": "List runs.",
        "show": "Show one question of a run, and save its frames and request.",
        "status": "Show where a run stands.",
        "cancel": "Cancel a run's batch jobs.",
        "merge": "Join the shards of a run.",
        "cache": "Show the cache's size, or prune it.",
        "completion": "Print the Tab completion script for a shell.",
    },
}
# A command that is not here has a module of its own name.
_MODULES = {
    **dict.fromkeys(["run", "probe", "sweep", "doctor"], "ask"),
    **dict.fromkeys(["ls", "status", "cancel", "merge", "cache"], "upkeep"),
    "compare": "score",
    "benchmarks": "data",
    "completion": "main",
    **dict.fromkeys(["table", "plot", "report", "submission"], "publish"),
}
_ALL_FLAGS = "`apieval run --help-all` lists every flag of a run."
DOTENV = Path(".env")
LARGEST_BYTES = 2**20
_ADDRESS = re.compile(r"(OPENAI|ANTHROPIC|GOOGLE|AZURE_OPENAI)_\w*(BASE_URL|ENDPOINT|USE_VERTEXAI|USE_ENTERPRISE)")


def build_app(unlisted: Collection[str] = ()) -> App:
    """`unlisted` are the headings of flags that --help leaves out."""
    app = App(
        name="apieval",
        help="Evaluate video-language models through their APIs, under a cost cap.",
        version=__version__,
        help_format="plaintext",
        help_formatter=partial(_print_panel, unlisted) if unlisted else None,
        help_epilogue=_ALL_FLAGS if unlisted else None,
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
        group_commands=Group("Options", sort_key=len(COMMANDS)),
    )
    for place, (title, commands) in enumerate(COMMANDS.items()):
        group = Group(title, sort_key=place)
        for order, (name, summary) in enumerate(commands.items()):
            app.command(
                f"apieval.cli.{_MODULES.get(name, name)}:{name}", name=name, help=summary, group=group, sort_key=order
            )
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    # Commands load thousands of rows and keep them, so collecting every 700 objects is wasted work.
    gc.set_threshold(50_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # As stderr does, in a locale that lacks a character of a task's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # The file is read only if a key is missing, and then only once.
        with falling_back_on(cache(read_dotenv)):
            return int(build_app(_unlisted(words))(_spelt_out(words), print_error=False, exit_on_error=False) or OK)
    except (KeyboardInterrupt, CycloptsError, ApievalError, OSError, MemoryError, BaseExceptionGroup) as error:
        return _explain(error, words)


def _unlisted(words: list[str]) -> tuple[str, ...]:
    """Most people need few of a run's flags. `probe` and `doctor` take them too, and list only their own."""
    command = next((word for word in words if word != "help"), None)
    if "--help-all" in words or command not in ("run", "probe", "doctor"):
        return ()
    return HEADINGS if command == "run" else (*HEADINGS, COMMON)


def _print_panel(unlisted: Collection[str], console: Any, options: Any, panel: Any) -> None:
    from cyclopts.help import DefaultFormatter

    if panel.title not in unlisted:
        DefaultFormatter()(console, options, panel)


def _spelt_out(words: list[str]) -> list[str]:
    """The short forms that people type: `help run` and `--serve vllm`. `_unlisted` has seen --help-all."""
    if words[:1] == ["help"]:
        words = [*words[1:], "--help"]
    spelt = []
    for word, following in zip(words, [*words[1:], "--"], strict=False):
        spelt.append("--help" if word == "--help-all" else word)
        if word == "--serve" and not following.startswith("-"):
            spelt.append("--server")
    return spelt


def _explain(error: BaseException, words: list[str]) -> int:
    from apieval.cli.terminal import complain

    error = first_of(error)
    if isinstance(error, KeyboardInterrupt):
        complain("Interrupted.")
        return INTERRUPTED
    if isinstance(error, BrokenPipeError):
        # Whoever was reading has had enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return OK
    if isinstance(error, OSError | MemoryError):
        complain(in_words(error))
        out_of_room = isinstance(error, MemoryError) or error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        return INCOMPLETE if out_of_room else BAD_INPUT
    if isinstance(error, CycloptsError):
        error.verbose = False
        known = words[:1] if any(words[0] in commands for commands in COMMANDS.values()) else []
        stray = error.unused_tokens if isinstance(error, UnusedCliTokensError) else None
        said = f"No flag says what `{' '.join(stray)}` is. Quote a value that has spaces." if stray else str(error)
        if isinstance(error, UnknownOptionError):
            said = _unknown_flag(error, words[0])
        if (
            stray
            and words[0] in ("score", "status", "cancel", "submission", "verify")
            and all(Path(word).is_dir() for word in stray)
        ):
            said = f"`apieval {words[0]}` takes one run. `apieval compare` takes two, and `apieval report` any number."
        complain(f"{said}\nSee: {' '.join(['apieval', *known, '--help'])}")
    elif isinstance(error, ApievalError):
        complain(str(error))
    else:
        raise error
    return BAD_INPUT


def _unknown_flag(error: UnknownOptionError, command: str) -> str:
    """The nearest spelling is offered only for a slip of the hand, since it may mean something else altogether."""
    from apieval.core.field_checks import NEAR_MISS

    typed = (error.token.keyword or error.token.value).partition("=")[0]
    known = [name for argument in error.argument_collection for name in argument.names]
    if close := get_close_matches(typed, known, 1, NEAR_MISS):
        return f"`apieval {command}` has no {typed}. Did you mean {close[0]}?"
    extra = " To add a field to each request, use --extra-body." if "--extra-body" in known else ""
    return f"`apieval {command}` has no {typed}.{extra}"


def completion(shell: Literal["bash", "zsh", "fish"], /) -> int:
    """Print the script that completes apieval's commands and flags when you press Tab.

    For bash, add this line to ~/.bashrc: source <(apieval completion bash)

    Args:
        shell: Your shell.
    """
    print(build_app().generate_completion(prog_name="apieval", shell=shell))
    return OK


def read_dotenv() -> dict[str, str]:
    """The working folder's .env file. It is never put into the environment, where it could change an address."""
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
