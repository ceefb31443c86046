import base64
import colorsys
import zipfile

import numpy as np
import pytest
from PIL import Image
from support import encoded, photo, worst

import feedline as fl
import feedline.cntk as io
from feedline.cntk.transforms import color, crop, mean, scale

# Red is the column and green the row.
GRID = np.dstack([*np.mgrid[:120, :200][::-1], np.full((120, 200), 9)]).astype(np.uint8)


def streams(*transforms, classes=3):
    return io.StreamDefs(x=io.StreamDef("image", transforms=list(transforms)), y=io.StreamDef("label", classes))


def listed(folder, *pictures):
    for number, picture in enumerate(pictures):
        (folder / f"{number}.png").write_bytes(picture if isinstance(picture, bytes) else encoded(picture, "PNG"))
    (folder / "map.txt").write_text("".join(f"{number}.png\t{number % 3}\n" for number in range(len(pictures))))
    return folder / "map.txt"


def pictures(deserializer, count, size=None, **options):
    """As RGB, with the channels last."""
    source, size = io.MinibatchSource(deserializer, randomize=False, **options), size or count
    return [
        one[0, ::-1].transpose(1, 2, 0)
        for _ in range(count // size)
        for one in source.next_minibatch(size)["x"].asarray()
    ]


def transformed(folder, picture, *transforms, count=1, **options):
    return pictures(io.ImageDeserializer(listed(folder, picture), streams(*transforms)), count, **options)


def mean_file(folder, pixels):
    height, width, channels = pixels.shape
    data = " ".join(map(str, pixels[..., ::-1].ravel()))
    sizes = f"<Channel>{channels}</Channel><Row>{height}</Row><Col>{width}</Col>"
    (folder / "mean.xml").write_text(f"<opencv_storage>{sizes}<MeanImg><data>{data}</data></MeanImg></opencv_storage>")
    return folder / "mean.xml"


JITTER = {"jitter_type": "uniratio"}


# What CNTK gave for 1000 crops of a 200x120 picture: the means of width, height, left and top, and the share flipped.
@pytest.mark.parametrize(
    ("transform", "recorded", "widths"),
    [
        (crop("randomside", side_ratio=(0.5, 1), **JITTER), (89.3, 89.3, 54.8, 15.4, 0.49), (60, 120)),
        (crop("randomside", side_ratio=(0.5, 1)), (60, 60, 68.3, 29.6, 0.5), (60, 60)),
        (crop("randomside", crop_size=(50, 30)), (50, 30, 73.2, 44.4, 0.5), (50, 50)),
        (crop("center", side_ratio=(0.5, 1), **JITTER), (89.3, 89.3, 55.1, 15.1, 0), (60, 120)),
        (
            crop("randomarea", area_ratio=(0.08, 1), aspect_ratio=(0.75, 1), **JITTER),
            (90.5, 86.9, 56, 17.1, 0.52),
            (39, 158),
        ),
        (crop("randomarea", area_ratio=(0.5, 1), **JITTER), (122.3, 115.4, 38.9, 2.3, 0.5), (110, 200)),
    ],
)
def test_random_crops_match_cntks_statistics(transform, recorded, widths, tmp_path):
    crops = transformed(tmp_path, GRID, transform, count=1000, size=1)
    boxes = np.array([(*one.shape[1::-1], *one.min((0, 1))[:2], one[0, 0, 0] > one[0, -1, 0]) for one in crops])
    assert (np.abs(boxes.mean(0) - recorded) <= 4 * np.sqrt(2 / 1000) * boxes.std(0) + 1e-9).all()
    assert (boxes[:, 0].min(), boxes[:, 0].max()) == pytest.approx(widths, abs=4)


def test_multiview10_gives_ten_samples_that_stay_paired(tmp_path):
    (tmp_path / "w.ctf").write_text("|w 5\n|w 6\n")
    images = io.ImageDeserializer(listed(tmp_path, GRID, GRID), streams(crop("multiview10", crop_size=100)))
    source = io.MinibatchSource(
        [io.CTFDeserializer(tmp_path / "w.ctf", {"w": 1}), images], randomize=False, max_sweeps=1
    )
    minibatch = source.next_minibatch(99)
    corners = [(0, 0), (100, 0), (0, 20), (100, 20), (50, 10)]
    expected = corners + [(left + 99, top) for left, top in corners]
    assert list(map(tuple, minibatch["x"].asarray()[:, 0, :0:-1, 0, 0])) == expected * 2
    assert minibatch["w"].asarray().ravel().tolist() == [5] * 10 + [6] * 10
    assert minibatch["y"].data.indices.tolist() == [0] * 10 + [1] * 10


def test_the_seed_reaches_the_transforms_and_the_size_does_not(tmp_path):
    def crops(**options):
        return np.array(transformed(tmp_path, GRID, crop("RandomSide", 9), color(0.5), count=6, **options))

    assert worst(crops(), crops(size=2)) == 0 < worst(crops(), crops(randomization_seed=1))


def test_csharp_spellings(tmp_path):
    theirs = (
        crop("RandomSide", (0, 0), (0.8, 1.0), (0, 0), (0, 0), "uniRatio"),
        scale(8, 8, 3, "Linear", "Fill"),
        mean(""),
    )
    ours = crop("randomside", side_ratio=(0.8, 1), **JITTER), scale(8, 8, 3)
    assert worst(*(np.array(transformed(tmp_path, GRID, *steps, count=3)) for steps in (theirs, ours))) == 0


@pytest.mark.parametrize(("width", "height"), [(30, 10), (10, 30), (20, 19)])
def test_crop_and_pad_fit_any_target(width, height, tmp_path):
    (cut,) = transformed(tmp_path, GRID, scale(width, height, 3, scale_mode="crop"))
    (padded,) = transformed(tmp_path, GRID, scale(width, height, 3, scale_mode="pad", pad_value=255))
    fit = min(width / 200, height / 120)
    assert cut.shape == padded.shape == (height, width, 3)
    assert (cut[..., 2] == 9).all()
    assert (padded[..., 2] == 9).sum() == round(200 * fit) * round(120 * fit)
    assert cut[0, 1, 0] - cut[0, 0, 0] == pytest.approx(cut[1, 0, 1] - cut[0, 0, 1], abs=1)


def test_one_channel_is_grey(tmp_path):
    picture = photo(6, 8)
    grey = np.asarray(Image.fromarray(picture).convert("L"))[..., None]
    assert worst(*transformed(tmp_path, picture, scale(8, 6, 1)), grey) == 0
    assert worst(*pictures(io.ImageDeserializer(tmp_path / "map.txt", streams(), grayscale=True), 1), grey) == 0


def test_color(tmp_path):
    picture = np.uint8([[[40, 80, 120], [100, 100, 100], [0, 250, 60]]])
    shifts = np.array(transformed(tmp_path, picture, color(brightness_radius=0.2), count=300))[:, 0, 1, 0] - 100
    assert (shifts.min(), shifts.max()) == pytest.approx((-0.2 * picture.mean(), 0.2 * picture.mean()), abs=1)
    for result in transformed(tmp_path, picture, color(contrast_radius=0.5), count=20):
        assert worst(result, np.clip(picture * result[0, 1, 0] / 100, 0, 255)) < 1e-3
    factors = []
    for result in transformed(tmp_path, picture, color(saturation_radius=0.3), count=100):
        before, after = (
            np.array([colorsys.rgb_to_hsv(*map(float, pixel)) for pixel in one[0]]) for one in (picture, result)
        )
        factors.append(after[0, 1] / before[0, 1])
        before[:, 1] = np.minimum(before[:, 1] * factors[-1], 1)
        assert worst(after, before) < 1e-3
    assert (min(factors), max(factors)) == pytest.approx((0.7, 1.3), abs=0.03)


def test_transforms_run_in_list_order_even_on_floats(tmp_path):
    subtracted = mean(mean_file(tmp_path, np.full(GRID.shape, [100.5, 0, 20])))
    (result,) = transformed(
        tmp_path, GRID, subtracted, crop(crop_size=4), scale(2, 4, 3, scale_mode="pad", pad_value=7)
    )
    assert result[:, 0].tolist() == [[7, 7, 7], [-2, 58.5, -11], [-2, 60.5, -11], [7, 7, 7]]


def test_a_photo_comes_out_the_same_from_a_file_a_zip_and_base64(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encoded(photo(16, 24), exif=exif)
    (tmp_path / "me@").mkdir()
    (tmp_path / "me@/a@b.jpg").write_bytes(data)
    with zipfile.ZipFile(tmp_path / "pack.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("dir/a.jpg", data)
    (tmp_path / "map.txt").write_bytes("\ufeffme@\\a@b.jpg\t0\r\n\r\npack.zip@\\dir\\a.jpg\t1\r\n".encode())
    (tmp_path / "b64.txt").write_bytes(b"\xef\xbb\xbf2\t%s\r\n\n1\t%s" % ((base64.b64encode(data),) * 2))
    results = pictures(io.ImageDeserializer(tmp_path / "map.txt", streams()), 2)
    results += pictures(io.Base64ImageDeserializer(tmp_path / "b64.txt", streams()), 2)
    assert results[0].shape == (24, 16, 3)
    assert [worst(one, results[0]) for one in results] == [0] * 4


@pytest.mark.parametrize("line", ["0.png", "0.png\t999", "0.png\tcat", "4\t0.png\t-1"])
@pytest.mark.parametrize("declared", [{"x": io.StreamDef("image")}, streams(classes=0)])
def test_labels_can_be_absent_or_ignored(declared, line, tmp_path):
    listed(tmp_path, GRID).write_text(line)
    assert [
        info.name for info in io.MinibatchSource(io.ImageDeserializer(tmp_path / "map.txt", declared)).next_minibatch(1)
    ] == ["x"]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("0.png\t1.7", "the label '1.7'"),
        ("0.png\t1,2", "the label '1,2'"),
        ("0.png\t3", "stream 'y': expected a label from 0 to 2, found 3"),
        ("0.png 1", r"expected \[key,\] path and label"),
        ("k\t0.png\t1", "expected an integer as the key"),
        ("pack.zip@/absent.png\t1", "no item named 'absent.png'"),
    ],
)
def test_a_bad_line_is_named_at_construction(line, problem, tmp_path):
    zipfile.ZipFile(tmp_path / "pack.zip", "w").close()
    listed(tmp_path, GRID).write_text(f"0.png\t0\n{line}\n")
    with pytest.raises(fl.DataError, match=rf"map\.txt, line 2: .*{problem}"):
        io.ImageDeserializer(tmp_path / "map.txt", streams())


def test_bad_pictures_are_named_or_skipped(tmp_path):
    deserializer = io.ImageDeserializer(listed(tmp_path, GRID, encoded(GRID)[:-300], GRID), streams(scale(4, 4, 3)))
    with pytest.raises(fl.DataError, match=r"1\.png \(line 2 of .*map\.txt\): it is cut off"):
        pictures(deserializer, 3)
    assert io.MinibatchSource(deserializer, max_errors=1, randomize=False).next_minibatch(3)[
        "y"
    ].data.indices.tolist() == [0, 2]
    (tmp_path / "b64.txt").write_text("0\t???\n")
    with pytest.raises(fl.DataError, match=r"line 1 of .*b64\.txt: expected base64"):
        pictures(io.Base64ImageDeserializer(tmp_path / "b64.txt", streams()), 1)


@pytest.mark.parametrize(
    ("steps", "problem"),
    [
        (
            lambda folder: [mean(mean_file(folder, np.zeros((2, 2, 3))))],
            r"mean\.xml has .* \(3, 2, 2\), but the images",
        ),
        (lambda folder: [mean(listed(folder, GRID))], "not a mean file"),
        (lambda _: [scale(4, 4, 4)], "channels must be 3 for colour or 1 for grey"),
        (lambda _: [scale(4, 4, 3), scale(4, 4, 1)], "both one channel and three"),
        (lambda _: [crop(side_ratio=0.5, area_ratio=0.5)], "not both"),
        (lambda _: [crop(side_ratio=1.5)], "at most 1"),
        (lambda _: [crop("corner")], "crop_type must be one of"),
        (lambda _: [color(2)], "at most 1"),
        (lambda _: [print], "transforms must be a list"),
    ],
)
def test_mistakes(steps, problem, tmp_path):
    with pytest.raises(ValueError, match=problem):
        transformed(tmp_path, GRID, *steps(tmp_path))


# Programs as CNTK's users have them


def test_a_classifier_input_for_a_set_number_of_sweeps(tmp_path):
    flat = [np.full((30 + 5 * n, 40, 3), 50 * n, np.uint8) for n in range(5)]
    steps = (
        crop("randomside", side_ratio=(0.8, 1.0), **JITTER),
        scale(16, 16, 3),
        mean(mean_file(tmp_path, np.full((16, 16, 3), 10))),
    )
    source = io.MinibatchSource(io.ImageDeserializer(listed(tmp_path, *flat), streams(*steps)), max_sweeps=3)
    seen = []
    while minibatch := source.next_minibatch(4, input_map={"image": source.streams.x, "label": source.streams.y}):
        assert minibatch["image"].shape[1:] == (1, *source.streams.x.sample_shape) == (1, 3, 16, 16)
        seen += zip(
            minibatch["image"].asarray().mean((1, 2, 3, 4)), minibatch["label"].asarray().argmax(2)[:, 0], strict=True
        )
    assert sorted(seen) == sorted([(50 * n - 10, n % 3) for n in range(5)] * 3)


def test_grey_cameras_joined_with_regression_targets(tmp_path):
    deserializers = []
    for camera in range(3):
        (folder := tmp_path / str(camera)).mkdir()
        frames = listed(folder, *(np.full((6, 6), 10 * n + camera, np.uint8) for n in range(20)))
        declared = io.StreamDefs(**{f"camera{camera}": io.StreamDef("image", transforms=[scale(4, 4, 1)])})
        deserializers.append(io.ImageDeserializer(frames, declared, grayscale=True))
    (tmp_path / "targets.ctf").write_text("".join(f"|t {10 * n} 0.5\n" for n in range(20)))
    deserializers.append(io.CTFDeserializer(tmp_path / "targets.ctf", io.StreamDefs(t=io.StreamDef("t", 2))))
    minibatches = io.MinibatchSource(deserializers, max_sweeps=1, minibatch_size=8)
    rows = np.concatenate(
        [np.stack([data.asarray().reshape(len(data), -1)[:, 0] for data in one.values()], 1) for one in minibatches]
    )
    assert (rows - rows[:, -1:] == [0, 1, 2, 0]).all()
    assert sorted(rows[:, -1]) == list(range(0, 200, 10)) != rows[:, -1].tolist()


def test_6000_sparse_features_in_a_window_of_100000_samples(tmp_path):
    (tmp_path / "wide.ctf").write_text("".join(f"|features {n % 6000}:1 |labels {n} 1\n" for n in range(120_000)))
    declared = io.StreamDefs(x=io.StreamDef("features", 6000, is_sparse=True), y=io.StreamDef("labels", 2))
    window = {"randomization_window_in_chunks": 0, "randomization_window_in_samples": 100_000}
    seen = []
    for minibatch in io.MinibatchSource(io.CTFDeserializer(tmp_path / "wide.ctf", declared), max_sweeps=1, **window):
        seen += (numbers := minibatch["y"].asarray()[:, 0, 0]).tolist()
        assert (minibatch["x"].data.indices == numbers % 6000).all()
    assert sorted(seen) == list(range(120_000)) != seen


def test_pictures_joined_with_a_user_deserializer_of_boxes(tmp_path):
    class Boxes(io.UserDeserializer):
        def stream_infos(self):
            return [io.StreamInformation("boxes", 0, "dense", np.float32, (4,))]

        def num_chunks(self):
            return 3

        def get_chunk(self, chunk_id):
            return {"boxes": [np.full((1 + n % 3, 4), n) for n in range(4 * chunk_id, 4 * chunk_id + 4)]}

    images = listed(tmp_path, *(np.full((5, 5, 3), n, np.uint8) for n in range(12)))
    declared = io.StreamDefs(x=io.StreamDef("image", defines_mb_size=True))
    minibatches = list(
        io.MinibatchSource([io.ImageDeserializer(images, declared), Boxes()], max_sweeps=1, minibatch_size=6)
    )
    assert len(minibatches) == 2
    for minibatch in minibatches:
        for picture, boxes in zip(minibatch["x"].asarray(), minibatch["boxes"].as_sequences(), strict=True):
            assert boxes.tolist() == [[picture.max()] * 4] * (1 + int(picture.max()) % 3)


def test_joined_pictures_get_the_same_random_draws_as_in_cntk(tmp_path):
    listed(tmp_path, GRID, GRID[::-1], GRID[:, ::-1])
    (tmp_path / "other.txt").write_text("2\t2.png\t0\n0\t0.png\t0\n1\t1.png\t0\n")
    steps = [crop("randomside", 9), color(0.3, 0.3, 0.3)]
    both = [
        io.ImageDeserializer(tmp_path / name, {name: io.StreamDef("image", transforms=steps)})
        for name in ("map.txt", "other.txt")
    ]
    first, second = (data.asarray() for data in io.MinibatchSource(both).next_minibatch(12).values())
    assert worst(first, second) == 0
    assert len({picture.tobytes() for picture in first}) == 12
