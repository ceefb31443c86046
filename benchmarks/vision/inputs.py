"""Datasets in the layouts that the recipes read, made from a folder of photos."""

import io
import itertools
import json
import random
import tarfile

import numpy as np
from PIL import Image, ImageDraw

BUCKETS = [(384, 672), (448, 576), (512, 512), (576, 448), (672, 384)]


def outline(rng, width, height):
    """With 24 corners, and as large as COCO's objects: from a few pixels to most of the picture."""
    radius = min(width, height) * 0.45 * rng.uniform(0.15, 1) ** 2
    x, y = rng.uniform(radius, width - radius), rng.uniform(radius, height - radius)
    angles, reach = np.linspace(0, 2 * np.pi, 24, endpoint=False), [radius * rng.uniform(0.7, 1) for _ in range(24)]
    return np.column_stack([x + reach * np.cos(angles), y + reach * np.sin(angles)]).round(2)


def write_classes(photos, folder):
    for number, path in enumerate(photos):
        (folder / f"{number % 4}").mkdir(parents=True, exist_ok=True)
        (folder / f"{number % 4}/{number}.jpg").write_bytes(path.read_bytes())


def write_segmentation(photos, folder):
    """As Pascal VOC: palette PNGs, with 255 around each object."""
    rng = random.Random(0)
    folder.mkdir()
    for number, path in enumerate(photos):
        (folder / f"{number}.jpg").write_bytes(path.read_bytes())
        mask = Image.new("P", Image.open(path).size)
        mask.putpalette(list(range(256)) * 3)
        for _ in range(3):
            ImageDraw.Draw(mask).polygon(outline(rng, *mask.size).ravel().tolist(), rng.randint(1, 20), 255, 4)
        mask.save(folder / f"{number}.png")


def write_coco(photos, folder):
    """As COCO: 640 pixels on the longer side, and 7.3 objects a picture."""
    rng, images, objects = random.Random(0), [], []
    folder.mkdir()
    for number, path in enumerate(photos):
        picture = Image.open(path).convert("RGB")
        width, height = (round(side * 640 / max(picture.size)) for side in picture.size)
        picture.resize((width, height)).save(folder / f"{number}.jpg", quality=95, subsampling="4:4:4")
        images.append({"id": number, "file_name": f"{number}.jpg", "width": width, "height": height})
        for _ in range(1 + int(rng.expovariate(1 / 6.8))):
            points = outline(rng, width, height)
            shape = {"bbox": [*points.min(0), *np.ptp(points, axis=0)], "segmentation": [points.ravel().tolist()]}
            objects.append({"id": len(objects), "image_id": number, "category_id": 1, "iscrowd": 0, **shape})
    coco = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "thing"}]}
    (folder / "instances.json").write_text(json.dumps(coco))


def write_shards(photos, folder):
    """Mosaics of four photos, so that they have detail at about 0.8 megapixels."""
    rng = random.Random(0)
    folder.mkdir()
    for shard in range(4):
        with tarfile.open(folder / f"{shard}.tar", "w") as archive:
            for number in range(shard, len(photos), 4):
                width, height = rng.choice([(1024, 768), (768, 1024), (900, 900), (1200, 676), (1080, 720)])
                mosaic, file = Image.new("RGB", (width, height)), io.BytesIO()
                for corner in itertools.product((0, width // 2), (0, height // 2)):
                    mosaic.paste(Image.open(rng.choice(photos)).resize((width // 2, height // 2)), corner)
                mosaic.save(file, "JPEG", quality=90)
                for suffix, data in (("jpg", file.getvalue()), ("txt", b"four photos, number %d" % number)):
                    (member := tarfile.TarInfo(f"{number:06}.{suffix}")).size = len(data)
                    archive.addfile(member, io.BytesIO(data))
