"""Requests through fsspec: many at once, each with a time-out and a few more tries."""

import asyncio
import functools
import glob
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import fsspec
import fsspec.asyn
from fsspec.utils import glob_translate

from feedline._storage.access import Access
from feedline._storage.retries import NoRangesError, answer_behind, persistently
from feedline._storage.waiting import waiting

TIMEOUT_SECONDS = 30.0
LISTING_TIMEOUT_SECONDS = 1800.0
_SLOWEST_BYTES_PER_SECOND = 250_000
_AT_ONCE = 64
_DEEPEST_PAGE = 16
_POLL_SECONDS = 0.1
_RANGE_NOT_SATISFIABLE = 416


class Span(NamedTuple):
    """The answer must have `size` bytes, if that is given."""

    url: str
    start: int
    end: int
    size: int | None


def _filesystems(urls: Sequence[str], access: Access) -> list[tuple[Any, str]]:
    by_host: dict[str, Any] = {}
    found = []
    for url in urls:
        if "::" in url:
            found.append(access.filesystem(url))
            continue
        if (host := "/".join(url.split("/", 3)[:3])) not in by_host:
            by_host[host] = access.filesystem(url)[0]
        found.append((by_host[host], by_host[host]._strip_protocol(url)))
    return found


def _call(filesystem: Any, method: str, *arguments: Any, **options: Any) -> Awaitable[Any]:
    if filesystem.async_impl:
        return getattr(filesystem, f"_{method}")(*arguments, **options)  # type: ignore[no-any-return]
    return asyncio.to_thread(getattr(filesystem, method), *arguments, **options)


def _run(
    urls: Sequence[str], access: Access, request: Callable[[int, Any, str], Awaitable[Any]], seconds: float
) -> list[Any]:
    targets, answers = _filesystems(urls, access), [None] * len(urls)
    numbers = iter(range(len(urls)))

    async def take_turns() -> None:
        for number in numbers:
            one = functools.partial(request, number, *targets[number])
            answers[number] = await persistently(urls[number], one, seconds)

    async def run() -> None:
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(_AT_ONCE, len(urls))):
                    group.create_task(take_turns())
        except ExceptionGroup as failures:
            first = failures.exceptions[0]
            raise first from first.__cause__

    _wait_for(asyncio.run_coroutine_threadsafe(run(), fsspec.asyn.get_loop()))
    return answers


def _wait_for(future: Future[None]) -> None:
    started = time.perf_counter()
    try:
        while True:
            try:
                return future.result(_POLL_SECONDS)
            except TimeoutError:
                if waiting.check:
                    waiting.check()
    finally:
        future.cancel()
        waiting.seconds += time.perf_counter() - started


def _for_exact_ranges(filesystem: Any, url: str) -> dict[str, Any]:
    if url.startswith("http") and "::" not in url:  # a range would count in the bytes of a gzipped answer
        return {"headers": {**filesystem.kwargs.get("headers", {}), "Accept-Encoding": "identity"}}
    if not filesystem.async_impl and type(filesystem).cat_file is fsspec.AbstractFileSystem.cat_file:
        return {"cache_type": "none"}  # it opens the file, which would read ahead
    return {}


def fetch(spans: Sequence[Span], access: Access) -> list[bytes | FileNotFoundError]:
    async def one(number: int, filesystem: Any, path: str) -> bytes:
        url, start, end, size = spans[number]
        if size == 0:
            return b""
        try:
            data = await _call(filesystem, "cat_file", path, start=start, end=end, **_for_exact_ranges(filesystem, url))
        except Exception as error:
            if start or answer_behind(error)[0] != _RANGE_NOT_SATISFIABLE:
                raise
            data = b""  # an empty object has no first byte
        if len(data) > end - start:
            raise NoRangesError("the server ignores requests for a range of bytes, which this reader needs")
        if size is not None and len(data) != size:
            raise EOFError(f"expected {size:,} bytes from offset {start:,}, but got {len(data):,}")
        return bytes(data)

    seconds = TIMEOUT_SECONDS + sum(span.size or 0 for span in spans) / _SLOWEST_BYTES_PER_SECOND
    return _run([span.url for span in spans], access, one, seconds)


def describe(urls: Sequence[str], access: Access) -> list[dict[str, Any] | FileNotFoundError]:
    def one(number: int, filesystem: Any, path: str) -> Awaitable[Any]:
        filesystem.invalidate_cache(path)
        return _call(filesystem, "info", path)

    return _run(urls, access, one, TIMEOUT_SECONDS)


def find(folder: str, pattern: str, access: Access) -> dict[str, dict[str, Any]]:
    """What matches below a folder or, without a pattern, all its files and folders; by their names below it."""

    async def listing(number: int, filesystem: Any, path: str) -> dict[str, Any]:
        filesystem.invalidate_cache()
        path = f"{path.rstrip('/')}/" if path else ""
        if folder.startswith("http"):
            depth = pattern.count("/") if pattern and "**" not in pattern else _DEEPEST_PAGE
            found = await _linked_from(filesystem, path, depth)
            matches = re.compile(glob_translate(pattern or "**")).match
            found = {name: about for name, about in found.items() if matches(name.removeprefix(path))}
        elif pattern:
            found = await _call(filesystem, "glob", glob.escape(path) + pattern, detail=True)
        else:
            found = await _call(filesystem, "find", path.rstrip("/") or path, withdirs=True, detail=True)
        below = path.lstrip("/")
        return {
            name.lstrip("/")[len(below) :]: about for name, about in found.items() if name.lstrip("/").startswith(below)
        }

    (answer,) = _run([folder], access, listing, LISTING_TIMEOUT_SECONDS)
    return {} if isinstance(answer, FileNotFoundError) else answer


async def _linked_from(filesystem: Any, page: str, depth: int) -> dict[str, Any]:
    """fsspec's own walk would pass over a page that fails to load, and so lose its files."""
    found = {}
    async with asyncio.timeout(TIMEOUT_SECONDS):
        links = await filesystem._ls(page)
    for about in links:
        name = about["name"]
        if name.startswith(page) and name != page and not set("?#") & set(name):
            found[name.rstrip("/")] = about
            if about["type"] == "directory" and depth and not name[len(page) :].startswith("."):
                found |= await _linked_from(filesystem, name, depth - 1)
    return found
