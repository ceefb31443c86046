"""Logs bad samples, and counts them."""

import logging
from collections.abc import Hashable

from feedline._columns.isolating import forget_frames
from feedline._secrets import without_secrets
from feedline.errors import DataError

_log = logging.getLogger("feedline")


class Tally:
    """Counts bad samples against a limit. One that comes again in a later repetition counts once."""

    def __init__(self, limit: int, owner: str = "skip_errors") -> None:
        self._limit, self._owner = limit, owner
        self._seen: set[Hashable] = set()

    def report(self, error: BaseException, sample: Hashable, action: str) -> None:
        sample = object() if sample is None else sample
        text = "; ".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])
        text = without_secrets(text)
        if sample not in self._seen and len(self._seen) == self._limit:
            path, record = (error.path, error.record) if isinstance(error, DataError) else (None, None)
            problem = f"there are more bad samples than the limit of {self._limit} that {self._owner} sets"
            raise DataError(f"{problem}. The last was {text}", path=path, record=record) from error
        self._seen.add(sample)
        _log.warning("%s a bad sample (%d of at most %d): %s", action, len(self._seen), self._limit, text)
        forget_frames(error)
