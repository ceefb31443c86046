"""The preprocessing as a model of its own, or at the start of another."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import onnx
import onnx.version_converter

from feedline import __version__
from feedline.image._normalize import Normalize
from feedline.image._recipe import Recipe
from feedline.image._steps import StepTransform
from feedline.onnx._graph import Graph
from feedline.transform import Transform

_OPSET, _IR_VERSION = 18, 8  # the first with antialiasing
_INPUT, _OUTPUT = "image", "preprocessed"


_WITH_FORMS = ("resize", "center_crop", "letterbox", "grayscale", "normalize")


def _recipe(transforms: Transform | Sequence[Transform]) -> Recipe:
    recipe = Recipe()
    for transform in transforms if isinstance(transforms, Sequence) else [transforms]:
        if getattr(transform, "is_random", False):
            raise ValueError(f"{transform!r} is random, so it has no place in a served model")
        has_form = isinstance(transform, StepTransform | Normalize) and transform._name in _WITH_FORMS
        if not has_form or (isinstance(transform, Normalize) and transform._how.dtype.kind != "f"):
            raise TypeError(
                f"only resize, center_crop, letterbox, grayscale and normalize have ONNX forms, not {transform!r}"
            )
        if recipe.normalization:
            raise ValueError(f"{transform!r} cannot follow normalize")
        if isinstance(transform, Normalize):
            recipe = recipe._replace(normalization=transform._how)
        elif isinstance(transform, StepTransform):
            recipe = recipe._replace(steps=(*recipe.steps, transform._step))
    return recipe


def _built(recipe: Recipe, prefix: str, output: str, batch: Any = "batch") -> onnx.GraphProto:
    graph = Graph(prefix)
    pictures = graph.floats_of(_INPUT)
    for step in recipe.steps:
        pictures = graph.after(pictures, step)
    result = graph.normalized(pictures, recipe.normalization) if recipe.normalization else graph.bytes_of(pictures)
    graph.nodes.append(onnx.helper.make_node("Identity", [result], [output], f"{prefix}result"))
    height, width = recipe.size_after(None) or (None, None)
    shape = [batch, *recipe.shape(height, width, recipe.channels_after(None))]
    taken = onnx.helper.make_tensor_value_info(_INPUT, onnx.TensorProto.UINT8, [batch, "height", "width", "channels"])
    given = onnx.helper.make_tensor_value_info(output, onnx.helper.np_dtype_to_tensor_dtype(recipe.dtype), shape)
    return onnx.helper.make_graph(graph.nodes, "preprocessing", [taken], [given])


def preprocessing(transforms: Transform | Sequence[Transform]) -> onnx.ModelProto:
    """Makes an ONNX model that does what some transforms do. Its input `image` is uint8 NHWC of any height and width.

    Args:
        transforms: Any of `resize`, `center_crop`, `letterbox`, `grayscale` and `normalize`, which agree with the
            loader to 2 grey levels under ONNX Runtime. A random transform is refused by name.

    Example:
        >>> import feedline.onnx
        >>> feedline.onnx.preprocessing([fl.image.resize(256), fl.image.center_crop(224)]).graph.input[0].name
        'image'
    """
    return onnx.helper.make_model(
        _built(_recipe(transforms), "feedline/", _OUTPUT),
        opset_imports=[onnx.helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="feedline",
        producer_version=__version__,
    )


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        for inner in [attribute.g] if attribute.HasField("g") else attribute.graphs:
            yield from _graphs(inner)


def _rename(graph: onnx.GraphProto, old: str, new: str) -> None:
    for one in _graphs(graph):
        for value in (*one.input, *one.output, *one.value_info, *one.initializer):
            value.name = new if value.name == old else value.name
        for names in (names for node in one.node for names in (node.input, node.output)):
            names[:] = [new if name == old else name for name in names]


def _sizes(value: onnx.ValueInfoProto) -> list[int | None]:
    return [dimension.dim_value or None for dimension in value.type.tensor_type.shape.dim]


def _described(value: onnx.ValueInfoProto) -> str:
    return f"{onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)} of shape {_sizes(value)}"


def prepend(
    model: onnx.ModelProto | str | os.PathLike[str], transforms: Transform | Sequence[Transform]
) -> onnx.ModelProto:
    """Gives a copy of a model with `preprocessing` in place of its first input of four axes.

    Args:
        model: The model, or its path. Its opset is raised to 18 if it is lower.
        transforms: As for `preprocessing`.

    Example:
        >>> import feedline.onnx
        >>> steps = [fl.image.resize((224, 224)), fl.image.normalize(0.5, 0.25)]
        >>> feedline.onnx.prepend("model.onnx", steps).graph.input[0].name
        'image'
    """
    recipe, joined = _recipe(transforms), onnx.ModelProto()
    joined.CopyFrom(model if isinstance(model, onnx.ModelProto) else onnx.load(model))
    if not (versions := [one.version for one in joined.opset_import if one.domain in ("", "ai.onnx")]):
        joined.opset_import.append(onnx.helper.make_opsetid("", _OPSET))
    elif versions[0] < _OPSET:
        joined = onnx.version_converter.convert_version(joined, _OPSET)
    joined.ir_version, graph = max(joined.ir_version, _IR_VERSION), joined.graph
    prefix = "feedline/"
    while any(name.startswith(prefix) for node in graph.node for name in node.output):
        prefix = "_" + prefix
    _rename(graph, _INPUT, f"{prefix}{_INPUT}")
    weights = {one.name for one in graph.initializer}
    taken = next((one for one in graph.input if one.name not in weights and len(_sizes(one)) == 4), None)
    if taken is None:
        raise ValueError("the model has no input of four axes, so none for images")
    batch = taken.type.tensor_type.shape.dim[0]
    front = _built(recipe, prefix, taken.name, batch.dim_value or batch.dim_param or "batch")
    given = front.output[0]
    fits = all(None in pair or pair[0] == pair[1] for pair in zip(_sizes(given), _sizes(taken), strict=True))
    if not fits or given.type.tensor_type.elem_type != taken.type.tensor_type.elem_type:
        raise ValueError(f"the transforms give {_described(given)}, but the model takes {_described(taken)}")
    taken.CopyFrom(front.input[0])
    front.node.extend(graph.node)
    del graph.node[:]
    graph.node.extend(front.node)
    return joined
