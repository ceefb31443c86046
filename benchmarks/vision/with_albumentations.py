"""Albumentations on OpenCV. Its resizes do not antialias, which spares it work that the others do."""

import functools
import os

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
import albumentations as A
import cv2
import numpy as np
from batching import Batches, coco_objects, each_normalized, photos_in, with_targets
from PIL import Image
from with_torchvision import read_coco

cv2.setNumThreads(0)


def _opened(path):
    return cv2.imread(path, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)


def _views(folder, recipes):
    def load(path):
        picture = _opened(path)
        return [recipe(image=picture)["image"] for recipe in recipes]

    return Batches(photos_in(folder / "classes"), load, 16, each_normalized)


def _blur(size, p):
    return A.GaussianBlur((size, size), (0.1, 2.0), p=p)


def dinov2(folder):
    def view(size, scale, *last):
        crop = A.RandomResizedCrop((size, size), scale, interpolation=cv2.INTER_CUBIC)
        return A.Compose([crop, A.HorizontalFlip(), A.ColorJitter(0.4, 0.4, 0.2, 0.1, p=0.8), A.ToGray(p=0.2), *last])

    first, second = view(224, (0.32, 1), _blur(9, 1)), view(224, (0.32, 1), _blur(9, 0.1), A.Solarize(p=0.2))
    return _views(folder, [first, second, *[view(96, (0.05, 0.32), _blur(9, 0.5))] * 8])


def simclr(folder):
    colours = A.ColorJitter(0.8, 0.8, 0.8, 0.2, p=0.8), A.ToGray(p=0.2)
    return _views(
        folder, [A.Compose([A.RandomResizedCrop((224, 224)), A.HorizontalFlip(), *colours, _blur(23, 0.5)])] * 2
    )


def segmentation(folder):
    crop = A.RandomCrop(480, 480, pad_if_needed=True, pad_position="random", fill_mask=255)
    jitter = A.ColorJitter(0.4, 0.4, 0.4, 0.1, p=1)
    recipe = A.Compose([A.SmallestMaxSize(list(range(260, 1040))), crop, A.HorizontalFlip(), jitter])

    def load(path):
        return list(recipe(image=_opened(path), mask=np.array(Image.open(path[:-3] + "png"))).values())

    return Batches(photos_in(folder / "segmentation"), load, 8, with_targets)


def detection(folder, masks=False):
    crop = A.RandomCrop(1024, 1024, pad_if_needed=True, pad_position="random")
    steps = [A.LongestMaxSize(list(range(102, 2048))), crop, A.HorizontalFlip()]
    coco, recipe = read_coco(folder), A.Compose(steps, A.BboxParams("pascal_voc", ["rows"], clip=True))

    def load(entry):
        boxes, labels, planes = coco_objects(coco, entry, masks)
        picture, more = _opened(str(folder / "coco" / entry["file_name"])), {"masks": planes} if masks else {}
        result = recipe(image=picture, bboxes=boxes, rows=np.arange(len(boxes)), **more)
        rows = np.int64(result["rows"])
        return result["image"], result["bboxes"].reshape(-1, 4), labels[rows], *(result[name][rows] for name in more)

    return Batches(coco.imgs.values(), load, 2, with_targets)


instances = functools.partial(detection, masks=True)
