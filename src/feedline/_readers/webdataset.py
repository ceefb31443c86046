"""Tar shards in which neighbouring files with one name, up to its first dot, are a sample."""

import functools
import os
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline import _checks, _native
from feedline._columns.columns import Column, Fields, Objects
from feedline._memory import Bytes
from feedline._readers import tar
from feedline._readers.listing import PathsLike
from feedline._readers.records.format import Format, MalformedError, Records, Split
from feedline._readers.records.opening import read_records
from feedline._storage.access import StorageOptions
from feedline._storage.indexes import Notes
from feedline.dataset import Dataset

_NOT_DATA = re.compile(rb"__[^/]*__($|/)|(.*/)?__MACOSX/")
_DAMAGED = "a tar header is damaged here, or gives a size over the limit of 1 GiB"
_REMEMBERED_KEYS = 100_000  # in an archive that is out of order, some of the first come again
_CUT_OFF = "the archive is cut off here"


@functools.lru_cache(256)
def _extension(raw: bytes) -> str:
    return os.fsdecode(raw).lower()


def _key_and_extension(member: tar.Member) -> tuple[bytes, str] | None:
    """None for folders, hidden files, files with no extension and the format's own `__meta__`."""
    assert member.name is not None
    dot = member.name.find(b".", base := member.name.rfind(b"/") + 1)
    if dot <= base or member.kind == tar.FOLDER or (b"__" in member.name and _NOT_DATA.match(member.name)):
        return None
    return member.name[:dot], _extension(member.name[dot + 1 :])


@dataclass
class _Sample:
    start: int
    key: bytes | None  # None for damage
    extensions: set[str] = field(default_factory=set)
    problem: str | None = None


class _WebDataset(Format):
    name = "read_webdataset"
    takes_empty_files = False
    lane_block_bytes = 1 << 21

    def __init__(self, with_key: bool) -> None:
        self._with_key = with_key

    def schema(self) -> Any:
        return self._with_key

    def name_in(self, start: bytes) -> str | None:
        members = tar.members(memoryview(start), self.max_record_bytes)
        named = next((_key_and_extension(member) for member in members if member.name), None)
        return os.fsdecode(named[0]) if named else None

    def _samples(self, data: memoryview, last: bool) -> list[_Sample]:
        samples: list[_Sample] = []
        end = 0
        for member in tar.members(data, self.max_record_bytes):
            end = member.end
            if member.name is None:
                if not samples or samples[-1].key is not None:
                    samples.append(_Sample(member.start, None, problem=_DAMAGED))
            elif named := _key_and_extension(member):
                if not samples or samples[-1].key != named[0]:
                    samples.append(_Sample(member.start, named[0]))
                samples[-1].extensions.add(named[1])
        if last and samples and end > len(data):
            samples[-1].problem = _CUT_OFF
        elif last and samples and data[end : end + tar.BLOCK] != bytes(tar.BLOCK):
            samples.append(_Sample(end, None, problem=_CUT_OFF))
        return samples

    def split(self, data: Bytes, first: bool, last: bool, notes: Notes) -> Split:
        samples = self._samples(data.data, last)
        if first and (len(data) < tar.BLOCK or (samples and not any(one.key for one in samples))):
            limits = ", or its first member is over the limit of 1 GiB, or of 1 MiB for a name"
            raise MalformedError(f"it is not a tar archive{limits}" if len(data) else "it is empty")
        # The last two wait for what follows: one may go on, and damage after the other may have taken a part of it.
        count = len(samples) if last else max(len(samples) - 2, 0)
        usual, after_damage, damaged = set(notes.get("usual", ())), notes.get("after_damage", False), {}
        for number, sample in enumerate(samples[:count]):
            beside = samples[number + 1].problem if number + 1 < len(samples) and not samples[number + 1].key else None
            whole = usual or max((one.extensions for one in samples[:8]), key=len)
            if sample.key and (beside or after_damage) and sample.extensions < whole:
                sample.problem = f"the sample is incomplete: {beside or _DAMAGED}".replace(" here", "")
            if sample.problem:
                damaged[sample.start] = sample.problem
            else:
                usual = sample.extensions
            after_damage = sample.key is None
        notes |= {"usual": sorted(usual), "after_damage": after_damage}
        _check_neighbours(samples[:count], notes.setdefault("_seen", {}))
        starts = np.array([sample.start for sample in samples[:count]], np.int64)
        return Split(starts, len(data) if last else samples[count].start if count else 0, damaged)

    def parse(self, records: Records) -> Column:
        spans = enumerate(zip(records.starts.tolist(), records.ends.tolist(), strict=True))
        found = [self._sample(records.data[start:end].data, row, records) for row, (start, end) in spans]
        counts = [len(members) for _, members in found]
        places = np.array([(one.begin, one.size) for _, members in found for one in members.values()], np.int64)
        begins = np.repeat(records.starts, counts) + places.reshape(-1, 2)[:, 0]
        contents = iter(_native.slices(records.data, begins, begins + places.reshape(-1, 2)[:, 1]))
        samples: list[dict[str, Any]] = []
        for key, members in found:
            sample = dict(zip(members, contents, strict=False)) | (
                {"__key__": os.fsdecode(key)} if self._with_key else {}
            )
            samples.append(dict(sorted(sample.items())))
        if any(sample.keys() != samples[0].keys() for sample in samples):
            return Objects(samples)
        return Fields(
            dict, {name: Objects([one[name] for one in samples]) for name in sorted(samples[0])}, len(samples)
        )

    def _sample(self, data: memoryview, row: int, records: Records) -> tuple[bytes, dict[str, tar.Member]]:
        """Its key, and its members by their extensions."""
        key, sample = b"", dict[str, tar.Member]()
        for member in tar.members(data, self.max_record_bytes):
            if member.name is None or member.end > len(data):
                raise records.error(row, _DAMAGED)
            if named := _key_and_extension(member):
                if not member.is_file:
                    advice = "make the archive with tar --dereference --hard-dereference, and not --sparse"
                    raise records.error(row, f"{os.fsdecode(member.name)} is a link or a special file; {advice}")
                if named[1] in sample:
                    raise records.error(row, f"{os.fsdecode(member.name)} is in the sample twice")
                key, sample[named[1]] = named[0], member
        return key, sample


def _check_neighbours(samples: list[_Sample], seen: dict[bytes, _Sample]) -> None:
    for sample in samples:
        if sample.key and not sample.problem:
            earlier = (seen.setdefault if len(seen) < _REMEMBERED_KEYS else seen.get)(sample.key, sample)
            if earlier is not sample and not earlier.extensions & sample.extensions:
                problem = f"the files of the sample {os.fsdecode(sample.key)!r} do not lie next to each other"
                raise MalformedError(f"{problem}; make the archive with tar --sort=name", sample.start)


def read_webdataset(
    paths: PathsLike, *, with_key: bool = False, storage_options: StorageOptions = None, lanes: int | None = None
) -> Dataset:
    """Reads tar shards, plain or compressed: a field of bytes for each extension, in lower case.

    The files of a sample share the name before the extension, and must lie next to each other.

    Args:
        paths: A file, a folder, a glob, names in braces such as `"shard-{000..127}.tar"`, a URL, or a list of those.
        with_key: Adds `__key__`, the sample's name.
        storage_options: fsspec's options for URLs.
        lanes: Makes it a stream in that many lanes, of which each rank reads only its own. No index is built.

    Example:
        >>> sample = fl.read_webdataset("shard-000.tar").rename(jpg="image").map(fl.image.decode())[0]
        >>> sample["image"].shape, sample["txt"]
        ((32, 40, 3), b'a cat')
    """
    return read_records(paths, _WebDataset(_checks.flag("with_key", with_key)), storage_options, lanes)
