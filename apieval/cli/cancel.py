import asyncio
from pathlib import Path

from apieval.cli.main import OK
from apieval.cli.terminal import show
from apieval.client.remote_jobs import cancel_all
from apieval.storage.run_folder import Run
from apieval.text import plural


def cancel(run: Path, /) -> int:
    """Cancel a run's batch jobs. What they have done so far is still billed, and can be collected.

    Args:
        run: The run's folder.
    """
    if count := asyncio.run(cancel_all(Run(run))):
        show(f"Cancelled {plural(count, 'job')}. To collect what they had done and send nothing new,")
        show("run the run's own command with --max-cost 0.")
    else:
        show("This run has no batch job that is still running.")
    return OK
