"""The node that reads each lane's pieces."""

import abc
import dataclasses
import functools
import itertools
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np

from feedline._columns.chunk import Chunk, SeedContext, origins_of, record_keys
from feedline._columns.columns import Column
from feedline._columns.keys import Purpose, fold
from feedline._compile.pipeline import Pipeline
from feedline._ops.node import Binding, Node, Run, Stream
from feedline._ops.stream import Cursor, Failure, Item
from feedline._ops.traits import Traits
from feedline._readers.lanes.files import FileList
from feedline._readers.lanes.pieces import Deal, Piece, Pieces
from feedline._readers.lanes.sharing import Blocks, SharedFile
from feedline._readers.raw import RECORD_BITS, Damage, Parse
from feedline._readers.tables import warn_of
from feedline._storage.files import File
from feedline.dataset import Dataset
from feedline.errors import DataError, StateError

T = TypeVar("T")
MAX_FILES, MAX_FILE_BYTES = 1 << (62 - RECORD_BITS), 1 << RECORD_BITS
_UNEVEN = 0.1
_DEALS_KEPT = 4
_MOST_DAMAGED_SAMPLES = 16


class PieceReader(abc.ABC):
    """What a format tells the lanes."""

    name: str
    place_name: ClassVar[str]
    takes_empty_files: bool
    can_cut: bool
    grain = 0  # the most bytes that are known to go to one range together

    @property
    def is_batched(self) -> bool:
        """Whether it gains from parsing many rows in one call."""
        return False

    def parameters(self) -> dict[str, Any]:
        """What else the order depends on."""
        return {}

    @abc.abstractmethod
    def read(self, file: File, piece: Piece, first: int) -> Blocks:
        """The records that start in the piece's range; those before the place `first` may be left out."""

    @abc.abstractmethod
    def parse(self, raw: Any) -> Column: ...


def look_at_a_few(files: FileList, look: Callable[[int], T], has_records: Callable[[T], bool]) -> dict[int, T]:
    """The first, the middle, the last and the largest; and more while none has a record. Damage is left for later."""
    filled, found, errors = np.flatnonzero(files.sizes), dict[int, T](), dict[int, DataError]()
    usual = sorted({*filled[[0, len(filled) // 2, -1]].tolist(), int(files.sizes.argmax())}) if len(filled) else []
    for count, number in enumerate(itertools.chain(usual, map(int, filled))):
        if count >= len(usual) and (any(map(has_records, found.values())) or len(errors) > _MOST_DAMAGED_SAMPLES):
            break
        try:
            found |= {} if number in found or number in errors else {number: look(number)}
        except DataError as error:
            errors[number] = error
    if errors and not any(map(has_records, found.values())):
        raise next(iter(errors.values()))
    return found


def read_in_lanes(files: FileList, reader: PieceReader, lanes: int, callers: int = 1) -> Dataset:
    """`callers` is how many functions lie between this one and the user's code."""
    if len(files) > MAX_FILES or files.sizes.max() > MAX_FILE_BYTES:
        raise ValueError(f"lanes take up to {MAX_FILES:,} files of up to {MAX_FILE_BYTES:,} bytes")
    if not reader.takes_empty_files:
        warn_of(list(map(files.path, np.flatnonzero(files.sizes == 0).tolist())), "has no bytes, and is left out")
    pieces, count = Pieces(files.sizes, lanes, reader.can_cut), np.count_nonzero(files.sizes)
    if pieces.are_shared:
        problem = f"files that cannot be cut are too few ({count}) for {lanes} lanes, so ranks decode the same files"
    elif pieces.imbalance > _UNEVEN:
        problem = f"the fullest of {lanes} lanes gets {pieces.imbalance:.0%} more bytes than the average"
    elif len(pieces) > count and reader.grain > files.sizes.sum() / lanes / 2:
        problem = f"row groups of {reader.grain:,} bytes are too large for {lanes} lanes to get equal shares"
    else:
        problem = ""
    if problem:
        warnings.warn(f"{reader.name}: {problem}; use fewer lanes, or more and smaller files", stacklevel=callers + 2)
    return Dataset._of(Pipeline(Parse(_FilesInLanes(reader, files, pieces, lanes), reader.parse, reader.is_batched)))


class _Deals:
    """Of one run. Its lanes may be in different passes."""

    def __init__(self, pieces: Pieces) -> None:
        self._deal, self.lock = functools.lru_cache(_DEALS_KEPT)(pieces.deal), threading.Lock()
        self.shared: dict[Any, SharedFile] = {}

    def of(self, seeds: SeedContext) -> tuple[Deal, int]:
        """With how many lanes its shares are moved on."""
        key = fold(Purpose.DEAL, seeds.shuffled, seeds.pass_ * seeds.reshuffled) if seeds.shuffled else None
        with self.lock:
            return self._deal(key), 0 if seeds.reshuffled else seeds.rotation


class _FilesInLanes(Stream):
    """A cursor has the piece, counted within the lane's share, and the record's place in its file."""

    name = "files"
    reader: PieceReader
    files: FileList
    pieces: Pieces
    lanes: int
    number: int = 0

    def bind(self, binding: Binding) -> Node:
        return dataclasses.replace(self, number=binding.number_for(self))

    def _name_record(self, record: int) -> str:
        return f"{self._path_of(record)}, {self.reader.place_name} {record % (1 << RECORD_BITS)}"

    def _path_of(self, record: int) -> str:
        return self.files.path(record >> RECORD_BITS)

    def parameters(self) -> dict[str, Any]:
        cut = {"lanes": self.lanes, "pieces": len(self.pieces), "shared": bool(self.pieces.are_shared)}
        return {"reader": self.reader.name, **cut, **self.files.summary(), **self.reader.parameters()}

    def difference_from(self, entry: Mapping[str, Any]) -> str | None:
        if entry.get("lanes") != self.lanes:
            return f"the checkpoint has lanes={entry.get('lanes')} and this dataset {self.lanes}; a run keeps its lanes"
        return self.files.difference_from(entry)

    def label(self) -> str:
        return f"{self.reader.name}({len(self.files)} files, lanes={self.lanes})"

    def derive_traits(self) -> Traits:
        return Traits(cursor_width=2).in_lanes(self.lanes, f"{self.reader.name}(lanes={self.lanes})")

    def open(self, run: Run, seeds: SeedContext, cursor: Cursor) -> Iterator[Item]:
        deals: _Deals = run.shared.get(self) or run.shared.setdefault(self, _Deals(self.pieces))
        deal, moved = deals.of(seeds)
        share, (begin, first) = deal.share((seeds.lane - moved) % self.lanes).tolist(), cursor or (0, 0)
        del deal
        awaited = cursor is not None
        for ordinal, piece in enumerate(map(self.pieces.__getitem__, share[begin:]), begin):
            for block in self._shared(deals, seeds, piece, first) if piece.turns > 1 else self._read(piece, first):
                run.context.check()
                if isinstance(block, Damage):
                    if block.place >= first:
                        yield Failure(block.error, sample=(self.number, piece.file, block.place))
                elif len(block := block.take(slice(int(np.searchsorted(block.places, first)), None))):
                    if awaited and block.places[0] != first:
                        break
                    records, awaited = (piece.file << RECORD_BITS) + block.places, False
                    chunk = Chunk(block, record_keys(seeds.request(records)), origins_of(self.number, records))
                    yield chunk.with_cursors(ordinal, block.places)
            if awaited:
                place = self._name_record((piece.file << RECORD_BITS) + first)
                raise StateError(f"the checkpoint is at {place}, where no record starts")
            first = 0
        if awaited:
            raise StateError(f"the checkpoint is damaged: lane {seeds.lane} has no piece number {begin}")

    def _read(self, piece: Piece, first: int) -> Blocks:
        yield from self.reader.read(self.files.file(piece.file), piece, first)

    def _shared(self, deals: _Deals, seeds: SeedContext, piece: Piece, first: int) -> Blocks:
        (deal, moved), key = deals.of(seeds), (piece.file, seeds.pass_)
        with deals.lock:
            deals.shared = {name: shared for name, shared in deals.shared.items() if shared.is_awaited}
            if key not in deals.shared:
                beside = (self.pieces[int(deal.share((lane - moved) % self.lanes)[0])] for lane in seeds.beside)
                turns = [piece.turn, *(other.turn for other in beside if other.file == piece.file)]
                read = functools.partial(self._read, piece, 0)
                deals.shared[key] = SharedFile(read, turns, piece.turns, seeds.window)
                while len(deals.shared) > _DEALS_KEPT * max(len(seeds.beside), 1):  # of lanes that are far behind
                    del deals.shared[next(iter(deals.shared))]
            return deals.shared[key].blocks(piece.turn, first)
