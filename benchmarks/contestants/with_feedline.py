"""feedline, through its public API."""

from workloads import ON_PHOTOS, plus_one, without_end

import feedline as fl
from feedline import image

NORMALIZE = image.normalize(image.IMAGENET_MEAN, image.IMAGENET_STD)


def batches(job):
    if job.workload == "dataloader":
        return data_loader(job)
    if job.workload in ON_PHOTOS:
        return photos(job, fl.read_image_folder(job.photos))
    if job.workload == "overhead":
        return fl.from_sequence(job.numbers()).repeat().map(plus_one).batch(job.batch_size)
    ds = fl.from_arrays(job.arrays()).shuffle().repeat()
    if job.workload == "cifar":
        ds = ds.map(image.random_crop(32, padding=4), image.random_flip(), NORMALIZE)
    return (inputs for inputs, _ in ds.batch(job.batch_size).prefetch(workers=job.workers))


def photos(job, ds):
    if job.workload == "eval":
        ds = ds.repeat().map(image.resize(256), image.center_crop(224), NORMALIZE)
    else:
        ds = ds.shuffle().repeat().map(image.random_resized_crop(224), image.random_flip(), NORMALIZE)
    return (batch["image"] for batch in ds.batch(job.batch_size).prefetch(workers=job.workers))


def data_loader(job):
    from contestants.with_torch import classic_dataset
    from feedline.torch import DataLoader

    loader = DataLoader(classic_dataset(job), job.batch_size, shuffle=True, num_workers=job.workers, drop_last=True)
    return (inputs for inputs, _ in without_end(loader))
