"""Tuned peers. Each makes one sample from one file, on one thread."""

from functools import cache

import av
import cv2
import numpy as np
import soundfile
import soxr
import torch

SIDE, RATE = 224, 16_000
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def wanted_frames(count, is_sparse, rng):
    return (np.arange(1, 16, 2) * count // 16 if is_sparse else rng.integers(count - 60) + 4 * np.arange(16)).tolist()


def as_clip(frames, is_sparse, rng, is_bgr=False):
    """OpenCV does this fastest. It antialiases only where it shrinks a lot."""
    full = size = np.array(frames[0].shape[:2])
    while not is_sparse and (size is full or (size > full).any()):
        size = np.int64(
            np.sqrt(full.prod() * rng.uniform(0.08, 1) * (4 / 3) ** (rng.uniform(-1, 1) * np.array([1, -1])))
        )
    (top, left), flips = rng.integers(full - size + 1), not is_sparse and rng.random() < 0.5
    clip = np.empty((len(frames), 3, SIDE, SIDE), np.float32)
    for number, frame in enumerate(frames):
        frame = frame[top : top + size[0], left : left + size[1]]
        if frame.shape[:2] != (SIDE, SIDE):
            frame = cv2.resize(frame, (SIDE, SIDE), interpolation=cv2.INTER_AREA if is_sparse else cv2.INTER_LINEAR)
        for channel, plane in enumerate(cv2.split(cv2.flip(frame, 1) if flips else frame)[:: -1 if is_bgr else 1]):
            factor, offset = 1 / (255 * STD[channel]), -MEAN[channel] / STD[channel]
            cv2.addWeighted(plane, factor, plane, 0, offset, clip[number, channel], cv2.CV_32F)
    return clip


def opencv(path, is_sparse, rng):
    capture, frames = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1]), []
    for number in wanted_frames(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), is_sparse, rng):
        if number > capture.get(cv2.CAP_PROP_POS_FRAMES) + 150:  # a shorter seek lands on the same key frame
            capture.set(cv2.CAP_PROP_POS_FRAMES, number)
        while capture.get(cv2.CAP_PROP_POS_FRAMES) <= number and capture.grab():
            pass
        frames.append(capture.retrieve()[1])
    return as_clip(frames, is_sparse, rng, is_bgr=True)


def pyav(path, is_sparse, rng):
    with av.open(path) as file:
        stream, frames, last_key = file.streams.video[0], [], None
        stream.thread_count, scaler = 1, av.video.reformatter.VideoReformatter()
        period, options = stream.duration // stream.frames, {"width": SIDE, "height": SIDE} if is_sparse else {}
        for number in wanted_frames(stream.frames, is_sparse, rng):
            key = stream.index_entries.search_timestamp(number * period + stream.index_entries[0].timestamp)
            if key != last_key:
                file.seek(number * period, stream=stream)
                last_key, following = key, file.decode(stream)
            frame = next(one for one in following if one.pts >= number * period)
            frames.append(scaler.reformat(frame, format="rgb24", threads=1, **options).to_ndarray())
    return as_clip(frames, is_sparse, rng)


def torchcodec(path, is_sparse, rng):
    from torchcodec import decoders, transforms

    shrinking = [transforms.Resize((SIDE, SIDE))] * is_sparse
    decoder = decoders.VideoDecoder(path, seek_mode="approximate", dimension_order="NHWC", transforms=shrinking)
    return as_clip(decoder.get_frames_at(wanted_frames(len(decoder), is_sparse, rng)).data.numpy(), is_sparse, rng)


@cache
def extractor():
    from transformers import WhisperFeatureExtractor

    return WhisperFeatureExtractor()


@cache
def window_and_filters():
    return torch.hann_window(400), np.ascontiguousarray(extractor().mel_filters.T, np.float32)


def at_whispers_rate(path):
    samples, rate = soundfile.read(path, dtype="float32")
    return samples if rate == RATE else soxr.resample(samples, rate, RATE)


def torch_stft(path, *_):
    """It transforms none of the silence up to 30 s."""
    window, filters = window_and_filters()
    spectra = torch.stft(
        torch.from_numpy(np.pad(at_whispers_rate(path), (0, 400))), 400, 160, 400, window, return_complex=True
    )
    levels = np.log10(np.maximum(filters @ np.abs(spectra.numpy()) ** 2, 1e-10)) / 4 + 1
    features = np.full((80, 3000), levels.max() - 2, np.float32)
    np.maximum(levels, features[0, -1], out=features[:, : levels.shape[1]])
    return features


def transformers(path, *_):
    return extractor()(at_whispers_rate(path), sampling_rate=RATE).input_features[0]
