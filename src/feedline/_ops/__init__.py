"""One operator per file."""

from feedline._ops.batch import Batch
from feedline._ops.cache.operator import cache_node
from feedline._ops.concat import concat_node
from feedline._ops.enumerate import Enumerate
from feedline._ops.filter import Filter
from feedline._ops.flat_map import FlatMap, Unbatch
from feedline._ops.generator import FromGenerator, IteratorFactory
from feedline._ops.map import RandomMap, chain_maps
from feedline._ops.mix import mix_node
from feedline._ops.pack import pack_node
from feedline._ops.padded_batch import padded_batch_node
from feedline._ops.prefetch import Prefetch
from feedline._ops.repeat import Repeat
from feedline._ops.reshape import AsTuple, Keep, OnlyField, Rename
from feedline._ops.sample import Sample
from feedline._ops.select import Select, as_indices
from feedline._ops.shard import Shard
from feedline._ops.shuffle import Shuffle
from feedline._ops.skip import Skip
from feedline._ops.skip_errors import skip_errors_node
from feedline._ops.split import Cuts, borders_of, check_splittable, split_plainly, split_stratified
from feedline._ops.take import Take
from feedline._ops.to import check_follows, to_node
from feedline._ops.zip import Zip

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
