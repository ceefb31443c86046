"""A JSON file that is one array, or has one under a key: its items are the records."""

import json
import re

import numpy as np

from feedline import _native
from feedline._memory import Bytes
from feedline._readers.records.format import MalformedError, Records, Split
from feedline._storage.indexes import Notes

ARRAY = "array"  # as the dialect
_OPENING = re.compile(rb"\s*\[(?=\s*[{\]])")
_SEPARATOR = re.compile(rb"[\s,\]]*")
_MEMBER = re.compile(rb'\s*,?\s*(?:}|("(?:[^"\\]|\\.)*+")\s*:\s*(?=\S))')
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


class ArrayUnderKey:
    """Walks through the members of one object. Other arrays are passed item by item too, so they may have any size."""

    def __init__(self, key: str, encoding: str) -> None:
        self._key, self._encoding = key, encoding
        self._place, self._keys = "before", list[str]()

    def split(self, data: Bytes, at: int, last: bool) -> Split:
        while self._place != "after":
            if self._place == "array":
                starts, used, is_closed = _native.json_items(data[at:])
                self._place = "members" if is_closed else "array"
                if self._keys[-1] == self._key and len(starts):  # the block ends with its last record
                    return Split(starts + at, at + used)
                at += used
                if not is_closed:
                    break
            elif (following := self._after_step(data, at)) is None:
                break
            else:
                at = following
        if self._place == "after" and (more := _FILLED.search(data.data, at)):
            raise MalformedError("text follows the object; with field=, a file must be one object", more.start())
        if last and self._place != "after":
            raise MalformedError("the object is never closed: the file is cut off, or it is damaged here", at)
        if last and self._key not in self._keys:
            raise MalformedError(f"it has no key {self._key!r}, but {self._keys[:50]}")
        return Split(np.empty(0, np.int64), len(data) if self._place == "after" else at)

    def _after_step(self, data: Bytes, at: int) -> int | None:
        """None if more of the file is needed."""
        if self._place == "before":
            if (first := _FILLED.search(data.data, at)) and first[0] != b"{":
                raise MalformedError("it is not one JSON object, so it has no keys; leave field out")
            self._place = "members" if first else "before"
            return first and first.end()
        if not (member := _MEMBER.match(data.data, at)) or not member[1]:
            self._place = "after" if member else "members"
            return member and member.end()
        try:
            key, is_array = json.loads(member[1].decode(self._encoding, "replace")), data[member.end()] == ord("[")
        except ValueError as error:
            raise MalformedError(f"a key is not JSON: {error}", at) from None
        if key == self._key and (key in self._keys or not is_array):
            raise MalformedError(f"the key {key!r} {'comes twice' if is_array else 'has no array'}", member.start(1))
        if (end := member.end() + (1 if is_array else _native.json_value_size(data[member.end() :]))) >= len(data):
            return None
        self._keys.append(key)
        self._place = "array" if is_array else "members"
        return end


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
