"""What the live runner and the batch runner both work with."""

from dataclasses import dataclass, replace

import anyio

from apieval.client.books import Books, recall
from apieval.client.budget import Budget
from apieval.client.uploads import Uploads
from apieval.core.settings import Settings
from apieval.files import Json
from apieval.media.layout import MediaOptions
from apieval.media.preparer import Prepared, Preparer
from apieval.run.forecast import input_tokens
from apieval.run.jobs import Call, PendingQuestion
from apieval.run.plan import follow
from apieval.text import usd
from apieval_providers.base import Provider
from apieval_providers.contract import Failure, FailureKind, Request, Tokens, Video

# Smaller bodies are made faster than a thread can be handed the work.
_SMALL_BODY_BYTES = 4_000_000


@dataclass
class Session:
    settings: Settings
    provider: Provider
    look: MediaOptions
    preparer: Preparer
    budget: Budget
    books: Books
    uploads: Uploads

    def __post_init__(self) -> None:
        # Making a body takes several times its size in memory, so large ones are made one at a time.
        self._one_large_body = anyio.CapacityLimiter(1)

    def finished_from_cache(self, job: PendingQuestion) -> bool:
        """Another question, or another run, may have brought the answers since the plan was made."""
        row = follow(job, self.books.steps, lambda _, call: recall(self.books.cache, self.provider, call))
        if row:
            self.books.finish(row)
        return row is not None

    def tokens(self, call: Call, media: Prepared) -> Tokens:
        return input_tokens(self.provider, call, media.sizes, media.record.get("seconds", 0) * self.look.audio)

    async def body(
        self, job: PendingQuestion, call: Call, media: Prepared, reused: bool = False
    ) -> tuple[bytes, str | None]:
        """With the address of the upload that it refers to, if any."""
        request = Request(call.text, None, job.output_limit, call.answer_format, reused)
        if "thinned_from" in media.record:
            self.books.warn(
                "thinned", "Some clips got fewer frames to fit a request. Rows say so in media.thinned_from."
            )
        if media.video and self.provider.needs_upload(media.size_bytes):
            video = await anyio.to_thread.run_sync(media.load)
            assert isinstance(video, Video)
            try:
                uri = await self.uploads.uri(job.shown, video)
            except Failure as failure:
                # The pacer knows nothing of uploads, so their rate limits are waited out by backing off.
                failure.kind = FailureKind.TRANSIENT if failure.kind is FailureKind.THROTTLED else failure.kind
                raise
            return self.provider.body(replace(request, media=replace(video, uri=uri))), uri

        def make() -> bytes:
            return self.provider.body(replace(request, media=media.load()))

        if media.size_bytes < _SMALL_BODY_BYTES:
            return make(), None
        return await anyio.to_thread.run_sync(make, limiter=self._one_large_body), None

    def settled(self) -> None:
        self.books.progress.spent_usd = self.budget.own.settled if self.budget.tariff.prices else None

    def retried(self) -> None:
        self.books.progress.retries += 1

    def stop_at_cap(self, needed_usd: float) -> None:
        cap, left = self.budget.cap or 0, max(0.0, self.budget.left or 0)
        need = f"The next request may cost up to {usd(needed_usd)}"
        if needed_usd > cap:
            advice = "Raise --max-cost, or lower --max-output-tokens."
            self.books.control.stop("cap", f"A cap of {usd(cap)} is too small for one request. {need}. {advice}")
        else:
            self.books.control.stop("cap", f"The cap of {usd(cap)} is reached. {need}, and {usd(left)} is left.")


def entry_facts(media: Json, cost_usd: float | None, latency_s: float | None, tier: str) -> Json:
    return {"media": media, "cost_usd": cost_usd, "latency_s": latency_s and round(latency_s, 3), "tier": tier}
