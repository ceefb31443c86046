"""Sound that FFmpeg decodes: M4A, a video's track, and long MP3 files."""

import contextlib
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from feedline._columns.keys import Indices
from feedline._forking import cached_property
from feedline._media.containers import packets_in, stream_of
from feedline._media.files import DamageError, MediaFile
from feedline._media.framing import check_whole
from feedline._media.packets import MovedError, Packets, kept_index, noted_packets
from feedline._storage.indexes import Index, Notes
from feedline._storage.waiting import waiting
from feedline.audio._source import Samples, check_size

MP3_LEAD_BYTES = 1 << 13  # a frame's data may start 511 bytes back, and frames at the lowest rates have room for few
_LEAD_SECONDS = 0.5  # before a place, after which a decoder gives what it would have given anyway


class _SoundIndex:
    def __init__(self, index: Index) -> None:
        table = index.offsets.reshape(-1, 4)
        self.packets, self.firsts = Packets("audio", table[:, :3], index.notes), np.append(0, np.cumsum(table[:, 3]))
        self.sizes, self.is_mp3 = table[:, 1], index.notes["codec"] == "mp3float"


class PacketSource:
    """Only decoding tells exactly how many samples each packet gives, so a stretch from the start needs no index."""

    def __init__(self, file: MediaFile) -> None:
        self._file = file
        self.rate, self.channels = kept_index(file, "sound's rate", self._look, lambda index: index.offsets.tolist())

    def _look(self, notes: Notes) -> Indices:
        check_whole(self._file)
        with stream_of(self._file, "audio") as stream:
            for packet in itertools.chain(packets_in(stream), [None]):
                for frame in stream.codec_context.decode(packet):
                    return np.array([frame.sample_rate, frame.layout.nb_channels])
        raise DamageError("it has no samples")

    def _decoded(self, decoder: Any, packet: Any) -> Samples:
        waiting.check() if waiting.check else None
        parts = [np.empty((0, self.channels), np.float32)]
        is_tag = packet is not None and decoder.name == "mp3float" and bytes(packet)[:3] in (b"ID3", b"TAG")
        for frame in () if is_tag else decoder.decode(packet):  # between files that were joined
            if frame.is_corrupt or (frame.sample_rate, frame.layout.nb_channels) != (self.rate, self.channels):
                raise DamageError("it is damaged, or its rate or its channels change midway")
            values = frame.to_ndarray()
            values = values.T if frame.format.is_planar else values.reshape(-1, self.channels)
            if values.dtype.kind != "f":
                values = values * np.float32(2.0 ** (1 - 8 * values.itemsize)) - (values.dtype.kind == "u")
            parts.append(values.astype(np.float32, copy=False))
        return parts[-1] if len(parts) <= 2 else np.concatenate(parts)

    def _scan(self, notes: Notes) -> Indices:
        with stream_of(self._file, "audio") as stream:
            decoder = stream.codec_context
            rows = [[*place, len(self._decoded(decoder, packet))] for packet, place in noted_packets(stream, notes)]
            if left := len(self._decoded(decoder, None)):
                rows[-1][-1], notes["plain"] = rows[-1][-1] + left, False
        return np.array(rows, np.int64)

    @cached_property
    def _index(self) -> _SoundIndex:
        return kept_index(self._file, "sound", self._scan, _SoundIndex)

    def __len__(self) -> int:
        return int(self._index.firsts[-1])

    def read(self, start: int, count: int | None) -> Samples:
        if start and count and self._index.packets.are_plain:
            with contextlib.suppress(MovedError):
                if (samples := self._by_index(start, min(start + count, len(self)))) is not None:
                    return samples
        with stream_of(self._file, "audio") as stream:
            packets = itertools.chain(packets_in(stream), [None])
            return self._within((self._decoded(stream.codec_context, one) for one in packets), start, count)

    def _within(self, parts: Iterable[Samples], start: int, count: int | None) -> Samples:
        kept, done = [np.empty((0, self.channels), np.float32)], 0
        for part in parts:
            kept += [part[max(start - done, 0) :]] if done + len(part) > start else []
            check_size(((done := done + len(part)) - start) * self.channels)
            if count is not None and done >= start + count:
                break
        return np.concatenate(kept)[:count]

    def _by_index(self, start: int, end: int) -> Samples | None:
        """None near the start, where the container has the decoder leave samples out."""
        import av

        firsts, places = self._index.firsts, [start - _LEAD_SECONDS * self.rate, start, end - 1]
        lead, first, last = (np.searchsorted(firsts, places, "right") - 1).tolist()
        while lead > 0 and self._index.is_mp3 and self._index.sizes[lead:first].sum() < MP3_LEAD_BYTES:
            lead -= 8
        if lead < 1:
            return None
        decoder, parts = self._index.packets.decoder(), []
        for number, packet in enumerate(self._index.packets.read(self._file, range(lead - 1, last + 1)), lead - 1):
            if number < first:
                with contextlib.suppress(av.InvalidDataError):  # it lacks the packets before it
                    decoder.decode(packet)
                continue
            parts.append(self._decoded(decoder, packet)[: (count := firsts[number + 1] - firsts[number])])
            if len(parts[-1]) < count:
                return None
        return self._within(parts, start - int(firsts[first]), end - start)
