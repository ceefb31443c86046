"""The same clips and features from folders, tar shards, Parquet and URLs, on any workers, resumed and in lanes."""

import json
import multiprocessing

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from media_files import pan, voice, write_sound, write_video
from PIL import Image
from remote.conftest import web  # noqa: F401
from support import plain, run
from writers import tar

import feedline as fl
from feedline import audio, image, video
from feedline._media import files
from feedline.cli._main import run as command

COUNT = 8
STEPS = {
    "video": [video.random_clip(3, stride=2), image.random_resized_crop(8), image.random_flip()],
    "audio": [
        audio.decode(rate=8000),
        audio.random_window(0.1),
        audio.log_mel("kaldi"),
        audio.spec_augment(time_width=2, time_axis=0),
    ],
}
ENDINGS = {"video": "mp4", "audio": "flac"}
pytestmark = pytest.mark.parametrize("kind", STEPS)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("media")
    for kind, ending in ENDINGS.items():
        paths = [folder / kind / "ab"[2 * number // COUNT] / f"{number}.{ending}" for number in range(COUNT)]
        for seed, path in enumerate(paths):
            path.parent.mkdir(parents=True, exist_ok=True)
            write_video(path, pan(20, seed=seed)) if kind == "video" else write_sound(path, voice(1, seed=seed))
        (folder / f"{kind}.tar").write_bytes(tar({path.name: path.read_bytes() for path in paths}))
        cells = [{"bytes": path.read_bytes(), "path": path.name} for path in paths]
        pq.write_table(pa.table({kind: cells}), folder / f"{kind}.parquet", row_group_size=2)
        (folder / f"{kind}.csv").write_text(
            "".join(f"{one}\n" for one in [kind, *(p.relative_to(folder) for p in paths)])
        )
    return folder


def in_folder(root, kind):
    return getattr(fl, f"read_{kind}_folder")(f"{root}/{kind}")


def in_tar(root, kind, **options):
    return fl.read_webdataset(f"{root}/{kind}.tar", **options).rename(**{ENDINGS[kind]: kind})


def in_parquet(root, kind, **options):
    return fl.read_parquet(f"{root}/{kind}.parquet", **options)


@pytest.mark.parametrize("fetched_whole", [0, files.FETCHED_WHOLE])
def test_every_source_gives_the_same(folder, kind, web, monkeypatch, fetched_whole):  # noqa: F811
    monkeypatch.setattr(files, "FETCHED_WHOLE", fetched_whole)
    (web.folder / "data").symlink_to(folder)
    urls = [{kind: f"{web.url}/data/{path.relative_to(folder)}"} for path in sorted((folder / kind).glob("*/*"))]
    sources = [read(root, kind) for read in (in_folder, in_tar, in_parquet) for root in (folder, f"{web.url}/data")]
    first, *others = (run(one.map(*STEPS[kind]).keep(kind)) for one in [*sources, fl.from_sequence(urls)])
    assert len({str(one) for one in first}) == COUNT
    assert others == [first] * 6


@pytest.mark.filterwarnings("ignore:.*use fewer lanes")
@pytest.mark.parametrize("executor", ["threads", "processes"])
@pytest.mark.parametrize("read", [in_tar, in_parquet])
def test_lanes_give_the_same_on_any_workers_and_resume(folder, kind, read, executor):
    def batches():
        return read(folder, kind, lanes=2).shuffle(4).map(*STEPS[kind]).batch(2)

    expected = run(batches())
    with batches().prefetch(workers=2, executor=executor) as first, batches().prefetch() as second:
        started = iter(first)
        assert plain(next(started)) == expected[0]
        second.load_state_dict(first.state_dict())
        del started
        assert run(second) == expected[1:] != []


def test_a_forked_process_decodes_what_its_parent_has_decoded(folder, kind):
    dataset, (ours, theirs) = in_folder(folder, kind).map(*STEPS[kind]), multiprocessing.Pipe()
    expected = run([dataset[3]])
    child = multiprocessing.get_context("fork").Process(target=lambda: theirs.send(run([dataset[3]])))
    child.start()
    assert ours.poll(60)
    assert ours.recv() == expected
    child.join()


@pytest.mark.parametrize("ending", ["", ".tar", ".parquet", ".csv"])
def test_the_command_describes_checks_and_shows(folder, kind, ending, tmp_path, capsys):
    assert command(["info", "--json", data := f"{folder}/{kind}{ending}"]) == 0
    (found,) = json.loads(capsys.readouterr().out)["media"].values()
    of_video = {"seconds": [2.0], "fps": [10.0], "width": [96], "height": [64], "codec": ["h264"]}
    assert found == (of_video if kind == "video" else {"seconds": [1.0], "rate": [16_000], "channels": [1]})
    assert [command(["info", data]), command(["check", data])] == [0, 0]
    output, errors = capsys.readouterr()
    assert ("\nThe first files in" in output, "8 good records, 0 problems" in errors) == (True, True)
    assert command(["show", data, "-o", str(tmp_path / "sheet.png")]) == 0
    assert np.asarray(Image.open(tmp_path / "sheet.png"))[50:130, 20:160].std() > 10


@pytest.mark.parametrize("place", ["folder", "a.tar"])
def test_check_finds_damage_late_in_a_file(folder, kind, place, tmp_path, capsys):
    data = (folder / kind / "a" / f"0.{ENDINGS[kind]}").read_bytes()
    start = data.index(b"moov") - 600 if kind == "video" else len(data) - 2000
    members = {f"0.{ENDINGS[kind]}": data, f"1.{ENDINGS[kind]}": data[:start] + bytes(500) + data[start + 500 :]}
    (tmp_path / "folder").mkdir()
    for name, content in ({f"folder/{name}": one for name, one in members.items()} | {"a.tar": tar(members)}).items():
        (tmp_path / name).write_bytes(content)
    assert command(["check", str(tmp_path / place)]) == 1
    assert "1 good records, 1 problem" in capsys.readouterr().err
