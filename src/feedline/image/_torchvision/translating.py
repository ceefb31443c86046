"""From a `Compose` to built-in transforms, with its own steps where it must."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline import _tree
from feedline._columns.columns import Column, Objects
from feedline._columns.context import TaskContext
from feedline._columns.joining import scatter
from feedline._columns.keys import Indices, Keys, fold, fold_each
from feedline.image._pictures import Pictures
from feedline.image._torchvision.forms import Form, Kind, as_arrays, form_of, pixels_of
from feedline.image._torchvision.twins import OF_TENSORS, TO_TENSOR, Twin, flattened, name_of, twin_of
from feedline.image._transform import ImageTransform
from feedline.transform import Transform

# They call a user's function, or draw from Python's generator.
_OPEN = ("", "Lambda", "RandomApply", "RandomChoice", "RandomOrder", "ModuleList")


def from_torchvision(transform: Any) -> tuple[Transform, ...]:
    """Makes a transform of torchvision (v1 or v2) or of timm native, for `map(*...)`.

    A step becomes its built-in twin where that means the same. Any other step runs as it is, seeded by its sample, on
    the PIL image or tensor that it would get in the `Compose`. `explain()` shows which is which.

    Args:
        transform: A `Compose`, one step, or what `weights.transforms()` gives. It acts on the image alone.

    Example:
        >>> from torchvision import transforms as T
        >>> compose = T.Compose([T.RandomResizedCrop(16), T.RandomHorizontalFlip(), T.ToTensor()])
        >>> ds = fl.from_arrays(np.zeros((8, 20, 30, 3), np.uint8)).map(*fl.image.from_torchvision(compose))
        >>> ds.batch(4).peek().shape
        (4, 3, 16, 16)
    """
    if not callable(transform) or isinstance(transform, type | Transform):
        raise TypeError(f"from_torchvision takes a Compose or one of its steps, not {transform!r}")
    steps = list(flattened([transform]))
    return tuple(translated(steps, _expected_by(steps), keeps_types=False)[0]) or (_Unchanged("identity", ""),)


def _expected_by(steps: Sequence[Any]) -> Form:
    """A PIL image, unless the steps need a tensor and none of them makes one. v2's pass a PIL image through."""
    names = list(map(name_of, steps))
    for name in names:
        if name == "ToPILImage" or (name in OF_TENSORS and set(names).isdisjoint(TO_TENSOR)):
            return Form(Kind.BYTES)
        if name in (*TO_TENSOR, *_OPEN) or name.startswith("timm."):
            break
    return Form(Kind.PIL)


def translated(steps: Sequence[Any], form: Form, keeps_types: bool) -> Twin:
    """With the finished form that they give. Without `keeps_types`, what a step in Python gives last becomes arrays."""
    transforms = list[Transform]()
    for number, step in enumerate(steps):
        if not (twin := twin_of(step, form)):
            finishing, form = form.finished()
            return [*transforms, *finishing, InPython(step, form, steps[number + 1 :], keeps_types)], Form(Kind.OTHER)
        transforms, form = transforms + twin[0], twin[1]
    finishing, form = form.finished()
    return transforms + finishing, form


def applied(
    transforms: Sequence[Transform], column: Column, keys: Keys, origins: Indices, context: TaskContext
) -> Column:
    for number, transform in enumerate(transforms):
        column = transform._apply(column, fold_each(fold(number), keys), origins, context)
    return column


class _Unchanged(ImageTransform):
    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        return column


class InPython(ImageTransform):
    """A step with no twin, and all that follow it: only its result tells what they mean."""

    is_random, _defers = True, False

    def __init__(self, step: Any, form: Form, rest: Sequence[Any], keeps_types: bool) -> None:
        name = getattr(step, "__name__", None) or re.sub(r"\s+| (object )?at 0x\w+", " ", repr(step))
        super().__init__("in_python", name)
        self._step, self._form, self._rest, self._keeps_types = step, form, rest, keeps_types
        self._uses_only_torch = name_of(step) not in _OPEN and not name_of(step).startswith("timm.")
        self._later: dict[Form, Twin] = {}

    def __repr__(self) -> str:
        """It shows the rest as it is after a step that gives what it got."""
        kind = {Kind.PIL: Kind.PIL, Kind.FINISHED: Kind.BYTES}.get(self._form.kind, Kind.OTHER)
        return ", ".join([super().__repr__(), *map(repr, self._after(self._form._replace(kind=kind))[0])])

    def _check_after(self, earlier: Transform) -> None:
        pass

    def _after(self, form: Form) -> Twin:
        if form not in self._later:
            self._later[form] = translated(self._rest, form, self._keeps_types)
        return self._later[form]

    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        values, own_keys = column.values(context), fold_each(fold(len(self._rest), 1), keys)
        if self._form.kind is Kind.PIL and not isinstance(column, Pictures):
            pairs = zip(values, origins, strict=True)
            values = [one if _tree.is_pil_image(one) else self._as_picture(one, at, context) for one, at in pairs]
        results = [self._called(*row, context) for row in zip(values, own_keys.tolist(), origins, strict=True)]
        if not self._rest:
            return Objects(results if self._keeps_types else list(map(as_arrays, results)))
        forms, pieces = list(map(form_of, results)), []
        for form in dict.fromkeys(forms):
            rows = np.flatnonzero([one == form for one in forms])
            transforms, last = self._after(form)
            part = applied(
                transforms, Objects([pixels_of(results[row], form) for row in rows]), keys[rows], origins[rows], context
            )
            pieces.append(
                (Objects(list(map(last.for_torchvision, part.values(context)))) if self._keeps_types else part, rows)
            )
        return scatter(pieces) if pieces else Objects([])

    def _called(self, value: Any, key: int, origin: Indices, context: TaskContext) -> Any:
        from feedline.image._torchvision.seeding import call_seeded

        context.check()
        try:
            return call_seeded(self._step, self._form.for_torchvision(value), key, self._uses_only_torch)
        except Exception as error:
            error.add_note(f"in from_torchvision's step {self._arguments}, on {context.name_sample(origin)}")
            raise
