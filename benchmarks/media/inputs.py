"""The videos and sounds that the race reads."""

from fractions import Fraction

import av
import numpy as np
import soundfile
from PIL import Image
from scipy.signal import iirpeak, lfilter

FPS, SHOT_SECONDS = 30, 9


def footage(photos, size, seconds, rng):
    """A camera drifts over one photo after another, while a piece of a second one crosses, under a sensor's noise."""
    (width, height), noise = size, rng.normal(0, 3, (3 * size[1], size[0], 1)).astype(np.int16)
    for number in range(seconds * FPS):
        if not (step := number % (SHOT_SECONDS * FPS)):
            scene, thing = (Image.open(photo).convert("RGB") for photo in rng.choice(photos, 2))
            scene, thing = scene.resize((width * 3 // 2, height * 3 // 2)), thing.resize((width // 3, height // 2))
            speeds = rng.uniform(0.3, 1.2, 5) / FPS
        closeness, left, top, x, y = np.sin(speeds * step / 2) ** 2
        reach = np.multiply(size, 1 + 0.3 * closeness)
        corner = (scene.size - reach) * (left, top)
        frame = scene.resize(size, Image.BILINEAR, (*corner, *(corner + reach).clip(0, scene.size)))
        frame.paste(thing, (int(x * width * 2 / 3), int(y * height / 2)))
        yield np.uint8(np.clip(np.asarray(frame) + noise[rng.integers(2 * height) :][:height], 0, 255))


def write_h264(path, frames, size, preset):
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", FPS, {"preset": preset}, width=size[0], height=size[1])
        stream.thread_type = "FRAME"  # one slice for each frame, as the ffmpeg command writes
        for frame in frames:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        file.mux(stream.encode())


def looped(source, path, times):
    with av.open(source) as given, av.open(path, "w") as file:
        stream = file.add_stream_from_template(given.streams[0])
        packets = [(bytes(one), one.pts, one.dts, one.is_keyframe) for one in given.demux() if one.size]
        length, tick = given.streams[0].duration, Fraction(given.streams[0].time_base)
        for turn in range(times):
            for data, pts, dts, is_keyframe in packets:
                packet = av.Packet(data)
                packet.pts, packet.dts, packet.time_base = pts + turn * length, dts + turn * length, tick
                packet.is_keyframe, packet.stream = is_keyframe, stream
                file.mux(packet)


def babble(seconds, rate, rng):
    """Five syllables a second, voiced or not, each with its own formants."""
    size, syllables = rate // 5, []
    for _ in range(int(5 * seconds)):
        sound = np.arange(size) * rng.uniform(90, 220) / rate % 1 - 0.5 if rng.random() < 0.7 else rng.normal(size=size)
        sound = sum(
            lfilter(*iirpeak(formant * rng.uniform(0.6, 1.3), 8, fs=rate), sound) for formant in (600, 1500, 2700)
        )
        syllables.append(sound * np.hanning(size) * rng.uniform(0, 0.5) / np.abs(sound).max())
    return np.concatenate(syllables) + rng.normal(0, 0.003, size * len(syllables))


def write(folder, photos):
    rng = np.random.default_rng(0)
    for name in ("video-train", "video-sparse", "speech", "speech-mp3"):
        (folder / name).mkdir(parents=True)
    for name, count, size, seconds, preset in [
        ("video-train", 8, (340, 256), 10, "medium"),
        ("video-sparse", 2, (1280, 720), 30, "veryfast"),
    ]:
        for number in range(count):
            write_h264(folder / name / f"{number}.mp4", footage(photos, size, seconds, rng), size, preset)
    for number, seconds in enumerate(np.linspace(2, 20, 24)):
        soundfile.write(folder / f"speech/{number}.flac", babble(seconds, 16_000, rng), 16_000)
        options = {"bitrate_mode": "CONSTANT", "compression_level": 0.88}  # 64 kbit/s
        soundfile.write(folder / f"speech-mp3/{number}.mp3", babble(seconds, 44_100, rng), 44_100, **options)
