"""Whichever frames are asked for, they are those that decoding the whole file in order gives."""

import av
import numpy as np
import pytest
from media_files import as_floats, decibels, decoded, pan, remuxed, write_video
from PIL import Image

import feedline as fl
from feedline import image, video

KINDS = [
    *[(codec, "mp4") for codec in ("h264", "open h264", "hevc", "open hevc", "vp9", "av1", "mpeg4")],
    *[(codec, "mkv") for codec in ("h264", "open h264", "hevc", "open hevc", "vp9", "av1")],
    *[(codec, "webm") for codec in ("vp9", "av1", "vp8")],
    *[(codec, "avi") for codec in ("h264", "open h264", "vp9", "av1", "mpeg4")],
    *[("h264", "ts"), ("open hevc", "ts"), ("h264", "flv"), ("h264", "mov")],
]
UNEVEN = np.cumsum([0, *np.random.default_rng(0).choice([20, 40, 40, 300], 49)])


def sample(path, *transforms, **fields):
    return fl.from_sequence([{"video": path, **fields}]).map(*transforms)[0]


def check_against_the_whole(path, times=None):
    frames = decoded(path)
    whole = sample(path, video.even_frames(len(frames)))
    assert min(map(decibels, whole["video"], map(as_floats, frames))) > 55
    times = np.array([frame.time - frames[0].time for frame in frames]) if times is None else times
    assert whole["timestamps"] == pytest.approx(times, abs=1e-6)
    rng = np.random.default_rng(0)
    for numbers in [*np.arange(len(frames))[:, None], *rng.integers(len(frames), size=(20, 4))]:
        found = sample(path, video.frames_at("when"), when=times[numbers])
        assert np.array_equal(found["video"], whole["video"][numbers]), numbers
    return len(frames)


@pytest.mark.parametrize(("codec", "container"), KINDS)
def test_each_frame_of_each_codec_in_each_container(tmp_path, codec, container):
    assert check_against_the_whole(write_video(tmp_path / f"a.{container}", pan(50), codec), np.arange(50) / 10) == 50


@pytest.mark.parametrize(("codec", "container"), [("h264", "mp4"), ("open hevc", "mkv"), ("vp9", "webm")])
def test_a_variable_frame_rate(tmp_path, codec, container):
    path = write_video(tmp_path / f"a.{container}", pan(50), codec, times=UNEVEN)
    assert check_against_the_whole(path, UNEVEN / 1000) == 50
    clip = sample(path, video.even_clips(2, 10, fps=8))["timestamps"][0]
    assert clip * 1000 == pytest.approx([UNEVEN[125 * step >= UNEVEN][-1] for step in range(10)])


@pytest.mark.parametrize("codec", ["h264", "open h264", "open hevc", "vp9", "av1", "mpeg4"])
@pytest.mark.parametrize("skipped", [0.3, 1.5])
def test_an_edit_list_hides_frames_that_the_header_counts(tmp_path, codec, skipped):
    path = remuxed(write_video(tmp_path / "a.mp4", pan(50), codec), tmp_path / "b.mp4", skipped=skipped)
    with av.open(path) as file:
        assert check_against_the_whole(path) == 50 - 10 * skipped < file.streams.video[0].frames


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("b.mp4", {"movflags": "frag_keyframe+empty_moov"}),
        ("b.mp4", {"movflags": "faststart"}),
        ("b.mkv", {"live": "1"}),
    ],
)
def test_files_that_were_written_as_streams(tmp_path, name, options):
    assert check_against_the_whole(remuxed(write_video(tmp_path / "a.mp4", pan(50)), tmp_path / name, **options)) == 50


@pytest.mark.parametrize("codec", ["open h264", "open hevc"])
@pytest.mark.parametrize("container", ["mp4", "mkv"])
def test_a_file_that_starts_with_frames_that_need_a_lost_group(tmp_path, codec, container):
    def from_second_key(packets):
        return packets[[number for number, one in enumerate(packets) if one.is_keyframe][1] :]

    path = copy_packets(write_video(tmp_path / "a.mp4", pan(50), codec), tmp_path / f"b.{container}", from_second_key)
    assert check_against_the_whole(path) == 38


def copy_packets(source, path, change):
    """`change` gets them all, and gives those to write."""
    with av.open(source) as given, av.open(path, "w") as file:
        stream = file.add_stream_from_template(given.streams[0])
        for packet in change([one for one in given.demux(video=0) if one.size]):
            packet.stream = stream
            file.mux(packet)
    return path


def test_packets_that_are_wrongly_marked_as_key_frames(tmp_path):
    def marked(packets):
        for packet in packets[::5]:
            packet.is_keyframe = True
        return packets

    path = copy_packets(write_video(tmp_path / "a.avi", pan(50), "mpeg4"), tmp_path / "b.avi", marked)
    assert check_against_the_whole(path, np.arange(50) / 10) == 50


def test_groups_whose_times_overlap_as_where_cuts_were_joined(tmp_path):
    def delayed(packets):
        max(packets[:12], key=lambda one: one.pts).pts += round(0.25 / packets[0].time_base)
        return packets

    path = copy_packets(write_video(tmp_path / "a.mp4", pan(30)), tmp_path / "b.mp4", delayed)
    assert check_against_the_whole(path, np.sort([frame.time for frame in decoded(path)])) == 30


def test_the_last_frame_lasts_as_long_as_the_file_says(tmp_path):
    def held(packets):
        packets[-1].duration *= 20
        return packets

    path = copy_packets(write_video(tmp_path / "a.mp4", pan(5), "vp9"), tmp_path / "b.mp4", held)
    assert sample(path, video.frames_at("when"), when=[2.3])["timestamps"] == pytest.approx([0.4])
    with pytest.raises(fl.DataError, match=r"lasts 2\.400 s"):
        sample(path, video.frames_at("when"), when=[2.5])


@pytest.mark.parametrize("container", ["mp4", "mkv"])
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarters", range(4))
def test_frames_are_upright(tmp_path, container, quarters, mirrored):
    path = write_video(tmp_path / f"a.{container}", pan(3), turn=(90 * quarters, mirrored))
    upright = np.rot90(as_floats(decoded(path)[1]), quarters)[:, :: -1 if mirrored else 1]
    assert decibels(sample(path, video.even_frames(1))["video"][0], upright) > 55
    top, left = (upright.shape[0] - 20) // 2, (upright.shape[1] - 30) // 2
    middle = sample(path, video.even_frames(1), image.center_crop((20, 30)))["video"][0]
    assert decibels(middle, upright[top : top + 20, left : left + 30]) > 55


BT709, BT2020 = {"red": 0.2126, "blue": 0.0722}, {"red": 0.2627, "blue": 0.0593}


@pytest.mark.parametrize(
    ("codec", "name", "pixels", "tags", "meaning"),
    [
        ("h264", "a.mp4", "yuv420p", {}, {}),
        ("h264", "a.mp4", "yuv420p", {"colorspace": 1}, BT709),
        ("h264", "a.mp4", "yuv420p", {"colorspace": 6, "color_range": 2}, {"is_full": True}),
        ("h264", "a.mkv", "yuv422p", {"colorspace": 1, "color_range": 2}, BT709 | {"is_full": True}),
        ("h264", "a.mp4", "yuv444p", {"colorspace": 5}, {}),
        ("h264", "a.mp4", "yuv420p10le", {"colorspace": 1}, BT709),
        ("hevc", "a.mp4", "yuv420p10le", {"colorspace": 9, "color_trc": 16}, BT2020),
        ("vp9", "a.webm", "yuv420p", {"colorspace": 1, "color_range": 2}, BT709 | {"is_full": True}),
        ("av1", "a.mp4", "yuv420p10le", {"colorspace": 1}, BT709),
        ("mjpeg", "a.avi", "yuvj420p", {}, {"is_full": True, "is_centred": True}),
    ],
)
def test_colour_follows_the_stream(tmp_path, instruction_set, codec, name, pixels, tags, meaning):
    path = write_video(tmp_path / name, pan(3, 180, 320), codec, pixels=pixels, tags=tags)
    exact = as_floats(decoded(path)[1], **meaning)
    assert decibels(sample(path, video.even_frames(1))["video"][0], exact) > 55
    for size in [(224, 224), (56, 75)]:
        planes = [
            Image.fromarray(np.float32(one)).resize(size[::-1], Image.BILINEAR) for one in exact.transpose(2, 0, 1)
        ]
        assert decibels(sample(path, video.even_frames(1), image.resize(size))["video"][0], np.dstack(planes)) > 50


def test_frames_of_an_odd_size(tmp_path):
    assert check_against_the_whole(write_video(tmp_path / "a.webm", pan(5, 33, 47), "vp9")) == 5


def test_grey_frames_are_rgb(tmp_path):
    frames = [np.repeat(one[..., :1], 3, 2) for one in pan(3)]
    path = write_video(tmp_path / "a.mp4", frames, "hevc", pixels="gray")
    assert decibels(sample(path, video.even_frames(3))["video"], frames) > 25
