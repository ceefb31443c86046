"""Reading a whole file, with errors that name it."""

import os
import stat

from feedline.errors import DataError

MAX_FILE_BYTES = 1 << 30


def read_whole(path: str, record: int | None = None, name: str | None = None) -> bytes:
    """`name` is what to call the file in an error, if that is more than its path."""
    try:
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_FILE_BYTES:
            with open(path, "rb") as file:
                return file.read()
    except OSError as error:
        raise DataError(f"cannot read {name or path}: {error.strerror}", path=path, record=record) from error
    too_large = f"its {status.st_size:,} bytes are over the limit of {MAX_FILE_BYTES:,}"
    problem = too_large if stat.S_ISREG(status.st_mode) else "it is not a regular file"
    raise DataError(f"cannot read {name or path}: {problem}", path=path, record=record)
