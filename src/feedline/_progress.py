"""A progress bar for work that takes long, on a terminal only."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator

QUIET_SECONDS = 1.0
_FRAME_SECONDS = 0.1
_showing = threading.Lock()


@contextlib.contextmanager
def progress(activity: str, total: int | None = None, *, at_once: bool = False) -> Iterator[Callable[[int], None]]:
    """Gives a function that counts work as done. Only the outermost bar of the first rank shows."""
    is_seen = sys.stderr is not None and sys.stderr.isatty() and os.environ.get("RANK", "0") == "0"
    if not is_seen or not _showing.acquire(blocking=False):
        yield lambda _: None
        return
    ended, done = threading.Event(), [0]

    def advance(count: int) -> None:
        done[0] += count

    def show() -> None:
        if not at_once and ended.wait(QUIET_SECONDS):
            return
        from rich import console, progress

        title = progress.TextColumn("{task.description}", markup=False)
        clock = progress.TimeRemainingColumn() if total else progress.TimeElapsedColumn()
        columns = title, progress.BarColumn(), progress.TaskProgressColumn(), clock
        with progress.Progress(
            *columns,
            console=console.Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=sys.stdout is not None and sys.stdout.isatty(),
        ) as bar:
            task = bar.add_task(activity, total=total)
            while not ended.wait(_FRAME_SECONDS):
                bar.update(task, completed=done[0], refresh=True)

    thread = threading.Thread(target=show, name="feedline-progress", daemon=True)
    try:
        thread.start()
        yield advance
    finally:
        ended.set()
        _showing.release()
        thread.join() if thread.ident else None
