"""Runs against a real cluster of two nodes, and prints the outcome of each check."""

import itertools
import json
import os
import sys
import traceback
import zipfile
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from ray_on_loopback import ray_cluster

sys.path.insert(0, str(Path(__file__).parents[1]))
import chains
import lane_chains
import support
from support import numbers, run

import feedline as fl

FOLDER = Path(sys.argv[1])


def node_id(_=None):
    import ray

    return ray.get_runtime_context().get_node_id()


def generated_chains_give_what_threads_give(_):
    inputs = chains.write_inputs(FOLDER)
    for number in range(0, len(chains.STEP_NAMES), 1 if chains.THOROUGH else 3):
        chain = chains.Chain(number, inputs, FOLDER)
        on_ray, on_threads = (
            chain.build().batch(chain.batch_size).prefetch(executor=name) for name in ("ray", "threads")
        )
        assert [run(on_ray), run(on_ray)] == [run(on_threads), run(on_threads)], chain
    batch = next(iter(numbers(100).batch(50).prefetch(executor="ray")))
    assert (batch.ctypes.data % 64, batch.flags.writeable) == (0, True)


def lanes_give_what_threads_give_and_resume(_):
    inputs = lane_chains.write_inputs(FOLDER / "lanes")
    for number in range(0, len(lane_chains.SOURCES), 4):
        chain = lane_chains.LaneChain(number, inputs)
        on_ray, on_threads = (
            chain.build().repeat().shard(2, 1).batch(9).prefetch(executor=n) for n in ("ray", "threads")
        )
        expected = run(itertools.islice(on_threads, 8))
        assert run(itertools.islice(on_ray, 4)) == expected[:4], chain
        on_ray.load_state_dict(on_ray.state_dict())
        assert run(itertools.islice(on_ray, 4)) == expected[4:], chain


def a_trial_of_ray_tune_is_one_rank(_):
    import ray.train
    import ray.tune

    def trial(_):
        import ray.train  # noqa: F401 - as a program that uses both has

        return {"count": len(list(fl.from_arrays(np.arange(6)).shard()))}

    results = ray.tune.Tuner(trial, run_config=ray.tune.RunConfig(storage_path=str(FOLDER / "tune"), verbose=0)).fit()
    assert (results.errors, results[0].metrics["count"]) == ([], 6)


def storage_options_reach_the_nodes(_):
    with zipfile.ZipFile(FOLDER / "a.zip", "w") as archive:
        archive.writestr("a.txt", "one\ntwo\n")
    ds = fl.read_text("zip://a.txt", storage_options={"fo": str(FOLDER / "a.zip")})
    assert run(ds.prefetch(executor="ray")) == [{"text": "one"}, {"text": "two"}]


def the_plan_is_sent_once(_):
    class Counted:
        def __init__(self, log):
            self.log = log

        def __setstate__(self, state):
            vars(self).update(state)
            with open(self.log, "a") as log:
                print(os.getpid(), file=log)

        def __call__(self, number):
            return node_id()

    ds = numbers(40).map(Counted(FOLDER / "received")).prefetch(1, executor="ray")
    nodes = {*ds, *ds}
    while len(nodes) < 2:  # one node's worker may be slow to start
        nodes.update(ds)
    workers = (FOLDER / "received").read_text().split()
    assert 0 < len(workers) == len(set(workers))


def errors_keep_their_type_and_place(_):
    seen = []
    with pytest.raises(ZeroDivisionError) as caught:
        seen.extend(fl.from_sequence(range(20)).map(lambda n: 1 // (n - 9)).prefetch(executor="ray"))
    assert (len(seen), "record 9" in support.notes(caught.value)) == (9, True)


def a_file_that_a_node_cannot_see_is_named_and_not_skipped(_):
    (FOLDER / "only here.txt").write_text("a\nb\n")
    os.chdir(FOLDER)
    path = "/proc/self/cwd/only here.txt"  # the workers have another working directory
    for ds in (fl.read_files(path), fl.read_text(path)):
        with pytest.raises(FileNotFoundError, match=f"Ray node .* cannot see {path}"):
            run(ds.skip_errors().prefetch(executor="ray"))


def ray_train_tells_the_rank(_):
    import ray.train
    from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

    folder = FOLDER

    def work():
        for name in ("RANK", "WORLD_SIZE"):
            os.environ.pop(name, None)
        share = fl.from_arrays(np.arange(6)).shard().batch(3).peek().tolist()
        (folder / f"rank {ray.train.get_context().get_world_rank()}").write_text(json.dumps(share))

    scaling, where = ray.train.ScalingConfig(num_workers=2), ray.train.RunConfig(storage_path=str(folder / "train"))
    DataParallelTrainer(work, scaling_config=scaling, run_config=where).fit()
    assert [json.loads((folder / f"rank {rank}").read_text()) for rank in range(2)] == [[0, 2, 4], [1, 3, 5]]
    assert len(numbers(6).shard()) == 6


def a_worker_that_dies_costs_no_data(_):
    marker = FOLDER / "died"

    def die_once(number):
        if number == 11 and not marker.exists():
            marker.touch()
            os._exit(1)
        return number

    assert run(numbers(30).map(die_once).prefetch(executor="ray")) == list(range(30))
    assert marker.exists()


def a_node_that_dies_costs_no_data(cluster):
    # The results are large enough to be kept on the node that made them.
    rows = fl.from_sequence(range(10**6)).map(lambda n: (np.full(30_000, n), node_id()))
    elements, seen = ((int(row[-1]), node) for row, node in rows.prefetch(4, executor="ray")), []
    while len({node for _, node in seen[-10:]}) < 2:
        seen.append(next(elements))
    cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
    seen += itertools.islice(elements, 40)
    elements.close()
    assert [number for number, _ in seen] == list(range(len(seen)))


CHECKS = [
    generated_chains_give_what_threads_give,
    lanes_give_what_threads_give_and_resume,
    a_trial_of_ray_tune_is_one_rank,
    storage_options_reach_the_nodes,
    the_plan_is_sent_once,
    errors_keep_their_type_and_place,
    a_file_that_a_node_cannot_see_is_named_and_not_skipped,
    ray_train_tells_the_rank,
    a_worker_that_dies_costs_no_data,
    a_node_that_dies_costs_no_data,
]

for module in (chains, lane_chains, support):
    cloudpickle.register_pickle_by_value(module)
outcomes = {}
with ray_cluster([1, 1]) as started:
    for check in CHECKS:
        try:
            outcomes[check.__name__] = check(started)
        except BaseException:
            outcomes[check.__name__] = traceback.format_exc()
print(json.dumps(outcomes))
