"""Opens a file with FFmpeg, which may then reach nothing but that file."""

import contextlib
import operator
from collections.abc import Iterator
from typing import IO, Any, NoReturn

from feedline._extras import require
from feedline._media.files import DamageError, MediaFile

MAX_PACKETS, MAX_FRAME_PIXELS = 1 << 24, 1 << 26
# No playlists, lists of files or pictures.
_FORMATS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mp3,aac,ac3,wav,flac"
_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip", b"styp", b"sidx", b"moof")
_MATROSKA = b"\x1a\x45\xdf\xa3"
_LAST_PAGE, _LARGEST_PAGE = 4, 1 << 16  # of Ogg: a flag, and bytes
_MOST_BOXES = 1 << 16
_HEADER_BYTES = 1 << 14  # read at once, where only headers are wanted


def _refuse(url: str, *_: Any) -> NoReturn:
    raise DamageError("it refers to another file, which is never opened")


@contextlib.contextmanager
def stream_of(file: MediaFile, kind: str) -> Iterator[Any]:
    """The first stream of `"video"` or `"audio"`, with its decoder set up."""
    av, start = require("av", f"Decoding this {kind}"), file.start()
    options = {"format_whitelist": _FORMATS, "protocol_whitelist": "none"}
    if kind == "video" and (start[4:8] in _BOXES or start.startswith(_MATROSKA)):
        options["codec_whitelist"] = "none"  # their headers tell all, so no frames are decoded to find out
    with av.open(file.open(), container_options=options, io_open=_refuse, metadata_errors="replace") as container:
        streams = [
            one for one in getattr(container.streams, kind) if not one.disposition & av.stream.Disposition.attached_pic
        ]
        if not streams or streams[0].codec_context is None:
            what = "video" if kind == "video" else "sound"
            raise DamageError(f"its {what} has a codec that FFmpeg lacks" if streams else f"it has no {what}")
        for other in container.streams:
            other.discard = av.stream.Discard.default if other.index == streams[0].index else av.stream.Discard.all
        set_up(streams[0].codec_context)
        yield streams[0]


def set_up(decoder: Any) -> Any:
    """One thread, since workers are many and may fork; and no damage passed over."""
    decoder.thread_count = 1
    # H.264 marks the frames that it has patched up. Stricter, it would refuse to start at an open group of frames.
    decoder.options = {"max_pixels": str(MAX_FRAME_PIXELS), "err_detect": "0" if decoder.name == "h264" else "explode"}
    if decoder.name == "h264":
        decoder.reorder_depth = max(decoder.reorder_depth, 4)  # it drops frames while it learns this
    return decoder


def packets_in(stream: Any) -> Iterator[Any]:
    for number, packet in enumerate(filter(operator.attrgetter("size"), stream.container.demux(stream))):
        if packet.is_corrupt or number == MAX_PACKETS:
            raise DamageError(
                "it is cut off or damaged" if packet.is_corrupt else f"it has over {MAX_PACKETS:,} packets"
            )
        yield packet


def check_whole(file: MediaFile) -> None:
    """FFmpeg takes the end of a file for that of its content, so a cut shows only in the sizes that it declares."""
    start, end = file.start(), 0
    if start[4:8] in _BOXES:
        with file.open(_HEADER_BYTES) as source:
            end = _end_of_boxes(source, file.size)
    elif start.startswith(_MATROSKA):
        end = _end_of_element(start, _end_of_element(start, 0))
    elif start.startswith(b"RIFF") and (size := int.from_bytes(start[4:8], "little")) != 2**32 - 1:
        end = 8 + size
    elif start.startswith(b"OggS"):
        page = last_ogg_page(file)
        lengths = page[27 : 27 + page[26]] if len(page) > 26 else b""
        if len(page) < 27 or not page[5] & _LAST_PAGE or len(page) < 27 + page[26] + sum(lengths):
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
        if end >= size:
            break
        source.seek(end)
        header = source.read(16)
        length = int.from_bytes(header[:4]) if header[:4] != b"\0\0\0\1" else int.from_bytes(header[8:])
        if header[4:8] not in _BOXES or length < 8:  # what some cameras put after the last; or one that runs to the end
            break
        end += length
    return end


def _end_of_element(data: bytes, start: int) -> int:
    """Of Matroska's, with an id of four bytes. One that was written as a stream has no size."""
    width = 9 - int.from_bytes(data[start + 4 : start + 5]).bit_length()
    bits = (1 << 7 * width) - 1
    size = int.from_bytes(data[start + 4 : start + 4 + width]) & bits
    return 0 if size == bits else start + 4 + width + size
