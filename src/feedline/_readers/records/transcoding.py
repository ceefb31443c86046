"""Text in an encoding in which a line's end cannot be found as a byte is read from a copy in UTF-8."""

import codecs
import functools
import itertools
from typing import IO

from feedline._readers.records.format import Format
from feedline._storage.compression import decompressed
from feedline._storage.files import File, open_file
from feedline._storage.folder import derived_file
from feedline._storage.signatures import START_BYTES
from feedline.errors import DataError

_TRANSCODED_BYTES = 1 << 20


def readable(file: File, format: Format) -> File:
    """The file itself, or its copy."""
    encoding = format.copied_from
    return derived_file(file, encoding, functools.partial(_transcode, file, format)) if encoding else file


def compression_in(file: File, format: Format) -> str | None:
    with open_file(file, START_BYTES) as source:
        return format.compression_of(source.read(START_BYTES))


def _transcode(file: File, format: Format, target: IO[bytes]) -> None:
    with decompressed(file, compression_in(file, format)) as source:
        format.check_start(first := source.read(START_BYTES), file.path)
        try:
            blocks = itertools.chain([first], iter(lambda: source.read(_TRANSCODED_BYTES), b""))
            pieces = codecs.iterdecode(blocks, str(format.copied_from))
            target.writelines(map(str.encode, pieces))
        except UnicodeError as error:
            raise DataError(f"{file.path} is not {format.copied_from} text: {error}", path=file.path) from error
