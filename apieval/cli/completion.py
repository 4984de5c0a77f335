from typing import Literal

from apieval.cli.main import OK, build_app


def completion(shell: Literal["bash", "zsh", "fish"], /) -> int:
    """Print the script that completes apieval's commands and flags when you press Tab.

    For bash, add this line to ~/.bashrc: source <(apieval completion bash)

    Args:
        shell: Your shell.
    """
    print(build_app().generate_completion(prog_name="apieval", shell=shell))
    return OK
