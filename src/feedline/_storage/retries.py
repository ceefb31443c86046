"""What a failed request means, and whether to try it again."""

import asyncio
import contextlib
import time
import traceback
from collections.abc import Awaitable, Callable
from email.utils import parsedate_to_datetime
from typing import Any

from feedline._secrets import without_secrets
from feedline._storage.faults import UnreachableError

PAUSES = (0.2, 1.0, 4.0)  # before each further try
LONGEST_PAUSE = 300.0  # that a server may ask for
_WORTH_ANOTHER_TRY = (408, 429)  # of the HTTP statuses below 500


class NoRangesError(OSError):
    pass


def answer_behind(error: BaseException) -> tuple[int | None, Any]:
    """The HTTP status and headers, as aiohttp has them or, behind s3fs, botocore."""
    if isinstance(status := getattr(error, "status", None), int):
        return status, getattr(error, "headers", None) or {}
    if isinstance(response := getattr(error.__cause__, "response", None), dict):
        about = response.get("ResponseMetadata", {})
        return about.get("HTTPStatusCode"), about.get("HTTPHeaders", {})
    return None, {}


def _asked_pause(headers: Any) -> float:
    asked = headers.get("retry-after", "")
    with contextlib.suppress(ValueError):
        return int(asked) if asked.isdecimal() else parsedate_to_datetime(asked).timestamp() - time.time()
    return 0


def _reason(error: BaseException, seconds: float) -> str:
    if hasattr(error, "status"):
        return f"the server answers {error.status}"
    if isinstance(error, OSError | EOFError) and str(error):
        return str(error)
    if isinstance(error, TimeoutError):
        return f"no answer in {seconds:.3g} seconds"
    return f"{type(error).__name__}: {error}"


async def persistently(url: str, request: Callable[[], Awaitable[Any]], seconds: float) -> Any:
    """The answer, or the `FileNotFoundError`."""
    pauses = list(PAUSES)
    while True:
        try:
            async with asyncio.timeout(seconds):
                return await request()
        except Exception as error:
            # fsspec reports any failure to describe a file over HTTP as its absence.
            cause = (isinstance(error, FileNotFoundError) and url.startswith("http") and error.__cause__) or error
        status, headers = answer_behind(cause)
        if isinstance(cause, FileNotFoundError) or status in (404, 410):
            return FileNotFoundError(without_secrets(url))
        refused = isinstance(cause, PermissionError | NoRangesError)
        refused |= 400 <= getattr(cause, "status", 500) < 500 and status not in _WORTH_ANOTHER_TRY
        if refused or not pauses or (asked := _asked_pause(headers)) > LONGEST_PAUSE:
            reason = _reason(cause, seconds)
            reason += f", and asks to wait {asked:.0f} seconds" if pauses and not refused else ""
            problem = without_secrets(f"cannot read {url} (tries: {len(PAUSES) - len(pauses) + 1}): {reason}")
            told = "".join([url, *traceback.format_exception(cause)])
            (failure := UnreachableError(problem)).refused = refused
            raise failure from cause if without_secrets(told) == told else None
        await asyncio.sleep(max(pauses.pop(0), asked))
