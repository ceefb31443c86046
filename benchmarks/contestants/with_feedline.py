"""feedline, through its public API."""

import os

import numpy as np
from workloads import plus_one, without_end

import feedline as fl
from feedline import image

NORMALIZE = image.normalize(image.IMAGENET_MEAN, image.IMAGENET_STD)
FIRST_PASS_PICTURES = 40_000  # more than a run takes


def batches(job):
    if job.workload == "dataloader":
        return data_loader(job)
    if job.workload == "overhead":
        return fl.from_sequence(job.numbers()).repeat().map(plus_one).batch(job.batch_size)
    ds = fl.from_arrays(job.arrays()).shuffle().repeat()
    if job.workload == "cifar":
        ds = ds.map(image.random_crop(32, padding=4), image.random_flip(), NORMALIZE)
    return (inputs for inputs, _ in ds.batch(job.batch_size).prefetch(workers=job.workers))


def first_pass(job):
    """A reader remembers nothing of what another has read, so each pass has a new one."""
    count = len(job.distinct_files())
    passes = (fl.read_image_folder(job.photos).shuffle(seed=seed) for seed in range(-(-FIRST_PASS_PICTURES // count)))
    return photos(job, fl.concat(*(ds.take(count // job.batch_size * job.batch_size or count) for ds in passes)))


def later_passes(job):
    return photos(job, after_one_pass(job, fl.read_image_folder(job.photos)))


def first_pass_with_avx2(job):
    os.environ["FEEDLINE_INSTRUCTION_SET"] = "avx2"
    return first_pass(job)


def later_with_index(job, megabytes=64):
    os.environ.update(FEEDLINE_INSTRUCTION_SET="avx2", FEEDLINE_SEEK_INDEX_MB=str(megabytes))  # AVX-512 has no index
    return later_passes(job)


def later_without_index(job):
    return later_with_index(job, megabytes=0)


def cached(job):
    return photos(job, after_one_pass(job, fl.read_image_folder(job.photos).cache()))


def mapped(job):
    return photos(job, after_one_pass(job, fl.read_image_folder(job.photos).cache(job.scratch / "photos.cache")))


def after_one_pass(job, ds):
    for _ in photos(job, ds):
        pass
    return ds.shuffle().repeat()


def photos(job, ds):
    if job.is_eval:
        ds = ds.map(image.resize(256), image.center_crop(224), NORMALIZE)
    else:
        ds = ds.map(image.random_resized_crop(224), image.random_flip(), NORMALIZE)
    return (batch["image"] for batch in ds.batch(job.batch_size).prefetch(workers=job.workers))


def recipe(job, augment=None):
    folder = fl.read_image_folder(job.photos).keep("image")
    ds = fl.zip(folder, fl.from_arrays({"label": np.arange(len(folder)) % 1000}), merge=True).shuffle().repeat()
    ds = ds.map(image.random_resized_crop(224), image.random_flip())
    ds = ds.map(augment or image.trivial_augment(), NORMALIZE, image.random_erasing(), field="image")
    ds = ds.batch(job.batch_size).map(image.mixup(0.2, 1000))
    return (batch["image"] for batch in ds.prefetch(workers=job.workers))


def recipe_with_pillow(job):
    """What the native kernels gain over library calls."""
    from PIL import Image
    from torchvision.transforms import v2

    policy = v2.TrivialAugmentWide()
    return recipe(job, lambda pixels: np.asarray(policy(Image.fromarray(pixels))))


def data_loader(job):
    from contestants.with_torch import classic_dataset
    from feedline.torch import DataLoader

    loader = DataLoader(classic_dataset(job), job.batch_size, shuffle=True, num_workers=job.workers, drop_last=True)
    return (inputs for inputs, _ in without_end(loader))
