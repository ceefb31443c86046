"""Times the sweeps of one file through `cntk.io` or `feedline.cntk`. It also runs on CNTK's Python 3.6."""

import importlib
import json
import sys
import time


def main(module, kind, path, dim):
    io, transforms = importlib.import_module(module), importlib.import_module(module + ".transforms")
    started = time.perf_counter()
    if kind == "images":
        crop = transforms.crop("randomside", side_ratio=(0.8, 1.0), jitter_type="uniratio")
        image = io.StreamDef("image", transforms=[crop, transforms.scale(224, 224, 3)])
        deserializer = io.ImageDeserializer(path, io.StreamDefs(x=image, y=io.StreamDef("label", 1000)))
    else:
        sparse = kind == "sparse"
        streams = io.StreamDefs(x=io.StreamDef("x", int(dim), sparse), y=io.StreamDef("y", 10, sparse))
        deserializer = io.CTFDeserializer(path, streams)
    source, seconds = io.MinibatchSource(deserializer), []
    for _ in range(3):
        while not source.next_minibatch(64 if kind == "images" else 256)[source.streams.x].end_of_sweep:
            pass
        seconds.append(time.perf_counter() - started)
        started = time.perf_counter()
    print(json.dumps({"first": seconds[0], "later": (seconds[1] + seconds[2]) / 2}))


if __name__ == "__main__":
    main(*sys.argv[1:])
