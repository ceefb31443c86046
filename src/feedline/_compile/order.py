"""What a checkpoint counts, and what it lists as fixing the order."""

from collections.abc import Sequence
from typing import Any

from feedline._columns.chunk import Request
from feedline._ops.node import IN_PLACE, Binding, Node, Role, Stream, Unary
from feedline._ops.stage import Reorder
from feedline._ops.traits import Extent, Traits


def elastic_part(root: Node) -> list[Unary]:
    """The end of a pipeline, last node first, in which batch size and rank count do not change the order.

    A global checkpoint counts the elements that enter it. It is empty for a pipeline whose checkpoints are local.
    """
    part: list[Unary] = []
    node, roles = root, {*IN_PLACE, Role.BATCH, Role.SHARD}
    while isinstance(node, Unary) and node.role in roles:
        roles -= {Role.SHARD} & {node.role}
        part.append(node)
        node = node.upstream
    return part if root.traits.indexed and not node.traits.shards else []


def lanes_part(root: Node) -> list[Unary]:
    """The same for joined lanes. It ends with the node that joins them, and leaves out final takes."""
    part, node, final = list[Unary](), root, True
    while isinstance(node, Unary) and node.traits.joined:
        final = final and node.role in (Role.ONE_TO_ONE, Role.LIMIT)
        if node.joins_lanes:
            return [] if node.above.shards else [*part, node]
        if not final and node.role not in (*IN_PLACE, Role.BATCH):
            break
        part, node = part + [node] * (node.role is not Role.LIMIT), node.upstream
    return []


def after_lanes(part: Sequence[Unary], joined: int) -> tuple[list[int], int]:
    """After that many joined rows: what the later nodes add to a cursor, and how many elements the last has given."""
    added = list[int]()
    for node in reversed(part[:-1]):
        added += [joined] * (node.traits.cursor_width - node.above.cursor_width)
        joined = -(-joined // node.consumed(1))
    return added, joined


def tier_of(root: Node) -> str:
    if lanes_part(root):
        return "lanes"
    return "global" if root.traits.indexed and (elastic_part(root) or not root.traits.shards) else "local"


def without_final_takes(root: Node) -> tuple[Node, list[Node]]:
    """A `take` that only one-to-one stages follow is a limit on the iterator, so they do not change its checkpoints."""
    if not isinstance(root, Unary) or root.role not in (Role.LIMIT, Role.ONE_TO_ONE):
        return root, []
    upstream, takes = without_final_takes(root.upstream)
    if root.role is Role.LIMIT:
        return upstream, [*takes, root]
    return root.over(upstream) if takes else root, takes


def order_of(root: Node) -> list[dict[str, Any]]:
    """From the source down."""
    of_lanes, final = lanes_part(root), without_final_takes(root)[1]
    unlisted: list[Node] = [node for node in elastic_part(root) or of_lanes if node.role not in IN_PLACE]
    unlisted += final if of_lanes else []  # its count must change with the ranks and the batch size

    def entries(node: Node) -> list[dict[str, Any]]:
        above = list(map(entries, node.inputs))
        entry = None if node in unlisted else node.order_entry([] if isinstance(node, Unary) else above)
        if entry and node in final:
            entry["final"] = True  # the position then counts what enters it
        return (above[0] if isinstance(node, Unary) else []) + ([entry] if entry else [])

    return entries(root)


def ends_at(node: Node, cursor: Sequence[int]) -> bool | None:
    while isinstance(node, Unary) and node.role is Role.ONE_TO_ONE:
        node = node.upstream
    return node.ends_at(cursor) if isinstance(node, Stream) else None


class _Resume(Reorder):
    """Leaves out what a resumed epoch has already seen."""

    name = "resume"
    role = Role.POSITIONAL
    count: int = 0

    def bind(self, binding: Binding) -> Node:
        return self.over(self.bound_input(binding, dealt_to=1), count=binding.position)

    def derive_traits(self) -> Traits:
        left = self.above.extent.each(lambda length: length if self.above.endless else max(length - self.count, 0))
        return self.above._replace(extent=Extent(*left[:3], left.length, 1, self.count))

    def locate(self, request: Request) -> Request:
        return request.at(request.positions + self.count)


def resumable(root: Node) -> Node:
    """An indexed pipeline that starts at its binding's position."""
    part = elastic_part(root)
    node: Node = _Resume(part[-1].upstream if part else root)
    for later in reversed(part):
        node = later.over(node)
    return node


def position_after(root: Node, delivered: int) -> tuple[int, int]:
    """Of a bound `resumable` pipeline: the position once that many elements are delivered, and the one at its end."""
    node, count = root, delivered * root.traits.extent.world
    while not isinstance(node, _Resume):
        assert isinstance(node, Unary)
        count = node.consumed(count)
        node = node.upstream
    return node.count + count, node.above.extent.length
