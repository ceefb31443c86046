"""Tells a fault of the machine or the network from one of the data."""

import errno

_OF_THE_MACHINE = {errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS, errno.ENOSPC, errno.EDQUOT}
_OF_THE_MACHINE |= {errno.EIO, errno.ESTALE, errno.ENODEV, errno.ENOTCONN}
# Of a file, these mean that its mount is down. Of a socket, they may be a dead link that a user's function follows.
_OF_A_MOUNT = {errno.ETIMEDOUT, errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ECONNABORTED, errno.EAGAIN}
_DEEPEST_CAUSE = 32


class UnreachableError(ConnectionError):
    """A server has not given what was asked of it."""

    refused = False  # it has answered, and will not


def is_machine_fault(error: BaseException | None) -> bool:
    """Such an error, or one that it has caused, says nothing about a sample: it is never skipped, nor tried again."""
    if isinstance(error, ModuleNotFoundError):  # but not what a fallback for one has raised
        return True
    for _ in range(_DEEPEST_CAUSE):
        if error is None:
            break
        if isinstance(error, UnreachableError | MemoryError):
            return True
        if isinstance(error, OSError) and error.errno in _OF_THE_MACHINE | (_OF_A_MOUNT if error.filename else set()):
            return True
        error = error.__cause__ or error.__context__
    return False
