"""Writes videos and sounds with PyAV and soundfile, and decodes them in the plainest way, for comparison."""

import io
import os
from fractions import Fraction

import av
import numpy as np
import soundfile
from support import photo

os.environ["SVT_LOG"] = "1"  # errors only
# Groups of 12 frames, with frames out of order where the codec has them.
ENCODERS = {
    "h264": ("libx264", {"x264-params": "keyint=12:scenecut=0:bframes=3:b-adapt=0"}),
    "open h264": ("libx264", {"x264-params": "keyint=12:scenecut=0:bframes=3:b-adapt=0:open-gop=1"}),
    "hevc": ("libx265", {"x265-params": "keyint=12:min-keyint=12:scenecut=0:open-gop=0:log-level=none:pools=none"}),
    "open hevc": ("libx265", {"x265-params": "keyint=12:scenecut=0:bframes=4:b-adapt=0:log-level=none:pools=none"}),
    "vp9": ("libvpx-vp9", {"g": "12", "crf": "30", "cpu-used": "8", "auto-alt-ref": "1", "lag-in-frames": "8"}),
    "av1": ("libsvtav1", {"g": "12", "preset": "12", "svtav1-params": "lp=1"}),
    "vp8": ("libvpx", {"g": "12", "b": "300k"}),
    "mpeg4": ("mpeg4", {"g": "12", "bf": "2"}),
    "mjpeg": ("mjpeg", {"strict": "-1"}),
    "lossless": ("libx264", {"qp": "0"}),
}


def pan(count, height=64, width=96, seed=0):
    """No frame is like another."""
    scene = photo(height, width + 3 * count, seed)
    return [np.ascontiguousarray(scene[:, 3 * number :][:, :width]) for number in range(count)]


def write_video(path, frames, codec="h264", *, fps=10, times=None, pixels="yuv420p", tags=(), turn=None, sound=None):
    """`times` are in milliseconds, `tags` are the decoder's attributes, and `turn` is (degrees, whether mirrored)."""
    name, options = ENCODERS[codec]
    with av.open(str(path), "w") as file:
        stream = file.add_stream(name, fps, options=options)
        stream.height, stream.width, stream.pix_fmt, stream.thread_count = *frames[0].shape[:2], pixels, 1
        stream.codec_context.time_base = tick = Fraction(1, fps if times is None else 1000)
        for tag, value in dict(tags).items():
            setattr(stream.codec_context, tag, value)
        if turn:
            stream.set_display_rotation(turn[0], hflip=turn[1])
        if sound is not None:
            _add_sound(file, "libopus" if str(path).endswith("webm") else "aac", sound, 48_000)
        for number, picture in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24").reformat(format=pixels, threads=1)
            frame.pts, frame.time_base = number if times is None else int(times[number]), tick
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def remuxed(source, path, *, skipped=0, **options):
    """The same packets. Those of the first `skipped` seconds get times below zero, as from `ffmpeg -ss -c copy`."""
    with av.open(str(source)) as given, av.open(str(path), "w", container_options=options) as file:
        stream = file.add_stream_from_template(given.streams[0], opaque=True)
        for packet in given.demux(given.streams[0]):
            if packet.size:
                shift = round(skipped / packet.time_base)
                packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, stream
                file.mux(packet)
    return path


def decoded(path):
    """All frames, in order."""
    with av.open(str(path)) as file:
        file.streams.video[0].thread_count = 1
        return list(file.decode(video=0))


def as_floats(frame, red=0.299, blue=0.114, is_full=False, is_centred=False):
    """RGB by the formulas of H.273, with chroma interpolated between the places where MPEG has it."""
    bits = frame.format.components[0].bits
    kind, unit, top = "<u2" if bits > 8 else "u1", 2 ** (bits - 8), 2**bits - 1
    y, u, v = (np.frombuffer(one, kind).reshape(one.height, -1)[:, : one.width] * 1.0 for one in frame.planes[:3])
    for axis, offset in enumerate([0.25, 0.25 * is_centred]):
        if u.shape[axis] < y.shape[axis]:
            places, known = np.arange(y.shape[axis]) / 2 - offset, np.arange(u.shape[axis])
            weights = np.array([np.interp(places, known, row) for row in np.eye(len(known))])
            u, v = (np.moveaxis(np.tensordot(one, weights, (axis, 0)), -1, axis) for one in (u, v))
    y = y / top if is_full else (y - 16 * unit) / (219 * unit)
    u, v = ((one - 128 * unit) / (top if is_full else 224 * unit) for one in (u, v))
    r, b = y + 2 * (1 - red) * v, y + 2 * (1 - blue) * u
    return np.clip(np.dstack([r, (y - red * r - blue * b) / (1 - red - blue), b]) * 255, 0, 255)


def decibels(first, second):
    assert np.shape(first) == np.shape(second)
    return 10 * np.log10(255**2 / max(np.mean((np.float64(first) - second) ** 2), 1e-9))


def voice(seconds, rate=16_000, channels=1, seed=0):
    """Rising tones over noise, so that no stretch is like another."""
    rng, times = np.random.default_rng(seed), np.arange(round(seconds * rate))[:, None] / rate
    tones = np.sin(2 * np.pi * rng.uniform(100, 400, channels) * times * (1 + times % 3)) * np.sin(5 * times) ** 2
    return (0.4 * tones + rng.normal(0, 0.01, tones.shape)).astype(np.float32)


def _add_sound(file, codec, samples, rate, **options):
    layout = ("mono", "stereo")[samples.shape[1] - 1]
    options |= {"aac_pns": "0"} if codec == "aac" else {}  # noise that the decoder makes up differs after a seek
    stream = file.add_stream(codec, rate, options, layout=layout)
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples.T), "fltp", layout)
    frame.rate, frame.pts = rate, 0
    file.mux(stream.encode(frame))
    file.mux(stream.encode())


def write_sound(path, samples, rate=16_000, *, codec=None, subtype=None, **options):
    """With FFmpeg if a `codec` is named."""
    if codec is None:
        soundfile.write(path, samples, rate, subtype)
        return path
    of_codec = {name: options.pop(name) for name in ("b", "strict") if name in options}
    with av.open(str(path), "w", container_options=options) as file:
        _add_sound(file, codec, samples, rate, **of_codec)
    return path


def heard(path):
    """All samples by FFmpeg, as (samples, channels), with their rate."""
    with av.open(io.BytesIO(path.read_bytes())) as file:
        floats = av.AudioResampler("fltp")
        frames = [one for frame in file.decode(audio=0) for one in floats.resample(frame)]
    return np.concatenate([frame.to_ndarray().T for frame in frames]), frames[0].rate


def write_cats(folder):
    """The files that the examples in docstrings name."""
    write_video(folder / "cat.mp4", pan(30, 48, 64))
    write_sound(folder / "cat.flac", voice(3))
