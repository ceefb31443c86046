import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from support import encoded, photo, run_script

import feedline as fl

ROOT = Path(__file__).parents[1]


def test_importing_loads_nothing_heavy(tmp_path):
    loaded = run_script(tmp_path, "from feedline import *\nprint(*sys.modules)").split()
    assert not {"PIL", "scipy", "torch", "cloudpickle", "asyncio", "rich"} & set(loaded)
    assert fl.__version__ == importlib.metadata.version("feedline")


def test_type_checkers_see_the_names_that_are_imported_on_first_use():
    declared = re.findall(r"^from feedline\S* import (\w+) as", (ROOT / "src/feedline/__init__.pyi").read_text(), re.M)
    assert sorted(declared) == sorted(fl.__all__)
    assert set(fl.__all__) <= set(dir(fl))
    assert not hasattr(fl, "absent")


def test_the_demo_writes_a_contact_sheet(tmp_path):
    command = [sys.executable, ROOT / "examples/demo.py", "--steps", "2", "--sheet", tmp_path / "sheet.png"]
    assert re.search(r"\d images per second", subprocess.check_output(command, text=True))
    with Image.open(tmp_path / "sheet.png") as sheet:
        assert sheet.size == (8 * 224, 8 * 224)
        assert np.asarray(sheet).std() > 30


def test_a_build_without_libjpeg_turbo_decodes_with_pillow_and_warns_once(tmp_path):
    for name in ("pyproject.toml", "CMakeLists.txt", "README.md", "LICENSE", "native", "src"):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / name)
    # As a machine without the headers is to CMake. Optimising would only make the test slower.
    defines = "-DCMAKE_DISABLE_FIND_PACKAGE_JPEG=ON -DCMAKE_CXX_FLAGS_RELEASE=-O0"
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", tmp_path / "site", tmp_path]
    subprocess.run(install, env={**os.environ, "CMAKE_ARGS": defines}, check=True)
    assert (tmp_path / "site/feedline/py.typed").exists()

    (tmp_path / "photos").mkdir()
    for seed in range(4):
        (tmp_path / f"photos/{seed}.jpg").write_bytes(encoded(photo(60, 80, seed)))
    source = """if True:
        import hashlib, warnings, feedline as fl
        warnings.simplefilter("always")
        steps = fl.image.random_resized_crop(32), fl.image.random_flip(), fl.image.normalize(0.5, 0.2)
        pictures = fl.read_image_folder("photos").map(*steps).batch(2).prefetch()
        print(fl._native.HAS_JPEG, hashlib.sha256(b"".join(batch["image"].data for batch in pictures)).hexdigest())
    """

    def run(*flags, **environment):
        command = [sys.executable, *flags, "-c", source]
        return subprocess.run(command, env=os.environ | environment, cwd=tmp_path, capture_output=True, text=True)

    # -S keeps the editable install's import hook out.
    plain = run("-S", PYTHONPATH=os.pathsep.join([str(tmp_path / "site"), str(Path(np.__file__).parents[1])]))
    assert plain.stdout.split() == ["False", run().stdout.split()[1]]
    assert plain.stderr.count("RuntimeWarning") == plain.stderr.count("libjpeg62-turbo-dev") == 1
