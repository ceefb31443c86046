import time
from collections import Counter

import numpy as np
import pytest
from media_files import pan, write_video
from support import run, worst

import feedline as fl
from feedline import image, video


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """30 frames at 10 a second, with key frames at 0, 12 and 24."""
    return write_video(tmp_path_factory.mktemp("video") / "a.mp4", pan(30))


def rows(path, count=1, **fields):
    return fl.from_sequence([{"video": path, "label": number % 2, **fields} for number in range(count)])


def numbers(dataset):
    return [np.rint(one["timestamps"] * 10).astype(int).tolist() for one in dataset.keep("timestamps")]


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (video.even_frames(4), [3, 11, 18, 26]),
        (video.even_frames(4, keyframes=True), [0, 12, 12, 24]),
        (video.even_frames(60), [number // 2 for number in range(60)]),
        (video.even_clips(3, 2, stride=5), [[0, 5], [12, 17], [24, 29]]),
        (video.even_clips(1, 3), [[13, 14, 15]]),
        (video.even_clips(2, 3, fps=4), [[0, 2, 5], [24, 26, 29]]),
        (video.even_clips(2, 3, stride=20), [[0, 20, 29]] * 2),
        (video.random_clip(4, stride=12), [0, 12, 24, 29]),
        (video.random_clip(4, stride=12, short="loop"), [0, 12, 24, 6]),
        (video.random_clip(5, fps=1, short="loop"), [0, 10, 20, 0, 10]),
        (video.random_clip(30, short="error"), list(range(30))),
        (video.frames_at("when"), [29, 0, 7, 7]),
    ],
    ids=repr,
)
def test_which_frames_are_taken(path, transform, expected):
    dataset = rows(path, when=[3.0, 0.09, 0.7, 0.79]).map(transform)
    assert numbers(dataset) == [expected]
    assert np.array_equal(dataset[0]["video"], rows(path).map(video.even_frames(30))[0]["video"][expected])


@pytest.mark.parametrize(
    ("options", "starts"),
    [({"stride": 5}, range(15)), ({"fps": 2}, range(15)), ({"stride": 5, "keyframes": True}, [0, 12])],
)
def test_a_random_clip_starts_equally_often_at_each_place_that_leaves_room(path, options, starts):
    found = Counter(clip[0] for clip in numbers(rows(path, 3000).map(video.random_clip(4, **options))))
    assert found == pytest.approx(dict.fromkeys(starts, 3000 / len(starts)), rel=0.25)


@pytest.mark.parametrize(
    ("transform", "when", "message"),
    [
        (video.random_clip(31, short="error"), 0, "its 30 frames, of 3.00 s, are too few"),
        (video.frames_at("when"), [1, 3.1], "lasts 3.000 s, so it has no frame at 3.1 s"),
        (video.frames_at("when"), [np.nan], "no frame at nan"),
        (video.frames_at("when"), [], "must have 1 to"),
    ],
)
def test_frames_that_a_video_lacks_make_it_a_bad_sample(path, transform, when, message):
    with pytest.raises(fl.DataError, match=message):
        run(rows(path, when=when).map(transform))


STEPS = [
    [image.random_resized_crop(32), image.random_flip()],
    [image.resize(40), image.random_crop(32), image.color_jitter(0.4, 0, 0.4, 0.1), image.normalize(0.5, 0.25)],
    [image.center_crop(32), image.normalize(0.5, 0.25), image.random_erasing(1.0)],
    [image.letterbox(32), image.gaussian_blur(5), image.channels_first()],
]


@pytest.mark.parametrize("steps", STEPS, ids=repr)
@pytest.mark.parametrize("in_memory", [False, True])
def test_all_frames_of_a_clip_get_the_draw_that_a_picture_would(path, steps, in_memory):
    clips = rows(path, 6).map(video.even_clips(2, 3))

    frames = clips[0]["video"]

    def through(dataset, field):
        return np.array([one[field] for one in dataset.map(*steps)])

    found = through(rows(frames, 6) if in_memory else clips, "video")
    for place in np.ndindex(2, 3):
        pictures = fl.from_sequence([{"image": frames[place]}] * 6)
        assert worst(found[:, *place], through(pictures, "image")) < 1e-5


def test_batches_of_clips_have_time_before_channels_and_can_be_mixed(path):
    clips = rows(path, 4).map(video.random_clip(5), image.random_crop(32), image.normalize(0.5, 0.25)).batch(4)
    assert (clips.element_spec["video"].shape[1:], clips.peek()["timestamps"].shape) == ((5, 3, 32, 32), (4, 5))
    for mixing in (image.mixup(num_classes=2), image.cutmix(num_classes=2)):
        mixed = clips.map(mixing).peek()
        assert (mixed["video"].shape, mixed["label"].shape) == ((4, 5, 3, 32, 32), (4, 2))


def test_every_kind_of_cell(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    data = path.read_bytes()
    cells = [path, "a.mp4", f"file://{path}", data, {"bytes": data, "path": "x"}, {"bytes": None, "path": "a.mp4"}]
    expected = rows(path).map(video.even_frames(2))[0]["video"]
    assert np.array_equal(rows(f"{path.parent.name}/a.mp4").map(video.even_frames(2, root=".."))[0]["video"], expected)
    for cell in cells:
        assert np.array_equal(rows(cell).map(video.even_frames(2))[0]["video"], expected)
        assert np.array_equal(fl.from_sequence([(cell, 1)]).map(video.even_frames(2))[0][0], expected)
        assert np.array_equal(rows(cell).rename(video="x").map(video.even_frames(2), field="x")[0]["x"], expected)


def test_a_file_that_is_replaced_is_indexed_anew(tmp_path):
    for count in (10, 20):
        path = write_video(tmp_path / "a.mp4", pan(count))
        assert numbers(rows(path).map(video.even_frames(1))) == [[count // 2]]


def test_a_clip_of_a_long_file_reads_little_of_it_once_that_is_indexed(tmp_path):
    def bytes_read():
        with open("/proc/self/io") as counts:
            return int(counts.read().split()[1])

    path = write_video(tmp_path / "a.mp4", pan(60) * 40)
    time.sleep(0.05)  # a file that has only just been written may change unseen, so its index is not trusted for long
    clips = rows(path, 2).map(video.random_clip(4))
    assert clips[0]["video"].shape == (4, 64, 96, 3)
    before = bytes_read()
    assert clips[1]["video"].shape == (4, 64, 96, 3)
    assert bytes_read() - before < path.stat().st_size / 50


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda _: video.random_clip(0), ValueError, "frames"),
        (lambda _: video.even_clips(1000, 1000), ValueError, "count times frames"),
        (lambda _: video.random_clip(4, short="pad"), ValueError, "'repeat', 'loop'"),
        (lambda _: video.frames_at([1.0]), TypeError, "name of the field"),
        (lambda path: run(rows(path).rename(video="x").map(video.even_frames(1))), KeyError, "the field 'video'"),
        (lambda path: run(rows(path).map(image.resize(8))), TypeError, r"video.random_clip\(\)"),
        (lambda _: run(rows(5).map(video.even_frames(1))), TypeError, "a path, a URL, bytes"),
        (lambda path: run(rows(path).map(video.even_frames(9000), image.resize(900))), ValueError, "over the limit"),
    ],
)
def test_mistakes_are_named(path, make, error, message):
    with pytest.raises(error, match=message):
        make(path)
