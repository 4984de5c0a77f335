import asyncio
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from apieval.cli.main import OK
from apieval.cli.terminal import show
from apieval.client.batch.remote import abandon_all, cancel_all
from apieval.storage.run_folder import Run
from apieval.text import plural


def cancel(
    run: Path,
    /,
    *,
    abandon: Annotated[bool, Parameter(show_default=False)] = False,
    base_url: str | None = None,
    key_env: str | None = None,
    config: Path | None = None,
) -> int:
    """Cancel a run's batch jobs. What they have done so far is still billed, and can be collected.

    Args:
        run: The run's folder.
        abandon: Give up jobs whose results cannot be had, without asking the provider. They count at their worst cost.
        base_url: The run's address, if that is neither the provider's own nor on this machine.
        key_env: The variable with the key, if the run named one.
        config: The file that names the run's model, if that is not apieval.toml.
    """
    access = {"base_url": base_url, "key_env": key_env, "config": config}
    given = {name: value for name, value in access.items() if value}
    if abandon:
        show(f"Gave up {plural(abandon_all(Run(run)), 'job')}. The run's own command asks their questions again.")
    elif count := asyncio.run(cancel_all(Run(run), given)):
        show(f"Cancelled {plural(count, 'job')}. To collect what they had done and send nothing new,")
        show("run the run's own command with --max-cost 0.")
    else:
        show("This run has no batch job that is still running.")
    return OK
