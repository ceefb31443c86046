"""`read_tokens`."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from feedline import _checks, _memory, _native
from feedline._budget import budget
from feedline._columns.columns import Column, Fields
from feedline._columns.digest import digest
from feedline._columns.joining import starts_of
from feedline._columns.keys import Indices
from feedline._columns.permutation import groups
from feedline._columns.sequences import Sequences
from feedline._readers.listing import Listing, PathsLike, for_each_path
from feedline._readers.tokens.documents import Documents, mapped
from feedline._readers.tokens.flat import FlatDocuments
from feedline._readers.tokens.megatron import MegatronDocuments
from feedline._storage.access import Access, StorageOptions
from feedline._storage.files import File, absolute, check_unchanged, look_up
from feedline._storage.folder import local_file
from feedline.dataset import Dataset
from feedline.errors import DataError
from feedline.source import BuiltInSource

_ENDINGS = (".bin", ".npy", ".idx")


class _Tokens(BuiltInSource):
    def __init__(self, names: list[list[str]], access: Access, dtype: np.dtype[Any] | None, eos: int | None) -> None:
        """`names` has each file of tokens, with its index if it has one."""
        self._names, self._access, self._dtype, self._eos = names, access, dtype, eos
        self._seen = look_up([name for pair in names for name in pair], access)
        opened = for_each_path(self._open, [pair[0] for pair in names])
        self._local, self._parts = [file for files, _ in opened for file in files], [part for _, part in opened]
        self._firsts = np.cumsum([0, *map(len, self._parts)])
        self._common = np.result_type(*{part.tokens.dtype for part in self._parts}).newbyteorder("=")
        if self._common.kind == "f" and any(part.tokens.dtype.kind != "f" for part in self._parts):
            raise ValueError("no integer type holds the tokens of all these files; read them apart, and use concat")

    def _open(self, number: int) -> tuple[list[File], Documents]:
        path, *index = names = self._names[number]
        files = [local_file(name, self._access) for name in names]
        memory = list(map(mapped, files, names))
        if index:
            part: Documents = MegatronDocuments(memory[0], memory[1], path, index[0])
        else:
            part = FlatDocuments(memory[0], files[0], path, self._dtype, self._eos)
        if self._dtype is not None and self._dtype != part.tokens.dtype:
            raise DataError(f"{names[-1]} says that its tokens are {part.tokens.dtype}, not {self._dtype}", path=path)
        return files, part

    def __reduce__(self) -> tuple[Any, ...]:
        return _Tokens, (self._names, self._access, self._dtype, self._eos), {"_seen": self._seen}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_unchanged(state["_seen"])

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def _label(self) -> str:
        return f"read_tokens({len(self._names)} files, {len(self)} documents)"

    def _path_of(self, record: int) -> str:
        return self._names[int(self._part_of(record))][0]

    def _name_record(self, record: int) -> str:
        return f"document {record - self._firsts[self._part_of(record)]} of {self._path_of(record)}"

    def _part_of(self, records: Any) -> Any:
        return np.searchsorted(self._firsts, records, "right") - 1

    def _fingerprint(self) -> str:
        return digest([[file.stamp for file in self._seen], str(self._common), self._eos])

    def _verify(self) -> None:
        check_unchanged(self._seen)

    def _columns(self, indices: Indices, origins: Indices) -> Column:
        """They are copied now, so that it is a worker that waits for the disk."""
        runs, lengths, starts = [], np.empty_like(indices), np.empty_like(indices)
        for number, rows in groups(self._part_of(indices)):
            firsts, counts, lengths[rows] = self._parts[number].runs(indices[rows] - self._firsts[number])
            runs.append((self._parts[number].tokens, firsts, counts, rows))
        budget.spend(int(lengths.sum()) * self._common.itemsize)
        flat, used = np.empty(lengths.sum(), self._common), 0
        for tokens, firsts, counts, rows in runs:
            starts[rows], out = used + starts_of(lengths[rows]), flat[used : (used := used + int(counts.sum()))]
            read = out if tokens.dtype == flat.dtype else np.empty(len(out), tokens.dtype)
            _native.gather_runs(_memory.bytes_of(tokens), tokens.itemsize, firsts, counts, _memory.bytes_of(read))
            if read is not out:
                out[...] = read
        return Fields(dict, {"input_ids": Sequences.of_runs(flat, starts, lengths)}, len(indices))


def _exists(path: str, access: Access) -> bool:
    with contextlib.suppress(FileNotFoundError):
        return bool(look_up([path], access))
    return False


def _files_named(path: str, access: Access) -> Iterator[list[str]]:
    """Megatron's users name a pair by what comes before its endings."""
    is_prefix = not path.endswith(_ENDINGS) and _exists(f"{absolute(path)}.idx", access)
    listing = Listing(f"{path}.idx" if is_prefix else path, access)
    searched, names = set(map(os.fsdecode, listing.searched)), listing.names()
    if any(name.endswith(_ENDINGS) for name in names):  # a tokenizer's files often lie beside them
        names = [name for name in names if name.endswith(_ENDINGS) or name not in searched]
    for stem, ending in dict.fromkeys((name[:-4], name[-4:].replace(".idx", ".bin")) for name in names):
        is_pair = ending == ".bin" and _exists(f"{stem}.idx", access)
        if is_pair and not _exists(f"{stem}.bin", access):
            raise DataError(f"the index {stem}.idx has no .bin beside it", path=f"{stem}.idx")
        yield [stem + ending, f"{stem}.idx"] if is_pair else [stem + ending]


def read_tokens(
    paths: PathsLike, *, dtype: DTypeLike | None = None, eos: int | None = None, storage_options: StorageOptions = None
) -> Dataset:
    """The field `input_ids` of each document in files of tokens, in the files' own type. The files are mapped.

    Args:
        paths: Files, folders, globs or URLs. A `.bin` with an `.idx` beside it is Megatron's, and may be named by
            either or by their prefix. Any other is flat: bare tokens, `.npy`, or llm.c's.
        dtype: The type of bare tokens, such as `"uint16"`. A file that tells its own must agree.
        eos: The token after which a flat file is cut into documents. Without it, the rows of a matrix are.
        storage_options: For URLs, which are first copied to the cache folder.

    Example:
        >>> np.array([5, 6, 0, 7, 0], np.uint16).tofile("tokens.bin")
        >>> [row["input_ids"].tolist() for row in fl.read_tokens("tokens.bin", dtype="uint16", eos=0)]
        [[5, 6, 0], [7, 0]]
    """
    kind, access = None if dtype is None else np.dtype(dtype), Access(storage_options)
    if kind is not None and kind.kind not in "iu":
        raise ValueError(f"dtype must be a type of integers, not {kind}")
    given = list(map(os.fsdecode, [paths] if isinstance(paths, str | os.PathLike) else paths))
    if not given:
        raise ValueError("the list of paths is empty")
    names, by_index = [], {absolute(path) for path in given if path.endswith(".idx")}
    for path in given:  # a pair that is named by both its files is read once
        names += [pair for pair in _files_named(path, access) if absolute(path) != pair[0] or pair[-1] not in by_index]
    return Dataset(_Tokens(names, access, kind, None if eos is None else _checks.integer("eos", eos)))
