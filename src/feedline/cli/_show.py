"""`feedline show`."""

import contextlib
import math
import os
from typing import Any

from PIL import Image, ImageDraw

from feedline import image
from feedline._drawing import draw, font, numbered
from feedline.cli._data import DETECTION_SETS, Data, label_field, length_of
from feedline.cli._fields import class_of
from feedline.cli._media import drawn, media_fields
from feedline.cli._output import Output
from feedline.cli._pictures import each_picture, pictures_in
from feedline.cli._terminal import UsageError, progress, visible
from feedline.dataset import Dataset
from feedline.transform import Transform

_SIDE, _ANNOTATED_SIDE, _GAP, _LINE, _FONT_SIZE = 176, 288, 6, 15, 12
_STREAM_WINDOW = 1000
_SHEET_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}


def write_sheet(data: Data, output: Output, count: int, augment: bool, seed: int, label: str | None) -> list[Any]:
    """Returns what each tile shows."""
    if (sheet_format := _SHEET_FORMATS.get(output.path.suffix.lower())) is None:
        raise UsageError(f"the sheet's name must end in one of {', '.join(_SHEET_FORMATS)}")
    dataset = data.open_with_masks()
    names = getattr(dataset, "classes", None)
    dataset = dataset.shuffle(_STREAM_WINDOW if length_of(dataset) is None else None, seed=seed)
    is_annotated = data.format in DETECTION_SETS
    tiles = _annotated(dataset, augment) if is_annotated else _plain(data, dataset, augment)
    with tiles.take(count).prefetch() as tiles, progress("Reading"):
        shown = list(tiles)
    if not shown:
        raise UsageError(f"{data.paths[0]} has no images")
    records = [record for _, record in shown]
    label = label_field(list(dict.fromkeys(name for record in records for name in record)), label)
    captions = [{"label": _label(record, label, names), "path": _path(record)} for record in records]
    if is_annotated and label == "labels" and names is not None:
        for caption, record in zip(captions, records, strict=True):
            caption["label"] = ", ".join(dict.fromkeys(names[one] for one in record["labels"]))
    pictures = [draw(one, record if is_annotated else {}, names, len(one)) for one, record in shown]
    with output.writing() as file:
        _sheet(pictures, captions).save(file, sheet_format)
    return captions


def _steps(side: int, augment: bool) -> list[Transform]:
    if augment:
        return [image.random_resized_crop(side), image.random_flip(), image.trivial_augment()]
    return [image.letterbox(side, fill=255)]


def _plain(data: Data, dataset: Dataset, augment: bool) -> Dataset:
    """Pairs of a square image and its record."""
    if fields := list(media := media_fields(data, dataset)):
        dataset = drawn(data, dataset, media)
    else:
        dataset, fields = pictures_in(data, dataset)
    if not fields:
        raise UsageError(f"{data.paths[0]} has no images, videos or sounds in its first records; see feedline head")
    tiles = dataset.flat_map(lambda one: [(picture, one | dict.fromkeys(fields)) for picture in _shown(one, fields)])
    return tiles.map(*_steps(_SIDE, augment))


def _annotated(dataset: Dataset, augment: bool) -> Dataset:
    """The same, with the record's boxes and masks moved as its image is."""
    fields = list(dataset.element_spec)
    dataset = dataset.keep(*(name for name in fields if name not in ("keypoints", "iscrowd")))
    if has_masks := "masks" in fields:
        dataset = dataset.map(numbered, field="masks").rename(masks="mask")
    steps = _steps(_ANNOTATED_SIDE, augment)
    moved = image.together(*steps, masks=["mask"] * has_masks, boxes="boxes", box_fields=["labels"])
    return dataset.map(moved).map(lambda record: (record["image"], record))


def _shown(record: dict[str, Any], fields: list[str]) -> list[Any]:
    return [picture for name in fields for picture in each_picture(record.get(name))][:1]


def _label(record: dict[str, Any], label: str | None, names: list[str] | None) -> Any:
    with contextlib.suppress(ValueError):
        found = class_of(record.get(label) if label else None)
        return names[found] if names and label == "label" and isinstance(found, int) else found
    return str(record[str(label)])[:80]


def _path(record: dict[str, Any]) -> str | None:
    return next((record[name] for name in ("path", "__key__") if isinstance(record.get(name), str)), None)


def _sheet(tiles: list[Image.Image], captions: list[dict[str, Any]]) -> Image.Image:
    side, columns = tiles[0].width, math.ceil(math.sqrt(1.5 * len(tiles)))
    width, height = side + _GAP, side + 2 * _LINE + _GAP
    size = min(columns, len(tiles)) * width + _GAP, math.ceil(len(tiles) / columns) * height + _GAP
    sheet = Image.new("RGB", size, "white")
    for number, (tile, caption) in enumerate(zip(tiles, captions, strict=True)):
        cell = Image.new("RGB", (side, height), "white")  # which cuts a long caption off
        cell.paste(tile)
        lines = [caption["label"], caption["path"] and os.path.basename(caption["path"])]
        for row, text in enumerate(visible(line)[:80] for line in lines if line is not None):
            ImageDraw.Draw(cell).text((0, side + 1 + row * _LINE), text, "#555" if row else "black", font(_FONT_SIZE))
        sheet.paste(cell, (_GAP + number % columns * width, _GAP + number // columns * height))
    return sheet
