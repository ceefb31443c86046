"""The files of a corpus, of which there may be millions: a few dozen bytes each, and a few in all in a checkpoint."""

import os
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline._columns.keys import MASK, fold_each
from feedline._storage.access import Access
from feedline._storage.files import File, is_url, look_up

_LOOKED_UP_AT_ONCE = 10_000


def _name(path: bytes) -> bytes:
    """Without its folder, so that data may move, and without a query, which may be a secret."""
    return (path.partition(b"?")[0] if path.startswith(b"http") else path).rpartition(b"/")[2]


class FileList:
    def __init__(self, paths: Sequence[bytes], described: Mapping[bytes, Mapping[str, Any]], access: Access) -> None:
        """`described` has what a listing has told of URLs, which saves a request for each."""
        self._access, self.sizes = access, np.empty(len(paths), np.int64)
        blocks, lengths = [], np.zeros(len(paths) + 1, np.int64)
        for start in range(0, len(paths), _LOOKED_UP_AT_ONCE):
            some = paths[start : start + _LOOKED_UP_AT_ONCE]
            sizes, stamps = zip(*self._sizes_and_stamps(some, described), strict=True)
            entries = [b"%b\0%b" % (path, stamp.encode()) for path, stamp in zip(some, stamps, strict=True)]
            blocks.append(b"".join(entries))
            self.sizes[start : start + len(some)] = sizes
            lengths[start + 1 : start + 1 + len(some)] = list(map(len, entries))
        self._entries = np.frombuffer(b"".join(blocks), np.uint8)  # worker processes share arrays
        self._borders = np.cumsum(lengths)
        names = np.fromiter(map(zlib.crc32, map(_name, paths)), np.uint64, len(paths))
        self._hashes = fold_each(0, fold_each(1, names) + self.sizes.astype(np.uint64))
        self._sums = int(self._hashes.sum()), int((self._hashes * np.arange(len(paths), dtype=np.uint64)).sum())

    def _sizes_and_stamps(self, paths: Sequence[bytes], described: Mapping[bytes, Any]) -> list[tuple[int, str]]:
        """A listing's times are more exact than a file's own, so of its details only the ETag can be compared later."""
        known = {path: about for path in paths if (about := described.get(path)) and about.get("size") is not None}
        files = iter(look_up([os.fsdecode(path) for path in paths if path not in known], self._access))
        return [
            (about["size"], str(about.get("ETag", ""))) if (about := known.get(path)) else next(files)[1:3]
            for path in paths
        ]

    def __len__(self) -> int:
        return len(self.sizes)

    def _entry(self, number: int) -> list[bytes]:
        return self._entries[self._borders[number] : self._borders[number + 1]].tobytes().split(b"\0")

    def path(self, number: int) -> str:
        return os.fsdecode(self._entry(number)[0])

    def file(self, number: int) -> File:
        """As it was listed."""
        path, size, stamp = self.path(number), int(self.sizes[number]), self._entry(number)[1].decode()
        if stamp and is_url(path):  # each read checks it, so a request is saved
            return File(path, size, stamp, None, self._access)
        (file,) = look_up([path], self._access)
        if file.size != size or stamp not in ("", file.stamp):
            raise file.changed()
        return file

    def name(self, number: int) -> str:
        return os.fsdecode(_name(self._entry(number)[0]))

    def summary(self) -> dict[str, Any]:
        """The second sum weighs each file by its number, so that the two can locate a difference."""
        ends = {"first": self.name(0), "last": self.name(len(self) - 1)}
        return {
            "files": len(self),
            "bytes": int(self.sizes.sum()),
            **ends,
            "sums": "{:016x} {:016x}".format(*self._sums),
        }

    def difference_from(self, saved: Mapping[str, Any]) -> str | None:
        if all(saved.get(name) == value for name, value in self.summary().items()):
            return None
        theirs = "{files} files of {bytes:,} bytes, from {first} to {last}"
        try:
            culprit = self._culprit(saved["files"], *(int(number, 16) for number in saved["sums"].split()))
            both = f"it has {theirs.format_map(saved)}, and this dataset has {theirs.format_map(self.summary())}"
        except (KeyError, TypeError, ValueError, AttributeError):
            return "the checkpoint is damaged: its list of files cannot be read"
        return f"the checkpoint is of other files: {culprit}; {both}"

    def _culprit(self, count: int, plain: int, weighted: int) -> str:
        hashes, (our_plain, our_weighted), added = self._hashes, self._sums, len(self) - count
        gap, weighted_gap = np.uint64((plain - our_plain) & MASK), np.uint64((weighted - our_weighted) & MASK)
        places, after = (
            np.arange(len(self) + 1, dtype=np.uint64),
            np.append(np.cumsum(hashes[::-1])[::-1], np.uint64(0)),
        )
        if added > 0 and len(at := np.flatnonzero(after[added:] - after[:-added] == gap)):
            return f"{self.path(at[0])} is new" + f", as are the {added - 1} after it" * (added > 1)
        if added == -1 and len(at := np.flatnonzero(places * gap + after == weighted_gap)):
            return "a file is gone " + (f"after {self.path(at[0] - 1)}" if at[0] else f"before {self.path(0)}")
        if not added and gap and len(at := np.flatnonzero(places[:-1] * gap == weighted_gap)):
            return f"{self.path(at[0])} has another name or size"
        return "they are in another order" if not added and not gap else "several differ"
