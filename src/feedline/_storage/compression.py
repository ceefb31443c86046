"""Compressed files, which are known by their first bytes."""

import contextlib
import functools
import importlib
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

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
_READ_BYTES, _MOST_UNPACKED_BYTES = 1 << 19, 1 << 24
_WINDOW_BITS = {"zlib": zlib.MAX_WBITS, "gzip": 16 + zlib.MAX_WBITS}


def compression_of(start: bytes) -> str | None:
    return next((name for name, pattern in _STARTS.items() if re.match(pattern, start)), None)


def may_be_zlib(start: bytes) -> bool:
    """Its two bytes are no proof: they may also begin a line of text."""
    return len(start) > 2 and start[0] & 0x8F == 8 and int.from_bytes(start[:2]) % 31 == 0


class _Unpacker(io.RawIOBase):
    """The libraries' own files pass on 8 KB at a time, and taking the GIL back that often stops other threads."""

    def __init__(self, source: IO[bytes], new_stream: Callable[[], Any], filler: bytes = b"") -> None:
        """`filler` may follow a stream, as zeros do where a file was kept on tape."""
        self._source, self._new_stream, self._filler = source, new_stream, filler
        self._stream, self._packed = new_stream(), b""

    def readinto(self, buffer: Any) -> int:
        """Fills it, unless the file ends."""
        out, count = np.frombuffer(buffer, np.uint8), 0
        while count < len(out) and (part := self._some(min(len(out) - count, _MOST_UNPACKED_BYTES))):
            out[count : count + len(part)] = np.frombuffer(part, np.uint8)
            count += len(part)
        return count

    def _some(self, size: int) -> bytes:
        while True:
            if self._stream.eof:
                while not (packed := self._packed.lstrip(self._filler)):
                    if not (more := self._source.read(_READ_BYTES)):
                        return b""
                    self._packed = more
                self._stream, self._packed = self._new_stream(), packed  # files have been joined
            is_hungry = not self._packed and getattr(self._stream, "needs_input", True)
            packed = self._source.read(_READ_BYTES) if is_hungry else self._packed
            data: bytes = self._stream.decompress(packed, size)
            self._packed = (
                self._stream.unused_data if self._stream.eof else getattr(self._stream, "unconsumed_tail", b"")
            )
            if data:
                return data
            if is_hungry and not packed and not self._stream.eof:
                raise EOFError("it is cut off")


@contextlib.contextmanager
def decompressed(file: File, compression: str | None, **options: Any) -> Iterator[Any]:
    with open_file(file, **options) as source, unpacking(source, compression, file.path) as unpacked:
        yield unpacked


@contextlib.contextmanager
def unpacking(source: IO[bytes], compression: str | None, path: str) -> Iterator[Any]:
    if compression is None:
        yield source
        return
    damage: tuple[type[Exception], ...] = (EOFError, OSError, zlib.error, lzma.LZMAError)
    try:
        if compression == "zstd":
            zstd = importlib.import_module(_ZSTD)
            damage += (zstd.ZstdError,)
            options = {zstd.DecompressionParameter.window_log_max: _LARGEST_WINDOW_LOG}
            yield _Unpacker(source, lambda: zstd.ZstdDecompressor(options=options))
        elif compression in _WINDOW_BITS:
            new_stream = functools.partial(zlib.decompressobj, _WINDOW_BITS[compression])
            yield _Unpacker(source, new_stream, b"\0" * (compression == "gzip"))
        else:
            yield importlib.import_module(compression).open(source)
    except damage as error:
        if getattr(error, "errno", None) or is_machine_fault(error):
            raise
        raise DataError(f"{path} is not a whole {compression} file: {error}", path=path) from error
