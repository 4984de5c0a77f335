"""Errors that a user can mend. Each message says what is wrong and what to do next."""


class ApievalError(Exception):
    """Bad usage, data, settings or credentials."""


class ReplayMiss(ApievalError):
    """A replay met a request that its cassette does not hold."""


class MediaError(Exception):
    """One video cannot be shown. Only its own questions fail."""
