"""Starts one worker process."""

import json
import subprocess
import sys
import threading
from typing import Any

from feedline._runtime.processes import child

# A fresh interpreter, unlike multiprocessing's, does not run the user's script again, so that needs no main guard.
_BOOTSTRAP = (
    "import json, sys; sys.path[:], sys.argv[:], start = json.loads(sys.argv[1]); "
    "from feedline._runtime.processes.child import main; main(*start)"
)


class _Fork:
    """The part of `Popen` that a pool uses. multiprocessing makes the fork, so that its shared objects work there."""

    def __init__(self, arguments: list[Any]) -> None:
        import multiprocessing

        self._process = multiprocessing.get_context("fork").Process(target=child.main, args=arguments, daemon=True)
        self._process.start()
        self._reaping = threading.Lock()
        self.pid = self._process.pid

    def poll(self) -> int | None:
        return self._process.exitcode

    def wait(self) -> int:
        with self._reaping:
            self._process.join()
        return self._process.exitcode or 0

    def kill(self) -> None:
        self._process.kill()


def launch(arguments: list[Any], inherited: object) -> "subprocess.Popen[bytes] | _Fork":
    """`arguments` are those of `child.main`, and end with the descriptors that it needs."""
    if inherited is not None:
        return _Fork([*arguments, inherited])
    start = json.dumps([[str(entry) for entry in sys.path], sys.argv, arguments])
    # Its own session keeps Ctrl-C from it while it is still starting.
    command = [sys.executable, "-P", "-c", _BOOTSTRAP, start]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=arguments[-1], start_new_session=True)
