"""One type for each column, from files that may have been written at different times by different programs."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from feedline._readers.arrow.summary import Summary
from feedline._readers.tables import Wanted
from feedline.errors import DataError

_PANDAS_INDEX = "__index_level_"


def column_types(parts: Sequence[Summary], wanted: Wanted) -> dict[str, Any]:
    """A file without rows has no say: pandas writes an empty part with no columns, or with other types."""
    filled = [part for part in parts if sum(part.rows)] or parts
    schemas = list({part.schema: (part.name, part.schema) for part in filled}.values())
    asked = wanted.columns or ()
    present = [(path, [n for n in one.names if n in asked or not n.startswith(_PANDAS_INDEX)]) for path, one in schemas]
    types = {}
    for name in wanted.common_names(present):
        found = [(path, schema.field(name).type) for path, schema in schemas if schema.get_field_index(name) >= 0]
        try:
            types[name] = _unified([kind for _, kind in found])
        except pa.ArrowException as error:
            if name not in wanted.dtypes:
                (first, one), (path, other) = found[0], next(pair for pair in found if not _fit(found[0][1], pair[1]))
                problem = f"the column {name!r} is {one} in {first}, and {other} in {path}"
                raise DataError(f"{problem}; pass dtypes=", path=path) from error
            types[name] = found[0][1]
    return types


def _fit(first: Any, second: Any) -> bool:
    try:
        return bool(_unified([first, second]) is not None)
    except pa.ArrowException:
        return False


def _unified(kinds: Sequence[Any]) -> Any:
    if len(distinct := dict.fromkeys(kinds)) == 1:
        return kinds[0]
    schemas = [pa.schema([("", _plain(kind))]) for kind in distinct]
    return pa.unify_schemas(schemas, promote_options="permissive").field(0).type


def _plain(kind: Any) -> Any:
    """Without what is only a matter of storage. Times with a zone are all stored in UTC."""
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        return pa.string() if pa.types.is_string_view(kind) else pa.binary()
    if pa.types.is_timestamp(kind) and kind.tz:
        return pa.timestamp(kind.unit, "UTC")
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, _plain(field.type)) for field in kind])
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(_plain(kind.value_type), kind.list_size)
    return pa.list_(_plain(kind.value_type)) if pa.types.is_nested(kind) and not pa.types.is_map(kind) else kind
