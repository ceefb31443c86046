"""Fast, repeatable, resumable minibatches from the files and arrays you already have."""

from feedline import _native, image
from feedline._plan.source import Source
from feedline._readers.cbf import read_cbf
from feedline._readers.cifar import read_cifar
from feedline._readers.combine import concat, mix, zip
from feedline._readers.ctf import read_ctf
from feedline._readers.files import read_files
from feedline._readers.idx import read_idx
from feedline._readers.image_folder import read_image_folder
from feedline._readers.image_list import read_image_list
from feedline._readers.memory import from_arrays, from_generator, from_sequence, from_windows
from feedline.dataset import Dataset
from feedline.errors import DataError, StateError
from feedline.spec import TensorSpec
from feedline.tensor import Tensor

__version__: str = _native.VERSION

__all__ = [
    "DataError",
    "Dataset",
    "Source",
    "StateError",
    "Tensor",
    "TensorSpec",
    "__version__",
    "concat",
    "from_arrays",
    "from_generator",
    "from_sequence",
    "from_windows",
    "image",
    "mix",
    "read_cbf",
    "read_cifar",
    "read_ctf",
    "read_files",
    "read_idx",
    "read_image_folder",
    "read_image_list",
    "zip",
]
