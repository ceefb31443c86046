"""`causal_lm`: a packed or padded batch as the keywords of a Transformers model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline import _checks
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices
from feedline.transform import BatchTransform, Transform

IGNORED = -100
_INT64 = np.dtype(np.int64)
# Eager attention adds the mask to its scores, so booleans would hide nothing there.
_HIDDEN = np.finfo(np.float32).min


def _matrix(batch: Any, name: str) -> NDArray[Any]:
    if not isinstance(batch, Mapping) or name not in batch:
        found = f"the fields {list(batch)}" if isinstance(batch, Mapping) else f"a {type(batch).__name__}"
        raise KeyError(f"causal_lm needs the field {name!r}, but the batch is {found}; see rename")
    array = np.asarray(batch[name])
    if array.ndim != 2 or array.dtype.kind not in "biu" or array.shape != np.shape(batch["input_ids"]):
        raise ValueError(
            f"causal_lm needs one integer for each token in {name!r}, but it has {array.dtype} of shape {array.shape}"
        )
    return array


def _documents(batch: Mapping[str, Any]) -> NDArray[Any]:
    """Within a row, a number for each token's document; 0 for padding."""
    documents = np.ones(np.shape(batch["input_ids"]), bool)
    for name in "input_ids_mask", "attention_mask":
        documents = documents & (_matrix(batch, name) != 0) if name in batch else documents
    documents = documents & batch["valid"][:, None] if "valid" in batch else documents
    return documents * _matrix(batch, "segment_ids") if "segment_ids" in batch else documents


class _CausalLM(BatchTransform):
    is_random = False
    _works_on = "makes a batch into a model's keywords"

    def __init__(self, attention: str) -> None:
        self._attention = attention

    def __repr__(self) -> str:
        return f"causal_lm(attention={self._attention!r})"

    def _on_batch(self, batch: Any, key: int, context: TaskContext) -> Any:
        ids, documents = _matrix(batch, "input_ids"), _documents(batch)
        labels, real = _matrix(batch, "labels" if "labels" in batch else "input_ids"), documents != 0
        begins = np.ones(ids.shape, bool)  # a run of padding counts as a document, so nothing real attends to it
        np.not_equal(documents[:, 1:], documents[:, :-1], out=begins[:, 1:])
        if self._attention == "varlen":
            ids, labels, begins, real = (array[real][None] for array in (ids, labels, begins, real))
        starts = np.flatnonzero(begins)
        lengths = np.diff(starts, append=ids.size)
        made = {name: context.pool.empty(ids.shape, _INT64) for name in ("input_ids", "labels", "position_ids")}
        made["input_ids"][...], made["labels"][...] = ids, labels
        made["labels"][begins | ~real] = IGNORED  # the model predicts each label from the token before it
        np.subtract(np.arange(ids.size), starts.repeat(lengths), out=made["position_ids"].reshape(-1))
        if self._attention == "varlen":
            ends, longest = np.append(starts, ids.size).astype(np.int32), int(lengths.max(initial=0))
            cumulative = {name: context.pool.copy(ends) for name in ("cu_seq_lens_q", "cu_seq_lens_k")}
            return {**made, **cumulative, "max_length_q": longest, "max_length_k": longest, "use_cache": False}
        if self._attention == "mask":
            made["attention_mask"] = _block_diagonal(made["position_ids"], context)
        elif "segment_ids" not in batch:  # with this, Transformers would not look for documents in the positions
            made["attention_mask"] = context.pool.copy(real.astype(np.int64))
        return {**made, "use_cache": False}


def _block_diagonal(positions: Indices, context: TaskContext) -> NDArray[np.float32]:
    rows, length = positions.shape
    mask = context.pool.empty((rows, 1, length, length), np.dtype(np.float32))
    places = np.arange(length)
    for row, own in zip(mask[:, 0], positions, strict=True):
        np.multiply((places > places[:, None]) | (places < (places - own)[:, None]), _HIDDEN, out=row)
    return mask


def causal_lm(*, attention: str = "positions") -> Transform:
    """Makes a packed or padded batch into the keywords of a Transformers model, and drops its other fields.

    No loss is taken on padding or across two documents, and no token attends to another document. The labels are those
    of the field `labels`, if there is one, and else the tokens.

    Args:
        attention: How the model is told of the documents. `"positions"`: by `position_ids` that start again with each.
            `"varlen"`: the batch becomes one row without padding, with FlashAttention's cumulative lengths. `"mask"`:
            by a block-diagonal `attention_mask` of float32, with 0 where a token may attend.

    Example:
        >>> rows = fl.from_sequence([{"input_ids": [5, 6]}, {"input_ids": [7, 8, 9]}]).pack(6, fields="input_ids")
        >>> batch = rows.batch(1).map(fl.text.causal_lm()).peek()
        >>> batch["labels"].tolist(), batch["position_ids"].tolist(), batch["use_cache"]
        ([[-100, 6, -100, 8, 9, -100]], [[0, 1, 0, 1, 2, 0]], False)
    """
    return _CausalLM(_checks.choice("attention", attention, ("positions", "varlen", "mask")))
