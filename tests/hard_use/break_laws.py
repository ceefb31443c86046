"""Breaks each law on purpose, in a copy of the package, and tells whether that law's tests notice.

Usage: break_laws.py [FILTER...]. A filter is a law's number, or a part of a fault's name.
"""

import compileall
import os
import py_compile
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
NO_TESTS_CHOSEN = 5  # pytest's exit status


class Fault(NamedTuple):
    law: int
    name: str
    file: str
    old: str
    new: str

    @property
    def tests(self):
        (path,) = (ROOT / "tests" / "laws").glob(f"test_{self.law}_*.py")
        return path


FAULTS = [
    Fault(
        1,
        "repeat of a stream stops a pass early",
        "_ops/repeat.py",
        "while self.count < 0 or repetition < self.count:",
        "while self.count < 0 or repetition < max(self.count - 1, 1):",
    ),
    Fault(
        1,
        "repeat of a stream gives each pass the same seeds",
        "_ops/repeat.py",
        "seeds.plus(pass_=offset)",
        "seeds",
    ),
    Fault(
        1,
        "endless repeat of a stream ends after one pass",
        "_ops/repeat.py",
        "            if idle and self.count < 0:",
        "            if idle or self.count < 0:",
    ),
    Fault(
        1,
        "sample ignores its weights",
        "_ops/sample.py",
        'np.searchsorted(self.cumulative, uniform * self.cumulative[-1], "right")',
        "(uniform * len(self.cumulative)).astype(np.int64)",
    ),
    Fault(1, "sample draws the same in each pass", "_ops/sample.py", "salts + request.passes", "salts"),
    Fault(
        1,
        "enumerate of a stream counts within each chunk",
        "_ops/enumerate.py",
        "count += len(item)",
        "count += 0",
    ),
    Fault(1, "the parts of a split overlap", "_ops/split.py", "request.positions + self.start", "request.positions"),
    Fault(
        1,
        "the children of flat_map share an augmentation",
        "_columns/keys.py",
        "parents) + fold_each(fold(Purpose.CHILD, 1), children)",
        "parents)",
    ),
    Fault(
        2,
        "random_map draws from the global generator",
        "_ops/map.py",
        "np.random.PCG64(pair[1])",
        "np.random.PCG64(np.random.randint(2**31))",
    ),
    Fault(
        2,
        "a Transform's seeds depend on the place in the task",
        "_ops/map.py",
        "self.stage_keys(keys) if self.is_random",
        "self.stage_keys(keys + np.arange(len(keys), dtype=np.uint64)) if self.is_random",
    ),
    Fault(
        2,
        "the seed of a stream's shuffle misses the augmentations",
        "_ops/shuffle.py",
        "seeds.plus(salt=self._salt)",
        "seeds",
    ),
    Fault(
        2,
        "the seed of sample misses the augmentations",
        "_ops/sample.py",
        "salt=salts)",
        "salt=fold_each(0, request.positions))",
    ),
    Fault(
        3,
        "the state counts what was fetched",
        "_runtime/state.py",
        "(self.cursors if count > self.before else self.earlier)[count - 1 - self.before]",
        "self.cursors[-1]",
    ),
    Fault(
        3,
        "a resumed shuffle starts its window again",
        "_ops/shuffle.py",
        "np.concatenate(orders)[first:], np.divmod(np.arange(first, len(chunk)), size)",
        "np.concatenate(orders), np.divmod(np.arange(len(chunk)), size)",
    ),
    Fault(
        3,
        "a resumed enumerate of a stream starts at zero",
        "_ops/enumerate.py",
        "above, (count,) = split_cursor(cursor, 0)",
        "above, count = split_cursor(cursor, 0)[0], 0",
    ),
    Fault(
        3,
        "a resumed repeat of a stream forgets its pass",
        "_ops/repeat.py",
        "above, (repetition,) = split_cursor(cursor, 0)",
        "above, repetition = split_cursor(cursor, 0)[0], 0",
    ),
    Fault(
        4,
        "the last step borrows nothing",
        "_ops/batch.py",
        "return self._steps(*self.above.extent[1:3]) if self.above.wants_even_steps else None",
        "return None",
    ),
    Fault(4, "a sharded stream loses its last samples", "_ops/shard.py", "if index < left:", "if index < left - 1:"),
    Fault(
        4,
        "ranks swap their shares after a resume",
        "_ops/shard.py",
        "((self.index or 0) - self.above.extent.passed) % self.ranks",
        "self.index or 0",
    ),
    Fault(5, "memory is aligned to 16 bytes", "_memory.py", "address(block) % ALIGNMENT", "address(block) % 16"),
    Fault(
        5,
        "a block is reused while a view of it lives",
        "_memory.py",
        "return np.ndarray(shape, dtype, np.asarray(_Lease(self._block(size), self)))",
        "self.small.get(len(block := self._block(size)), self.idle).append(block)\n"
        "        return np.ndarray(shape, dtype, block)",
    ),
    Fault(5, "a read-only array passes for a batch", "_memory.py", " and array.flags.writeable", ""),
    Fault(
        6,
        "a failure overtakes the rows before it",
        "_runtime/tasks.py",
        "    return results\n",
        "    return sorted(results, key=lambda result: not isinstance(result, Failure))\n",
    ),
    Fault(
        6,
        "a worker process loses the cause",
        "_runtime/processes/message.py",
        "error.__cause__ = cause",
        "error.__cause__ = None",
    ),
    Fault(
        6,
        "a batched function's failure names no sample",
        "_columns/batched.py",
        "{subject}{context.name_sample(failed[0])}",
        "{subject}a batch",
    ),
    Fault(
        7,
        "closing does not wait for the threads",
        "_runtime/executor.py",
        "    if wait:\n        join(threads)\n",
        "",
    ),
    Fault(
        7,
        "an abandoned generator is not closed",
        "_ops/generator.py",
        "if isinstance(iterator, Generator):",
        "if isinstance(iterator, Generator) and count <= start:",
    ),
    Fault(
        7,
        "a stream is read ahead without bound",
        "_runtime/ahead.py",
        "in range(capacity):",
        "in range(capacity + 999):",
    ),
    Fault(
        8,
        "Tensor.load unpickles",
        "tensor.py",
        'np.lib.format.open_memmap(local_file(os.fspath(path), access).path, mode="r")',
        "np.load(local_file(os.fspath(path), access).path, allow_pickle=True)",
    ),
    Fault(
        8,
        "an archive's pickles are loaded",
        "_readers/webdataset.py",
        "dict(sorted(sample.items()))",
        '{k: __import__("pickle").loads(v) if k == "pkl" else v for k, v in sorted(sample.items())}',
    ),
    Fault(1, "a range of lines starts a byte late", "_readers/records/in_lanes.py", "or start - 1)", "or start)"),
    Fault(1, "lanes of one file take the same records", "_readers/lanes/sharing.py", "(turn - self", "(0 - self"),
    Fault(2, "lanes are joined one after the other", "_ops/join.py", "if rounds > 1 and len(ready) > 1:", "if False:"),
    Fault(3, "a resumed lane gives its last element again", "_ops/join.py", "slice(1, None)", "slice(0, None)"),
    Fault(
        3, "a state forgets the turns of a round", "_ops/turns.py", "- np.arange(width) + width - 1)", "+ width - 1)"
    ),
    Fault(4, "lanes that end pass for even", "_ops/join.py", "if self.ranks > 1 else traits", "if False else traits"),
    Fault(
        6, "a lane's failure jumps the queue", "_ops/join.py", "            if not ready:\n", "            if True:\n"
    ),
    Fault(7, "the threads of lanes stay", "_runtime/lanes.py", "        pool.close()\n", ""),
]

# An editable install's import hook wins over PYTHONPATH. Every interpreter runs this, workers and scripts too.
SITECUSTOMIZE = """
import importlib.util, os, sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in type(finder).__module__]
if not importlib.util.find_spec("feedline").origin.startswith(os.path.dirname(__file__)):
    print("feedline is not the copy", file=sys.stderr, flush=True)
    os._exit(70)
"""

PROBE = """
import importlib
import feedline as fl
def where(_):
    return importlib.import_module("feedline._ops.map").__file__
print(where(0), *fl.from_sequence([0]).map(where).prefetch(workers=1, executor="processes"), sep="\\n")
"""


def python(folder, *arguments):
    environment = {**os.environ, "PYTHONPATH": str(folder)}
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True)


def pytest(folder, *tests):
    return python(folder, "-m", "pytest", "-x", "-q", "--tb=line", "-rfE", "-p", "no:cacheprovider", *tests)


def copy_package(folder):
    from feedline import _native

    package = shutil.copytree(ROOT / "src" / "feedline", folder / "feedline", ignore=lambda *_: ["__pycache__"])
    shutil.copy(_native.__file__, package)
    (folder / "sitecustomize.py").write_text(SITECUSTOMIZE)
    # By hash, since a fault may change neither a file's size nor the second in which it was written.
    compileall.compile_dir(package, quiet=1, invalidation_mode=py_compile.PycInvalidationMode.CHECKED_HASH)
    probe = python(folder, "-c", PROBE)
    assert probe.stdout.splitlines() == [str(package / "_ops" / "map.py")] * 2, probe.stdout + probe.stderr


def try_fault(fault, folder):
    """The verdict, and the test that has noticed."""
    path = folder / "feedline" / fault.file
    source = path.read_text() if path.exists() else ""
    if source.count(fault.old) != 1:
        return "OLD TEXT NOT FOUND ONCE", None
    path.write_text(source.replace(fault.old, fault.new))
    try:
        # Processes are slow to start, and most faults show without them.
        if not (result := pytest(folder, fault.tests, "-k", "not processes")).returncode:
            result = pytest(folder, fault.tests, "-k", "processes")
    finally:
        path.write_text(source)
    if failed := re.search(r"^(?:FAILED|ERROR) (\S+::.+?)(?: - .*)?$", result.stdout, re.MULTILINE):
        return "noticed", failed[1]
    if result.returncode not in (0, NO_TESTS_CHOSEN):
        return f"TESTS DID NOT RUN\n{result.stdout}{result.stderr}", None
    return "NOT NOTICED", None


def main(filters):
    def is_chosen(fault):
        return any(word == str(fault.law) if word.isdigit() else word in fault.name for word in filters or [""])

    if not (faults := list(filter(is_chosen, FAULTS))):
        return "no fault matches"
    with tempfile.TemporaryDirectory() as name:
        copy_package(folder := Path(name).resolve())
        witnesses = []
        for fault in faults:
            verdict, test = try_fault(fault, folder)
            by = f" by {test.partition('::')[2]}" if test else ""
            print(f"law {fault.law}, {fault.name}: {verdict}{by}", flush=True)
            witnesses += [test] if test else []
        # A test that fails anyway has noticed nothing.
        if witnesses and (control := pytest(folder, *dict.fromkeys(witnesses))).returncode:
            return f"a test fails without any fault:\n{control.stdout}{control.stderr}"
    print(f"{len(witnesses)} of {len(faults)} noticed")
    return int(len(witnesses) < len(faults))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
