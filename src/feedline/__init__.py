"""Fast, repeatable, resumable minibatches from the files and arrays you already have."""

import importlib as _importlib
import typing as _typing

from feedline import _native

__version__: str = _native.VERSION

# A name is imported when it is first used, so a program, and each of its workers, loads only the parts that it needs.
_MODULES = {
    "DataError": "errors",
    "Dataset": "dataset",
    "Profile": "_runtime.profile",
    "Source": "source",
    "StateError": "errors",
    "Tensor": "tensor",
    "TensorSpec": "spec",
    "Transform": "transform",
    "audio": "audio",
    "concat": "_readers.combine",
    "from_arrays": "_readers.memory",
    "from_generator": "_readers.memory",
    "from_sequence": "_readers.memory",
    "from_table": "_readers.arrow.readers",
    "from_windows": "_readers.memory",
    "image": "image",
    "mix": "_readers.combine",
    "read_arrow": "_readers.arrow.readers",
    "read_audio_folder": "_readers.media_folders",
    "read_cbf": "_readers.cbf",
    "read_cifar": "_readers.cifar",
    "read_coco": "_readers.detection.coco",
    "read_ctf": "_readers.ctf",
    "read_files": "_readers.files",
    "read_idx": "_readers.idx",
    "read_image_folder": "_readers.image_folder",
    "read_image_list": "_readers.image_list",
    "read_csv": "_readers.csv.reader",
    "read_json": "_readers.jsonl",
    "read_jsonl": "_readers.jsonl",
    "read_parquet": "_readers.parquet.reader",
    "read_text": "_readers.text",
    "read_tfrecord": "_readers.tfrecord",
    "read_tokens": "_readers.tokens.reader",
    "read_video_folder": "_readers.media_folders",
    "read_webdataset": "_readers.webdataset",
    "read_yolo": "_readers.detection.yolo",
    "table": "table",
    "text": "text",
    "video": "video",
    "zip": "_readers.combine",
}
__all__ = list(_MODULES)
_ELSEWHERE = {one: f"import feedline.{one}" for one in ("cntk", "keras", "lightning", "onnx", "torch", "transformers")}
_ELSEWHERE["DataLoader"] = "from feedline.torch import DataLoader"


def __getattr__(name: str) -> _typing.Any:
    if name not in _MODULES:
        way = f"; write: {_ELSEWHERE[name]}" if name in _ELSEWHERE else ""
        raise AttributeError(f"module 'feedline' has no attribute {name!r}{way}")
    module = _importlib.import_module(f"feedline.{_MODULES[name]}")
    return globals().setdefault(name, module if name == _MODULES[name] else getattr(module, name))


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES})
