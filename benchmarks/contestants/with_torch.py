"""torch's DataLoader with torchvision. Workers send uint8 and the batch is normalised, which is its fastest form."""

import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.io import decode_image
from torchvision.transforms import v2
from workloads import MEAN, STD, without_end


class Photos:
    def __init__(self, files, transform):
        self.files, self.transform = files, transform

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        return self.transform(self.files[index]), index


def open_with_pillow(path):
    return Image.open(path).convert("RGB")


def geometry(job):
    if job.is_eval:
        return [v2.Resize(256), v2.CenterCrop(224)]
    return [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]


def classic_dataset(job):
    """The data set that most training scripts have: Pillow, and float32 from each worker."""
    to_floats = [v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN.tolist(), STD.tolist())]
    return Photos(job.files(), v2.Compose([open_with_pillow, *geometry(job), *to_floats]))


def batches(job, decode=decode_image):
    torch.set_num_threads(1)
    classic = job.workload == "dataloader"
    tuned = Photos(job.files(), v2.Compose([lambda path: decode(path, mode="RGB"), *geometry(job)]))
    options = {"shuffle": True, "num_workers": job.workers, "drop_last": True, "persistent_workers": True}
    mean, scale = (torch.from_numpy(values)[:, None, None] for values in (255 * MEAN, 1 / (255 * STD)))
    for inputs, _ in without_end(DataLoader(classic_dataset(job) if classic else tuned, job.batch_size, **options)):
        yield inputs if classic else inputs.float().sub_(mean).mul_(scale)


def recipe(job):
    """In the order of torchvision's reference script, with the mixing in the workers."""
    torch.set_num_threads(1)
    floats = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN.tolist(), STD.tolist(), inplace=True)]
    steps = [lambda path: decode_image(path, "RGB"), *geometry(job), v2.TrivialAugmentWide(), *floats]
    photos, mixup = (
        Photos(job.files(), v2.Compose([*steps, v2.RandomErasing(inplace=True)])),
        v2.MixUp(alpha=0.2, num_classes=1000),
    )

    def collate(samples):
        pictures, indices = torch.utils.data.default_collate(samples)
        return mixup(pictures, indices % 1000)

    options = {"shuffle": True, "num_workers": job.workers, "drop_last": True, "persistent_workers": True}
    return (inputs for inputs, _ in without_end(DataLoader(photos, job.batch_size, collate_fn=collate, **options)))


def recipe_on_bytes(job):
    """Tuned: workers send uint8, erased with the mean colour, and the batch is normalised and mixed."""
    torch.set_num_threads(1)
    erasing = v2.RandomErasing(value=(255 * MEAN).tolist(), inplace=True)
    steps = v2.Compose([lambda path: decode_image(path, "RGB"), *geometry(job), v2.TrivialAugmentWide(), erasing])
    options = {"shuffle": True, "num_workers": job.workers, "drop_last": True, "persistent_workers": True}
    mean, scale = (torch.from_numpy(values)[:, None, None] for values in (255 * MEAN, 1 / (255 * STD)))
    mixup = v2.MixUp(alpha=0.2, num_classes=1000)
    for inputs, indices in without_end(DataLoader(Photos(job.files(), steps), job.batch_size, **options)):
        yield mixup(inputs.float().sub_(mean).mul_(scale), indices % 1000)[0]
