"""The exceptions that are feedline's own."""

from feedline._secrets import without_secrets

__all__ = ["DataError", "StateError"]


# Both, so that handlers written for CNTK, which raised RuntimeError, still catch it.
class DataError(ValueError, RuntimeError):
    """Bad data. `path` is the file and `record` the number of the record, from 0, where they are known."""

    def __init__(self, message: str, *, path: str | None = None, record: int | None = None) -> None:
        super().__init__(without_secrets(message) if isinstance(message, str) else message)
        self.path = path
        self.record = record


class StateError(ValueError):
    """A checkpoint that does not fit the dataset."""
