"""What the formats made of lines of text share."""

import codecs
from typing import Any

import numpy as np

from feedline import _native
from feedline._memory import Bytes
from feedline._readers.records.format import Format, MalformedError, Records, Split
from feedline._storage.indexes import Notes
from feedline._storage.signatures import refuse_unless_text

_ASCII = bytes(range(128))


class Lines(Format):
    has_lines = True
    max_record_bytes = 1 << 28

    def __init__(self, encoding: str) -> None:
        self.encoding = codecs.lookup(encoding).name.removesuffix("-sig")
        if _ASCII.decode(self.encoding, "replace") != _ASCII.decode():  # so a line's end cannot be found as a byte
            self.copied_from, self.encoding = self.encoding, "utf-8"

    def options(self) -> list[Any]:
        return [self.encoding]

    def check_start(self, start: bytes, path: str) -> None:
        refuse_unless_text(start, path)

    def is_plain_lines(self, start: bytes) -> bool:
        try:
            return self.text_start(np.frombuffer(start, np.uint8)) >= 0
        except MalformedError:
            return False

    def text_start(self, data: Bytes) -> int:
        """Where the text of a file begins."""
        start = data[:4].tobytes()
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or start[1::2] == b"\0\0":
            raise MalformedError("it looks like UTF-16; pass encoding='utf-16'")
        if start.startswith(codecs.BOM_UTF8) and self.encoding != "utf-8":
            raise MalformedError(f"it starts with the mark of UTF-8, so it is not {self.encoding}; leave encoding out")
        return len(codecs.BOM_UTF8) * start.startswith(codecs.BOM_UTF8)

    def split(self, data: Bytes, first: bool, last: bool, notes: Notes) -> Split:
        begin = self.text_start(data) if first else 0
        borders = np.append(begin, _native.line_ends(data, ord("\n")))
        if first and len(borders) == 1 and (data[:-1] == ord("\r")).any():
            raise MalformedError("its lines end in CR alone; save it with LF or CRLF")
        if last and borders[-1] < len(data):
            borders = np.append(borders, len(data))
        return Split(borders[:-1], int(borders[-1]) if len(borders) > 1 else 0)

    def undecodable(self, error: UnicodeDecodeError) -> str:
        found = bytes(error.object[error.start : error.end])
        return f"{found!r} is not {self.encoding} text; pass the file's encoding, such as encoding='cp1252'"

    def texts(self, records: Records) -> list[str]:
        """Without the end of the line."""
        try:
            return _native.decode_lines(records.data, records.starts, records.ends, self.encoding)
        except UnicodeDecodeError as error:
            row = [item.removesuffix(b"\n").removesuffix(b"\r") for item in records.items()].index(error.object)
            raise records.error(row, self.undecodable(error)) from error
