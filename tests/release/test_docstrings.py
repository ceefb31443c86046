"""Everything public has a docstring with its arguments and an example that runs, and no private type."""

import base64
import doctest
import functools
import importlib
import inspect
import json
import os
import re
import shutil
import struct
import typing
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from language import CHAT_MODEL
from media_files import write_cats
from support import cbf, encoded, photo
from test_public_api import MODULES
from writers import saved, tar, tfrecord

import feedline as fl
from feedline.cli._main import run as command

os.environ.setdefault("KERAS_BACKEND", "jax")
# What a subclass overrides, or a trainer calls, is shown in the example of its class.
HOOKS = re.compile(r"(Source|Transform|DataModule|TrainerMixin|User\w+)\.|HasStreams.stream_infos")
MODEL = (
    '<ir_version: 8, opset_import: ["" : 18]> m (float[N, 3, 224, 224] x) => (float y) { y = ReduceMax<keepdims=0>(x) }'
)


def public():
    modules = [importlib.import_module(f"feedline{suffix}") for suffix in MODULES]
    for value in (getattr(module, name) for module in modules for name in module.__all__):
        if inspect.isfunction(value) or inspect.isclass(value):
            yield value
        for name in dir(value) if inspect.isclass(value) else ():
            member = inspect.getattr_static(value, name)
            member = getattr(member, "__func__", member)
            code = getattr(member, "fget", getattr(member, "func", member))
            if not name.startswith("_") and inspect.isfunction(code) and code.__module__.startswith("feedline"):
                yield member


def function_of(subject):
    if inspect.isclass(subject):
        return subject.__init__
    return getattr(subject, "fget", getattr(subject, "func", subject))


def name_of(subject):
    return (subject if inspect.isclass(subject) else function_of(subject)).__qualname__


PUBLIC = list(dict.fromkeys(public()))


@pytest.mark.parametrize("subject", PUBLIC, ids=name_of)
def test_its_docstring_has_each_argument_and_an_example(subject):
    text, function = inspect.getdoc(subject), function_of(subject)
    assert text
    is_own = inspect.isfunction(function) and function.__code__.co_filename.startswith(fl.__path__[0])
    if re.match(r"(DataModule|TrainerMixin)\.", name_of(subject)) or not (subject.__doc__ or inspect.isclass(subject)):
        return  # its arguments are those of what it overrides
    arguments = [name for name in inspect.signature(function).parameters if name not in ("self", "cls")] * is_own
    assert [name for name in arguments if not re.search(rf"^ +\**{name}: \S", text, re.M)] == []
    assert ">>>" in text or HOOKS.match(name_of(subject)) or isinstance(subject, property | functools.cached_property)


@pytest.mark.parametrize("subject", [one for one in PUBLIC if inspect.isfunction(function_of(one))], ids=name_of)
def test_its_signature_has_nothing_private(subject):
    def classes_in(hint):
        parts = hint if isinstance(hint, list) else typing.get_args(hint)
        return [hint] * isinstance(hint, type) + [one for part in parts for one in classes_in(part)]

    function = function_of(subject)
    if not function.__module__.startswith("feedline"):
        return
    hints = typing.get_type_hints(function, localns={"Profile": fl.Profile})
    own = [one for hint in hints.values() for one in classes_in(hint) if one.__module__.startswith("feedline")]
    assert [one for one in own if one not in PUBLIC] == []
    assert not re.search(r"(?<![\w.])_[A-Za-z]", str(inspect.signature(function)))
    assert set(inspect.signature(function).parameters) - {"self", "cls"} <= set(hints)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Those that the examples name."""
    folder, jpeg = tmp_path_factory.mktemp("examples"), encoded(photo(32, 40))
    cat = {"images": [{"id": 9, "file_name": "cat/0.jpg", "height": 32, "width": 40}], "annotations": []}
    contents = {f"photos/{kind}/{number}.jpg": jpeg for kind in ("cat", "dog") for number in range(2)} | {
        "instances.json": json.dumps(cat | {"categories": [{"id": 17, "name": "cat"}]}),
        "train_map.txt": "photos/cat/0.jpg\t0\nphotos/dog/0.jpg\t1\n",
        "base64.txt": b"0\t%s\n" % base64.b64encode(jpeg) * 2,
        "points.ctf": "|features 1 2\n" * 4,
        "sequences.cbf": cbf([{"features": np.ones((3, 2), np.float32)}], 1),
        "data_batch_1.bin": bytes(3073),
        "train-images-idx3-ubyte": struct.pack(">4I", 0x803, 1, 28, 28) + bytes(784),
        "train-labels-idx1-ubyte": struct.pack(">2I", 0x801, 1) + bytes(1),
        "train.tfrecord": tfrecord([{"image/encoded": [jpeg]}]),
        "shard-000.tar": tar({"0.jpg": jpeg, "0.txt": b"a cat"}),
        "model.onnx": onnx.parser.parse_model(MODEL).SerializeToString(),
    }
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        saved(folder / name, content)
    write_cats(folder)
    assert command(["stats", f"{folder}/photos", "--size", "8x8", "--mean-file", f"{folder}/mean.xml"]) == 0
    return folder


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "subject",
    [one for one in PUBLIC if ">>>" in (one.__doc__ or "") and name_of(one) != "from_torchvision"],  # see tests/vision
    ids=name_of,
)
def test_its_example_runs(subject, files, chat_model, monkeypatch, tmp_path):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "copy"))
    text, names = subject.__doc__.replace(CHAT_MODEL, str(chat_model)), {"fl": fl, "np": np, "Path": Path}
    report = []
    outcome = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(text, names, "", None, None), out=report.append
    )
    assert (outcome.failed, outcome.attempted > 0) == (0, True), "".join(report)


def test_the_reference_has_every_name_of_the_package():
    pages = "".join(page.read_text() for page in (Path(__file__).parents[2] / "docs/reference").glob("*.md"))
    assert set(fl.__all__) <= set(re.findall(r":: feedline\.(\w+)", pages))
