"""A plain OpenCV loop, with a batch to each thread. It has no antialiased bilinear, so INTER_AREA stands in."""

import collections
import math
import random
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
from workloads import MEAN, STD

SIDE = 224
SCALES, SHIFTS = (1 / (255 * STD)).tolist(), (-MEAN / STD).tolist()


def random_crop(picture):
    height, width = picture.shape[:2]
    for _ in range(10):
        area, ratio = height * width * random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
        rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if rows <= height and columns <= width:
            top, left = random.randint(0, height - rows), random.randint(0, width - columns)
            return picture[top : top + rows, left : left + columns]
    return picture


def centre_crop(picture):
    side = min(picture.shape[:2]) * SIDE // 256
    top, left = ((size - side) // 2 for size in picture.shape[:2])
    return picture[top : top + side, left : left + side]


def batch_of(paths, is_eval):
    batch = np.empty((len(paths), 3, SIDE, SIDE), np.float32)
    for path, out in zip(paths, batch, strict=True):
        crop = (centre_crop if is_eval else random_crop)(cv2.imread(path, cv2.IMREAD_COLOR_RGB))
        small = cv2.resize(
            crop, (SIDE, SIDE), interpolation=cv2.INTER_AREA if max(crop.shape) > SIDE else cv2.INTER_LINEAR
        )
        planes = cv2.split(small if is_eval or random.random() < 0.5 else cv2.flip(small, 1))
        for plane, scale, shift, floats in zip(planes, SCALES, SHIFTS, out, strict=True):
            cv2.addWeighted(plane, scale, plane, 0, shift, floats, cv2.CV_32F)
    return batch


def batches(job):
    cv2.setNumThreads(0)
    files, pool, pending = job.files(), ThreadPoolExecutor(job.workers), collections.deque()
    for indices in job.shuffled_batches(len(files)):
        pending.append(pool.submit(batch_of, [files[index] for index in indices], job.is_eval))
        if len(pending) == 2 * job.workers:
            yield pending.popleft().result()
