"""mlx-data. It has no normalising operator, so NumPy does that in its threads, and the layout stays NHWC."""

import mlx.data
import numpy as np
from workloads import MEAN, STD

# One value for each item of a row: NumPy is slow to broadcast over an axis of three.
ROW_SCALE, ROW_SHIFT = np.tile(1 / (255 * STD), 224), np.tile(-MEAN / STD, 224)


def normalize(pictures):
    rows = pictures.reshape(-1, len(ROW_SCALE)).astype(np.float32)
    np.multiply(rows, ROW_SCALE, out=rows)
    return np.add(rows, ROW_SHIFT, out=rows).reshape(pictures.shape)


def batches(job):
    samples = [{"image": path.encode(), "label": label} for label, path in enumerate(job.files())]
    stream = mlx.data.buffer_from_vector(samples).shuffle().to_stream().repeat(-1).load_image("image")
    if job.is_eval:
        stream = stream.image_resize_smallest_side("image", 256).image_center_crop("image", 224, 224)
    else:
        stream = stream.image_random_area_crop("image", (0.08, 1.0), (3 / 4, 4 / 3))
        stream = stream.image_resize("image", 224, 224).image_random_h_flip("image", 0.5)
    stream = stream.batch(job.batch_size).key_transform("image", normalize).prefetch(2 * job.workers, job.workers)
    return (batch["image"] for batch in stream)
