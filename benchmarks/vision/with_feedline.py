"""Each function gives something to iterate over for one pass, as in the manual's recipes."""

import with_torchvision
from inputs import BUCKETS

import feedline as fl
from feedline import image
from feedline.torch import DataLoader

NORMALIZE = image.normalize(image.IMAGENET_MEAN, image.IMAGENET_STD)


def image_folder(folder):
    return with_torchvision.image_folder(folder, DataLoader, native=True)


def dinov2(folder):
    def view(size, scale, *last):
        crop = image.random_resized_crop(size, scale, interpolation="bicubic")
        jitter = image.random_apply(image.color_jitter(0.4, 0.4, 0.2, 0.1), p=0.8)
        return crop, image.random_flip(), jitter, image.random_grayscale(0.2), *last, NORMALIZE

    blur = image.gaussian_blur(9)
    first = view(224, (0.32, 1), blur)
    second = view(224, (0.32, 1), image.random_apply(blur, p=0.1), image.random_solarize(128, p=0.2))
    local = view(96, (0.05, 0.32), image.random_apply(blur, p=0.5))
    crops = image.views(global_crops=[first, second], local_crops=[local] * 8)
    return fl.read_image_folder(folder / "classes").shuffle().map(crops).batch(16)


def simclr(folder):
    jitter = image.random_apply(image.color_jitter(0.8, 0.8, 0.8, 0.2), p=0.8)
    blur = image.random_apply(image.gaussian_blur(23), p=0.5)
    view = image.random_resized_crop(224), image.random_flip(), jitter, image.random_grayscale(0.2), blur, NORMALIZE
    return fl.read_image_folder(folder / "classes").shuffle().map(image.views(first=view, second=view)).batch(16)


def timm(folder):
    transforms = image.from_torchvision(with_torchvision.timm_transform())
    return fl.read_image_folder(folder / "classes").shuffle().map(*transforms).batch(16)


def segmentation(folder):
    photos = sorted((folder / "segmentation").glob("*.jpg"))
    pairs = fl.from_arrays({"image": list(map(str, photos)), "mask": [str(one.with_suffix(".png")) for one in photos]})
    geometry = image.random_resize(260, 1040), image.random_crop(480, pad_if_needed=True), image.random_flip()
    pairs = pairs.shuffle().map(image.load(exif=False)).map(image.load(mode="raw"), field="mask")
    joint = image.together(*geometry, masks="mask", mask_fill=255)
    return pairs.map(joint, image.color_jitter(0.4, 0.4, 0.4, 0.1), NORMALIZE).batch(8)


def detection(folder, masks=False):
    coco = fl.read_coco(folder / "coco/instances.json", folder / "coco", masks=masks)
    geometry = image.scale_jitter(1024), image.random_crop(1024, pad_if_needed=True), image.random_flip()
    fields = {"boxes": "boxes", "box_fields": ("labels", "iscrowd"), "instance_masks": "masks" if masks else None}
    return coco.shuffle().map(image.together(*geometry, **fields), NORMALIZE).padded_batch(2)


def instances(folder):
    return detection(folder, masks=True)


def buckets(folder):
    pairs = fl.read_webdataset(folder / "shards/*.tar").rename(jpg="image").shuffle()
    sized = pairs.map(image.decode(), image.resize_to_bucket(BUCKETS, "bicubic"), image.normalize(0.5, 0.5))
    return sized.grouped_batch(8, "bucket")
