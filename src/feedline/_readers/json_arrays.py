"""A JSON file that is one array: its items are the records."""

import re

import numpy as np

from feedline import _native
from feedline._memory import Bytes
from feedline._readers.records.format import MalformedError, Records, Split
from feedline._storage.indexes import Notes

ARRAY = "array"  # as the dialect
_OPENING = re.compile(rb"\s*\[(?=\s*[{\]])")
_SEPARATOR = re.compile(rb"[\s,\]]*")
_FILLED = re.compile(rb"\S")


def opens_array(data: Bytes, begin: int) -> bool:
    """Unless it is a first line that is a list, with lines of objects below it."""
    if not (opening := _OPENING.match(data.data, begin)):
        return False
    _, used, closed = _native.json_items(data[opening.end() :])
    following = _FILLED.search(data.data, opening.end() + used) if closed else None
    return not (following and following[0] == b"{")


def split_array(data: Bytes, begin: int, last: bool, notes: Notes) -> Split:
    """`begin` is where the text starts."""
    if not notes.get("_closed"):
        if not notes.get("_opened"):
            opening = _OPENING.match(data.data, begin)
            assert opening
            begin, notes["_opened"] = opening.end(), True
        starts, used, notes["_closed"] = _native.json_items(data[begin:])
        starts, begin = starts + begin, begin + used
    else:
        starts = np.empty(0, np.int64)
    if notes["_closed"] and (more := _FILLED.search(data.data, begin)):
        raise MalformedError(
            "text follows the array; a file must be one array, or an object on each line", more.start()
        )
    if last and not notes["_closed"]:
        raise MalformedError("the array is never closed: the file is cut off, or this item is damaged", begin)
    return Split(starts, len(data) if notes["_closed"] else begin)


def without_separators(records: Records) -> Records:
    """Each ends at its last brace. One that has none, or more than a separator after it, stays and is a bad record."""
    braces = np.append(-1, np.flatnonzero(records.data == ord("}")))
    ends = braces[np.searchsorted(braces, records.ends) - 1] + 1
    ends = np.where(ends > records.starts, ends, records.ends)
    if odd := {
        tail for tail in set(_native.slices(records.data, ends, records.ends)) if not _SEPARATOR.fullmatch(tail)
    }:
        ends = np.where([tail in odd for tail in _native.slices(records.data, ends, records.ends)], records.ends, ends)
    return records._replace(ends=ends)
