"""Several deserializers, joined by key into one indexed dataset."""

import copy
from collections import Counter
from collections.abc import Sequence

import numpy as np

from feedline._columns.chunk import Request, record_keys
from feedline._columns.keys import Indices
from feedline._ops.node import Node
from feedline._ops.stage import Reorder
from feedline._ops.traits import Extent, Traits
from feedline._ops.zip import IndexedZip
from feedline.cntk._deserializers import Deserializer
from feedline.cntk._streams import SetupError
from feedline.errors import DataError


def _partners(first: Deserializer, other: Deserializer) -> Indices:
    """For each sequence of `first`, the one of `other` that has its key."""
    if np.array_equal(first.keys, other.keys):
        return np.arange(len(first.keys))
    order = np.argsort(other.keys, kind="stable")
    lows, highs = (np.searchsorted(other.keys[order], first.keys, side) for side in ("left", "right"))
    if len(bad := np.flatnonzero(highs - lows != 1)):
        key, count = first.keys[bad[0]], highs[bad[0]] - lows[bad[0]]
        raise DataError(
            f"cannot join {first.name} with {other.name}, which has the key {key} {count} times and not once "
            f"({len(bad)} of {len(first.keys)} keys do not match). The first deserializer decides the keys",
            path=other.name,
        )
    return order[lows]


class _Partner(Reorder):
    """Gives a record the key of its place in the join, so that joined images get the same crops, as in CNTK."""

    name = "partner"
    records: Indices

    def derive_traits(self) -> Traits:
        return self.above._replace(extent=Extent.of(len(self.records)))

    def locate(self, request: Request) -> Request:
        there = request.at(self.records[request.positions])
        return there.at(there.positions, salt=record_keys(request) - record_keys(there))


class _Join(IndexedZip):
    def salt(self, branch: int) -> int:
        return 0


class Corpus:
    def __init__(self, deserializers: Sequence[Deserializer]) -> None:
        first, views = deserializers[0], max(one.views for one in deserializers)
        if not len(first.keys):
            raise DataError(f"{first.name} has no sequences")
        self.infos = [copy.copy(info) for one in deserializers for info in one.infos]
        for number, info in enumerate(self.infos):
            info.m_id = number
        name, uses = Counter(info.name for info in self.infos).most_common(1)[0]
        if uses > 1:
            raise SetupError(f"two streams are named {name!r}")
        nodes: list[Node] = []
        self.lengths: list[Indices] = []  # per stream and sequence
        for one in deserializers:
            entries = np.repeat(_partners(first, one), views)
            self.lengths += [lengths[entries] for lengths in one.lengths]
            records = entries * one.views + np.arange(len(entries)) % one.views
            nodes.append(_Partner(one.node, records))
        self.node = first.node if len(nodes) == 1 else _Join(tuple(nodes), merge=True)
        self.chunks = np.repeat(first.chunks, views)
        defining = [lengths for info, lengths in zip(self.infos, self.lengths, strict=True) if info.m_defines_mb_size]
        if len(defining) > 1:
            raise SetupError("only one stream may have defines_mb_size")
        # A sequence that lacks the stream fails when it is read; until then it needs a place on the timeline.
        self.sizes: Indices = np.maximum(np.max(defining or self.lengths, axis=0), 1)

    def require_frames(self) -> None:
        for info, lengths in zip(self.infos, self.lengths, strict=True):
            if lengths.max() > 1:
                problem = f"sequence {lengths.argmax()} has {lengths.max()} in the stream {info.name!r}"
                raise SetupError(f"frame_mode needs sequences of one sample, but {problem}")
