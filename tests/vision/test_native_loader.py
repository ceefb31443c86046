import pickle
import struct

import lightning
import numpy as np
import pytest
import torch
from PIL import Image
from support import photo
from torch.utils.data import ConcatDataset, Subset, TensorDataset
from torchvision import datasets, transforms
from torchvision.transforms import v2
from writers import saved

from feedline.torch import DataLoader

EVALUATION = transforms.Compose([transforms.CenterCrop(20), transforms.ToTensor(), transforms.Normalize([0.5], [0.2])])
TRAINING = v2.Compose([v2.RandomResizedCrop(8), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("datasets")
    (turned := Image.Exif())[0x0112] = 6
    for number in range(18):
        (folder := root / "photos" / f"{number % 3}").mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(photo(24 + number, 40, number)).convert("L" if number % 5 == 0 else "RGB")
        picture.save(folder / f"{number}.{['jpg', 'png', 'bmp', 'webp'][number % 4]}", exif=turned)
    pixels = np.random.default_rng(0).integers(0, 256, (10, 3072), np.uint8)
    for folder in ("MNIST/raw", "cifar-10-batches-py"):
        (root / folder).mkdir(parents=True)
    for part in ("train", "t10k"):
        saved(
            root / f"MNIST/raw/{part}-images-idx3-ubyte",
            struct.pack(">4I", 0x803, 10, 28, 28) + pixels.tobytes()[:7840],
        )
        saved(root / f"MNIST/raw/{part}-labels-idx1-ubyte", struct.pack(">2I", 0x801, 10) + bytes(range(10)))
    saved(root / "cifar-10-batches-py/test_batch", pickle.dumps({"data": pixels, "labels": list(range(10))}))
    return root


class SmallCifar(datasets.CIFAR10):
    """Only the real files have the checksums."""

    def _check_integrity(self):
        return True

    def _load_meta(self):
        pass


def photos(root, transform=EVALUATION, **options):
    return datasets.ImageFolder(root / "photos", transform, **options)


DATASETS = {
    "ImageFolder": photos,
    "MNIST": lambda root: datasets.MNIST(root, transform=EVALUATION),
    "CIFAR": lambda root: SmallCifar(root, False, EVALUATION),
    "parts": lambda root: Subset(ConcatDataset([photos(root), SmallCifar(root, False, EVALUATION)]), [20, 3, -1, 7, 3]),
    "bytes": lambda root: photos(root, v2.Compose([v2.CenterCrop(9), v2.PILToTensor()])),
    "targets": lambda root: photos(root, target_transform=lambda label: torch.eye(3)[label]),
    "Python": lambda root: photos(root, v2.Compose([lambda picture: picture.rotate(9), EVALUATION])),
}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("case", DATASETS)
def test_it_gives_torchs_batches(root, case, workers):
    dataset = DATASETS[case](root)
    with DataLoader(dataset, 4, num_workers=workers, native=True) as loader:
        torch.testing.assert_close(list(loader), list(torch.utils.data.DataLoader(dataset, 4)))


def test_a_collate_function_gets_what_the_dataset_gives(root):
    dataset = photos(root, transforms.RandomHorizontalFlip(1))
    ours = next(iter(DataLoader(dataset, 3, collate_fn=list, native=True)))
    assert [(type(picture), picture.tobytes(), label) for picture, label in ours] == [
        (Image.Image, picture.tobytes(), label) for picture, label in map(dataset.__getitem__, range(3))
    ]


def test_its_draws_depend_on_the_seed_and_epoch_alone_and_it_resumes(root):
    def loader(workers):
        return DataLoader(photos(root, TRAINING), 4, shuffle=True, num_workers=workers, seed=3, native=True)

    whole = loader(0)
    first, second = list(whole), list(whole)
    assert not torch.equal(first[0][0], second[0][0])
    with loader(2) as broken, loader(1) as resumed:
        head = next(iter(broken))
        resumed.load_state_dict(broken.state_dict())
        torch.testing.assert_close([head, *resumed, *resumed], first + second, rtol=0, atol=0)


def test_a_transform_that_changes_between_epochs_is_followed(root):
    with DataLoader(dataset := photos(root), 4, num_workers=2, native=True) as loader:
        assert {pictures.shape[-1] for pictures, _ in loader} == {20}
        dataset.transform = TRAINING
        assert {pictures.shape[-1] for pictures, _ in loader} == {8}


class WithPaths(datasets.ImageFolder):
    def __getitem__(self, index):
        return *super().__getitem__(index), self.samples[index][0]


def test_what_it_cannot_read_is_refused_with_the_reason(root):
    for dataset, reason in [
        (TensorDataset(torch.ones(3)), "TensorDataset is not one of them"),
        (Subset(WithPaths(root / "photos"), [0]), "WithPaths has a __getitem__ of its own"),
        (photos(root, loader=Image.open), "has a loader of its own"),
    ]:
        with pytest.raises(TypeError, match=reason):
            DataLoader(dataset, native=True)


def test_a_bad_file_is_named(tmp_path):
    (tmp_path / "photos/cat").mkdir(parents=True)
    saved(tmp_path / "photos/cat/cut.jpg", b"\xff\xd8\xff")
    with pytest.raises(ValueError, match=r"cut\.jpg"):
        list(DataLoader(photos(tmp_path), native=True))


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.validated = torch.nn.Linear(3, 3), 0

    def training_step(self, batch):
        return torch.nn.functional.cross_entropy(self.layer(batch[0].mean((2, 3))), batch[1])

    def validation_step(self, batch):
        self.validated += len(batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.5)


@pytest.mark.filterwarnings("ignore")
def test_lightning_trains_validates_and_resumes_with_it(root, tmp_path):
    def fit(steps, checkpoint=None):
        saving = lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=7, save_top_k=-1)
        options = {"logger": False, "enable_progress_bar": False, "num_sanity_val_steps": 0, "accelerator": "cpu"}
        with DataLoader(photos(root, TRAINING), 4, shuffle=True, num_workers=2, native=True) as train:
            trainer = lightning.Trainer(max_steps=steps, callbacks=saving, **options)
            trainer.fit(model := Classifier(), train, DataLoader(photos(root), 4, native=True), ckpt_path=checkpoint)
        return model

    whole = fit(15)
    assert whole.validated == 3 * 18
    assert torch.equal(fit(15, tmp_path / "step=7.ckpt").layer.weight, whole.layer.weight)
