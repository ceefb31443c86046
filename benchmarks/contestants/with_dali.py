"""NVIDIA DALI on the CPU, with its decoder that reads only the crop."""

import numpy as np
from nvidia.dali import Pipeline, fn, types
from workloads import MEAN, STD


def batches(job):
    files = job.files()
    smooth = {"interp_type": types.INTERP_LINEAR, "antialias": True}
    floats = {"dtype": types.FLOAT, "output_layout": "CHW", "mean": (255 * MEAN).tolist(), "std": (255 * STD).tolist()}
    with Pipeline(batch_size=job.batch_size, num_threads=job.workers, device_id=None, seed=0) as pipeline:
        encoded, labels = fn.readers.file(files=files, labels=list(range(len(files))), shuffle_after_epoch=True)
        if job.is_eval:
            pictures = fn.resize(fn.decoders.image(encoded), resize_shorter=256, **smooth)
            pictures = fn.crop_mirror_normalize(pictures, crop=(224, 224), **floats)
        else:
            crops = fn.decoders.image_random_crop(encoded, random_area=[0.08, 1], random_aspect_ratio=[3 / 4, 4 / 3])
            pictures = fn.resize(crops, size=(224, 224), **smooth)
            pictures = fn.crop_mirror_normalize(pictures, mirror=fn.random.coin_flip(), **floats)
        pipeline.set_outputs(pictures, labels)
    pipeline.build()
    while True:
        yield np.asarray(pipeline.run()[0].as_tensor())
