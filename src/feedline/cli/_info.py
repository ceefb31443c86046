"""`feedline info`."""

import platform
from collections import Counter
from typing import Any

import numpy as np

import feedline
from feedline import _native
from feedline._columns import specs
from feedline._host import instruction_set
from feedline._ops.read import sources_of
from feedline._readers.detection.source import AnnotatedPictures
from feedline.cli._data import DETECTION_SETS, Data, in_batches, label_field, length_of
from feedline.cli._fields import class_of, first_records, records_per_batch
from feedline.cli._formats import Format
from feedline.cli._media import described, media_fields
from feedline.cli._terminal import say, say_table
from feedline.dataset import Dataset

_MOST_CLASSES = 100_000
_CLASSES_SHOWN = 20


def build() -> dict[str, Any]:
    return {
        "version": feedline.__version__,
        "python": platform.python_version(),
        "machine": platform.machine(),
        **{format: _native.IMAGE_LIBRARIES.get(format, "Pillow") for format in ("jpeg", "png", "webp")},
        "vector_instructions": instruction_set().name.replace("PORTABLE", "portable"),
    }


def describe(data: Data, label: str | None) -> dict[str, Any]:
    dataset = data.open()
    records = length_of(dataset)
    if records is None:
        records = sum(in_batches(dataset, records_per_batch(dataset), len, "Counting"))
    fields = _specs(dataset) if records else {}
    label = label_field(list(fields), label)
    return {
        "format": data.format,
        "files": len(data.files),
        "records": records,
        "fields": {
            name: {"shape": spec.shape, "dtype": spec.dtype.name, "sparse": specs.is_sparse(spec)}
            for name, spec in specs.by_dotted_name(fields).items()
        },
        "label": label,
        "classes": _classes(data, dataset, label) if label else None,
    } | ({"media": described(data, dataset, media)} if records and (media := media_fields(data, dataset)) else {})


def _specs(dataset: Dataset) -> dict[str, Any]:
    """Records of JSON and of tar shards may differ in their fields, and then have no spec in common."""
    try:
        return dict(dataset.element_spec)
    except (ValueError, TypeError):
        records = first_records(dataset) or [dataset.peek()]
        return {name: specs.spec_of(value) for record in records[::-1] for name, value in record.items()}


def _classes(data: Data, dataset: Dataset, label: str) -> list[dict[str, Any]] | None:
    def count(records: list[Any]) -> Counter[Any] | None:
        try:
            return Counter(class_of(record.get(label)) for record in records)
        except ValueError:
            return None

    if data.format in DETECTION_SETS and label == "labels":
        return _classes_of_objects(dataset)
    names = getattr(dataset, "classes", None) if label == "label" else None
    total = Counter[Any](dict.fromkeys(range(len(names or ())), 0))
    labels = dataset if data.format is Format.WEBDATASET else dataset.keep(label)  # there, a sample may lack it
    for counts in in_batches(labels, records_per_batch(labels), count, "Counting classes"):
        if counts is None or len(total) > _MOST_CLASSES:
            return None
        total.update(counts)
    ordered = sorted(total, key=lambda value: (str(type(value)), value))
    return [{"label": value, "name": names[value] if names else None, "records": total[value]} for value in ordered]


def _classes_of_objects(dataset: Dataset) -> list[dict[str, Any]]:
    """From the annotations alone, so that no image is opened."""
    (source,) = sources_of(dataset._node)
    assert isinstance(source, AnnotatedPictures)
    counts = np.bincount(source.objects["labels"], minlength=len(source.classes)).tolist()
    return [{"label": label, "name": name, "objects": counts[label]} for label, name in enumerate(source.classes)]


def print_build(about: dict[str, Any]) -> None:
    say_table((name.replace("_", " "), value) for name, value in about.items())


def print_description(about: dict[str, Any]) -> None:
    say_table([("format", about["format"]), *((name, f"{about[name]:,}") for name in ("files", "records"))])
    say("")
    rows = [
        (name, str(field["shape"]), "sparse " * field["sparse"] + field["dtype"])
        for name, field in about["fields"].items()
    ]
    say_table([("field", "shape", "type"), *rows])
    for name, found in about.get("media", {}).items():
        say("")
        say(f"The first files in {name}:")
        say_table((key, _span(values)) for key, values in found.items())
    if classes := about["classes"]:
        say("")
        _print_classes(about["label"], classes)


def _span(values: list[Any]) -> str:
    is_many = len(values) > 3 and not isinstance(values[0], str)
    return f"{values[0]} to {values[-1]}" if is_many else ", ".join(map(str, values))


def _print_classes(label: str, classes: list[dict[str, Any]]) -> None:
    unit = "objects" if "objects" in classes[0] else "records"
    counts = [one[unit] for one in classes]
    total = max(sum(counts), 1)
    say(f"{len(classes):,} classes in {label}, of {min(counts):,} to {max(counts):,} {unit}")
    if len(classes) > _CLASSES_SHOWN:
        say("The largest and the smallest; --json has all:")
        ranked = sorted(classes, key=lambda one: -one[unit])
        classes = ranked[: _CLASSES_SHOWN // 2] + ranked[-_CLASSES_SHOWN // 2 :]
    say_table(
        (
            "(missing)" if one["label"] is None else f"{one['label']}  {one['name'] or ''}".rstrip(),
            f"{one[unit]:>{len(f'{total:,}')},}",
            f"{one[unit] / total:6.1%}",
        )
        for one in classes
    )
