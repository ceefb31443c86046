import pickle
import threading

import jax
import numpy as np
import pytest
import scipy.sparse
import torch
from support import notes, numbers, run, run_script
from torch.nn.utils.rnn import PackedSequence, pack_sequence

import feedline as fl
from feedline._devices.with_torch import strided_parts
from feedline.torch import DataLoader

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
    ):
        with pytest.raises(ValueError, match="before it"):
            later()
    with pytest.raises(ValueError, match="only one to"):
        ds.to("torch")


@pytest.mark.parametrize("executor", [None, "threads", "processes"])
def test_a_function_after_to_runs_in_the_consumer_on_what_to_gave(executor):
    seen = []

    def halved(x):
        seen.append((threading.get_ident(), x.device.type))
        return x.half()

    ds = fl.from_arrays(DATA).batch(4).to("torch", "meta").map(halved, field="x", into="half")
    with ds.prefetch(executor=executor) if executor else ds as ds:
        assert [batch["half"].dtype for batch in ds] == [torch.float16] * 3
    assert seen == [(threading.get_ident(), "meta")] * 3


def test_a_function_after_to_shows_everywhere_and_leaves_the_state_alone():
    plain = numbers(10).shuffle(seed=1).batch(2)
    ds = plain.to("torch").map(lambda batch: batch.float() * 2).prefetch()
    expected = [[2.0 * x for x in batch] for batch in run(plain)]
    assert (ds.peek().tolist(), ds[1].tolist(), ds.element_spec.dtype) == (expected[0], expected[1], np.float32)
    with pytest.raises(ValueError, match="before to"):
        ds.column(0)
    next(started := iter(plain))
    ds.load_state_dict(plain.state_dict())
    assert run(ds) == [[2.0 * x for x in batch] for batch in run(started)]


def test_an_error_after_to_comes_in_order_and_names_its_batch():
    got = []
    with pytest.raises(ZeroDivisionError) as caught:
        got.extend(numbers(8).batch(2).to("torch").map(lambda batch: 4 // (4 - int(batch[0]))).prefetch())
    assert got == [1, 2]
    assert "record 4" in notes(caught.value)


@pytest.mark.parametrize("device", [None, "meta"])
def test_torchs_sparse_tensors_and_packed_sequences_arrive(device):
    rows = [row.to_sparse() for row in torch.eye(4)]
    for batches in (
        DataLoader(rows, 2, collate_fn=torch.stack, device=device),
        fl.from_sequence(rows).batch(2, collate=torch.stack).to("torch", device),
    ):
        assert [(batch.layout, batch.device.type) for batch in batches] == [(torch.sparse_coo, device or "cpu")] * 2
    (packed,) = DataLoader([torch.ones(3), torch.ones(2)], 2, collate_fn=pack_sequence, device=device)
    assert type(packed) is PackedSequence
    assert (packed.data.device.type, packed.batch_sizes.tolist()) == (device or "cpu", [2, 2, 1])


@pytest.mark.filterwarnings("ignore:Sparse .* tensor support is in beta")
@pytest.mark.parametrize("layout", ["strided", "sparse_coo", "sparse_csr", "sparse_csc", "sparse_bsr", "sparse_bsc"])
def test_every_part_of_a_tensor_is_found_for_record_stream(layout):
    blocks = {"blocksize": (1, 1)} if "bs" in layout else {}
    tensor = torch.eye(3) if layout == "strided" else torch.eye(3).to_sparse(layout=getattr(torch, layout), **blocks)
    parts = strided_parts(tensor)
    assert [part.layout for part in parts] == [torch.strided] * {"strided": 1, "sparse_coo": 2}.get(layout, 3)
    parts[-1].mul_(2)
    assert tensor.to_dense().sum() == 6


@pytest.mark.filterwarnings("ignore:Sparse .* tensor support is in beta")
def test_torchs_default_device_changes_nothing():
    class Letters(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter("ab")

    ds = fl.from_arrays({"dense": np.eye(4), "sparse": scipy.sparse.csr_matrix(np.eye(4))}).batch(2)
    with torch.device("meta"), DataLoader(Letters(), 2, num_workers=1, persistent_workers=True) as loader:
        assert [value.device.type for value in next(iter(ds.to("torch", "cpu"))).values()] == ["cpu", "cpu"]
        assert [list(loader), list(loader)] == [[["a", "b"]]] * 2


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
