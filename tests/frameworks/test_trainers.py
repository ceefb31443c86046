"""Each trainer on two processes, and then on one."""

from pathlib import Path

import numpy as np
import pytest
from ranks import results_of, start_ranks

FITS = ["lightning dataset", "lightning loader", "accelerate dataset", "accelerate loader"]
TRAINERS = ["transformers", "trl", "lightning", "accelerate"]


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    script, folders = Path(__file__).with_name("trainer_fits.py"), {n: tmp_path_factory.mktemp("fits") for n in (2, 1)}
    return {world: results_of(start_ranks(script, world, folder, folders[2])) for world, folder in folders.items()}


@pytest.fixture(params=[1, 2])
def ranks(request, jobs):
    return jobs[request.param]


@pytest.mark.parametrize("fit", FITS)
def test_each_epoch_has_every_sample_once_in_a_new_order(ranks, fit):
    steps = [step for rank in ranks for step in rank["straight"][fit][0]]
    epochs = [[n for epoch, ids in steps if epoch == wanted for n in ids] for wanted in range(3)]
    assert [sorted(ids) for ids in epochs] == [list(range(46))] * 3
    assert epochs[0] != epochs[1] != epochs[2]


def test_a_checkpoint_resumes_on_the_very_next_batch(ranks):
    for rank in ranks:
        for fit, (whole, resumed) in rank["straight"].items():
            for step, rest in resumed.items():
                assert [ids for _, ids in rest] == [ids for _, ids in whole[int(step) :]] != [], (fit, step)


def rows_from(step, fit):
    return {at: rows for at, rows in fit["rows"].items() if int(at) >= int(step)}


@pytest.mark.parametrize("pipeline", ["indexed", "stream", "local", "lanes"])
@pytest.mark.parametrize("trainer", TRAINERS)
def test_resumed_within_an_epoch_or_at_its_end_a_language_model_gets_the_same_weights(ranks, trainer, pipeline):
    for rank in ranks:
        fits = dict(rank["language"][f"{trainer} {pipeline}"])
        whole = fits.pop("whole")
        assert [len(rows) * len(ranks) for rows in whole["rows"].values()][:2] == [8, 8]
        assert len(whole["rows"][str(2)]) * len(ranks) <= 4  # the epoch ends there, with one batch
        for step, resumed in fits.items():
            assert resumed["rows"] == rows_from(step, whole) != {}, step
            assert resumed["weights"] == whole["weights"], step


@pytest.mark.parametrize("trainer", TRAINERS)
def test_lanes_go_on_with_another_number_of_processes(jobs, trainer):
    first, second = (rank["language"][f"{trainer} lanes"]["whole"] for rank in jobs[2])
    moved = jobs[1][0]["language"][f"{trainer} moved"]
    pairs = {at: zip(rows, second["rows"][at], strict=True) for at, rows in rows_from(4, first).items()}
    assert moved["rows"] == {at: [row for pair in rows for row in pair] for at, rows in pairs.items()}
    np.testing.assert_allclose(moved["weights"], first["weights"], atol=1e-6)


def test_evaluation_counts_each_sample_once_and_predicts_in_order(ranks):
    for rank in ranks:
        assert len(rank["evaluations"]) == 5
        for name, (loss, count, predicted) in rank["evaluations"].items():
            assert (loss, count) == (pytest.approx(np.mean(np.arange(11) ** 2)), 11), name
            assert predicted == list(range(0, 22, 2)), name
