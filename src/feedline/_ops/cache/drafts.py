"""The file that a cache is written to, until it is whole.

A lock keeps ranks from doing the same work. Nothing else depends on it, since on many shared file systems each host
has locks of its own: every writer has its own draft.
"""

import contextlib
import fcntl
import glob
import os
import socket
import time
from pathlib import Path
from typing import BinaryIO

_ABANDONED_SECONDS = 24 * 3600


def draft_of(path: str, held: contextlib.ExitStack) -> BinaryIO | None:
    """None while another writer has the lock. Closing `held` removes the draft, unless it has been renamed."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    if not _lock(f"{path}.partial", held):
        return None
    prefix = f"{path}.{socket.gethostname()}-"
    for other in glob.glob(f"{glob.escape(path)}.*-*-{'[0-9a-f]' * 8}.partial"):
        with contextlib.suppress(OSError):
            if _is_abandoned(other, prefix):
                os.unlink(other)
    draft = open(f"{prefix}{os.getpid()}-{os.urandom(4).hex()}.partial", "xb")  # noqa: SIM115
    held.callback(Path(draft.name).unlink, missing_ok=True)
    held.callback(_close, draft)
    return draft


def _lock(name: str, held: contextlib.ExitStack) -> bool:
    """The lock dies with its holder, so a killed writer blocks nobody."""
    with contextlib.ExitStack() as trying, contextlib.suppress(BlockingIOError, FileNotFoundError):
        file = trying.enter_context(open(name, "ab"))
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder may have removed the file between our open and our lock.
        if os.path.samestat(os.fstat(file.fileno()), os.stat(name)):
            trying.callback(Path(name).unlink, missing_ok=True)
            held.push(trying.pop_all())
            return True
    return False


def _is_abandoned(draft: str, own_prefix: str) -> bool:
    pid = draft.removeprefix(own_prefix).partition("-")[0]
    if draft.startswith(own_prefix) and pid.isdecimal():
        try:
            os.kill(int(pid), 0)
        except ProcessLookupError:
            return True
    return time.time() - os.stat(draft).st_mtime > _ABANDONED_SECONDS


def _close(draft: BinaryIO) -> None:
    with contextlib.suppress(OSError):  # on a full disk, closing tries the failed write again
        draft.close()
