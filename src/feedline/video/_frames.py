"""Decodes chosen frames, with as few packets as give the same as decoding the whole file."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices
from feedline._media.files import DamageError, MediaFile
from feedline._media.packets import MovedError
from feedline.video._index import VideoIndex, numbered
from feedline.video._pixels import pixels_of

_CAN_SKIP = ("h264", "hevc")  # the frames that no other refers to


class _MissedError(DamageError):
    """A frame has not come, as when a key frame is none."""


class Frames:
    """`numbers` may have any shape, and a frame several times."""

    def __init__(self, file: MediaFile, index: VideoIndex, numbers: Indices) -> None:
        self._file, self._index, self._numbers, self._look = file, index, numbers, index.notes["look"]
        self.orientation = self._look["orientation"]
        size = self._look["height"], self._look["width"]
        self.shape = (*numbers.shape, *(size[::-1] if self.orientation > 4 else size), 3)

    def give(self, take: Callable[[int, Any], None], context: TaskContext) -> None:
        """Calls `take` with each frame's flat place and its pixels. A later call for a place replaces an earlier."""
        index, places = self._index, dict[int, list[int]]()
        for place, tag in enumerate(index.order[self._numbers.reshape(-1)].tolist()):
            places.setdefault(tag, []).append(place)

        def arrived(tag: int, frame: Any) -> None:
            if (frame.height, frame.width) != (self._look["height"], self._look["width"]):
                raise self._file.error(f"its frames change in size, to {frame.width}x{frame.height}")
            pixels = pixels_of(frame, self._look, is_centred=index.notes["codec"] == "mjpeg")
            for place in places[tag]:
                take(place, pixels)

        with self._file.reading():
            if index.is_counted:
                return self._count(set(places), arrived, context)
            decoder = index.packets.decoder() if index.packets.are_plain else None
            for start, wanted in self._runs(sorted(places)):
                self._run(decoder, start, wanted, arrived, context)

    def _runs(self, packets: list[int]) -> list[tuple[int, set[int]]]:
        """Each is decoded without a break, from a key frame."""
        runs, end = list[tuple[int, set[int]]](), -1
        for start, packet in sorted((self._index.key_before(packet), packet) for packet in packets):
            if not runs or (start > end and self._index.packets.are_plain):
                runs.append((start, set()))
            runs[-1][1].add(packet)
            end = max(end, packet)
        return runs

    def _run(self, decoder: Any, start: int, wanted: set[int], arrived: Any, context: TaskContext) -> None:
        """The quick way is checked. Where it fails, a slower one tells whether the file is at fault."""
        import av

        index, end = self._index, max(wanted) + 1
        if decoder is not None:
            with contextlib.suppress(av.FFmpegError, DamageError, MovedError):
                decoder.flush_buffers() if decoder.is_open else None
                packets = index.packets.read(self._file, range(start, end))
                return self._decode(decoder, packets, start, wanted, arrived, context, decoder.name in _CAN_SKIP)
        starts = [index.key_before(start, further) for further in (decoder is not None, len(index.packets))]
        for first in dict.fromkeys(starts):
            try:
                with index.packets.through_container(self._file, range(first, end)) as (own, packets):
                    return self._decode(own, packets, first, wanted, arrived, context, skips=False)
            except _MissedError:
                if first == starts[-1]:
                    raise

    def _decode(
        self,
        decoder: Any,
        packets: Iterable[Any],
        start: int,
        wanted: set[int],
        arrived: Any,
        context: TaskContext,
        skips: bool,
    ) -> None:
        import av

        ranks, left, has_begun = self._index.ranks, set(wanted), False
        for number, packet in enumerate(itertools.chain(packets, [None]), start):
            context.check()
            if skips:
                decoder.skip_frame = "DEFAULT" if number in wanted or number == start else "NONREF"
            try:
                frames = decoder.decode(numbered(packet, number))
            except av.InvalidDataError:
                if packet is not None and 0 <= ranks[number] < ranks[start]:  # it needs the group before
                    continue
                if not has_begun and number == start:
                    raise _MissedError("a key frame of it is damaged") from None
                raise
            for frame in frames:
                if frame.pts is None or not 0 <= frame.pts < len(ranks) or 0 <= ranks[frame.pts] < ranks[start]:
                    continue
                if frame.pts == start and not frame.key_frame and start != self._index.key_before(0):
                    raise _MissedError("a key frame of it is none")
                if frame.is_corrupt:
                    raise DamageError(f"it is damaged near its packet {frame.pts}")
                has_begun = True
                if frame.pts in left:
                    left.remove(frame.pts)
                    arrived(frame.pts, frame)
        if left:
            raise _MissedError(f"its packet {min(left)} is damaged, and gives no frame")

    def _count(self, wanted: set[int], arrived: Any, context: TaskContext) -> None:
        numbers, last = range(self._index.key_before(0), len(self._index.packets)), max(wanted)
        with self._index.packets.through_container(self._file, numbers) as (decoder, packets):
            frames: Iterator[Any] = itertools.chain.from_iterable(map(decoder.decode, itertools.chain(packets, [None])))
            for number, frame in enumerate(frames):
                context.check()
                arrived(number, frame) if number in wanted else None
                if number == last:
                    return
        raise DamageError("it has fewer frames than it had")
