"""Runs a built-in transform and one of torchvision's on the same picture."""

import random

import numpy as np
import scipy.stats
import torch
from PIL import Image
from support import photo

import feedline as fl

PIXELS = photo(48, 64)
DRAWS = 600


def as_array(result):
    """With channels last."""
    return np.asarray(result).transpose(1, 2, 0) if torch.is_tensor(result) else np.atleast_3d(np.asarray(result))


def as_tensor(pixels):
    return torch.from_numpy(pixels.transpose(2, 0, 1).copy())


def their_draws(transform, given=None, count=DRAWS):
    torch.manual_seed(0), random.seed(0), np.random.seed(0)
    return [transform(Image.fromarray(PIXELS) if given is None else given) for _ in range(count)]


def our_draws(*transforms, given=PIXELS, count=DRAWS):
    return list(fl.from_sequence([given]).repeat(count).map(*transforms))


def _features(picture):
    """Its size, and the mean colour of each quarter, its roughness and its spread."""
    picture = np.float64(picture)
    quarters = [part for half in np.array_split(picture, 2) for part in np.array_split(half, 2, axis=1)]
    means = np.concatenate([np.broadcast_to(part.mean(axis=(0, 1)), 3) for part in quarters])
    return [*picture.shape[:2], *means, np.abs(np.diff(picture, axis=1)).mean(), picture.std()]


def least_p_value(ours, theirs, grey_level=1):
    """Of Kolmogorov-Smirnov tests. Noise of a grey level keeps a common result's rounding from counting."""
    rng = np.random.default_rng(0)
    tables = [np.array(list(map(_features, pictures))) for pictures in (ours, theirs)]
    noisy = [
        table + rng.normal(0, [0.1] * 2 + [2 * grey_level] * 12 + [grey_level] * 2, table.shape) for table in tables
    ]
    return scipy.stats.ks_2samp(*noisy, method="asymp").pvalue.min()
