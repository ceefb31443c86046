"""The peers' fastest way to a batch: stack bytes, and normalise once."""

import random

import numpy as np
import torch

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def normalized(pictures, mean=MEAN, std=STD):
    """Of tensors with their channels first, or arrays with theirs last."""
    tensors = [torch.from_numpy(one).permute(2, 0, 1) if isinstance(one, np.ndarray) else one for one in pictures]
    batch = torch.empty(len(tensors), *tensors[0].shape)
    scale, shift = 1 / (255 * torch.tensor(std)[:, None, None]), 255 * torch.tensor(mean)[:, None, None]
    for out, tensor in zip(batch, tensors, strict=True):  # one at a time, so that it stays in the cache
        out.copy_(tensor).sub_(shift).mul_(scale)
    return batch


def padded(rows):
    return torch.nn.utils.rnn.pad_sequence(list(map(torch.as_tensor, rows)), batch_first=True)


class Batches:
    """Shuffles, calls `load` for each item, and `collate` with a list for each of its results."""

    def __init__(self, items, load, size, collate):
        self.items, self.load, self.size, self.collate = list(items), load, size, collate

    def __iter__(self):
        random.shuffle(self.items)
        for start in range(0, len(self.items), self.size):
            yield self.collate(*zip(*map(self.load, self.items[start : start + self.size]), strict=True))


def each_normalized(*views):
    return list(map(normalized, views))


def with_targets(pictures, *targets):
    return normalized(pictures), *map(padded, targets)


def photos_in(folder):
    return sorted(map(str, folder.rglob("*.jpg")))


def coco_objects(coco, picture, masks):
    """Boxes by their corners, labels and, if asked for, masks."""
    objects = coco.imgToAnns[picture["id"]]
    boxes = np.float32([one["bbox"] for one in objects])
    boxes[:, 2:] += boxes[:, :2]
    return (
        boxes,
        np.array([one["category_id"] for one in objects]),
        masks and np.stack(list(map(coco.annToMask, objects))),
    )
