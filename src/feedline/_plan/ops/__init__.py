"""One operator per file."""

from feedline._plan.ops.batch import Batch
from feedline._plan.ops.cache import cache_node
from feedline._plan.ops.concat import concat_node
from feedline._plan.ops.enumerate import Enumerate
from feedline._plan.ops.filter import Filter
from feedline._plan.ops.flat_map import FlatMap, Unbatch
from feedline._plan.ops.generator import FromGenerator, IteratorFactory
from feedline._plan.ops.map import RandomMap, chain_maps
from feedline._plan.ops.mix import mix_node
from feedline._plan.ops.pack import pack_node
from feedline._plan.ops.padded_batch import padded_batch_node
from feedline._plan.ops.prefetch import Prefetch
from feedline._plan.ops.repeat import Repeat
from feedline._plan.ops.reshape import AsTuple, Keep, OnlyField, Rename
from feedline._plan.ops.sample import Sample
from feedline._plan.ops.select import Select, as_indices
from feedline._plan.ops.shard import Shard
from feedline._plan.ops.shuffle import Shuffle
from feedline._plan.ops.skip import Skip
from feedline._plan.ops.skip_errors import skip_errors_node
from feedline._plan.ops.split import Cuts, borders_of, check_splittable, split_plainly, split_stratified
from feedline._plan.ops.take import Take
from feedline._plan.ops.to import check_follows, to_node
from feedline._plan.ops.zip import Zip

__all__ = [
    "AsTuple",
    "Batch",
    "Cuts",
    "Enumerate",
    "Filter",
    "FlatMap",
    "FromGenerator",
    "IteratorFactory",
    "Keep",
    "OnlyField",
    "Prefetch",
    "RandomMap",
    "Rename",
    "Repeat",
    "Sample",
    "Select",
    "Shard",
    "Shuffle",
    "Skip",
    "Take",
    "Unbatch",
    "Zip",
    "as_indices",
    "borders_of",
    "cache_node",
    "chain_maps",
    "check_follows",
    "check_splittable",
    "concat_node",
    "mix_node",
    "pack_node",
    "padded_batch_node",
    "skip_errors_node",
    "split_plainly",
    "split_stratified",
    "to_node",
]
