"""What lies in a folder of data, and is not data."""

import logging
import os
import re
from collections.abc import Callable, Sequence
from typing import Literal

from feedline._secrets import without_secrets
from feedline.errors import DataError

_log = logging.getLogger("feedline")

WORK_FOLDERS = frozenset(
    {b"_temporary", b"_spark_metadata", b"_delta_log", b"_logs", b"__pycache__", b"__MACOSX", b"@eaDir"}
)
_LEFT_BY_TOOLS = re.compile(
    rb"_SUCCESS|_metadata|_common_metadata|_(started|committed)_(vacuum)?\d+"
    rb"|dataset_(infos?|dict)\.json|(dataset-metadata|croissant)\.json|Thumbs\.db|desktop\.ini|~\$.*"
    rb"|(MD5|SHA\d+)SUMS(\.txt)?|.*(\.crc|\.md5|\.sha256|_\$folder\$|\._COPYING_|\.incomplete|\.crdownload)"
)
_BESIDE_DATASET_INFO = re.compile(rb"(state|features|metadata)\.json|.*\.labels\.txt")
_DOCUMENT = re.compile(rb"((?i:readme|licen[cs]e)|COPYING|NOTICE|CITATION|CHANGELOG)(?i:\.(md|txt|rst|html|pdf|cff))?")
_SNAPSHOT = re.compile(rb"(|.*/)snapshots/([0-9a-f]{40})(/.*)?")

# Whether a README is a record of the reader, is none, or might be one.
Documents = Literal["data", "no data", "doubtful"]


def data_among(
    names: Sequence[bytes], root: str, pattern: str, documents: Documents, stays: Callable[[bytes], bool]
) -> list[bytes]:
    """`names` are below `root`. They match `pattern`, or that is empty. A side file may be one that `stays` anyway."""
    asked = os.fsencode(pattern).split(b"/")
    if _LEFT_BY_TOOLS.fullmatch(asked[-1]) or WORK_FOLDERS.intersection(asked):
        return list(names)
    folders = {name.rpartition(b"/")[0] for name in names}
    passed = _hub_folders(folders, root) | {one for one in folders if WORK_FOLDERS.intersection(one.split(b"/"))}
    described = {name.rpartition(b"/")[0] for name in names if name.endswith(b"dataset_info.json")}
    statistics = {
        name.removesuffix(b".tar") + b"_stats.json" for name in names if name.endswith(b".tar")
    }  # img2dataset's
    kept, prose = [], []
    for name in names:
        folder, _, base = name.rpartition(b"/")
        if folder in passed or name in statistics:
            continue
        beside_info = folder in described and _BESIDE_DATASET_INFO.fullmatch(base)
        if not (beside_info or _LEFT_BY_TOOLS.fullmatch(base)) or stays(name):
            kept.append(name)
            prose += [name] if documents != "data" and _DOCUMENT.fullmatch(base) else []
    if not prose or len(prose) == len(kept):
        return kept
    is_read = bool(pattern) and not pattern.endswith("*")  # the glob asks for its ending
    if documents == "doubtful":
        what = "is read as data; to leave it out" if is_read else "is not read as data; to have it read"
        more = f" (like {len(prose) - 1} more)" * (len(prose) > 1)
        _log.warning("%s", without_secrets(f"{os.fsdecode(prose[0])} in {root}{more} {what}, list the files"))
    return kept if is_read else sorted(set(kept) - set(prose))


def _hub_folders(folders: set[bytes], root: str) -> set[bytes]:
    """The Hugging Face hub's cache has each file twice: in `blobs`, and as a link in each snapshot."""
    snapshots: dict[bytes, bytes] = {}
    for found in filter(None, map(_SNAPSHOT.fullmatch, folders)):
        if snapshots.setdefault(found[1], found[2]) != found[2]:
            where = f"{root.rstrip('/')}/{os.fsdecode(found[1])}snapshots"
            raise DataError(f"{where} has several versions of the same data; name one of them", path=where)
    own = tuple(repository + name for repository in snapshots for name in (b"blobs/", b"refs/"))
    return {folder for folder in folders if (folder + b"/").startswith(own)}
