"""Finds files. The order is bytewise, so it is the same on every machine and in every locale."""

import contextlib
import errno
import glob
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from urllib.parse import unquote

from feedline._progress import progress
from feedline._readers.side_files import Documents, data_among
from feedline._secrets import without_secrets
from feedline._storage.access import DEFAULT_ACCESS, Access
from feedline._storage.faults import UnreachableError
from feedline._storage.files import File, absolute, is_url, look_up, split_chain
from feedline.errors import DataError

T = TypeVar("T")
MAX_BRACE_NAMES = 1_000_000
_OPENED_AT_ONCE = 16
_GLOB, _BRACE = re.compile(r"[*?\[]"), re.compile(r"\{")
PathLike = str | os.PathLike[str]
PathsLike = PathLike | Iterable[PathLike]


def not_found(path: PathLike, what: str = "file") -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, f"There is no such {what}", without_secrets(os.fspath(path)))


def is_hidden(name: bytes) -> bool:
    return name.startswith(b".") or name == b"__MACOSX"


def files_under(folder: bytes, above: frozenset[tuple[int, int]] = frozenset()) -> Iterator[bytes]:
    """Paths relative to `folder`, in no order. Links are followed, but not around a loop."""
    status = os.stat(folder)
    if (identity := (status.st_dev, status.st_ino)) in above:
        return
    with os.scandir(folder) as scan:
        entries = [entry for entry in scan if not is_hidden(entry.name)]
    for entry in entries:
        if entry.is_dir():
            yield from (entry.name + b"/" + name for name in files_under(entry.path, above | {identity}))
        else:
            yield entry.name


def remote_entries(folder: str, access: Access, pattern: str = "") -> dict[bytes, tuple[bytes, dict[str, Any]]]:
    """By its name below `folder`, as it would be on a disk: each file's and folder's URL, and what is known of it."""
    from feedline._storage import remote

    before, link, after = split_chain(folder)
    entries = {}
    for name, about in remote.find(folder, pattern, access).items():
        relative = unquote(name, errors="surrogateescape") if folder.startswith("http") else name
        if relative and not any(map(is_hidden, os.fsencode(relative).split(b"/"))):
            url = f"{before}{link if link.endswith('/') else link + '/'}{name}{after}"
            is_folder = about["type"] == "directory" or name.endswith("/")
            entries[os.fsencode(relative.strip("/"))] = os.fsencode(url), about | {"is_folder": is_folder}
    return dict(sorted(entries.items()))


class Listing:
    """A path, a URL, a folder, a glob, names in braces or a list of them, as absolute paths. A list keeps its order.

    A name that exists is never taken for a pattern, and a file that is named is never passed over.
    """

    def __init__(
        self,
        paths: PathsLike,
        access: Access = DEFAULT_ACCESS,
        *,
        folders: bool = True,
        documents: Documents = "no data",
        keeps_empty: bool = False,
    ) -> None:
        """With `keeps_empty`, an empty side file stays: it has no records, and the files' numbers enter the draws."""
        self._access, self._folders, self._documents, self._keeps_empty = access, folders, documents, keeps_empty
        self.described: dict[bytes, dict[str, Any]] = {}  # what a server has told of each URL
        self.searched: list[bytes] = []  # the paths that were found in folders, by globs and by braces
        written = [paths] if isinstance(paths, str | os.PathLike) else paths
        groups = [self._without_braces(os.fsdecode(one).removeprefix("file://")) for one in written]
        self.given = list(itertools.chain.from_iterable(groups))
        if not self.given:
            raise ValueError("the list of paths is empty")
        patterns = {one: self._split(one) for one in self.given if is_url(one) and _GLOB.search(one)}
        abouts = {}
        if urls := [one for one in self.given if is_url(one) and not patterns.get(one, ("", ""))[1]]:
            from feedline._storage import remote

            abouts = dict(zip(urls, remote.describe(urls, access), strict=True))
        self.paths: list[bytes] = []
        self._list(groups, patterns, abouts)

    @progress("Listing files")
    def _list(self, groups: list[list[str]], patterns: dict[str, tuple[str, str]], abouts: dict[str, Any]) -> None:
        for names in groups:
            before = len(self.paths)
            for one in names:
                try:
                    url, pattern = patterns.get(one, (one, ""))
                    self.paths += self._at_url(url, pattern, abouts.get(one)) if is_url(one) else self._at(one)
                except FileNotFoundError:  # of globs in braces, such as *.{jpg,png}, one that matches is enough
                    if "*" not in one or (one is names[-1] and len(self.paths) == before):
                        raise
            self.searched += self.paths[before:] if len(names) > 1 else []

    def names(self) -> list[str]:
        return list(map(os.fsdecode, self.paths))

    def files(self) -> list[File]:
        return look_up(self.names(), self._access)

    def _exists(self, path: str) -> bool:
        if not is_url(path):
            return os.path.lexists(os.path.expanduser(path))
        from feedline._storage import remote

        # Some web servers answer to any name, and storage may refuse to say what it lacks.
        with contextlib.suppress(UnreachableError):
            unlikely = "*" in path or (path.startswith("http") and "{" in path)
            return not unlikely and isinstance(remote.describe([path], self._access)[0], dict)
        return False

    def _split(self, path: str, special: re.Pattern[str] = _GLOB) -> tuple[str, str]:
        """The part that is meant as it is written, and the pattern below it."""
        before, link, after = split_chain(path)
        searched = link.partition("?")[0] if link.startswith("http") else link
        at = len("/".join(link.split("/")[:3])) if link.startswith("http") else 0  # a host may have brackets
        while found := special.search(searched, at):
            at = (searched + "/").index("/", found.start())
            if not self._exists(before + (link if at == len(searched) else link[:at]) + after):
                start = searched.rfind("/", 0, found.start()) + 1
                return before + link[:start] + after, link[start:]
        return path, ""

    def _without_braces(self, path: str) -> list[str]:
        if "{" not in path or (is_url(path) and "{" not in split_chain(path)[1]):
            return [path]
        from braceexpand import braceexpand

        folder, pattern = self._split(path, _BRACE)
        before, link, after = split_chain(folder)
        if not is_url(path) and "*" in path and glob.glob(os.path.expanduser(path), recursive=True):
            return [path]
        try:
            # The library lists each range whole before it gives a name.
            ranges = re.findall(r"\{-?(\d{1,30})\.\.-?(\d{1,30})", pattern)
            too_many = any(abs(int(first) - int(last)) >= MAX_BRACE_NAMES for first, last in ranges)
            names = [] if too_many else list(itertools.islice(braceexpand(pattern, escape=False), MAX_BRACE_NAMES + 1))
        except ValueError:  # the braces are not in pairs
            return [path]
        if too_many or len(names) > MAX_BRACE_NAMES:
            raise ValueError(without_secrets(f"{path} gives more names than the limit of {MAX_BRACE_NAMES:,}"))
        return [before + link + name + after for name in names]

    def _data(
        self, found: dict[bytes, bytes], folder: str, pattern: str, size_of: Callable[[bytes], Any]
    ) -> list[bytes]:
        """`found` has each path by its name below `folder`."""

        def stays(name: bytes) -> bool:
            return self._keeps_empty and size_of(found[name]) == 0

        paths = [found[name] for name in data_among(sorted(found), folder, pattern, self._documents, stays)]
        if not paths:
            problem = f"has only side files and work folders, such as {os.fsdecode(min(found))}"
            raise ValueError(without_secrets(f"{folder}{pattern} {problem}"))
        self.searched += paths
        return paths

    def _at_url(self, url: str, pattern: str, about: Any) -> list[bytes]:
        if isinstance(about, dict) and about["type"] != "directory" and not url.endswith("/"):
            self.described[os.fsencode(url)] = about
            return [os.fsencode(url)]
        if isinstance(about, dict) and not self._folders:
            raise _is_a_folder(url)
        entries = next(filter(None, (remote_entries(url, self._access, one) for one in _readings(pattern))), {})
        files = {name: path for name, (path, about) in entries.items() if not about["is_folder"]}
        if not files:
            before, link, after = split_chain(url)
            raise not_found(before + link + pattern + after, "file, and none matches")
        self.described |= {path: entries[name][1] for name, path in files.items()}
        return self._data(files, url, pattern, lambda path: self.described[path].get("size"))

    def _at(self, given: str) -> list[bytes]:
        path = os.fsencode(given if given.startswith("/") else absolute(given))  # millions must not each make a Path
        if os.path.isfile(path):
            return [path]
        if os.path.isdir(path):
            if not self._folders:
                raise _is_a_folder(given)
            if not (inside := {name: os.path.join(path, name) for name in files_under(path)}):
                raise ValueError(f"the folder {given} has no files")
            return self._data(inside, given, "", os.path.getsize)
        folder, pattern = self._split(os.path.expanduser(given))
        if not pattern and os.path.exists(path):
            raise DataError(f"{os.fsdecode(path)} is not a regular file", path=os.fsdecode(path))
        root = os.path.join(os.getcwdb(), os.fsencode(folder))
        found = (glob.glob(os.fsencode(one), root_dir=root, recursive=True) for one in _readings(pattern))
        matches = next(filter(None, found), [])
        if not (files := {name: match for name in matches if not os.path.isdir(match := os.path.join(root, name))}):
            raise not_found(given, "file, and none matches")
        if odd := sorted(match for match in files.values() if not os.path.isfile(match) and os.path.exists(match)):
            raise DataError(f"{os.fsdecode(odd[0])} is not a regular file", path=os.fsdecode(odd[0]))
        return self._data(files, folder, pattern, os.path.getsize)


def _readings(pattern: str) -> list[str]:
    """Brackets are first looked for as part of a name."""
    return list(dict.fromkeys([pattern.replace("[", "[[]"), pattern]))


def _is_a_folder(path: str) -> IsADirectoryError:
    return IsADirectoryError(errno.EISDIR, "This is a folder; name its files, or give a glob", without_secrets(path))


def for_each_file(work: Callable[[int], T], files: Sequence[File]) -> list[T]:
    """`work` gets the number of a file. Remote ones are worked on at once, since that is mostly waiting."""
    return for_each_path(work, [file.path for file in files])


def for_each_path(work: Callable[[int], T], paths: Sequence[str]) -> list[T]:
    pool = ThreadPoolExecutor(_OPENED_AT_ONCE, "feedline-open") if any(map(is_url, paths)) else None
    try:
        with progress("Opening files", len(paths) if len(paths) > 1 else None) as advance:
            results = []
            for result in pool.map(work, range(len(paths))) if pool else map(work, range(len(paths))):
                results.append(result)
                advance(1)
            return results
    finally:
        pool.shutdown(wait=False, cancel_futures=True) if pool else None
