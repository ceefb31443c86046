"""An index of a stream's packets, by which a decoder gets any of them without the container being opened."""

import contextlib
import zlib
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

from feedline._columns.keys import Indices
from feedline._extras import require
from feedline._media.containers import packets_in, set_up, stream_of
from feedline._media.files import FETCHED_WHOLE, MediaFile
from feedline._storage.files import File
from feedline._storage.indexes import Index, Notes, index_of

T = TypeVar("T")
KEPT_BYTES = 1 << 27  # of indexes, in each process
_INDEX_OVERHEAD = 2000
_READ_BYTES = 1 << 22
_LONGEST_HEADER = 16  # that a container has between a packet's place and its bytes
# Those whose packets lie whole in the file; and those that need nothing but their extradata.
_PLAIN_FORMATS = {"mov", "matroska", "avi", "mp3", "aac"}
_PLAIN_CODECS = {"h264", "hevc", "vp8", "vp9", "libdav1d", "aac", "mp3float", "opus", "libopus", "vorbis", "flac"}
_CHANGES = ("new_extradata", "palette", "param_change")

_kept: dict[Hashable, tuple[Any, int]] = {}
_kept_bytes = [0]


class MovedError(Exception):
    """A packet is not where the index has it, as when the container has cut it up."""


def kept_index(file: MediaFile, kind: str, scan: Callable[[Notes], Indices], make: Callable[[Index], T]) -> T:
    """The latest stay in memory. Those that take long to make are in the cache folder too."""
    if found := _kept.get(key := (kind, file.identity)):
        return found[0]  # type: ignore[no-any-return]
    if isinstance(file.source, File) and (file.size > FETCHED_WHOLE or file.start().startswith(b"RIFF")):
        index = index_of(file.source, kind, lambda notes: iter([scan(notes).reshape(-1)]))
    else:
        notes: Notes = {}
        index = Index(scan(notes).reshape(-1), notes)
    made, size = _kept[key] = make(index), 2 * index.offsets.nbytes + _INDEX_OVERHEAD
    _kept_bytes[0] += size
    with contextlib.suppress(RuntimeError, KeyError, StopIteration):  # another thread is at it; a lock could be forked
        while _kept_bytes[0] > KEPT_BYTES:
            _kept_bytes[0] -= _kept.pop(next(iter(_kept)))[1]
    return made


def noted_packets(stream: Any, notes: Notes) -> Iterator[tuple[Any, tuple[int, int, int]]]:
    """Each with its place, size and checksum. The notes get what a decoder of its own would need."""
    decoder = stream.codec_context
    is_plain = decoder.name in _PLAIN_CODECS and stream.container.format.name.partition(",")[0] in _PLAIN_FORMATS
    settings = {"sample_rate": decoder.sample_rate, "layout": decoder.layout.name} if stream.type == "audio" else {}
    notes |= {"codec": decoder.name, "extradata": (decoder.extradata or b"").hex(), "settings": settings}
    for packet in packets_in(stream):
        if (place := packet.pos) is None or (packet.is_keyframe and _has_changes(packet)):
            is_plain = False
        yield packet, (place or 0, packet.size, zlib.crc32(packet))
    notes["plain"] = is_plain


def _has_changes(packet: Any) -> bool:
    return any(one.data_type in _CHANGES for one in packet.iter_sidedata())


class Packets:
    def __init__(self, kind: str, places: Indices, notes: Notes) -> None:
        self._kind, self._places, self._notes, self.are_plain = kind, places, notes, notes["plain"]

    def __len__(self) -> int:
        return len(self._places)

    def decoder(self) -> Any:
        decoder = require("av", f"Decoding this {self._kind}").CodecContext.create(self._notes["codec"], "r")
        decoder.extradata = bytes.fromhex(self._notes["extradata"]) or None
        for name, value in self._notes["settings"].items():
            setattr(decoder, name, value)
        return set_up(decoder)

    def read(self, file: MediaFile, numbers: range) -> Iterator[Any]:
        import av

        places, header = self._places[numbers.start : numbers.stop].tolist(), 0
        held, first, reach = memoryview(b""), 0, max(place + size for place, size, _ in places)
        for place, size, checksum in places:
            if not first <= place <= place + size + _LONGEST_HEADER <= first + len(held):
                wanted = max(min(reach - place, _READ_BYTES), size) + _LONGEST_HEADER
                held, first = memoryview(file.read(place, wanted).ljust(wanted, b"\0")), place
            for header in (header, *range(_LONGEST_HEADER + 1)):  # noqa: B020
                if zlib.crc32(data := held[place - first + header :][:size]) == checksum:
                    break
            else:
                self.are_plain = False
                raise MovedError
            (packet := av.Packet(size)).update(data)  # which has the padding that decoders read
            yield packet

    @contextlib.contextmanager
    def through_container(self, file: MediaFile, numbers: range) -> Iterator[tuple[Any, Iterator[Any]]]:
        """A decoder and those packets, by a way that any file allows, but that reads all before them."""
        with stream_of(file, self._kind) as stream:
            pairs = zip(range(numbers.stop), packets_in(stream), strict=False)
            yield stream.codec_context, (packet for number, packet in pairs if number >= numbers.start)
