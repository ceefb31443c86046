"""What this process may use of its machine, and its place in a distributed job."""

import contextlib
import math
import os
import sys
from pathlib import Path
from typing import Any

from feedline import _native

# The variables with a task's rank, and with the number of tasks. Slurm sets the second only in a step, as under srun.
_LAUNCHERS = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)


class UnknownRankError(ValueError):
    def __init__(self, world: int) -> None:
        super().__init__(world)
        self.world = world

    def __str__(self) -> str:
        return "on this node shard() cannot know its rank until the trainer has started; read the dataset after that"


def usable_cpus() -> int:
    """Follows the affinity mask and a container's CPU quota."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cpus, *cgroup_quotas(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))])


def memory_share() -> int:
    """The bytes of the machine or container, over the ranks on it."""
    sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for group in _control_groups(Path("/proc/self/cgroup")):
        for file in (f"{group}/memory.max", f"memory/{group}/memory.limit_in_bytes"):
            with contextlib.suppress(OSError, ValueError):  # no such group, or "max"
                sizes.append(int(Path("/sys/fs/cgroup", file).read_text()))
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    return min(sizes) // max(int(ranks) if ranks.isdecimal() else 1, 1)


def _control_groups(membership: Path) -> set[Path]:
    """This process's, and those above them."""
    groups = [Path()]
    with contextlib.suppress(OSError):
        groups += [Path(line.split(":", 2)[2].lstrip("/")) for line in membership.read_text().splitlines()]
    return {above for own in groups for above in (own, *own.parents)}


def cgroup_quotas(membership: Path, root: Path) -> list[int]:
    """In whole CPUs."""
    quotas = []
    for group in _control_groups(membership):
        version_2 = [root / group / "cpu.max"]
        version_1 = [root / "cpu" / group / name for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")]
        for files in (version_2, version_1):
            with contextlib.suppress(OSError, ValueError):  # no such group, or the quota "max"
                quota, period = map(int, " ".join(file.read_text() for file in files).split())
                quotas += [math.ceil(quota / period)] if quota > 0 else []
    return quotas


def instruction_set() -> _native.InstructionSet:
    """The CPU's best, or a lower one that the environment names."""
    best, known = _native.BEST_INSTRUCTION_SET, _native.InstructionSet.__members__
    name = os.environ.get("FEEDLINE_INSTRUCTION_SET") or best.name
    if name.upper() not in known:
        raise ValueError(f"FEEDLINE_INSTRUCTION_SET must be one of {', '.join(known).lower()}, not {name!r}")
    return min(best, known[name.upper()], key=lambda one: one.value)


def find_rank() -> tuple[int, int]:
    """This process's rank, and the number of ranks. It imports no framework."""
    return _told_rank() or (0, 1)


def unused_launcher() -> tuple[str, str] | None:
    """The variables of one that has started several tasks, if nothing says that those are ranks of one job."""
    found = (pair for pair in _LAUNCHERS if pair[0] in os.environ and os.environ.get(pair[1], "1") != "1")
    return None if _told_rank() else next(found, None)


def rank_in(group: Any) -> tuple[int, int]:
    """In a `ProcessGroup`, a one-dimensional `DeviceMesh` or an MPI communicator; and its number of ranks."""
    if hasattr(group, "Get_rank"):
        return group.Get_rank(), group.Get_size()
    if hasattr(group, "get_local_rank"):
        if group.ndim != 1:
            names = group.mesh_dim_names or ["dp"]
            raise ValueError(
                f"this mesh has {group.ndim} dimensions; pass the data-parallel one, as in mesh[{names[0]!r}]"
            )
        return group.get_local_rank(), group.size()
    if not all(callable(getattr(group, name, None)) for name in ("rank", "size")):
        kinds = "a ProcessGroup, a one-dimensional DeviceMesh or an MPI communicator"
        raise TypeError(f"group must be {kinds} of which this process is a member, not {group!r}")
    return group.rank(), group.size()


def started_torch_distributed() -> Any:
    """The module, if it has a process group, or else None. It does not import torch."""
    torch = sys.modules.get("torch.distributed")
    return torch if torch is not None and torch.is_available() and torch.is_initialized() else None


def _told_rank() -> tuple[int, int] | None:
    if torch := started_torch_distributed():
        return torch.get_rank(), torch.get_world_size()
    jax = sys.modules.get("jax")
    if jax is not None and jax.distributed.is_initialized():
        return jax.process_index(), jax.process_count()
    train = sys.modules.get("ray.train")
    with contextlib.suppress(RuntimeError, DeprecationWarning):  # outside a training function; in a trial of Ray Tune
        if train is not None and (context := train.get_context()).get_world_size():
            return context.get_world_rank(), context.get_world_size()
    rank, world = os.environ.get("RANK"), os.environ.get("WORLD_SIZE")
    if rank is None and world in (None, "1"):
        return None
    if rank is None and world and world.isdecimal() and "LOCAL_RANK" in os.environ and "NODE_RANK" in os.environ:
        # Lightning starts its processes so, and their group only within `fit`.
        node, local, per_node = (int(os.environ.get(one, 0)) for one in ("NODE_RANK", "LOCAL_RANK", "LOCAL_WORLD_SIZE"))
        if node and not per_node:
            raise UnknownRankError(int(world))
        rank = str(node * per_node + local)
    if not (rank and world and rank.isdecimal() and world.isdecimal() and int(rank) < int(world)):
        raise ValueError(
            f"shard() cannot use RANK={rank!r} with WORLD_SIZE={world!r}; set both, or call shard(n, index)"
        )
    return int(rank), int(world)
