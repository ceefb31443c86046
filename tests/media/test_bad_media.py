"""A bad file is a `DataError`: never a hang, a short clip or another file's content."""

import logging

import numpy as np
import pytest
from media_files import pan, remuxed, voice, write_sound, write_video
from support import encoded, photo, run

import feedline as fl
from feedline import audio, video


def frames(cell, count=40):
    return fl.from_sequence([{"video": cell}]).map(video.even_frames(count))[0]["video"]


def samples(cell):
    return fl.from_sequence([{"audio": cell}]).map(audio.decode())[0]["audio"]


VIDEOS = [("h264", "mp4"), ("hevc", "mkv"), ("vp9", "webm"), ("av1", "mp4"), ("mpeg4", "avi"), ("h264", "avi")]
SOUNDS = {"wav": None, "flac": None, "ogg": None, "aiff": None, "mp3": "libmp3lame", "opus": "libopus", "m4a": "aac"}


def cuts(data):
    return [data[:size] for size in np.linspace(0, len(data) - 20, 25, dtype=int)]


@pytest.mark.parametrize(("codec", "container"), [*VIDEOS, ("h264", "faststart")])
def test_a_cut_video_is_refused_even_for_its_first_frame(tmp_path, codec, container):
    path = write_video(tmp_path / f"a.{container.replace('faststart', 'mp4')}", pan(40), codec)
    path = remuxed(path, tmp_path / "b.mp4", movflags="faststart") if container == "faststart" else path
    for data in cuts(path.read_bytes()):
        with pytest.raises(fl.DataError, match="cannot decode"):
            fl.from_sequence([{"video": data, "when": 0}]).map(video.frames_at("when"))[0]


@pytest.mark.parametrize("kind", SOUNDS)
def test_a_cut_sound_is_refused(tmp_path, kind):
    for data in cuts(write_sound(tmp_path / f"a.{kind}", voice(3), codec=SOUNDS[kind]).read_bytes()):
        with pytest.raises(fl.DataError, match="cannot decode"):
            samples(data)


def damaged(data, count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        start, size = int(len(data) * rng.random() ** 2), rng.choice([1, 4, 200])
        yield (data[:start] + rng.bytes(size) + data[start + size :])[: len(data)]


def outcomes(read, files):
    for data in files:
        try:
            yield read(data)
        except fl.DataError:
            yield None


@pytest.mark.parametrize(("codec", "container"), VIDEOS)
def test_a_damaged_video_is_refused_or_gives_all_frames_that_were_asked_for(tmp_path, codec, container):
    found = list(outcomes(frames, damaged(write_video(tmp_path / f"a.{container}", pan(40), codec).read_bytes(), 120)))
    assert {None if one is None else len(one) for one in found} == {None, 40}


@pytest.mark.parametrize(("codec", "container"), VIDEOS)
def test_no_frame_goes_missing_with_a_stretch_of_the_file(tmp_path, codec, container):
    data = write_video(tmp_path / f"a.{container}", pan(40), codec).read_bytes()

    def times(cell):
        return fl.from_sequence([{"video": cell}]).map(video.even_frames(40)).column("timestamps").round(2).tolist()[0]

    holes = [data[:start] + bytes(600) + data[start + 600 :] for start in range(len(data) // 3, len(data) * 3 // 4, 97)]
    assert [one for one in outcomes(times, holes) if one not in (None, times(data))] == []


@pytest.mark.parametrize("kind", SOUNDS)
def test_a_damaged_sound_is_refused_or_decoded(tmp_path, kind):
    data = write_sound(tmp_path / f"a.{kind}", voice(3), codec=SOUNDS[kind]).read_bytes()
    assert {None if one is None else one.dtype.name for one in outcomes(samples, damaged(data, 200))} == {
        None,
        "float32",
    }


@pytest.mark.parametrize("read", [frames, samples])
@pytest.mark.parametrize(
    "text",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:4,\n{}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile real.ts\n",
        '<MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011"><BaseURL>{}</BaseURL></MPD>',
    ],
)
def test_a_playlist_opens_nothing(tmp_path, monkeypatch, read, text):
    monkeypatch.chdir(tmp_path)
    real = write_video(tmp_path / "real.ts", pan(40), sound=voice(1, 48_000))
    assert len(read(real))
    for name in ("list.m3u8", "list.mp4"):
        (tmp_path / name).write_text(text.format(real))
        with pytest.raises(fl.DataError, match="no known format"):
            read(name)


@pytest.mark.parametrize(
    ("read", "write", "message"),
    [
        (frames, lambda path: path.write_bytes(b""), "it is empty"),
        (samples, lambda path: path.write_bytes(b""), "it is empty"),
        (frames, lambda path: None, "No such file"),
        (samples, lambda path: path.mkdir(), "not a regular file"),
        (frames, lambda path: path.write_bytes(encoded(photo(32, 32))), "no known format"),
        (frames, lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n"), "LFS"),
        (frames, lambda path: write_sound(path, voice(1), codec="aac"), "it has no video"),
        (samples, lambda path: write_video(path, pan(3)), "it has no sound"),
    ],
)
def test_the_error_names_the_file_and_the_cause(tmp_path, read, write, message):
    write(path := tmp_path / "a.mp4")
    with pytest.raises(fl.DataError, match=message) as raised:
        read(path)
    assert (raised.value.path, str(path) in str(raised.value)) == (str(path), True)


@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_bad_files_are_skipped(tmp_path, executor, caplog):
    for number in range(6):
        for path in write_video(tmp_path / f"{number}.mp4", pan(9)), write_sound(tmp_path / f"{number}.flac", voice(1)):
            path.write_bytes(path.read_bytes()[: 1500 if number in (1, 4) else None])
    clips = fl.read_video_folder(tmp_path, with_path=True).map(video.random_clip(2), fl.image.resize(8))
    sounds = fl.read_audio_folder(tmp_path, with_path=True).map(audio.log_mel(seconds=1))
    for dataset in (clips, sounds):
        with (
            caplog.at_level(logging.WARNING),
            dataset.skip_errors().batch(4).prefetch(workers=2, executor=executor) as ds,
        ):
            assert [path.rpartition("/")[2][0] for path in run(ds)[0]["path"]] == ["0", "2", "3", "5"]


def test_a_sound_past_the_limit_is_refused_but_its_windows_are_not(tmp_path):
    header = write_sound(tmp_path / "a.wav", voice(1), subtype="PCM_U8").read_bytes()[:44]
    size = 2**28 + 2
    with open(path := tmp_path / "long.wav", "wb") as file:
        file.write(b"RIFF" + (size + 36).to_bytes(4, "little") + header[8:40] + size.to_bytes(4, "little"))
        file.truncate(44 + size)
    with pytest.raises(fl.DataError, match="follow decode with random_window"):
        samples(path)
    assert fl.from_sequence([{"audio": path}]).map(audio.decode(), audio.random_window(1))[0]["audio"].shape == (
        16_000,
    )
