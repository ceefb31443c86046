"""Most of Arrow's functions take neither views nor run-end encoding, so those become the plain types first."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc


def plain_type(kind: Any) -> Any:
    if pa.types.is_run_end_encoded(kind):
        return plain_type(kind.value_type)
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        return pa.large_string() if pa.types.is_string_view(kind) else pa.large_binary()
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, plain_type(kind.value_type), kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(plain_type(field.type)) for field in kind])
    if pa.types.is_map(kind):
        own = plain_type(kind.key_type), plain_type(kind.item_type)
        return kind if own == (kind.key_type, kind.item_type) else pa.map_(*own)
    if hasattr(kind, "value_field") and (inner := plain_type(kind.value_type)) != kind.value_type:
        return pa.list_(inner, kind.list_size) if pa.types.is_fixed_size_list(kind) else pa.large_list(inner)
    return kind


def with_plain_types(batch: Any) -> Any:
    """Of a record batch or a table."""
    for number, kind in enumerate(batch.schema.types):
        if not pa.types.is_primitive(kind) and (plain := plain_type(kind)) != kind:
            column = pc.run_end_decode(batch[number]) if pa.types.is_run_end_encoded(kind) else batch[number]
            batch = batch.set_column(number, batch.schema.field(number).with_type(plain), column.cast(plain))
    return batch
