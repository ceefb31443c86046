"""torchvision v2 on uint8 tensors or, with `pillow`, on PIL images, for which some transforms are faster."""

import contextlib
import functools
import io
import math

import numpy as np
import torch
from batching import MEAN, STD, Batches, coco_objects, each_normalized, normalized, photos_in, with_targets
from inputs import BUCKETS
from PIL import Image, ImageOps
from torchvision import tv_tensors
from torchvision.datasets import ImageFolder
from torchvision.io import decode_image
from torchvision.transforms import v2


def _opened(path, pillow):
    return Image.open(path).convert("RGB") if pillow else tv_tensors.Image(decode_image(path, "RGB"))


def _tensor(picture):
    return picture.as_subclass(torch.Tensor) if isinstance(picture, torch.Tensor) else np.array(picture)


def _views(folder, recipes, pillow):
    def load(path):
        picture = _opened(path, pillow)
        return [_tensor(recipe(picture if pillow else _tensor(picture))) for recipe in recipes]

    return Batches(photos_in(folder / "classes"), load, 16, each_normalized)


def image_folder(folder, loader=torch.utils.data.DataLoader, **options):
    floats = v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)
    dataset = ImageFolder(
        folder / "classes", v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), *floats])
    )
    return loader(torch.utils.data.ConcatDataset([dataset] * 4), 64, shuffle=True, num_workers=2, **options)


def dinov2(folder, pillow=False):
    def view(size, scale, *last):
        crop = v2.RandomResizedCrop(size, scale, interpolation=v2.InterpolationMode.BICUBIC)
        jitter = v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8)
        return v2.Compose([crop, v2.RandomHorizontalFlip(), jitter, v2.RandomGrayscale(0.2), *last])

    blur = v2.GaussianBlur(9)
    first = view(224, (0.32, 1), blur)
    second = view(224, (0.32, 1), v2.RandomApply([blur], 0.1), v2.RandomSolarize(128, 0.2))
    return _views(folder, [first, second, *[view(96, (0.05, 0.32), v2.RandomApply([blur], 0.5))] * 8], pillow)


def simclr(folder, pillow=False):
    jitter, blur = v2.RandomApply([v2.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8), v2.RandomApply([v2.GaussianBlur(23)])
    view = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), jitter, v2.RandomGrayscale(0.2), blur])
    return _views(folder, [view] * 2, pillow)


def timm_transform():
    from timm.data import create_transform

    options = {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "bicubic", "re_prob": 0.25, "re_mode": "pixel"}
    return create_transform(224, is_training=True, **options)


def timm(folder):
    transform = timm_transform()
    return Batches(photos_in(folder / "classes"), lambda path: [transform(_opened(path, True))], 16, torch.stack)


def segmentation(folder, pillow=False):
    crop = v2.RandomCrop(480, pad_if_needed=True, fill={tv_tensors.Mask: 255, "others": 0})
    recipe = v2.Compose(
        [v2.RandomResize(260, 1040), crop, v2.RandomHorizontalFlip(), v2.ColorJitter(0.4, 0.4, 0.4, 0.1)]
    )

    def load(path):
        return list(map(_tensor, recipe(_opened(path, pillow), tv_tensors.Mask(Image.open(path[:-3] + "png")))))

    return Batches(photos_in(folder / "segmentation"), load, 8, with_targets)


def read_coco(folder):
    from pycocotools.coco import COCO

    with contextlib.redirect_stdout(None):
        return COCO(folder / "coco/instances.json")


def detection(folder, masks=False):
    geometry = v2.ScaleJitter((1024, 1024)), v2.RandomCrop(1024, pad_if_needed=True), v2.RandomHorizontalFlip()
    coco, recipe = read_coco(folder), v2.Compose([*geometry, v2.SanitizeBoundingBoxes()])

    def load(entry):
        boxes, labels, planes = coco_objects(coco, entry, masks)
        boxes = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(entry["height"], entry["width"]))
        target = {"boxes": boxes, "labels": torch.from_numpy(labels)} | (
            {"masks": tv_tensors.Mask(planes)} if masks else {}
        )
        picture, target = recipe(_opened(str(folder / "coco" / entry["file_name"]), False), target)
        return list(map(_tensor, [picture, *target.values()]))

    return Batches(coco.imgs.values(), load, 2, with_targets)


instances = functools.partial(detection, masks=True)
dinov2_with_pillow, simclr_with_pillow, segmentation_with_pillow = (
    functools.partial(recipe, pillow=True) for recipe in (dinov2, simclr, segmentation)
)


def buckets_with_webdataset(folder):
    import webdataset

    def sized(sample):
        picture = Image.open(io.BytesIO(sample["jpg"]))
        height, width = min(BUCKETS, key=lambda size: abs(math.log(size[1] / size[0] * picture.height / picture.width)))
        picture.draft("RGB", (2 * width, 2 * height))  # as far as feedline goes
        return np.array(ImageOps.fit(picture.convert("RGB"), (width, height))), sample["txt"].decode()

    def grouped(samples):
        waiting = {}
        for picture, caption in samples:
            waiting.setdefault(picture.shape, []).append((picture, caption))
            if len(waiting[picture.shape]) == 8:
                yield waiting.pop(picture.shape)
        yield from waiting.values()

    def collated(group):
        return normalized([picture for picture, _ in group], [0.5], [0.5]), [caption for _, caption in group]

    shards = webdataset.WebDataset(sorted(map(str, folder.glob("shards/*.tar"))), shardshuffle=4)
    return shards.shuffle(100).map(sized).compose(grouped).map(collated)
