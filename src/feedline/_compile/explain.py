"""A pipeline as text: as it was written, and as it runs."""

from collections.abc import Iterator

from feedline._compile.order import tier_of
from feedline._compile.pipeline import Pipeline, Setting
from feedline._compile.program import Program
from feedline._compile.segments import Place, is_fetched, segment_ending_at
from feedline._ops.node import Node, Unary
from feedline._ops.stage import Stage

_TIERS = {
    "global": "they load at once, on any rank, number of ranks and final batch size",
    "lanes": "the list of all ranks' states loads on any rank count that divides the lanes, and any final batch size",
    "local": "each rank loads its own, on as many ranks as before",
}


def describe(pipeline: Pipeline) -> str:
    after: dict[Node, list[Setting]] = {}
    for node, setting in dict.fromkeys(pipeline.settings):
        after.setdefault(node, []).append(setting)
    lines = _written(pipeline.root, after)
    return "\n".join([f"Dataset (resume: {tier_of(pipeline.root)})", *(f"  {line}" for line in lines)])


def _written(node: Node, after: dict[Node, list[Setting]], remarks: bool = False) -> list[str]:
    if isinstance(node, Unary):
        lines = [*_written(node.upstream, after, remarks), _remarked(node) if remarks else f".{node.label()}"]
    else:
        lines = [node.label()]
        for branch in node.inputs:
            lines += [f"  {' ' if n else '-'} {line}" for n, line in enumerate(_written(branch, after, remarks))]
    return lines + [f".{setting.label()}" for setting in after.get(node, ())]


def _remarked(node: Node) -> str:
    earlier = node.fused_with() if isinstance(node, Stage) else None
    return f".{node.label()}" + (
        f"  # fused with {earlier.label().partition('(')[2].partition('(')[0]}" if earlier else ""
    )


def _segments(node: Node) -> Iterator[tuple[Place, list[str]]]:
    """From the sources down."""
    place, head, stages = segment_ending_at(node)
    lines = list(map(_remarked, stages))
    if is_fetched(head):
        yield place, _written(head, {}, remarks=True) + lines
    elif stages:
        yield from _segments(head)
        yield place, lines
    else:
        for branch in head.inputs:
            yield from _segments(branch)
        joins = f"  # of the {len(head.inputs)} pipelines above" * (len(head.inputs) > 1)
        yield Place.SEQUENCE, [_remarked(head) if isinstance(head, Unary) else head.label() + joins]


def explain(pipeline: Pipeline) -> str:
    program = Program(pipeline)
    node, limits = program.root, list[str]()
    while isinstance(node, Unary) and (program.in_consumer and node is not program.in_consumer[0].upstream):
        node, limits = node.upstream, [f".{node.label()}", *limits]
    segments = [*_segments(node), (Place.CONSUMER, limits)]
    if destination := pipeline.destination:
        segments.append((Place.DEVICE, [f".{destination.label()}"]))
    segments.append((Place.CONSUMER, [f".{stage.label()}" for stage in program.on_device]))
    places = dict.fromkeys(Place, "in the consumer's thread")
    if destination and destination.target.copies:
        places[Place.DEVICE] = "to the device" + ", ahead of the consumer" * bool(program.prefetch and not limits)
    if prefetch := program.prefetch:
        count = "one for each CPU" if prefetch.workers is None else prefetch.workers
        places |= {
            Place.WORKERS: f"on workers ({prefetch.executor}: {count})",
            Place.SEQUENCE: "in sequence, on a thread of its own",
        }
    text, latest = [], ""
    for place, lines in segments:
        starts = bool(lines) and (places[place] != latest or not lines[0].startswith("."))
        text += [f"{(latest := places[place])}:"] if starts else []
        text += [f"  {line}" for line in lines]
    return "\n".join([*text, f"checkpoints are {(tier := tier_of(program.root))}: {_TIERS[tier]}"])
