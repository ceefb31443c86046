"""Cuts a pipeline into segments: runs of nodes that work in one place, with no queue between them."""

import enum
from typing import NamedTuple

from feedline._ops.node import Indexed, Node
from feedline._ops.stage import Stage


class Place(enum.Enum):
    WORKERS = enum.auto()  # as tasks, any number at once
    SEQUENCE = enum.auto()
    CONSUMER = enum.auto()
    DEVICE = enum.auto()


class Segment(NamedTuple):
    """`stages` change what `head` gives. An indexed head is fetched in the same task; any other comes as a stream."""

    place: Place
    head: Node
    stages: tuple[Stage, ...]


def is_fetched(head: Node) -> bool:
    return head.traits.indexed or isinstance(head, Indexed)


def segment_ending_at(node: Node) -> Segment:
    stages: tuple[Stage, ...] = ()
    while isinstance(node, Stage) and not node.traits.indexed and not (node.ends_task and stages):
        stages, node = (node, *stages), node.upstream
    worth_tasks = is_fetched(node) or not all(stage.cheap for stage in stages)
    return Segment(Place.WORKERS if worth_tasks else Place.SEQUENCE, node, stages)
