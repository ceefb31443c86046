"""Inputs for detect.py: images of shapes with Pascal VOC annotations, and an untrained detector."""

import random
from xml.etree import ElementTree

import numpy as np
import onnx
from PIL import Image, ImageDraw

CLASSES = ["ellipse", "rectangle"]


def write_pictures(folder, count):
    rng = random.Random(0)
    for name in ("JPEGImages", "Annotations"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for number in range(count):
        picture, annotation = (
            Image.new("RGB", (rng.randrange(300, 500), 300), "gray"),
            ElementTree.Element("annotation"),
        )
        ElementTree.SubElement(annotation, "filename").text = f"{number}.jpg"
        for shape in rng.choices(CLASSES, k=rng.randrange(4)):
            left, top = rng.randrange(180), rng.randrange(180)
            box = left, top, left + rng.randrange(40, 120), top + rng.randrange(40, 120)
            getattr(ImageDraw.Draw(picture), shape)(box, fill=tuple(rng.choices((0, 255), k=3)))
            entry = ElementTree.SubElement(annotation, "object")
            ElementTree.SubElement(entry, "name").text = shape
            bounds = ElementTree.SubElement(entry, "bndbox")
            for name, edge in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True):
                ElementTree.SubElement(bounds, name).text = str(edge + 1)
        picture.save(folder / f"JPEGImages/{number}.jpg")
        ElementTree.ElementTree(annotation).write(folder / f"Annotations/{number}.xml")


def write_detector(path, outputs):
    """From 416x416 pixels to a grid of 13x13."""
    rng, nodes, weights, latest, channels = np.random.default_rng(0), [], [], "pixels", 3
    for layer, (width, stride) in enumerate([(8, 4), (16, 2), (32, 2), (32, 2), (32, 1), (outputs, 1)]):
        kernel = rng.normal(0, (9 * channels) ** -0.5, (width, channels, 3, 3))
        for name, values in ((f"kernel{layer}", kernel), (f"bias{layer}", np.zeros(width))):
            weights.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
        inputs = [latest, f"kernel{layer}", f"bias{layer}"]
        nodes.append(onnx.helper.make_node("Conv", inputs, [f"sum{layer}"], strides=[stride] * 2, pads=[1] * 4))
        nodes.append(onnx.helper.make_node("Relu", [f"sum{layer}"], [f"layer{layer}"]))
        latest, channels = f"layer{layer}", width
    pixels = onnx.helper.make_tensor_value_info("pixels", onnx.TensorProto.FLOAT, ["batch", 3, 416, 416])
    grid = onnx.helper.make_tensor_value_info(nodes[-2].output[0], onnx.TensorProto.FLOAT, ["batch", outputs, 13, 13])
    graph = onnx.helper.make_graph(nodes[:-1], "detector", [pixels], [grid], weights)
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 14)], ir_version=8), path)
