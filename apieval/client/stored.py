"""Finding the stored reply that serves a call."""

from collections.abc import Collection
from contextlib import suppress
from typing import Protocol

from apieval.client import checks
from apieval.client.model import Model
from apieval.core.call import Call, Step
from apieval.core.identity import cache_key
from apieval.core.rows import CacheEntry
from apieval.errors import ApievalError, ReplayMiss
from apieval.files import Json
from apieval.storage.cache import ResponseCache
from apieval_providers.contract import Failure


class Entries(Protocol):
    """The cache, or a cassette."""

    def get(self, fields: Json, question_id: str) -> CacheEntry | None: ...

    def limits(self, fields: Json) -> Collection[int]:
        """The output limits under which it may hold this model's replies."""


def recall(model: Model, store: Entries, call: Call) -> Step | None:
    """A reply that ended normally also serves a higher output limit."""
    asked = model.asked(call)
    fields = asked.key_fields(call)
    miss = None
    try:
        if step := _stored(asked, store, call, fields):
            return step
    except ReplayMiss as error:
        miss = error
    for limit in sorted((limit for limit in store.limits(fields) if limit < call.max_output_tokens), reverse=True):
        with suppress(ReplayMiss):
            step = _stored(asked, store, call._replace(max_output_tokens=limit), fields | {"max_output_tokens": limit})
            if step and serves_limit(step, call):
                return step
    if miss:
        raise miss
    return None


def serves_limit(step: Step, call: Call) -> bool:
    had, wanted = step.call.max_output_tokens, call.max_output_tokens
    return had == wanted or (had < wanted and step.reply.outcome != "truncated")


def is_stale(asked: Model, cache: ResponseCache, step: Step) -> bool:
    """Whether a stored step must be asked again."""
    then, now = step.entry.get("weights"), asked.reported_weights
    if then and now and then != now:
        return True
    return checks.is_spoiled(asked, step, cache.losses(asked.settings) if asked.provider.self_hosted else ())


def _stored(asked: Model, store: Entries, call: Call, fields: Json) -> Step | None:
    if not (entry := store.get(fields, call.question_id)):
        return None
    try:
        reply = asked.provider.read(entry["response"])
    except Failure as failure:
        if isinstance(store, ResponseCache):
            return None
        raise ApievalError(f"The recorded entry for {call.question_id} is {failure}. Record it again.") from None
    step = Step(call, cache_key(fields), entry, reply)
    if isinstance(store, ResponseCache):
        if is_stale(asked, store, step):
            return None
        entry["warnings"] = checks.stored_warnings(asked, entry, reply)
    return step
