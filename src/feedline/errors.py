"""The exceptions that are feedline's own."""

from feedline._secrets import without_secrets

__all__ = ["DataError", "StateError"]


# Both, so that handlers written for CNTK, which raised RuntimeError, still catch it.
class DataError(ValueError, RuntimeError):
    """A file or a sample is bad. It is a `ValueError` and a `RuntimeError`, and `Dataset.skip_errors` can skip it.

    Args:
        message: What is wrong, and where.
        path: The file, where it is known. It is an attribute too.
        record: The number of the record, from 0, where it is known. It is an attribute too.

    Example:
        >>> try:
        ...     fl.from_sequence([b"no image"]).map(fl.image.decode())[0]
        ... except fl.DataError as error:
        ...     print(error.record)
        0
    """

    def __init__(self, message: str, *, path: str | None = None, record: int | None = None) -> None:
        super().__init__(without_secrets(message) if isinstance(message, str) else message)
        self.path = path
        self.record = record


class StateError(ValueError):
    """A checkpoint does not fit the dataset. It is a `ValueError`, and names the first difference.

    Example:
        >>> rows = fl.from_arrays(np.arange(8))
        >>> try:
        ...     rows.shuffle(seed=2).load_state_dict(rows.shuffle(seed=1).state_dict())
        ... except fl.StateError as error:
        ...     print("seed" in str(error))
        True
    """
