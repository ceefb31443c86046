"""Measures lanes on a large corpus, from disk and from an S3 server on loopback, beside streaming peers."""

import argparse
import contextlib
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import corpus
from measure import LANES

OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "AWS_EC2_METADATA_DISABLED": "true"}
OFFLINE |= {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_DEFAULT_REGION": "us-east-1"}
PARTS = ("share", "start", "memory", "workers", "peers")


def measure(name, *arguments):
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, Path(__file__).with_name("measure.py"), name, json.dumps(arguments)]
        environment = os.environ | {"HF_HOME": cache, "FEEDLINE_CACHE_DIR": cache}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    return sys.exit(done.stderr) if done.returncode else json.loads(done.stdout.splitlines()[-1])


def forget(folder):
    """Has the system drop the files from its cache."""
    os.sync()
    for path in folder.iterdir():
        with path.open() as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def remember(folder):
    for path in folder.iterdir():
        path.read_bytes()


@contextlib.contextmanager
def on_s3(folder):
    import fsspec

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
                time.sleep(0.1)
            (filesystem := fsspec.filesystem("s3", skip_instance_cache=True)).mkdir("bucket")
            filesystem.put(f"{folder}/", "bucket/corpus/", recursive=True, batch_size=4)
            yield "s3://bucket/corpus"
        finally:
            server.kill()


def race(title, contestants, rounds, folder):
    """The first against each of the others."""
    rates = {name: [] for name in contestants}
    for number in range(rounds):
        remember(folder)
        for name in list(rates)[:: -1 if number % 2 else 1]:
            rates[name].append(measure("rate", *contestants[name]))
    ours, *others = rates
    print(f"  {title}: {ours} {statistics.median(rates[ours]):,.0f} rows/s", flush=True)
    for name in others:
        ratios = [mine / theirs for mine, theirs in zip(rates[ours], rates[name], strict=True)]
        spread = f"{statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})"
        print(f"    {spread} {name}, {statistics.median(rates[name]):,.0f} rows/s", flush=True)


def start(format, place, folder, rounds):
    def median(where):
        runs = [forget(folder) or measure("first_batch", format, str(where)) for _ in range(rounds)]
        return "{:.2f} s to open + {:.2f} s".format(*map(statistics.median, zip(*runs, strict=True)))

    print(f"  first batch: {median(place)}", flush=True)
    if "://" not in place:
        with tempfile.TemporaryDirectory(dir=folder.parent) as larger:
            for path in folder.iterdir():
                [os.link(path, f"{larger}/{copy}-{path.name}") for copy in range(10)]
            print(f"  at ten times the files: {median(larger)}", flush=True)


def report(format, place, folder, options):
    sizes = [path.stat().st_size for path in folder.iterdir()]
    print(f"{format} at {'S3' if '://' in place else 'disk'}: {sum(sizes) / 1e9:.2f} GB in {len(sizes):,} files")
    if "start" in options.parts:
        start(format, place, folder, options.rounds)
    if "share" in options.parts:
        read, again = measure("share", format, place)
        per_lane = f"{again / (LANES / 8) / 1e6:.1f} MB a lane, where a file has {statistics.mean(sizes) / 1e6:.1f}"
        print(f"  one of 8 ranks reads {8 * read / sum(sizes):.3f}/8; a resume at 90% rereads {per_lane}", flush=True)
    if "memory" in options.parts:
        few, many = (measure("peak_bytes", format, place, lanes) for lanes in (16, 80))
        print(f"  memory: {few / 1e6:.0f} MB with 16 lanes, and {(many - few) / 64e6:.1f} MB for each more", flush=True)

    def entry(contestant, workers, shuffled=True):
        return format, place, contestant, workers, shuffled, options.seconds

    if "workers" in options.parts and "://" not in place and format != "tar":
        bare = {f"decoding alone on {count} threads": entry("decoding", count) for count in (1, 2)}
        race("workers", {"two": entry("feedline", 2), "one": entry("feedline", 1), **bare}, options.rounds, folder)
    for shuffled in (True, False) if "peers" in options.parts else ():
        peers = {f"the peer with {count} workers": entry("peer", count, shuffled) for count in (0, 2)}
        if "://" in place:  # fsspec's loop does not survive a fork, and `datasets` cannot open compressed files on S3
            peers = {} if format == "jsonl.zst" else {"the peer with 0 workers": entry("peer", 0, shuffled)}
        race(
            "shuffled" if shuffled else "in order",
            {"feedline": entry("feedline", None, shuffled), **peers},
            options.rounds,
            folder,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the corpus, which is written if it is not there")
    parser.add_argument("--formats", nargs="+", default=corpus.FORMATS, choices=corpus.FORMATS)
    parser.add_argument("--places", nargs="+", default=["disk", "s3"], choices=["disk", "s3"])
    parser.add_argument("--parts", nargs="*", default=PARTS, choices=PARTS)
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--bytes", type=int, default=2 * 10**9)
    parser.add_argument("--document-bytes", type=int, default=3000, help="on average")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4)
    options = parser.parse_args()
    os.environ |= OFFLINE
    for format in options.formats:
        if not (folder := options.folder.absolute() / format).exists():
            corpus.write(folder, format, options.files, options.bytes, options.document_bytes)
        for place in options.places:
            with on_s3(folder) if place == "s3" else contextlib.nullcontext(str(folder)) as url:
                report(format, url, folder, options)


if __name__ == "__main__":
    main()
