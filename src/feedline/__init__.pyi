from feedline import image as image
from feedline._plan.source import Source as Source
from feedline._readers.cbf import read_cbf as read_cbf
from feedline._readers.cifar import read_cifar as read_cifar
from feedline._readers.combine import concat as concat
from feedline._readers.combine import mix as mix
from feedline._readers.combine import zip as zip
from feedline._readers.ctf import read_ctf as read_ctf
from feedline._readers.files import read_files as read_files
from feedline._readers.idx import read_idx as read_idx
from feedline._readers.image_folder import read_image_folder as read_image_folder
from feedline._readers.image_list import read_image_list as read_image_list
from feedline._readers.memory import from_arrays as from_arrays
from feedline._readers.memory import from_generator as from_generator
from feedline._readers.memory import from_sequence as from_sequence
from feedline._readers.memory import from_windows as from_windows
from feedline.dataset import Dataset as Dataset
from feedline.errors import DataError as DataError
from feedline.errors import StateError as StateError
from feedline.spec import TensorSpec as TensorSpec
from feedline.tensor import Tensor as Tensor

__version__: str
