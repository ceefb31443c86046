"""FFmpeg passes over a cut, or a stretch that it cannot parse. These show only in the sizes that a file declares."""

import re
from typing import IO

from feedline._media.files import DamageError, MediaFile

BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip", b"styp", b"sidx", b"moof")
MATROSKA = b"\x1a\x45\xdf\xa3"
_CHUNK_NAME = re.compile(rb"[\w ]{4}")
_MOST_BOXES = 1 << 16
_HEADER_BYTES = 1 << 14  # read at once, where only headers are wanted
_LAST_PAGE, _LARGEST_PAGE = 4, 1 << 16  # of Ogg: a flag, and bytes
# Matroska's ids: two that are entered, and all that those may hold.
_SEGMENT, _CLUSTER = 0x18538067, 0x1F43B675
_IN_A_SEGMENT = {0x1A45DFA3, 0x114D9B74, 0x1549A966, 0x1654AE6B, 0x1C53BB6B, 0x1941A469, 0x1043A770, 0x1254C367}
_ELEMENTS = {_SEGMENT, _CLUSTER, *_IN_A_SEGMENT, 0xE7, 0x5854, 0xA7, 0xAB, 0xA3, 0xA0, 0xAF, 0xEC, 0xBF}


def check_whole(file: MediaFile) -> None:
    start, end = file.start(), 0
    if start[4:8] in BOXES:
        with file.open(_HEADER_BYTES) as source:
            end = _end_of_boxes(source, file.size)
    elif start.startswith(MATROSKA):
        with file.open() as source:
            end = _end_of_elements(source, file.size)
    elif start.startswith(b"RIFF") and (size := int.from_bytes(start[4:8], "little")) != 2**32 - 1:
        with file.open() as source:
            end = _end_of_chunks(source, 8 + size) if start[8:12] == b"AVI " and 8 + size <= file.size else 8 + size
    elif start.startswith(b"OggS"):
        page = last_ogg_page(file)
        if len(page) < 27 or not page[5] & _LAST_PAGE or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]]):
            raise DamageError("it is cut off")
    if end > file.size:
        raise DamageError(f"it is cut off: it has {file.size:,} bytes of {end:,}")


def last_ogg_page(file: MediaFile) -> bytes:
    """With whatever follows it."""
    tail = file.read(max(file.size - _LARGEST_PAGE, 0), _LARGEST_PAGE)
    return tail[tail.rfind(b"OggS\0") :]


def _end_of_boxes(source: IO[bytes], size: int) -> int:
    end = 0
    for _ in range(_MOST_BOXES):
        source.seek(min(end, size))
        header = source.read(16)
        length = int.from_bytes(header[:4]) if header[:4] != b"\0\0\0\1" else int.from_bytes(header[8:])
        if header[4:8] not in BOXES or length < 8:  # the end; what some cameras put after it; or a box with no size
            break
        end += length
    return end


def _end_of_chunks(source: IO[bytes], end: int) -> int:
    """An AVI file of over 1 GB has further parts after the first."""
    place = 12
    while True:
        source.seek(place)
        header = source.read(12)
        length = int.from_bytes(header[4:8], "little")
        if place + 8 > end:
            if header[:4] + header[8:] != b"RIFFAVIX":
                return end
            end = place + 8 + length
        elif not _CHUNK_NAME.match(header) or place + 8 + length > end + 1:
            raise DamageError(f"it is cut off or damaged at byte {place:,}")
        place += 12 if header[:4] in (b"RIFF", b"LIST") else 8 + length + length % 2


def _end_of_elements(source: IO[bytes], size: int) -> int:
    place, end = 0, size
    while place < end <= size:
        source.seek(place)
        header = source.read(12).ljust(12, b"\xff")
        if (name := int.from_bytes(header[: (first := 9 - header[0].bit_length())])) not in _ELEMENTS:
            raise DamageError(f"it is damaged at byte {place:,}")
        width = 9 - header[first].bit_length()
        unknown = (1 << 7 * width) - 1  # the size of what was written as a stream
        length, place = int.from_bytes(header[first : first + width]) & unknown, place + first + width
        if name == _SEGMENT and length != unknown:
            end = place + length
        place += 0 if name in (_SEGMENT, _CLUSTER) else length
    return max(place, end)
