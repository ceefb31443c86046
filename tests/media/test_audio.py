import kaldi_native_fbank
import librosa
import numpy as np
import pytest
import soundfile
import soxr
from media_files import heard, pan, voice, write_sound, write_video
from support import run, worst
from transformers import WhisperFeatureExtractor

import feedline as fl
from feedline import audio, video

KINDS = {
    "a.wav": {},
    "24.wav": {"subtype": "PCM_24"},
    "a.flac": {},
    "a.aiff": {},
    "a.ogg": {},
    "a.opus": {"codec": "libopus"},
    "a.mp3": {"codec": "libmp3lame"},
    "bare.mp3": {"codec": "libmp3lame", "write_xing": "0"},
    "a.m4a": {"codec": "aac"},
    "alac.m4a": {"codec": "alac"},
    "a.aac": {"codec": "aac"},
    "a.webm": {"codec": "libopus"},
}


@pytest.fixture(scope="module", params=KINDS)
def path(request, tmp_path_factory):
    return write_sound(
        tmp_path_factory.mktemp("a") / request.param, voice(4, 48_000, 2), 48_000, **KINDS[request.param]
    )


def rows(cell, count=1, **fields):
    return fl.from_sequence([{"audio": cell, **fields}] * count)


def sound(cell, *transforms, rate=16_000):
    fields = {"rate": rate} if rate else {}
    return rows(cell, **fields).map(*transforms)[0]["audio"]


def test_the_samples_are_ffmpegs_with_no_delay(path):
    expected, found = heard(path)[0], rows(path).map(audio.decode(mono=False))[0]
    assert (found["rate"], found["audio"].dtype) == (48_000, np.float32)
    assert worst(found["audio"], expected) < 1e-3
    assert np.array_equal(sound(path.read_bytes(), audio.decode(mono=False)), found["audio"])
    assert worst(sound(path, audio.decode()), found["audio"].mean(1)) < 1e-6
    if path.name not in ("bare.mp3", "a.aac"):  # which do not tell their encoder's delay
        assert np.std(found["audio"][:192_000] - voice(4, 48_000, 2)) < 0.03


def test_resampling_is_soxrs(path):
    found = rows(path).map(audio.decode(rate=16_000))[0]
    assert found["rate"] == 16_000
    assert worst(found["audio"], soxr.resample(sound(path, audio.decode()), 48_000, 16_000)) < 1e-6


@pytest.mark.parametrize("rate", [None, 22_050])
def test_a_window_is_a_stretch_of_the_whole(path, rate):
    whole = sound(path, audio.decode(rate=rate))
    in_memory = rows(whole, 12, rate=rate or 48_000).map(audio.random_window(0.25))
    from_file = rows(path, 12).map(audio.decode(rate=rate)).map(audio.random_window(0.25))
    pairs = [(ours["audio"], theirs["audio"]) for ours, theirs in zip(from_file, in_memory, strict=True)]
    assert max(worst(*pair) for pair in pairs) < 1e-4
    assert len({one.tobytes() for one, _ in pairs}) == 12


@pytest.mark.parametrize(
    ("name", "rate", "options"),
    [
        ("a.ogg", 44_100, {"codec": "vorbis", "strict": "-2", "channels": 2}),
        ("long.ogg", 48_000, {"codec": "vorbis", "strict": "-2", "channels": 2, "seconds": 50}),
        ("a.mp3", 8000, {"codec": "libmp3lame", "b": "8k"}),
        ("bare.mp3", 24_000, {"codec": "libmp3lame", "b": "8k", "write_xing": "0", "channels": 2, "seconds": 12}),
        ("gsm.wav", 8000, {"subtype": "GSM610"}),
    ],
)
def test_windows_of_files_in_which_libraries_seek_wrongly(tmp_path, name, rate, options):
    samples = voice((options := dict(options)).pop("seconds", 5), rate, options.pop("channels", 1))
    whole = sound(path := write_sound(tmp_path / name, samples, rate, **options), audio.decode())
    in_memory = rows(whole, 40, rate=rate).map(audio.random_window(0.1)).column("audio")
    assert worst(rows(path, 40).map(audio.decode(), audio.random_window(0.1)).column("audio"), in_memory) < 1e-4


def test_mp3_files_that_are_joined_are_whole(tmp_path):
    data = write_sound(tmp_path / "a.mp3", voice(1), codec="libmp3lame").read_bytes()
    assert len(sound(data + data, audio.decode())) >= 32_000


def test_a_codec_that_libsndfile_lacks_goes_to_ffmpeg(tmp_path):
    path = write_sound(tmp_path / "a.wav", voice(1), codec="g722")
    assert worst(sound(path, audio.decode()), heard(path)[0][:, 0]) == 0


def test_samples_in_memory_are_resampled():
    samples = voice(1, 8000)[:, 0]
    for given in (
        rows(samples, rate=8000),
        rows(samples, sampling_rate=8000),
        rows({"array": samples, "sampling_rate": 8000}),
    ):
        found = given.map(audio.decode(rate=16_000))[0]
        assert (found["rate"], worst(found["audio"], soxr.resample(samples, 8000, 16_000))) == (16_000, 0)
    assert sound(samples, audio.log_mel("kaldi", rate=8000), rate=None).shape == (98, 23)


def test_ogg_files_that_are_tagged_or_joined_are_whole(tmp_path):
    first, second = (write_sound(tmp_path / f"{seed}.ogg", voice(1, seed=seed)).read_bytes() for seed in (0, 1))
    assert len(sound(first + b"TAG" + bytes(125), audio.decode())) == 16_000
    assert len(sound(first + second, audio.decode())) >= 32_000


def test_windows_start_anywhere_and_short_sounds_get_silence():
    ramp = np.arange(1, 7, dtype=np.float32)
    windows = run(rows(ramp, 200, rate=2).map(audio.random_window(2)))
    assert {tuple(one["audio"]) for one in windows} == {(1, 2, 3, 4), (2, 3, 4, 5), (3, 4, 5, 6)}
    assert sound(ramp, audio.random_window(4), rate=2).tolist() == [1, 2, 3, 4, 5, 6, 0, 0]
    assert sound(ramp, audio.pad_or_trim(1), audio.pad_or_trim(2), rate=2).tolist() == [1, 2, 0, 0]


@pytest.mark.parametrize("name", ["a.mp4", "a.webm"])
def test_a_videos_sound_comes_beside_its_frames(tmp_path, name):
    path = write_video(tmp_path / name, pan(20), "vp9", sound=voice(2, 48_000))
    found = fl.from_sequence([{"video": path}]).map(audio.decode(), video.even_frames(2))[0]
    assert (found["video"].shape, found["rate"]) == ((2, 64, 96, 3), 48_000)
    assert worst(found["audio"], heard(path)[0][:, 0]) < 1e-6


def test_sounds_of_several_lengths_are_padded_into_batches(tmp_path):
    for seconds in (1, 2):
        write_sound(tmp_path / f"{seconds}.flac", voice(seconds))
    batch = fl.read_audio_folder(tmp_path).map(audio.decode()).padded_batch(2).peek()
    assert (batch["audio"].shape, batch["rate"].tolist()) == ((2, 32_000), [16_000] * 2)


@pytest.mark.parametrize("seconds", [0.001, 0.4, 11.003, 29.99, 30, 33])
@pytest.mark.parametrize("bins", [80, 128])
def test_whispers_features(instruction_set, seconds, bins):
    samples = voice(seconds)[:, 0]
    expected = WhisperFeatureExtractor(bins)(samples, sampling_rate=16_000).input_features[0]
    assert worst(sound(samples, audio.log_mel(n_mels=bins)), expected) < 1e-3


def test_whispers_features_of_silence_and_without_padding():
    extractor, samples = WhisperFeatureExtractor(), voice(2.003)[:, 0]
    assert (
        worst(sound(0 * samples, audio.log_mel()), extractor(0 * samples, sampling_rate=16_000).input_features[0])
        < 1e-3
    )
    expected = extractor(samples, sampling_rate=16_000, padding="longest").input_features[0]
    assert worst(sound(samples, audio.log_mel(seconds=None)), expected) < 1e-3


@pytest.mark.parametrize(
    ("rate", "bins", "scale"), [(16_000, 23, 1), (16_000, 80, 32768), (8000, 40, 1), (44_100, 64, 1)]
)
def test_kaldis_features(instruction_set, rate, bins, scale):
    options, samples = kaldi_native_fbank.FbankOptions(), voice(1.5, rate)[:, 0]
    options.frame_opts.dither, options.frame_opts.samp_freq, options.mel_opts.num_bins = 0, rate, bins
    (bank := kaldi_native_fbank.OnlineFbank(options)).accept_waveform(rate, samples * scale)
    bank.input_finished()
    expected = np.array([bank.get_frame(number) for number in range(bank.num_frames_ready)])
    assert worst(sound(samples, audio.log_mel("kaldi", n_mels=bins, scale=scale), rate=rate), expected) < 1e-3


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("rate", "options"),
    [
        (22_050, {}),
        (16_000, {"n_fft": 512, "win_length": 400, "hop_length": 160, "n_mels": 64, "f_min": 50, "f_max": 7000}),
        (44_100, {"n_fft": 1102, "hop_length": 441}),
    ],
)
def test_librosas_features(instruction_set, rate, options):
    samples, theirs = voice(1.5, rate)[:, 0], {name.replace("f_m", "fm"): value for name, value in options.items()}
    expected = librosa.power_to_db(librosa.feature.melspectrogram(y=samples, sr=rate, **theirs))
    assert worst(sound(samples, audio.log_mel("librosa", **options), rate=rate), expected) < 1e-3


def test_features_from_a_file_in_a_batch_are_those_of_its_samples(tmp_path):
    path = write_sound(tmp_path / "a.wav", voice(3, 44_100, 2), 44_100)
    samples = soxr.resample(soundfile.read(path, dtype="float32")[0].mean(1), 44_100, 16_000)
    for steps in ([audio.log_mel()], [audio.decode(rate=16_000), audio.log_mel()]):
        batches = rows(path, 2).map(*steps).batch(2)
        assert batches.element_spec["audio"].shape[1:] == (80, 3000)
        assert worst(batches.peek()["audio"][1], sound(samples, audio.log_mel())) < 1e-4


@pytest.mark.parametrize("time_axis", [-1, 0])
def test_spec_augment_masks_whole_bands_of_a_copy(time_axis):
    given = np.ones((40, 40), np.float32)
    masking = audio.spec_augment(time_masks=1, time_width=6, freq_masks=1, freq_width=3, time_axis=time_axis)
    widths = set()
    for one in rows(0, 400).map(lambda _: {"audio": given}).map(masking):
        masked = np.moveaxis(one["audio"], time_axis, -1) == 0
        assert np.array_equal(masked, masked.all(0) | masked.all(1)[:, None])
        widths.add((masked.all(0).sum(), masked.all(1).sum()))
    assert (widths, given.min()) == (set(np.ndindex(7, 4)), 1)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: sound(voice(1)[:, 0], audio.log_mel(), rate=8000), ValueError, r"use decode\(rate=16000\)"),
        (lambda: sound(voice(1)[:, 0], audio.log_mel(), rate=None), KeyError, "needs the field 'rate'"),
        (lambda: sound(voice(1, channels=2), audio.log_mel()), TypeError, "one channel"),
        (lambda: sound(np.int16([1, 2]), audio.log_mel()), TypeError, "takes floats"),
        (lambda: sound(voice(1)[:, 0], audio.spec_augment()), TypeError, "follows log_mel"),
        (lambda: sound(voice(1)[:, 0], audio.log_mel(), audio.pad_or_trim(1)), ValueError, "cannot follow log_mel"),
        (lambda: sound(voice(1).T, audio.pad_or_trim(1)), TypeError, r"shape \(1, 16000\)"),
        (lambda: sound(voice(1)[:, 0], audio.log_mel("kaldi"), audio.spec_augment()), ValueError, "time_axis=0"),
        (lambda: audio.log_mel(fmin=3), TypeError, "no setting 'fmin'"),
        (lambda: audio.log_mel("htk"), ValueError, "whisper"),
        (lambda: audio.random_window(0), ValueError, "seconds"),
    ],
)
def test_mistakes_are_named(make, error, message):
    with pytest.raises(error, match=message):
        make()
