"""Notices a pipeline that would give the ranks of a job the wrong shares, or make each read more than its own."""

import contextlib
import warnings
from collections.abc import Iterator

from feedline._compile.order import tier_of
from feedline._host import find_rank, unused_launcher
from feedline._ops.node import Node, Role


def _shards_by_source(node: Node) -> Iterator[tuple[Node | None, list[int | None]]]:
    """For each source: itself, unless lanes follow it, and the number of ranks of each `shard` on its way here."""
    own = [node.traits.shards[-1][0]] if node.role is Role.SHARD else []
    for source, above in [found for branch in node.inputs for found in _shards_by_source(branch)] or [(node, [])]:
        yield None if node.traits.lanes else source, above + own


def world_size() -> int:
    with contextlib.suppress(ValueError):  # `shard` raises this, where it matters
        return find_rank()[1]
    return 1


def _problems(root: Node, world: int) -> Iterator[str]:
    if any(ranks is None for ranks, _ in root.traits.shards) and (found := unused_launcher()):
        rank, size = found
        yield (
            f"shard() has found no rank, so this process gets every sample, though {rank} is set. If the tasks are "
            f"ranks of one job, write shard(int(os.environ[{size!r}]), int(os.environ[{rank!r}])), or start "
            "torch.distributed first; if they are separate runs, write shard(1, 0)"
        )
    for source, shards in _shards_by_source(root) if world > 1 or root.traits.has_peers else ():
        dividing = [ranks for ranks in shards if (ranks or world) != 1]
        if not shards and world > 1:
            advice = "add shard() or, if that is meant, shard(1, 0)"
            yield f"this job has {world} ranks, but the dataset is not sharded, so each gets every sample; {advice}"
        elif len(dividing) > 1 and world > 1 and {None, world} & set(dividing):
            problem = "is sharded twice, so most samples reach none of them"
            yield f"this job has {world} ranks, but the dataset {problem}; keep one shard()"
        elif dividing and source and source.needs_lanes_to_shard:
            yield (
                f"each rank decodes all of {source.label()} for its share. Pass lanes= to the reader, with a multiple "
                "of the number of ranks, and each reads only its own"
            )
    if any(node.role is Role.SHARD and node.joins_lanes for node in root.walk()) and tier_of(root) == "local":
        yield (
            "this dataset's checkpoints are tied to its number of ranks, because of what follows shard. Move shard "
            "down, so that only maps and batches of a fixed size follow it"
        )


def warn_of_sharding(root: Node) -> bool:
    """Tells whether it has warned."""
    if problem := next(_problems(root, world_size()), None):
        warnings.warn(problem, stacklevel=4)
    return bool(problem)
