"""Writes small files of each kind of a format (jpeg, png or webp) into a folder, for the fuzzer to start from."""

import io
import itertools
import struct
import sys
from pathlib import Path

import numpy as np
from PIL import Image

rng, exif, xmp = np.random.default_rng(0), Image.Exif(), b'<a tiff:Orientation="3"/>'
exif[0x0112] = 6


def saved(shape, format, **options):
    pixels = rng.integers(0, 256 if shape[1] < 100 else 24, shape, np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def jpeg():
    kinds = [
        {},
        {"optimize": True, "quality": 100},
        {"restart_marker_blocks": 2},
        {"progressive": True},
        {"exif": exif},
    ]
    for kind, shape, subsampling in itertools.product(kinds, [(40, 48, 3), (40, 48), (17, 1100, 3)], (0, 1, 2)):
        yield saved(shape, "JPEG", subsampling=subsampling, **kind)


def png():
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + bytes(4)  # the target mends the checksum

    extras = [chunk(b"eXIf", exif.tobytes()[6:]), chunk(b"iTXt", b"XML:com.adobe.xmp" + bytes(5) + xmp), b""]
    for kind, depth, extra in itertools.product((0, 2, 3, 4, 6), (1, 2, 4, 8, 16), extras):
        header = chunk(b"IHDR", struct.pack(">IIBB3x", 21, 13, depth, kind)) + chunk(b"PLTE", rng.bytes(768)) * (
            kind == 3
        )
        yield b"\x89PNG\r\n\x1a\n" + header + extra + chunk(b"rows", rng.bytes(97)) + chunk(b"IEND", b"")
    yield saved((9, 11, 3), "PNG")


def webp():
    kinds = [{}, {"quality": 10}, {"lossless": True}, {"exif": exif}, {"xmp": xmp}]
    for kind, shape in itertools.product(kinds, [(19, 23, 3), (19, 23, 4), (9, 130, 3)]):
        yield saved(shape, "WEBP", **kind)


format, folder = sys.argv[1:]
for number, file in enumerate({"jpeg": jpeg, "png": png, "webp": webp}[format]()):
    Path(folder, f"{number}.{format}").write_bytes(file)
