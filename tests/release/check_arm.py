"""Cross-compiles the native code for 64-bit Arm, and checks under qemu that it gives this machine's results.

It needs Debian with g++-aarch64-linux-gnu and qemu-user. All else for Arm is unpacked into build/arm.
"""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build/arm"
SYSROOT, PACKAGES, TOOLS, INPUTS = (BUILD / name for name in ("root", "packages", "tools", "inputs"))
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DEBS = ["python3", "libpython3-dev", "libstdc++6", "libjpeg-dev", "libdeflate-dev", "libwebp-dev"]
PYTHON = "{}.{}".format(*sys.version_info)  # which must be Debian's
DIGESTS = """
import hashlib, json, platform
import numpy as np, feedline as fl
from feedline import audio, image, table, video

photos, noise = fl.read_image_folder("photos"), np.load("noise.npy")
crop, normalize = image.random_resized_crop(56), image.normalize(image.IMAGENET_MEAN, image.IMAGENET_STD)
recipes = {
    "whole": [], "train": [crop, image.random_flip(), normalize], "reduced": [image.resize(20, "bicubic")],
    "half": [crop, image.normalize(0.5, 0.25, dtype="float16"), image.random_erasing(1, value="random")],
    "colour": [crop, image.color_jitter(0.4, 0.4, 0.4, 0.1), image.random_grayscale(), image.random_solarize(128)],
    "blur": [crop, image.gaussian_blur(9)], "pad": [image.letterbox(48), image.pad(5, padding_mode="reflect")],
    "warp": [crop, image.random_affine(30, (0.1, 0.1), (0.8, 2), 9, "bicubic"), image.random_rotation(90, "bilinear")],
    "policies": [crop, image.trivial_augment(), image.rand_augment(), image.auto_augment(), image.random_rot90()],
}
sets = {name: photos.repeat(4).map(*steps) if steps else photos for name, steps in recipes.items()}
sets["video"] = fl.read_video_folder("videos").repeat(3).map(video.random_clip(4), crop, normalize)
sets["coco"] = fl.read_coco("coco.json", "photos", masks=True)
words = fl.from_sequence([{"word": "é" * size} for size in range(20)])
sets["hash"] = words.shuffle().map(table.hash(2**40), field="word")
for preset in ("whisper", "kaldi", "librosa"):
    sets[preset] = fl.from_sequence([{"audio": noise, "rate": 16000}]).map(audio.log_mel(preset))
digests = {
    name: hashlib.sha256(b"".join(np.asarray(one).tobytes() for row in dataset for one in row.values())).hexdigest()
    for name, dataset in sets.items()
}
print(json.dumps([platform.machine(), sorted(fl._native.IMAGE_LIBRARIES), digests]))
"""


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def fetch():
    for folder in ("apt/lists/partial", "apt/archives/partial"):
        (BUILD / folder).mkdir(parents=True, exist_ok=True)
    settings = ["APT::Architecture=arm64", "APT::Architectures=arm64", "Dir::State::status=/dev/null"]
    apt = ["apt-get", "-qq", *(f"-o{one}" for one in [*settings, f"Dir::State={BUILD}/apt", f"Dir::Cache={BUILD}/apt"])]
    run(*apt, "update")
    run(*apt, "install", "--download-only", "--no-install-recommends", "--yes", *DEBS)
    for deb in BUILD.glob("apt/archives/*.deb"):
        run("dpkg-deb", "--extract", deb, SYSROOT)
    for link in [path for path in SYSROOT.rglob("*") if path.is_symlink() and path.readlink().is_absolute()]:
        target = link.readlink()
        link.unlink()
        link.symlink_to(target if target.is_relative_to(SYSROOT) else SYSROOT / target.relative_to("/"))
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--target"]
    platforms = [f"--platform=manylinux_2_{minor}_aarch64" for minor in (17, 27, 28)]
    run(
        *pip,
        PACKAGES,
        *platforms,
        "--platform=manylinux2014_aarch64",
        "--only-binary=:all:",
        *PROJECT["dependencies"],
        "av",
    )
    run(*pip, TOOLS, "nanobind")


def build():
    libraries = SYSROOT / "usr/lib/aarch64-linux-gnu"
    settings = {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": "aarch64",
        "CMAKE_CXX_COMPILER": "aarch64-linux-gnu-g++",
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_SYSROOT": SYSROOT,
        "CMAKE_LIBRARY_PATH": libraries,
        "Python_EXECUTABLE": sys.executable,
        "Python_INCLUDE_DIR": SYSROOT / f"usr/include/python{PYTHON}",
        "nanobind_DIR": TOOLS / "nanobind/cmake",
        "SKBUILD_PROJECT_VERSION_FULL": PROJECT["version"],
    }
    run("cmake", "-S", ROOT, "-B", BUILD / "cmake", *(f"-D{name}={value}" for name, value in settings.items()))
    run("cmake", "--build", BUILD / "cmake", "--parallel", 2)
    shutil.copytree(ROOT / "src/feedline", PACKAGES / "feedline", dirs_exist_ok=True)
    shutil.copy(next(BUILD.glob("cmake/_native*.so")), PACKAGES / "feedline/_native.so")


def write_inputs():
    sys.path.insert(0, str(ROOT / "tests"))
    import numpy as np
    from media_files import pan, voice, write_video
    from support import encoded, photo

    for folder in ("photos", "videos"):
        (INPUTS / folder).mkdir(parents=True, exist_ok=True)
    kinds = [("JPEG", {"subsampling": way, "progressive": scans}) for way in range(3) for scans in (False, True)]
    for number, (format, options) in enumerate([*kinds, ("PNG", {}), ("WEBP", {}), ("WEBP", {"lossless": True})]):
        (INPUTS / f"photos/{number}.{format.lower()}").write_bytes(encoded(photo(181, 243, number), format, **options))
    for pixels in ("yuv420p", "yuv422p10le"):
        write_video(INPUTS / f"videos/{pixels}.mp4", pan(15), pixels=pixels, tags={"colorspace": 1})
    thing = {
        "image_id": 1,
        "category_id": 1,
        "bbox": [1, 2, 9, 9],
        "segmentation": [[3.3, 4, 200.7, 31.2, 90.1, 170.5]],
    }
    images = [{"id": 1, "file_name": "0.jpeg", "height": 181, "width": 243}]
    coco = {"images": images, "annotations": [thing], "categories": [{"id": 1, "name": "thing"}]}
    (INPUTS / "coco.json").write_text(json.dumps(coco))
    np.save(INPUTS / "noise.npy", voice(2)[:, 0])


def main():
    if not TOOLS.exists():
        fetch()
    build()
    write_inputs()
    emulated = ["qemu-aarch64", "-L", SYSROOT, "-E", f"PYTHONPATH={PACKAGES}", SYSROOT / f"usr/bin/python{PYTHON}"]
    (machine, libraries, theirs), (_, own_libraries, ours) = (
        json.loads(run(*python, "-c", DIGESTS, cwd=INPUTS)) for python in (emulated, [sys.executable])
    )
    assert (machine, libraries) == ("aarch64", own_libraries)
    for name in ours:
        print(f"{name:10} {'the same' if ours[name] == theirs[name] else 'DIFFERS'}")
    return ours != theirs


if __name__ == "__main__":
    sys.exit(main())
