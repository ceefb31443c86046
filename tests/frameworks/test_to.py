import pickle

import jax
import numpy as np
import pytest
import scipy.sparse
import torch
from support import notes, numbers, run, run_script

import feedline as fl

DATA = {"x": np.arange(40, dtype=np.float32).reshape(10, 4), "name": list("abcdefghij"), "ok": np.arange(10) > 4}
ADDRESS = {
    "torch": lambda tensor: tensor.data_ptr(),
    "jax": lambda array: array.unsafe_buffer_pointer(),
    "numpy": lambda array: array.ctypes.data,
}


@pytest.mark.parametrize("framework", ADDRESS)
def test_on_the_cpu_nothing_is_copied_and_text_passes(framework):
    addresses = []
    ds = fl.from_arrays(DATA).batch(4).map(lambda batch: addresses.append(batch["x"].ctypes.data) or batch)
    batches = list(ds.to(framework))
    assert [ADDRESS[framework](batch["x"]) for batch in batches] == addresses
    assert run(batches) == run(ds)
    assert batches[0]["name"] == list("abcd")


@pytest.mark.parametrize("executor", ["threads", "processes"])
@pytest.mark.parametrize(("framework", "kind"), [("torch", torch.Tensor), ("jax", jax.Array)])
def test_kept_batches_are_never_overwritten(framework, kind, executor):
    ds = fl.from_arrays(np.arange(60, dtype=np.float32)[:, None].repeat(20_000, 1)).batch(2).to(framework)
    with ds.prefetch(workers=2, executor=executor) as ahead:
        batches = list(ahead)
    assert [float(batch[0, -1]) for batch in batches] == list(range(0, 60, 2))
    assert all(isinstance(one, kind) for one in (batches[0], ds.peek(), ds[3], pickle.loads(pickle.dumps(ds)).peek()))


@pytest.mark.filterwarnings("ignore:Sparse CSR tensor support")
def test_sparse_batches_get_the_frameworks_own_type():
    matrix = scipy.sparse.random(6, 9, 0.3, "csr", np.float32, rng=0)
    ds = fl.from_arrays(matrix).batch(6)
    assert ds.to("torch").peek().layout == torch.sparse_csr
    assert np.array_equal(ds.to("torch").peek().to_dense(), matrix.toarray())
    assert np.array_equal(ds.to("jax").peek().todense(), matrix.toarray())


def test_an_integer_that_jax_would_wrap_is_an_error_at_its_batch():
    ds = fl.from_arrays({"id": np.array([*range(50), 2**31, 7])}).batch(1).to("jax")
    seen = []
    with pytest.raises(OverflowError, match="'id' has 2147483648") as caught:
        seen.extend(int(batch["id"][0]) for batch in ds)
    assert (seen, ds.state_dict()["position"]) == (list(range(50)), 50)
    assert "record 50" in notes(caught.value)
    with jax.enable_x64():
        assert int(ds[50]["id"][0]) == 2**31


@pytest.mark.parametrize("stream", [False, True])
def test_a_sharding_is_a_device_and_sending_ahead_does_not_move_the_state(stream):
    sharding = jax.NamedSharding(jax.make_mesh((2,), ("data",)), jax.P("data"))

    def build():
        return (numbers(40).filter(lambda _: True) if stream else numbers(40)).batch(4).to("jax", sharding).prefetch()

    ds, resumed = build(), build()
    first, second = (batch for batch, _ in zip(ds.take(2), range(2), strict=True))
    assert [shard.data.tolist() for shard in second.addressable_shards] == [[4, 5], [6, 7]]
    assert first.sharding == sharding
    next(iter(ds))
    resumed.load_state_dict(ds.state_dict())
    assert np.concatenate(list(resumed)).tolist() == list(range(4, 40))


def test_functions_after_prefetch_come_before_to():
    batch = next(iter(numbers(8).batch(4).prefetch().map(lambda rows: rows.astype(np.int8)).to("torch", "meta")))
    assert (batch.dtype, batch.device.type) == (torch.int8, "meta")


@pytest.mark.parametrize(
    ("framework", "device"),
    [("torch", "cuda:99"), ("torch", 99), ("torch", "gpu"), ("jax", "tpu:99"), ("numpy", "cuda")],
)
def test_an_absent_device_fails_at_once(framework, device):
    with pytest.raises(ValueError, match=r"no device|not a device"):
        numbers(4).to(framework, device)


def test_only_functions_prefetch_and_take_may_follow():
    ds = numbers(4).to("numpy").prefetch().take(2)
    for later in (
        lambda: ds.batch(2),
        lambda: ds.map(abs, fl.image.random_flip()),
        lambda: ds.map(abs, batched=True),
        lambda: ds.map(abs).random_map(max),
        lambda: fl.zip(ds, ds),
        lambda: ds.to("torch"),
    ):
        with pytest.raises(ValueError, match="before it"):
            later()


def test_no_framework_is_imported_until_it_is_asked_for(tmp_path):
    source = "list(fl.from_arrays(np.ones(4)).shard().batch(2).to('numpy').prefetch()); print(*sys.modules)"
    assert not {"torch", "jax", "tensorflow", "keras", "ray", "pyarrow", "fsspec"} & set(
        run_script(tmp_path, source).split()
    )


def test_a_tensor_on_a_device_says_to_bring_it_back():
    tensor = fl.Tensor((2, 3), "int16").to_device("meta")
    assert (tensor.shape, tensor.dtype, tensor.size, tensor.device) == ((2, 3), np.int16, 6, "meta")
    assert tensor.to_device("meta") is tensor
    for use in (lambda: tensor.add(1), lambda: tensor + 1, lambda: tensor[0], lambda: np.asarray(tensor)):
        with pytest.raises(RuntimeError, match="from_device"):
            use()
