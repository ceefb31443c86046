import time

import pytest
from support import encoded, numbers, photo

import feedline as fl
from feedline import image


class Reader(fl.Source):
    def __init__(self, delay):
        self.delay = delay

    def __len__(self):
        return 8

    def read(self, indices):
        time.sleep(self.delay * len(indices))
        return indices


def sleepy(value):
    time.sleep(0.02)
    return value


@pytest.mark.parametrize("executor", [None, "threads", "processes"])
@pytest.mark.parametrize(
    ("build", "bottleneck"),
    [
        (lambda: fl.Dataset(Reader(0.02)).shuffle().map(abs), "Reader()"),
        (lambda: fl.Dataset(Reader(0)).map(abs).map(sleepy).map(abs), "map(sleepy)"),
        (lambda: fl.from_generator(lambda: map(sleepy, range(8))).map(abs), "from_generator(<lambda>)"),
        (lambda: numbers(8).filter(bool).map(sleepy).shuffle(4), "map(sleepy)"),
    ],
)
def test_the_stage_that_sleeps_is_named(build, bottleneck, executor):
    dataset = build().batch(2)
    report = (dataset.prefetch(executor=executor) if executor else dataset).profile()
    assert report.bottleneck == bottleneck
    assert report.stages[bottleneck] >= 0.03  # a sleep is never shorter than asked
    assert report.waiting > 0
    assert f"bottleneck: {bottleneck}\nadvice: {report.advice}" in str(report)
    assert ("add .prefetch()" in report.advice) == (executor is None)


def test_fused_work_is_booked_to_its_transforms():
    pictures = fl.from_sequence([encoded(photo(1500, 1500))] * 8).map(image.decode(exact=True), image.resize((9, 9)))
    assert pictures.batch(4).prefetch().profile().bottleneck == "decode + resize"


def test_a_function_after_prefetch_is_pointed_out():
    assert "move prefetch to the end" in numbers(4).prefetch().map(sleepy).profile().advice
