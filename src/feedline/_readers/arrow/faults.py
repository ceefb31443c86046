"""Arrow's errors, as those of the data."""

import contextlib
import re
from collections.abc import Iterator

import pyarrow as pa

from feedline._storage.faults import is_machine_fault
from feedline.errors import DataError

_LARGEST_BUFFER = 1 << 32
_HIGHEST_RATIO = 1 << 15  # zstd's, whose 4 bytes can stand for a block of 128 KiB


@contextlib.contextmanager
def reading(path: str, subject: str, size: int = _LARGEST_BUFFER) -> Iterator[None]:
    if getattr(pa.lib, "_py_extension_type_auto_load", False):  # before pyarrow 21
        raise RuntimeError(f"{path} could run code, since pyarrow.PyExtensionType.set_auto_load is on; turn it off")
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        asked = re.search(r"alloc of size (\d+) failed", str(error))
        if asked and int(asked[1]) > min(_LARGEST_BUFFER, size * _HIGHEST_RATIO):
            cause = pa.ArrowInvalid(f"a buffer claims {int(asked[1]):,} bytes")  # and no fault of the machine
            raise DataError(f"cannot read {subject}: {cause}", path=path) from cause
        if isinstance(error, FileNotFoundError | PermissionError) or is_machine_fault(error):
            raise
        raise DataError(f"cannot read {subject}: {str(error).strip()}", path=path) from error
