"""One pass on all cores that goes on after bad samples, for tools that report on them."""

import contextlib
from collections.abc import Generator

from feedline._compile.program import Program
from feedline._host import usable_cpus
from feedline._ops.stream import Failure
from feedline._runtime.run import EpochRun
from feedline._runtime.threads import ThreadExecutor


def counts_and_failures(program: Program) -> Generator[int | Exception, None, None]:
    """In order: the length of each run of good samples, and the error of each bad one. A fatal error is raised."""
    plan = program.view(0)
    executor = ThreadExecutor(plan, usable_cpus(), may_widen=True)
    try:
        with contextlib.closing(EpochRun(executor)) as run:
            plan.root.prepare(run)
            for item in run.stream(plan.root, run.seeds, None):
                if not isinstance(item, Failure):
                    yield len(item)
                elif item.fatal or not isinstance(item.error, Exception):
                    raise item.error
                else:
                    yield item.error
    finally:
        executor.close(finished=False, wait=True)
