import json
import os
import signal
import socket
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from ranks import results_of, start_ranks
from support import numbers, start_script

import feedline as fl

JOB = Path(__file__).with_name("gloo_job.py")


def test_a_job_that_is_killed_on_three_ranks_goes_on_under_torchrun_on_two(tmp_path):
    for process in start_ranks(JOB, 3, tmp_path, "4"):
        process.communicate()
        assert process.returncode == -signal.SIGKILL or process.returncode > 0
    assert sum(json.loads((tmp_path / "checkpoint.json").read_text())["seen"]) == 48
    meeting = ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={tmp_path / 'meeting'}"]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1", *meeting]
    environment = os.environ | {"STORE": f"file://{tmp_path}/store", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    output = subprocess.check_output([*command, JOB, tmp_path, "0"], env=environment, text=True)
    assert "".join(output.split()) == "1313"
    assert json.loads((tmp_path / "checkpoint.json").read_text())["seen"] == [1] * 101


def test_jax_tells_the_rank_and_gets_a_global_array(tmp_path):
    source = """
        import jax, json
        jax.config.update("jax_cpu_collectives_implementation", None)
        jax.distributed.initialize(sys.argv[1], 2, int(sys.argv[2]), coordinator_bind_address=sys.argv[1])
        sharding = jax.NamedSharding(jax.make_mesh((4,), ("data",)), jax.P("data"))
        batch = next(iter(fl.from_arrays(np.arange(8)).shard().batch(4).to("jax", sharding).prefetch()))
        print(json.dumps([batch.shape, [shard.data.tolist() for shard in batch.addressable_shards]]))
    """
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    found = results_of([start_script(tmp_path, source, address, rank) for rank in range(2)])
    assert found == [[[8], [[0, 2], [4, 6]]], [[8], [[1, 3], [5, 7]]]]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda ds: ds, "not sharded"),
        (lambda ds: fl.concat(ds.shard(), ds), "not sharded"),
        (lambda ds: ds.shard().shuffle().shard(2, 1), "sharded twice"),
        (lambda ds: ds.shard(), None),
        (lambda ds: ds.shard(1, 0), None),
        (lambda ds: fl.zip(ds.shard(), ds.shard()), None),
    ],
)
def test_a_wrongly_sharded_dataset_gets_one_warning(build, message, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    ds = build(numbers(8))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert len(list(ds)) == len(list(ds)) > len(list(ds.take(1)))
    assert [(message in str(one.message), one.filename) for one in caught] == [(True, __file__)] * bool(message)


@pytest.mark.parametrize(
    ("rank", "size"),
    [
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("PMI_RANK", "PMI_SIZE"),
    ],
)
def test_the_tasks_of_a_launcher_are_not_taken_for_ranks_but_get_one_warning(rank, size, monkeypatch):
    monkeypatch.setenv(rank, "1")
    monkeypatch.setenv("SLURM_NTASKS", "2")  # a batch script has this, and is one process
    assert len(list(numbers(8).shard())) == 8
    monkeypatch.setenv(size, "2")
    with pytest.warns(UserWarning, match=rf"shard\(int\(os.environ\['{size}'\]\), int\(os.environ\['{rank}'") as caught:
        assert len(list(ds := numbers(8).shard())) == len(list(ds)) == 8
    assert [warning.filename for warning in caught] == [__file__]
    assert len(list(numbers(8).shard(2, 1))) == 4
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "1")
    assert len(list(numbers(8).shard())) == 8


def test_jax_processes_agree_on_shapes_and_replicas_on_rows_or_all_refuse(tmp_path):
    source = """
        import jax, json, warnings
        jax.config.update("jax_cpu_collectives_implementation", None)
        options = {"coordinator_bind_address": sys.argv[1], "cluster_detection_method": "deactivate"}
        jax.distributed.initialize(sys.argv[1], 2, int(sys.argv[2]), **options)
        warnings.simplefilter("error", UserWarning)
        numbers = lambda count: fl.from_arrays(np.arange(count))
        stream = lambda count: fl.from_generator(lambda: iter(range(count)))
        ragged = fl.from_sequence([[1] * (n + 1) for n in range(8)]).shard()
        chains = {
            "equal": (2, numbers(12).shard().batch(4)),
            "equal stream": (2, stream(12).shard().batch(4)),
            "padded": (2, numbers(13).shard().batch(4, pad=True).map(lambda pair: pair[0])),
            "dealt": (2, numbers(16).batch(4).shard()),
            "lanes": (2, numbers(13).lanes(2).repeat().shard().batch(4).take(2)),
            "pad_to": (2, ragged.padded_batch(4, pad_to=8).map(lambda pair: pair[0])),
            "replicas": (1, numbers(8).shard(1, 0).batch(4)),
            "short": (2, numbers(13).shard().batch(4)),
            "short stream": (2, stream(13).shard().batch(4)),
            "short dealt": (2, numbers(13).batch(4).shard()),
            "short and mapped": (2, numbers(13).shard().batch(4).map(abs)),
            "ragged": (2, ragged.padded_batch(4)),
            "tokens": (2, ragged.repeat().padded_batch(max_tokens=16)),
            "sharded replicas": (1, numbers(16).shard().batch(4)),
        }
        found = {}
        for name, (parts, dataset) in chains.items():
            mesh = jax.sharding.Mesh(np.array(jax.devices()).reshape(parts, -1), ("data", "model"))
            try:
                found[name] = [batch.shape for batch in dataset.to("jax", jax.NamedSharding(mesh, jax.P("data")))]
            except (ValueError, UserWarning) as error:
                found[name] = f"{type(error).__name__}: {error}"
        jax.distributed.shutdown()
        print(json.dumps(found))
    """
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    first, second = results_of([start_script(tmp_path, source, address, rank) for rank in range(2)])
    assert first == second
    assert first["equal"] == first["equal stream"] == [[8], [4]]
    assert first["padded"] == first["dealt"] == first["lanes"] == [[8], [8]]
    assert (first["pad_to"], first["replicas"]) == ([[8, 8]], [[4], [4]])
    for name, start, advice in [
        *((name, "ValueError", "pad=True") for name in ("short", "short stream", "short dealt")),
        ("short and mapped", "UserWarning", "unless your function"),
        ("ragged", "ValueError", "pass pad_to"),
        ("tokens", "ValueError", "max_tokens"),
        ("sharded replicas", "ValueError", "write shard(1, 0)"),
    ]:
        assert (first[name].partition(":")[0], advice in first[name]) == (start, True), name
