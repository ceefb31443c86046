"""Programs that end while work is under way. Each is a race, so `exits.py RUNS` runs it that often."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

PRELUDE = """
import asyncio, atexit, shutil, threading, time
import numpy as np
import feedline as fl
from feedline import image
crops = fl.from_arrays(np.zeros((64, 400, 400, 3), np.uint8)).map(image.random_resized_crop(224))
"""
CASES = {
    "break from async for": """
batches = crops.repeat().batch(64).prefetch(workers=8)
async def main():
    async for _ in batches:
        break
asyncio.run(main())
""",
    "break from async for over a stream": """
batches = crops.repeat().filter(lambda _: True).batch(16).prefetch(workers=8)
async def main():
    async for _ in batches:
        break
asyncio.run(main())
""",
    "a slow function outlives closing": """
def load_clip(number):
    until = time.monotonic() + 30 * bool(number)
    while time.monotonic() < until:
        crops[0]
    return number
clips = iter(fl.from_arrays(np.arange(50)).map(load_clip).prefetch(workers=4))
next(clips)
time.sleep(0.2)
""",
    "lanes are in the midst of Parquet files": """
import os, tempfile, pyarrow as pa, pyarrow.parquet as pq
atexit.register(shutil.rmtree, folder := tempfile.mkdtemp())
table = pa.table({"text": [os.urandom(500).hex() for _ in range(2000)]})
for number in range(8):
    pq.write_table(table, f"{folder}/{number}.parquet", row_group_size=500)
next(batches := iter(fl.read_parquet(folder, lanes=8).repeat().batch(16).prefetch(workers=4)))
""",
    "a daemon thread is still iterating": """
threading.Thread(target=lambda: [None for _ in crops.repeat().batch(8)], daemon=True).start()
time.sleep(0.2)
""",
}


def failures(case, runs):
    def run(_):
        result = subprocess.run([sys.executable, "-c", PRELUDE + CASES[case]], capture_output=True, timeout=600)
        return result.returncode, result.stderr

    with ThreadPoolExecutor(4) as pool:
        return [outcome for outcome in pool.map(run, range(runs)) if outcome != (0, b"")]


if __name__ == "__main__":
    found = {case: failures(case, int(sys.argv[1])) for case in CASES}
    for case, outcomes in found.items():
        print(f"{case}: {len(outcomes)} of {sys.argv[1]} failed", *outcomes[:1])
    sys.exit(any(found.values()))
