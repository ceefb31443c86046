"""The members of a tar archive in memory. `tarfile` takes ten times as long, and ends in silence at a bad header."""

import functools
import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

BLOCK = 512
MAX_EXTENDED_HEADER_BYTES = 1 << 20
_ZEROS = bytes(BLOCK)
_MOST_ZEROS = 41 * BLOCK  # between joined archives: the end of one, in a record of 20 blocks, and an empty one
_PAX_ENTRY = re.compile(rb"(\d{1,9}) ([^=]*)=")
_EXTENDED, _FILES = b"xXgLK", b"0\x007"
FOLDER = ord("5")


class Member(NamedTuple):
    """Without a name, a block that is not a header."""

    start: int  # of its first header
    name: bytes | None
    kind: int
    begin: int  # of its content
    size: int

    @property
    def end(self) -> int:
        return self.begin + self.size + -self.size % BLOCK

    @property
    def is_file(self) -> bool:
        return self.kind in _FILES


@functools.lru_cache(4096)  # checksums come again, as do the sizes of labels and extended headers
def _number(field: bytes) -> int:
    return int.from_bytes(field[1:]) if field[0] == 0x80 else int(field.strip(b" \0") or b"0", 8)


def size_in(header: bytes) -> int | None:
    """None unless it is a header."""
    try:
        size, checksum = _number(header[124:136]), _number(header[148:156])
    except (ValueError, IndexError):
        return None
    # The low half of Adler-32 is one more than the sum of the bytes, while that is small enough.
    total = (zlib.adler32(header[156:412]) & 0xFFFF) + (zlib.adler32(header[:148] + header[412:]) & 0xFFFF) - 2
    return size if checksum == total + 8 * ord(" ") and size >= 0 else None


def _pax_entries(content: bytes) -> dict[bytes, bytes]:
    entries, at = {}, 0
    while (b"path=" in content or b"size=" in content) and (found := _PAX_ENTRY.match(content, at)):
        at = max(at + int(found[1]), found.end())
        entries[found[2]] = content[found.end() : at - 1]
    return entries


def members(data: memoryview, largest: int) -> Iterator[Member]:
    """The last one may reach past the end of `data`. Blocks of zeros are passed over, as between joined archives."""
    start = at = zeros = 0
    extended: dict[bytes, bytes] = {}
    while at + BLOCK <= len(data):
        header, at = data[at : at + BLOCK].tobytes(), at + BLOCK
        size, kind = size_in(header), header[156]
        if zeros > _MOST_ZEROS and header != _ZEROS:  # members have been wiped out
            yield Member(at - BLOCK - zeros, None, kind, at - BLOCK, 0)
        zeros = zeros + BLOCK if header == _ZEROS else 0
        if size is not None and kind in _EXTENDED and size <= MAX_EXTENDED_HEADER_BYTES:
            if kind in b"xXL":
                content = data[at : at + size].tobytes()
                extended |= {b"path": content.partition(b"\0")[0]} if kind == ord("L") else _pax_entries(content)
            at += size + -size % BLOCK
            continue
        if size is not None and (given := extended.get(b"size", b"")).isdigit():
            size = int(given[:30])
        if size is not None and kind not in _EXTENDED and size <= largest:
            name = header[:100].partition(b"\0")[0]
            if header[257:263] == b"ustar\0" and header[345]:
                name = header[345:500].partition(b"\0")[0] + b"/" + name
            kind = ord("S") if b"GNU.sparse.realsize" in extended or b"GNU.sparse.size" in extended else kind
            member = Member(start, extended.get(b"path", name), kind, at, 0 if kind in b"123456" else size)
            yield member
            at = member.end
        elif header != _ZEROS or extended:
            yield Member(start, None, kind, at, 0)
        start, extended = at, {}
