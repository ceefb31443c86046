"""The columns that all parts of a table have together, and what each becomes."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from feedline._columns.columns import Fields
from feedline._memory import Bytes
from feedline._readers.arrow.leaves import rebuild
from feedline._readers.arrow.schemas import column_types
from feedline._readers.arrow.shapes import Gaps, absent_paths, shape_of
from feedline._readers.arrow.summary import Summary
from feedline._readers.tables import Wanted
from feedline.errors import DataError

RowError = Callable[[int, str], DataError]  # of a row and a problem
_WIDE = 8  # columns


class Layout:
    def __init__(self, parts: Sequence[Summary], wanted: Wanted) -> None:
        self.wanted, self.types, self._first = wanted, column_types(parts, wanted), parts[0].name
        self._gaps = Gaps(
            set[str]().union(*(part.with_nulls for part in parts)),
            set[str]().union(*(part.with_large for part in parts)),
        )
        for schema, (name, kind) in itertools.product({p.schema for p in parts if sum(p.rows)}, self.types.items()):
            stored = schema.field(place).type if (place := schema.get_field_index(name)) >= 0 else None
            self._gaps.nulls.update(absent_paths(kind, stored, name))
        self.shapes = {name: self._shape(name, kind) for name, kind in self.types.items()}
        # The first leaf has the number, from 1, of a column whose value does not fit.
        self.widths = [4, *(width for shape in self.shapes.values() for width in shape.widths())]

    def _shape(self, name: str, kind: Any) -> Any:
        return shape_of(kind, name, self._gaps, self.wanted.dtypes.get(name))

    @property
    def is_wide(self) -> bool:
        """Each column takes some Python in each task, which then should have many rows."""
        return len(self.shapes) >= _WIDE

    def check_fits(self, part: Summary) -> None:
        """Where the types were found from a few files, they must hold for each other one too."""
        known = Summary(self._first, pa.schema(self.types.items()), [1])
        for name, kind in column_types([known, part], self.wanted).items():
            if self._shape(name, kind) != self.shapes[name]:
                problem = f"the column {name!r} is {self.types[name]} in {self._first}, and {kind} in {part.name}"
                raise DataError(f"{problem}; pass dtypes=", path=part.name)

    def check_rows(self, unfit: Any, error: RowError) -> None:
        if unfit.any():
            name = list(self.shapes)[unfit[row := int(np.flatnonzero(unfit)[0])] - 1]
            problem = f"the column {name!r} has a missing value, or one that its type cannot hold exactly"
            raise error(row, f"{problem}; pass another, such as dtypes={{{name!r}: str}}")

    def rebuilt(self, leaves: Iterator[Bytes], count: int, error: RowError) -> Fields:
        self.check_rows(next(leaves).view(np.int32), error)
        return Fields(dict, {name: rebuild(leaves, shape, count) for name, shape in self.shapes.items()}, count)
