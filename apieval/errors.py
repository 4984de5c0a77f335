"""Errors that a user can mend. Each message says what is wrong and what to do next."""


class ApievalError(Exception):
    """Bad usage, data, settings or credentials."""


class ReplayMiss(ApievalError):
    """A replay met a request that its cassette does not hold."""


class DownloadFailed(ApievalError):
    """A video could not be fetched in mid-run, which says nothing of the video."""


class MediaError(Exception):
    """One video cannot be shown. Only its own questions fail."""


def first_of(error: BaseException) -> BaseException:
    """Tasks that fail together raise a group, and its first error says enough."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def in_words(error: OSError | MemoryError) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory. Free some, or give the command less to do at once, and run it again."
    return f"{error.filename or 'A file'}: {error.strerror or error}. Fix that, and run the same command again."
