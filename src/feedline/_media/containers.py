"""Opens a file with FFmpeg, which may then reach nothing but that file."""

import contextlib
import operator
from collections.abc import Iterator
from typing import Any, NoReturn

from feedline._extras import require
from feedline._media.files import DamageError, MediaFile
from feedline._media.framing import BOXES, MATROSKA

MAX_PACKETS, MAX_FRAME_PIXELS = 1 << 24, 1 << 26
# No playlists, lists of files or images.
_FORMATS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mp3,aac,ac3,wav,flac,caf"


def _refuse(url: str, *_: Any) -> NoReturn:
    raise DamageError("it refers to another file, which is never opened")


@contextlib.contextmanager
def stream_of(file: MediaFile, kind: str) -> Iterator[Any]:
    """The default stream of `"video"` or `"audio"`, with its decoder set up."""
    av, start = require("av", f"Decoding this {kind}"), file.start()
    options = {"format_whitelist": _FORMATS, "protocol_whitelist": "none"}
    if kind == "video" and (start[4:8] in BOXES or start.startswith(MATROSKA)):
        options["codec_whitelist"] = "none"  # their headers tell all, so no frames are decoded to find out
    with av.open(file.open(), container_options=options, io_open=_refuse, metadata_errors="replace") as container:
        streams = [
            one for one in getattr(container.streams, kind) if not one.disposition & av.stream.Disposition.attached_pic
        ]
        streams.sort(key=lambda one: not one.disposition & av.stream.Disposition.default)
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
