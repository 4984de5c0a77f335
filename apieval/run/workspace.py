"""Where a run keeps things: its folder, the response cache and the prepared videos."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

from apieval.client.model import Model
from apieval.core.config import RunConfig
from apieval.core.records import RunRecord
from apieval.errors import ApievalError
from apieval.media.store.videos import Videos
from apieval.run.record import default_folder
from apieval.settings.fields import Settings
from apieval.storage import cassette, run_folder
from apieval.storage.cache import ResponseCache, cache_folder


class Workspace:
    """A new run's folder is made only by `claim`, so a command that is refused leaves nothing behind."""

    def __init__(self, settings: Settings, out: Path, shared: Path, videos: Videos, held: ExitStack) -> None:
        self.out, self._shared, self._private, self._held = out, shared, settings.no_cache, held
        self._locked = out.exists() and not settings.dry_run
        if self._locked:
            held.enter_context(run_folder.sole_writer(out))
        self.earlier: RunRecord | None = run_folder.read_record(out)
        self.videos = videos

    def cache_of(self, model: Model) -> ResponseCache:
        return ResponseCache(self.out / "cache" if self._private or model.weights_unknown else self._shared)

    def claim(self) -> None:
        if not self._locked:
            self._held.enter_context(run_folder.sole_writer(self.out))
        if run_folder.read_record(self.out) != self.earlier:
            raise ApievalError(f"Another apieval has just written to {self.out}. Run the command again.")


@asynccontextmanager
async def open_workspace(settings: Settings, config: RunConfig, root: Path) -> AsyncIterator[Workspace]:
    """`root` holds the default folder."""
    with ExitStack() as held:
        scratch = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="apieval-")))
        if settings.out or not settings.replay:
            out = settings.out or default_folder(settings, config, root)
        else:
            out = scratch / "run" if settings.dry_run else Path(tempfile.mkdtemp(prefix="apieval-replay-"))
        _check_paths(out, settings)
        shared = scratch if settings.no_cache or settings.replay else cache_folder(settings.cache_dir)
        async with Videos.open(shared, settings.decode_timeout, settings.frame_dir, settings.frame_store_gb) as videos:
            yield Workspace(settings, out, shared, videos, held)


def _check_paths(out: Path, settings: Settings) -> None:
    if out.is_file():
        raise ApievalError(f"--out {out} is a file. Give a folder.")
    if (out / run_folder.LEDGER).exists() and not (out / run_folder.RECORD).exists():
        raise ApievalError(f"{out} has a ledger but no {run_folder.RECORD}. Restore that, or give another --out.")
    if settings.record:
        cassette.require_writable(settings.record)
