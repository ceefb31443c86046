"""The height and width of image files, from their headers."""

import numpy as np

from feedline import _native
from feedline._columns.keys import Indices
from feedline._columns.paths import PathList
from feedline._storage.faults import is_machine_fault
from feedline._storage.files import is_url, read_each
from feedline.image import _pillow

_HEADER_BYTES = 1 << 14  # enough for most images; the others are fetched whole
_FETCHED_AT_ONCE = 256


def sizes_of_files(paths: PathList, indices: Indices, upright: bool) -> Indices:
    """A row for each, of zeros where the file cannot be read or is no image. `upright` is as `exif` in `decode`."""
    sizes = np.zeros((len(indices), 2), np.int64)
    if not paths.has_urls:
        chosen = np.ascontiguousarray(indices)
        sizes = _native.picture_sizes_in_files(paths.prefix, paths.names, paths.ends, chosen, upright).reshape(-1, 2)
    unknown = np.flatnonzero(sizes[:, 0] == 0)
    for start in range(0, len(unknown), _FETCHED_AT_ONCE):
        rows = unknown[start : start + _FETCHED_AT_ONCE]
        if paths.has_urls:
            sizes[rows] = _native_sizes(_starts_of([paths[index] for index in indices[rows]], paths), upright)
            rows = rows[sizes[rows, 0] == 0]
        # Local files are held one at a time, since nothing is gained by more.
        for some in [rows] if paths.has_urls else rows[:, None]:
            contents = read_each([paths[index] for index in indices[some]], [None] * len(some), paths.access)
            for error in contents:
                if isinstance(error, OSError) and is_machine_fault(error):
                    raise error
            sizes[some] = sizes_of_contents(contents, upright)
    return sizes


def sizes_of_contents(contents: list[bytes | OSError], upright: bool) -> Indices:
    sizes = _native_sizes(contents, upright)
    for row in np.flatnonzero(sizes[:, 0] == 0):
        if isinstance(data := contents[row], bytes):
            sizes[row] = _pillow.size_in_header(data, upright)
    return sizes


def _starts_of(names: list[str], paths: PathList) -> list[bytes | OSError]:
    from feedline._storage import remote

    spans = [remote.Span(name, 0, _HEADER_BYTES, None) for name in names if is_url(name)]
    fetched = iter(remote.fetch(spans, paths.access) if spans else ())
    return [next(fetched) if is_url(name) else b"" for name in names]


def _native_sizes(contents: list[bytes | OSError], upright: bool) -> Indices:
    files = [data if isinstance(data, bytes) else b"" for data in contents]
    return _native.picture_sizes_in_bytes(files, upright).reshape(-1, 2)
