"""Draws docs/gallery.png: each transform of feedline.image, four times."""

import argparse
import colorsys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import feedline as fl
from feedline import image

CELL, DRAWS, LABEL_HEIGHT = 100, 4, 16
AS_FLOATS = image.normalize(0, 1 / 255, layout="HWC")
TRANSFORMS = {
    "the images": [],
    "resize(40, 'bicubic')": [image.resize(40, "bicubic")],
    "center_crop(56)": [image.center_crop(56)],
    "random_crop(64, padding=16)": [image.random_crop(64, padding=16)],
    "random_resized_crop(96)": [image.random_resized_crop(96)],
    "random_flip()": [image.random_flip()],
    "letterbox(96, fill=114)": [image.letterbox(96, fill=114)],
    "grayscale(3)": [image.grayscale(3)],
    "color_jitter(0.5, 0.5, 0.5, 0.2)": [image.color_jitter(0.5, 0.5, 0.5, 0.2)],
    "random_affine(30, (0.1, 0.1), (0.7, 1.1), 15)": [image.random_affine(30, (0.1, 0.1), (0.7, 1.1), 15, "bilinear")],
    "random_erasing(1, value='random')": [image.random_erasing(1, value="random")],
    "trivial_augment()": [image.trivial_augment()],
    "rand_augment(2, 15)": [image.rand_augment(2, 15)],
    "auto_augment()": [image.auto_augment()],
    "random_vertical_flip()": [image.random_vertical_flip()],
    "random_rot90()": [image.random_rot90()],
    "random_rotation(45)": [image.random_rotation(45, "bilinear")],
    "pad((2, 14), padding_mode='reflect')": [image.pad((2, 14), padding_mode="reflect")],
    "random_resize(24, 72)": [image.random_resize(24, 72)],
    "random_shortest_size((36, 72))": [image.random_shortest_size((36, 72))],
    "scale_jitter(48, (0.5, 2))": [image.scale_jitter(48, (0.5, 2))],
    "random_zoom_out(114), resized": [image.random_zoom_out(114, p=1), image.resize((72, 96))],
    "resize_to_bucket([(48, 80), (80, 48)])": [image.resize_to_bucket([(48, 80), (80, 48)])],
    "gaussian_blur(15, (0.1, 4))": [image.gaussian_blur(15, (0.1, 4))],
    "random_grayscale(0.5)": [image.random_grayscale(0.5)],
    "random_solarize(128)": [image.random_solarize(128)],
    "random_apply(random_rot90(), grayscale(3))": [image.random_apply(image.random_rot90(), image.grayscale(3))],
    "one_of(center_crop(40), grayscale(3))": [image.one_of(image.center_crop(40), image.grayscale(3))],
}


def scene(number):
    """A house under the sun, with its box and mask."""
    hue = tuple(round(255 * part) for part in colorsys.hsv_to_rgb(number / DRAWS, 0.8, 0.8))
    sky = np.linspace((70, 130, 220), (210, 230, 250), 72)[:, None].repeat(96, axis=1)
    picture, mask, left = Image.fromarray(sky.astype(np.uint8)), Image.new("L", (96, 72)), 12 + 9 * number
    house = [(left, 62), (left, 36), (left + 17, 20), (left + 34, 36), (left + 34, 62)]
    pen = ImageDraw.Draw(picture)
    pen.rectangle((0, 54, 96, 72), fill=(70, 150, 60))
    pen.ellipse((72, 6, 90, 24), fill=(250, 215, 60))
    pen.polygon(house, fill=hue)
    pen.text((left + 12, 36), "F", font_size=20)
    ImageDraw.Draw(mask).polygon(house, fill=1)
    return {"image": np.array(picture), "label": number, "mask": np.array(mask), "boxes": [[left, 20, left + 35, 63]]}


def annotated(sample):
    picture = Image.fromarray(np.where(sample["mask"][..., None], sample["image"] // 2 + 127, sample["image"]))
    for box in sample["boxes"].tolist():
        ImageDraw.Draw(picture).rectangle(box, outline="red")
    return np.array(picture)


def rows():
    scenes = fl.from_sequence([scene(number) for number in range(DRAWS)]).shuffle(seed=3)
    for label, transforms in TRANSFORMS.items():
        yield label, [one["image"] for one in (scenes.map(*transforms) if transforms else scenes)]
    for mix in (image.mixup, image.cutmix):
        yield f"{mix.__name__}(8)", scenes.map(AS_FLOATS).batch(DRAWS).map(mix(8, DRAWS)).peek()["image"].round()
    crops = [(image.random_resized_crop(96), image.color_jitter(0.4, 0.4))] * DRAWS
    yield "views(crops=[(crop, jitter)] * 4)", image.apply(scene(0), image.views(crops=crops))["crops"]
    for label, *steps in (
        ("together(..., masks=, boxes=)", image.random_affine(20), image.random_resized_crop(96, (0.5, 1))),
        ("together(random_iou_crop(), boxes=)", image.random_iou_crop()),
    ):
        yield label, list(scenes.map(image.together(*steps, masks="mask", boxes="boxes"), annotated))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path, nargs="?", default=Path(__file__).parents[1] / "docs/gallery.png")
    drawn, width, height = list(rows()), CELL * DRAWS + 20, CELL + LABEL_HEIGHT
    sheet = Image.new("RGB", (2 * width, -(-len(drawn) // 2) * height), "white")
    for number, (label, pictures) in enumerate(drawn):
        left, top = number % 2 * width + 10, number // 2 * height
        ImageDraw.Draw(sheet).text((left, top + 1), label, fill="black", font_size=12)
        for place, pixels in enumerate(pictures):
            sheet.paste(Image.fromarray(pixels.astype(np.uint8)), (left + place * CELL, top + LABEL_HEIGHT))
    sheet.save(parser.parse_args().picture)


if __name__ == "__main__":
    main()
