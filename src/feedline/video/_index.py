"""Which frames a video has, when each is shown, and which packets it takes to decode it."""

import itertools
from typing import Any

import numpy as np

from feedline._columns.keys import Indices
from feedline._media.containers import packets_in, stream_of
from feedline._media.files import DamageError, MediaFile
from feedline._media.framing import check_whole
from feedline._media.packets import Packets, kept_index, noted_packets
from feedline._storage.indexes import Index, Notes
from feedline.video._pixels import look_of

_NONE = np.iinfo(np.int64).min
# In these, a packet with a time is one frame at that time. All others are decoded once, to see what they give.
_TIMED_FORMATS, _TIMED_CODECS = {"mov", "matroska"}, {"h264", "hevc", "vp9", "libdav1d", "mjpeg", "prores", "ffv1"}
# The columns of the index, after a packet's place, size and checksum.
_KEY, _SHOWN, _RANK, _TIME = range(3, 7)


class VideoIndex:
    def __init__(self, index: Index) -> None:
        table, self.notes = index.offsets.reshape(-1, _TIME + 1), index.notes
        self.packets = Packets("video", table[:, :_KEY], self.notes)
        self.ranks = table[:, _RANK]  # by packet: its place in the order of showing, hidden ones counted
        shown, self._keys = np.flatnonzero(table[:, _SHOWN]), np.flatnonzero(table[:, _KEY])
        self.count = self.notes.get("counted") or len(shown)
        if self.is_counted:
            self.order, self.times = np.arange(self.count), np.arange(self.count) * self.notes["period"]
            self.key_frames = np.zeros(1, np.int64)
        else:
            self.order = shown[np.argsort(self.ranks[shown])]  # by frame: its packet
            self.times = (np.sort(table[shown, _TIME]) - table[shown, _TIME].min()) * self.notes["tick"]
            self.key_frames = np.flatnonzero(table[self.order, _KEY]) if table[shown, _KEY].any() else np.zeros(1, int)
        last, declared = float(self.times[-1]), self.notes["seconds"]
        self.duration = declared if declared > last else last + self.notes["last period"]

    @property
    def is_counted(self) -> bool:
        """Its frames cannot be traced to their packets, so they are counted from its start."""
        return "counted" in self.notes

    def key_before(self, packet: int, further: int = 0) -> int:
        """Where decoding must start. A frame that is shown before its key frame needs the one before that."""
        place = int(np.searchsorted(self._keys, packet, "right")) - 1
        while place > 0 and self.ranks[self._keys[place]] > self.ranks[packet]:
            place -= 1
        return int(self._keys[max(place - further, 0)])


def index_for(file: MediaFile) -> VideoIndex:
    with file.reading():
        return kept_index(file, "video", lambda notes: _scan(file, notes), VideoIndex)


def _scan(file: MediaFile, notes: Notes) -> Indices:
    check_whole(file)
    rows, first, last = [], list[Any](), (_NONE, 0)
    with stream_of(file, "video") as stream:
        import av

        for packet, place in noted_packets(stream, notes):
            pts, dts = (_NONE if time is None else time for time in (packet.pts, packet.dts))
            rows.append((*place, packet.is_keyframe, not packet.is_discard, pts, dts if pts == _NONE else pts))
            last = max(last, (pts, packet.duration or 0))
            if len(rows) == 1 and packet.is_keyframe:
                (visible := av.Packet(packet.size)).update(packet)
                first = stream.codec_context.decode(visible) + stream.codec_context.decode(None)
        format, listed = stream.container.format.name.partition(",")[0], len(stream.index_entries)
        tick, period = float(stream.time_base), float(1 / (stream.average_rate or stream.guessed_rate or 25))
        seconds = (stream.duration or 0) * tick * (format == "mov")  # of others, FFmpeg only estimates it
        notes |= {"tick": tick, "period": period, "last period": last[1] * tick or period, "seconds": seconds}
    table = np.array(rows, np.int64).reshape(-1, _TIME + 1)
    if format == "mov" and len(table) < listed and len(table) < listed - _empty_samples(file):
        raise DamageError(f"it is cut off or damaged: it has {len(table):,} packets of {listed:,}")
    if not table[:, _KEY].any() or not table[:, _SHOWN].any():
        raise DamageError("it has no frames that can be decoded")
    if format in _TIMED_FORMATS and notes["codec"] in _TIMED_CODECS and first and _has_sound_times(table):
        notes["look"] = look_of(first[0])
        return table
    return _by_decoding(file, table, notes)


def _has_sound_times(table: Indices) -> bool:
    """Not so where a file starts amid a group of frames, or where cuts were joined without being encoded again."""
    times, keys = table[:, _RANK], np.flatnonzero(table[:, _KEY])
    if not _NONE < times[0] <= times[table[:, _SHOWN] > 0].min() or len(np.unique(times)) < len(times):
        return False
    return bool((np.maximum.reduceat(times, keys)[:-1] < np.minimum.reduceat(times, keys)[1:]).all())


def _empty_samples(file: MediaFile) -> int:
    with stream_of(file, "video") as stream:
        return sum(not entry.size for entry in stream.index_entries)


def _by_decoding(file: MediaFile, table: Indices, notes: Notes) -> Indices:
    order, start = list[Any](), int(table[:, _KEY].argmax())
    keys = {start}  # Xvid marks its placeholders as key frames too
    with stream_of(file, "video") as stream:
        for number, packet in itertools.islice(enumerate(itertools.chain(packets_in(stream), [None])), start, None):
            for frame in stream.codec_context.decode(numbered(packet, number)):
                if frame.is_corrupt:
                    raise DamageError(f"its frame {len(order)} is damaged")
                notes["look"] = notes.get("look") or look_of(frame)
                order.append(frame.pts)
                keys |= {frame.pts} if frame.key_frame else set()
    if not order:
        raise DamageError("it has no frames that can be decoded")
    if len(set(order)) < len(order) or not all(number in range(len(table)) for number in order):
        notes["counted"] = len(order)
        return table
    table[:, _KEY] &= np.isin(np.arange(len(table)), list(keys))
    table[:, _SHOWN], table[:, _RANK] = 0, -1
    table[order, _SHOWN], table[order, _RANK] = 1, np.arange(len(order))
    if _NONE in (times := table[order, _TIME]) or len(np.unique(times)) < len(times):
        table[order, _TIME], notes["tick"] = np.arange(len(order)), notes["period"]
    return table


def numbered(packet: Any, number: int) -> Any:
    """A decoder gives a frame the time of its packet, and makes no other use of it."""
    if packet is not None:
        packet.pts = packet.dts = number
    return packet
