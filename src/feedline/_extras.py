"""Imports the libraries that only some users need."""

import importlib
from typing import Any

_EXTRAS = {"av": "video", "soundfile": "audio", "soxr": "audio", "ml_dtypes": "bfloat16", "tensorflow": None}


def require(module: str, wanted_by: str) -> Any:
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != package:
            raise
        wanted = f"'feedline[{extra}]'" if (extra := _EXTRAS.get(package, package)) else package
        raise ModuleNotFoundError(f"{wanted_by} needs {package}: pip install {wanted}", name=package) from error
