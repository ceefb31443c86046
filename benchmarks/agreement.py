"""Compares a pretrained model's answers through feedline with those through timm's own transform."""

import argparse
from pathlib import Path

import timm
import torch
from PIL import Image, ImageOps

import feedline as fl
from feedline import image

MODEL = "resnet18.a1_in1k"


@torch.no_grad()
def compare_answers(photos):
    model = timm.create_model(MODEL, pretrained=True).eval()
    config = timm.data.resolve_model_data_config(model)
    side, theirs = config["input_size"][1], timm.data.create_transform(**config)
    steps = image.resize(int(side / config["crop_pct"]), config["interpolation"]), image.center_crop(side)
    ds = fl.read_image_folder(photos, with_path=True).map(*steps, image.normalize(config["mean"], config["std"]))
    same = 0
    for batch in ds.batch(16).to("torch"):
        pillow = torch.stack(
            [theirs(ImageOps.exif_transpose(Image.open(path)).convert("RGB")) for path in batch["path"]]
        )
        for path, ours, expected in zip(batch["path"], model(batch["image"]), model(pillow).softmax(1), strict=True):
            same += int(ours.argmax() == expected.argmax())
            if ours.argmax() != expected.argmax():
                print(f"{path} differs; through Pillow its best two have {expected.topk(2).values.tolist()}")
    print(f"{MODEL}: the same answer for {same} of {len(ds)} photos")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    compare_answers(parser.parse_args().photos)
