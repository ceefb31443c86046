"""Compressed files, which are known by their first bytes."""

import contextlib
import importlib
import io
import lzma
import re
import sys
import zlib
from collections.abc import Iterator
from typing import IO, Any

from feedline._storage.faults import is_machine_fault
from feedline._storage.files import File, open_file
from feedline.errors import DataError

_STARTS = {
    "gzip": rb"\x1f\x8b\x08",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "lzma": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # the second is a skippable frame
}
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_LARGEST_WINDOW_LOG = 31  # all that the format allows; memory is used only as the window fills
_READ_BYTES = 1 << 16


def compression_of(start: bytes) -> str | None:
    return next((name for name, pattern in _STARTS.items() if re.match(pattern, start)), None)


def may_be_zlib(start: bytes) -> bool:
    """Its two bytes are no proof: they may also begin a line of text."""
    return len(start) > 2 and start[0] & 0x8F == 8 and int.from_bytes(start[:2]) % 31 == 0


class _ZlibReader(io.RawIOBase):
    def __init__(self, source: IO[bytes]) -> None:
        self._source, self._stream = source, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            stream = self._stream
            packed = (stream.unused_data if stream.eof else stream.unconsumed_tail) or self._source.read(_READ_BYTES)
            if stream.eof:
                if not packed:
                    return 0
                self._stream = zlib.decompressobj()  # files have been joined
            if data := self._stream.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            if not packed and not self._stream.eof:
                raise EOFError("it is cut off")


@contextlib.contextmanager
def decompressed(file: File, compression: str | None, **options: Any) -> Iterator[IO[bytes]]:
    with open_file(file, **options) as source, unpacking(source, compression, file.path) as unpacked:
        yield unpacked


@contextlib.contextmanager
def unpacking(source: IO[bytes], compression: str | None, path: str) -> Iterator[IO[bytes]]:
    if compression is None:
        yield source
        return
    damage: tuple[type[Exception], ...] = (EOFError, OSError, zlib.error, lzma.LZMAError)
    try:
        if compression == "zstd":
            zstd = importlib.import_module(_ZSTD)
            damage += (zstd.ZstdError,)
            yield zstd.open(source, options={zstd.DecompressionParameter.window_log_max: _LARGEST_WINDOW_LOG})
        elif compression == "zlib":
            yield io.BufferedReader(_ZlibReader(source))
        else:
            yield importlib.import_module(compression).open(source)
    except damage as error:
        if getattr(error, "errno", None) or is_machine_fault(error):
            raise
        raise DataError(f"{path} is not a whole {compression} file: {error}", path=path) from error
