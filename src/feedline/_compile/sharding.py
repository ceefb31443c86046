"""Notices a chain that would give the ranks of a job the wrong shares."""

import contextlib
import warnings
from collections.abc import Iterator

from feedline._host import find_rank
from feedline._ops.node import Node, Role


def _shards_by_source(node: Node) -> Iterator[list[int | None]]:
    """For each source, the number of ranks of each `shard` on its way here."""
    own = [node.traits.shards[-1][0]] if node.role is Role.SHARD else []
    for above in [found for branch in node.inputs for found in _shards_by_source(branch)] or [[]]:
        yield above + own


def world_size() -> int:
    with contextlib.suppress(ValueError):  # `shard` raises this, where it matters
        return find_rank()[1]
    return 1


def warn_of_sharding(root: Node) -> bool:
    """Tells whether it has warned."""
    for shards in _shards_by_source(root) if (world := world_size()) > 1 else ():
        dividing = [ranks for ranks in shards if ranks != 1]
        if not shards:
            problem = "is not sharded, so each gets every sample; add shard() or, if that is meant, shard(1, 0)"
        elif len(dividing) > 1 and {None, world} & set(dividing):
            problem = "is sharded twice, so most samples reach none of them; keep one shard()"
        else:
            continue
        warnings.warn(f"this job has {world} ranks, but the dataset {problem}", stacklevel=4)
        return True
    return False
