"""What the readers of COCO and YOLO share."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._columns.columns import Column, Fields, as_column
from feedline._columns.digest import digest
from feedline._columns.joining import starts_of
from feedline._columns.keys import Indices
from feedline._columns.paths import PathList, Paths
from feedline._columns.sequences import Sequences
from feedline._readers.files import FileSource
from feedline._secrets import without_secrets
from feedline._storage.access import Access
from feedline.errors import DataError
from feedline.image._pictures import Pictures
from feedline.image._recipe import Decoding

# Gets each bad annotation. If it returns, that annotation is left out.
Report = Callable[[DataError], None]


def raise_error(error: DataError) -> None:
    raise error


def paths_below(folder: str, paths: list[bytes], access: Access) -> PathList:
    """Holds the folder's name once, if all lie in it."""
    prefix = os.fsencode(folder.rstrip("/") + "/")
    prefix = prefix if all(path.startswith(prefix) for path in paths) else b""
    return PathList([path[len(prefix) :] for path in paths], access, prefix)


class AnnotatedPictures(FileSource):
    """Each array of `objects` has a row for each object, and image after image has `counts` of them."""

    with_path = False

    def __init__(
        self,
        label: str,
        paths: PathList,
        decoding: Decoding,
        *,
        ids: NDArray[Any],
        sizes: Indices,
        counts: Indices,
        objects: Mapping[str, NDArray[Any]],
        classes: list[str],
    ) -> None:
        super().__init__(paths)
        self._text, self._decoding, self.classes = label, decoding, classes
        self.ids, self.sizes, self.objects = ids, sizes, objects
        self.firsts, self.counts = starts_of(counts), counts

    def _label(self) -> str:
        return without_secrets(self._text)

    def _files(self, indices: Indices) -> Paths:
        return Paths(self.paths, indices)

    def _more_columns(self, indices: Indices) -> dict[str, Column]:
        return {}

    def _columns(self, indices: Indices, origins: Indices) -> Column:
        firsts, counts = self.firsts[indices], self.counts[indices]
        columns: dict[str, Column] = {
            "image": Pictures.encoded(self._files(indices), origins, self._decoding),
            **{name: Sequences.of_runs(rows, firsts, counts) for name, rows in self.objects.items()},
            **self._more_columns(indices),
            "image_id": as_column(np.take(self.ids, indices)),
            "original_size": as_column(self.sizes[indices]),
        }
        if self.with_path:
            columns["path"] = Paths(self.paths, indices)
        return Fields(dict, columns, len(indices))

    def _fingerprint(self) -> str:
        return digest([super()._fingerprint(), self.ids, self.sizes, self.counts, dict(self.objects)])
