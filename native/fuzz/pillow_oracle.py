"""The fuzz targets' oracle. It reads a file's size, the channels wanted and the file, and writes what Pillow sees."""

import os
import struct
import sys
import warnings

from feedline.image import _pillow
from feedline.image._recipe import Decoding


def without_extras(png):
    """Pillow also refuses a file for a malformed chunk that has nothing to do with its pixels."""
    kept, at = [png[:8]], 8
    while at < len(png):
        chunk = png[at : (at := at + 12 + int.from_bytes(png[at : at + 4]))]
        kept += [chunk] * (chunk[4:8] in (b"IHDR", b"PLTE", b"IDAT", b"IEND"))
    return b"".join(kept)


warnings.simplefilter("ignore")
with os.fdopen(int(sys.argv[1]), "wb") as answers:
    while question := sys.stdin.buffer.read(16):
        size, channels = struct.unpack("qq", question)
        file = sys.stdin.buffer.read(size)
        decoding = Decoding("rgb" if channels == 3 else "gray", exif=False, exact=True)
        pixels = _pillow.decode(without_extras(file) if file.startswith(b"\x89PNG") else file, decoding)
        answers.write(struct.pack("qq", pixels.shape[1], pixels.shape[0]) + pixels.tobytes())
        answers.flush()
