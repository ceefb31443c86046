"""Writes CNTK's text format."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline import _checks


def sequence_to_cntk_text_format(seq_idx: int, alias_tensor_map: Mapping[str, Any]) -> str:
    r"""Gives the lines of one sequence in CNTK's text format.

    Args:
        seq_idx: Its number, with which each line starts.
        alias_tensor_map: For each stream a list of samples: arrays if it is dense, or dicts of index and value.

    Example:
        >>> import feedline.cntk as io
        >>> io.sequence_to_cntk_text_format(7, {"word": [{3: 1}]})
        '7\t|word 3:1'
    """
    number = _checks.integer("seq_idx", seq_idx, least=0)
    for alias in alias_tensor_map:
        if alias.split() != [alias] or "|" in alias or alias.startswith("#"):
            raise ValueError(f"{alias!r} cannot name a field: it must be one word, without '|' or a leading '#'")
    lines = []
    for step in range(max(map(len, alias_tensor_map.values()), default=0)):
        streams = sorted(alias_tensor_map.items(), key=lambda item: item[0])
        fields = [f"|{alias} {_sample(alias, samples[step])}" for alias, samples in streams if step < len(samples)]
        lines.append(f"{number}\t{' '.join(fields)}")
    return "\n".join(lines)


def _sample(alias: str, sample: Any) -> str:
    if isinstance(sample, Mapping):
        indices = sorted(_checks.integer(f"an index of {alias!r}", index, least=0) for index in sample)
        return " ".join(f"{index}:{_sample(alias, sample[index])}" for index in indices)
    values = np.asarray(sample)
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{alias!r} must hold arrays of numbers (dense) or dicts (sparse), not {sample!r}")
    return " ".join((values.astype(int) if values.dtype.kind == "b" else values).ravel().astype(str))
